// The permutation that LU's pivots add up to. A thread follows one row back through all the swaps, which the block
// passes through shared memory.
#include "panels/numbers.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) permutation(const __grid_constant__ PermutationParams p) {
    __shared__ u32 pivots[THREADS];
    follow_last_kernel();
    const u32 across = (p.rows + THREADS - 1) / THREADS, matrix = blockIdx.x / across;
    const u32 row = blockIdx.x % across * THREADS + threadIdx.x;
    u32 source = row;
    // A swap moves nothing above its own row, so the later ones can't reach this block's rows.
    for (u32 end = min(p.count, row - threadIdx.x + THREADS); end > 0;) {
        const u32 first = (end - 1) / THREADS * THREADS;
        if (first + threadIdx.x < end) pivots[threadIdx.x] = *p.pivots.at<u32>(matrix, 0, first + threadIdx.x);
        __syncthreads();
        source = source_row(source, pivots, end - first, first);
        __syncthreads();
        end = first;
    }
    if (row < p.rows) *p.permutation.at<u32>(matrix, row, 0) = source;
}
