// Copies between complex views of one shape, in any strides, and may swap and negate the parts. The patches are those of
// `copy.cu`, but a thread's four columns are `lanes` apart, so that its neighbours' lie between them.
#include "panels/numbers.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) copy(const __grid_constant__ ComplexCopyParams p) {
    follow_last_kernel();
    const u32 across = (p.cols + 4 * p.lanes - 1) / (4 * p.lanes);
    const u32 first = blockIdx.x % across * 4 * p.lanes + threadIdx.x % p.lanes;
    // Rows are counted through the whole batch.
    const i64 batch_row = i64(blockIdx.x / across) * (THREADS / p.lanes) + threadIdx.x / p.lanes;
    if (batch_row >= i64(p.batch) * p.rows) return;
    const u32 matrix = p.batch == 1 ? 0 : batch_row / p.rows, row = batch_row - i64(matrix) * p.rows;

    Complex held[4];
#pragma unroll
    for (int i = 0; i < 4; i++) held[i] = *p.from.at<Complex>(matrix, row, min(first + i * p.lanes, p.cols - 1));
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const Real re = p.swaps ? held[i].im : held[i].re, im = p.swaps ? held[i].re : held[i].im;
        const u32 col = first + i * p.lanes;
        if (col < p.cols) *p.to.at<Complex>(matrix, row, col) = {p.negates[0] ? -re : re, p.negates[1] ? -im : im};
    }
}
