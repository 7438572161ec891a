// Adds rows to the rows that their indices name, in order, with no atomics. A thread has one column, and the rows of
// the output whose numbers leave one remainder by `classes`. It reads every index.
#include "common/operand.cuh"

using Real = REAL;

extern "C" __global__ void __launch_bounds__(THREADS) scatter(const __grid_constant__ ScatterParams p) {
    follow_last_kernel();
    const u64 thread = u64(blockIdx.x) * THREADS + threadIdx.x, batch_class = thread / p.cols;
    if (batch_class >= u64(p.batch) * p.classes) return;
    const u32 col = thread % p.cols, own = batch_class % p.classes, matrix = batch_class / p.classes;
    const u32* __restrict__ const indices = p.indices.at<u32>(matrix, 0, 0);
    const Real* __restrict__ const from = p.rows.at<Real>(matrix, 0, col);
    Real* __restrict__ const to = p.out.at<Real>(matrix, 0, col);
    u32 largest = 0;
#pragma unroll 8
    for (u32 row = 0; row < p.count; row++) {
        const u32 target = __ldg(indices + row * p.indices.row_stride);
        largest = max(largest, target);
        if ((target & (p.classes - 1)) == own && target < p.out_rows) to[target * p.out.row_stride] += from[row * p.rows.row_stride];
    }
    for (u32 row = own; largest >= p.out_rows && row < p.out_rows; row += p.classes) to[row * p.out.row_stride] = __int_as_float(0x7fc00000);
}
