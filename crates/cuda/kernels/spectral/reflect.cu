// One step of a reduction to tridiagonal or bidiagonal form, as `ReflectOp` describes it.
//
// A block takes one matrix, and a thread every `blockDim.x`th column. One pass over the border gives both y and the row
// to reduce. They are built where the border will keep them, so a thread reads back only what it wrote.
#include "spectral/step.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) reflect(const __grid_constant__ ReflectParams p) {
    __shared__ Pair weights[MOST_BORDER_ROWS], of_warps[2][32];
    follow_last_kernel();
    const u32 matrix = blockIdx.x;
    const int start = p.is_symmetric ? p.at : p.first, count = p.count;
    const Real* const products = p.products.at<Real>(matrix, 0, 0);
    Real *const border = p.border.at<Real>(matrix, 0, 0), *const y = border + count * p.border.row_stride;
    Real *const v = y + p.border.row_stride, *const c = border + p.border_row * p.border.row_stride;
    const Real tau = p.is_first ? 0 : *p.scalars.at<Real>(matrix, 2, 0);
    for (int row = threadIdx.x; row < count; row += blockDim.x) {
        weights[row] = {products[p.len + row], p.is_symmetric ? border[(row ^ 1) * p.border.row_stride + p.at] : *p.weights.at<Real>(matrix, 0, row)};
    }
    __syncthreads();

    const int first_col = (start + blockDim.x - 1 - threadIdx.x) / blockDim.x * blockDim.x + threadIdx.x;
    Pair along = {};
    for (int col = first_col; col < p.len; col += blockDim.x) {
        Real own_y = p.is_first ? 0 : products[col], own_c = *p.row.at<Real>(matrix, 0, col);
#pragma unroll 16
        for (int row = 0; row < count; row++) {
            const Real element = border[row * p.border.row_stride + col];
            own_y = fma(-element, weights[row].first, own_y), own_c = fma(-element, weights[row].second, own_c);
        }
        own_y *= tau;
        if (!p.is_first) y[col] = own_y;
        c[col] = own_c - own_y;
        if (p.is_symmetric && !p.is_first) along = {fma(own_y, v[col], along.first), col == start ? own_y : along.second};
    }
    if (p.is_symmetric) along = totals(along, of_warps[0]);
    const Real share = along.first * tau / 2;
    Pair sums = {};
    for (int col = first_col; col < p.len; col += blockDim.x) {
        Real own = c[col];
        if (p.is_symmetric && !p.is_first) y[col] = fma(-share, v[col], y[col]), c[col] = own = fma(2 * share - along.second, v[col], own);
        if (col == start) *p.scalars.at<Real>(matrix, 1, 1) = own;
        if (col >= p.first) sums = {fma(own, own, sums.first), col == p.first ? own : sums.second};
    }
    const auto [beside, inverse, next_tau] = Reflection(totals(sums, of_warps[1]), p.least_squares);
    if (threadIdx.x == 0) *p.scalars.at<Real>(matrix, 0, 1) = beside, *p.scalars.at<Real>(matrix, 2, 1) = next_tau;
    for (int col = threadIdx.x; col < p.len; col += blockDim.x) {
        *p.stacked.at<Real>(matrix, p.border_row - p.is_symmetric, col) = c[col] = col < p.first ? 0 : col == p.first ? 1 : c[col] * inverse;
        if (!p.is_first) *p.stacked.at<Real>(matrix, count + p.is_symmetric, col) = y[col] = col < start ? 0 : y[col];
    }
}
