// LU's row swaps. A block takes `lanes` columns of one matrix, a power of two from 8 to 32, and the swaps in rounds: it
// works out where each of the rows that they touch comes from, loads them all, and then stores them.
#include "panels/numbers.cuh"

// The elements that a thread moves in a round.
constexpr int MOVES = 8;

extern "C" __global__ void __launch_bounds__(THREADS) swap_rows(const __grid_constant__ SwapParams p) {
    __shared__ u32 pivots[THREADS / 2], sources[THREADS], targets[THREADS];
    const u32 shift = __ffs(p.lanes) - 1, groups = THREADS >> shift, swaps = groups * MOVES / 2, thread = threadIdx.x;
    const u32 across = (p.cols + p.lanes - 1) >> shift, matrix = blockIdx.x / across, group = thread >> shift;
    const u32 counted = blockIdx.x % across * p.lanes + (thread & (p.lanes - 1));
    Real* const column = p.matrices.at<Real>(matrix, 0, counted < p.skipped_start ? counted : counted + p.skipped_len);
    follow_last_kernel();
    for (u32 done = 0; done < p.count; done += swaps) {
        const u32 count = min(swaps, p.count - done), first = p.first + done;
        if (thread < count) pivots[thread] = *p.pivots.at<u32>(matrix, 0, done + thread);
        __syncthreads();
        if (thread < 2 * swaps) {
            const u32 swap = thread & (swaps - 1), target = swap >= count ? 0 : thread < swaps ? first + swap : pivots[swap];
            targets[thread] = target;
            sources[thread] = swap >= count ? 0 : source_row(target, pivots, count, first);
        }
        __syncthreads();
        Real held[MOVES];
        auto moves = [&](int i) { return counted < p.cols && sources[group + i * groups] != targets[group + i * groups]; };
#pragma unroll
        for (int i = 0; i < MOVES; i++) held[i] = moves(i) ? column[sources[group + i * groups] * p.matrices.row_stride] : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < MOVES; i++) {
            if (moves(i)) column[targets[group + i * groups] * p.matrices.row_stride] = held[i];
        }
    }
}
