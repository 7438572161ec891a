// Forward substitution with a complex triangle of up to MOST_COLUMNS rows, in any strides. A thread takes one right-hand
// side, and keeps it in registers.
#include "complex/numbers.cuh"

// One copy of the division serves every row.
__device__ __noinline__ Complex quotient(Complex value, Complex divisor) { return ComplexDivisor(divisor).divide(value); }

extern "C" __global__ void __launch_bounds__(THREADS) substitute(const __grid_constant__ SubstituteParams p) {
    follow_last_kernel();
    const u64 index = u64(blockIdx.x) * THREADS + threadIdx.x, matrix = index / p.cols;
    if (matrix >= p.batch) return;
    Complex* const x = p.x.at<Complex>(matrix, 0, index % p.cols);
    const Complex* const lower = p.lower.at<Complex>(matrix, 0, 0);
    const Real sign = p.is_conjugated ? -1 : 1;
    auto factor = [&](int row, int col) {
        const Complex stored = lower[row * p.lower.row_stride + col * p.lower.col_stride];
        return Complex{stored.re, stored.im * sign};
    };
    const int rows = p.rows;

    Complex held[MOST_COLUMNS];
#pragma unroll
    for (int row = 0; row < MOST_COLUMNS; row++) held[row] = row < rows ? x[row * p.x.row_stride] : Complex{0, 0};
#pragma unroll
    for (int row = 0; row < MOST_COLUMNS; row++) {
        if (row < rows) {
#pragma unroll
            for (int col = 0; col < row; col++) held[row] = minus_product(held[row], held[col], factor(row, col));
            if (!p.is_unit) held[row] = quotient(held[row], factor(row, row));
        }
    }
#pragma unroll
    for (int row = 0; row < MOST_COLUMNS; row++) {
        if (row < rows) x[row * p.x.row_stride] = held[row];
    }
}
