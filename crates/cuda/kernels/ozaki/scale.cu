// Finds the power of two that takes each row of A, and each column of B, to integers, and whether rounding to those
// keeps the bound of a plain sum. A block takes ROWS of them, with 32 threads for each. It takes any strides.
//
// A row's norm is scaled to between ½ and 1 times √(0.49·P), so by Cauchy and Schwarz no sum is too large for its
// residues. Rounding then moves a sum by at most √k·2^-53.5·‖a‖·‖b‖, which must be small beside k·ε·|a|·|b|. If |a| and
// |b| each have a squared cosine of at least ½ + δ with a vector of ones, then |a|·|b| ≥ 2δ·‖a‖·‖b‖, so δ = 0.2/√k is
// enough. Normal random values have 0.64. Any other row, like a sparse or a graded one, leaves the whole product to the
// plain kernel.
#include "gemm/ranges.cuh"
#include "ozaki/moduli.cuh"

constexpr int ROWS = THREADS / 32;

extern "C" __global__ void __launch_bounds__(THREADS) scale(const __grid_constant__ ScaleParams p) {
    __shared__ f64 shared[2][ROWS][33];
    const u32 a_blocks = (p.m + ROWS - 1) / ROWS;
    const bool is_a = blockIdx.x < a_blocks;
    const Operand& from = is_a ? p.a : p.b;
    const u32 rows = is_a ? p.m : p.n, top = (is_a ? blockIdx.x : blockIdx.x - a_blocks) * ROWS;
    const bool along_k = from.col_stride == 1;
    const u32 own = along_k ? threadIdx.x / 32 : threadIdx.x % ROWS, part = along_k ? threadIdx.x % 32 : threadIdx.x / ROWS;
    const f64* const values = from.at<f64>(0, min(top + own, rows - 1), 0);
    follow_last_kernel();
    f64 sizes = 0, squares = 0;
#pragma unroll 16
    for (u32 k = part; k < p.k; k += 32) {
        const f64 value = values[k * from.col_stride];
        sizes += fabs(value), squares = fma(value, value, squares);
    }
    shared[0][own][part] = sizes, shared[1][own][part] = squares;
    __syncthreads();
    if (threadIdx.x >= min(u32(ROWS), rows - top)) return;
    sizes = squares = 0;
    for (int i = 0; i < 32; i++) sizes += shared[0][threadIdx.x][i], squares += shared[1][threadIdx.x][i];
    // Within this range no square that matters was lost, and the product of two scales is a normal number.
    const bool is_in_range = squares > 0x1p-800 && squares < 0x1p800;
    if (sizes != 0 && !(is_in_range && sizes * sizes >= (0.5 * p.k + 0.2f * sqrtf(p.k)) * squares)) forbid_splitting(p.ranges);
    p.exponents[(is_a ? 0 : p.m) + top + threadIdx.x] = is_in_range ? ilogb(0.49 * PRODUCT / squares) >> 1 : 0;
}
