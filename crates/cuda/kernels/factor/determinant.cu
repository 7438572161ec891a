// A determinant's logarithm or sign from the diagonal of its factors. A warp takes one matrix.
#include "factor/numbers.cuh"

enum What : u32 { LOG_ABS = 1, SIGN, LOG_OF_SQUARE };

extern "C" __global__ void __launch_bounds__(THREADS) determinant(const __grid_constant__ DeterminantParams p) {
    follow_last_kernel();
    const i64 matrix = i64(blockIdx.x) * (THREADS / 32) + threadIdx.x / 32;
    if (matrix >= p.batch) return;
    f64 sum = 0;
#pragma unroll 4
    for (u32 col = threadIdx.x % 32; col < p.n; col += 32) {
        const Real value = *p.diagonals.at<Real>(matrix, 0, col);
        sum += p.what == SIGN ? value < 0 : log(fabs(value));
    }
    for (int apart = 1; apart < 32; apart *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, apart);
    if (threadIdx.x % 32 > 0) return;
    const u32* record = p.records.at<u32>(matrix, 0, 0);
    const Real sign = record[0] != 0 ? 0 : (u32(sum) + record[1]) % 2 == 1 ? -1 : 1;
    *p.out.at<Real>(matrix, 0, 0) = record[0] % 2 == 1 ? not_a_number() : p.what == SIGN ? sign : Real(p.what == LOG_ABS ? sum : 2 * sum);
}
