// LU's row swaps. A block takes 32 columns of one matrix, and the swaps 32 at a time: it works out
// where each of the 64 rows that they touch comes from, loads them all, and then stores them.
#include "panels/numbers.cuh"

constexpr int SWAPS = 32, GROUPS = THREADS / 32, MOVES = 2 * SWAPS / GROUPS;

extern "C" __global__ void __launch_bounds__(THREADS) swap_rows(const __grid_constant__ SwapParams p) {
    __shared__ u32 pivots[SWAPS], sources[2 * SWAPS], targets[2 * SWAPS];
    follow_last_kernel();
    const u32 across = (p.cols + 31) / 32, matrix = blockIdx.x / across, thread = threadIdx.x;
    const u32 counted = blockIdx.x % across * 32 + thread % 32;
    Real* const column = p.matrices.at<Real>(matrix, 0, counted < p.skipped_start ? counted : counted + p.skipped_len);
    for (u32 done = 0; done < p.count; done += SWAPS) {
        const u32 count = min(SWAPS, p.count - done), first = p.first + done;
        if (thread < count) pivots[thread] = *p.pivots.at<u32>(matrix, 0, done + thread);
        __syncthreads();
        if (thread < 2 * SWAPS) {
            const u32 swap = thread % SWAPS, target = swap >= count ? 0 : thread < SWAPS ? first + swap : pivots[swap];
            targets[thread] = target;
            sources[thread] = swap >= count ? 0 : source_row(target, pivots, count, first);
        }
        __syncthreads();
        Real held[MOVES];
        auto moves = [&](int i) { return counted < p.cols && sources[thread / 32 + i * GROUPS] != targets[thread / 32 + i * GROUPS]; };
#pragma unroll
        for (int i = 0; i < MOVES; i++) held[i] = moves(i) ? column[sources[thread / 32 + i * GROUPS] * p.matrices.row_stride] : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < MOVES; i++) {
            if (moves(i)) column[targets[thread / 32 + i * GROUPS] * p.matrices.row_stride] = held[i];
        }
    }
}
