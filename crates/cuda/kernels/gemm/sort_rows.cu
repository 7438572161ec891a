// Sorts rows into tiles by their indices, as `SortOp` in core describes. A block takes one of up to MOST_CHOICES indices. It
// reads all of them, up to 32 to a thread, and counts the rows of each lower one.
//
// The empty tiles come last, so the persistent blocks of a product stay in step and share each matrix in the cache.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) sort_rows(const __grid_constant__ SortParams p) {
    __shared__ u32 counts[MOST_CHOICES], of_warps[THREADS / 32], lower_tiles;
    const u32 choice = blockIdx.x, *const indices = p.indices.at<u32>(0, 0, 0);
    for (u32 other = threadIdx.x; other <= choice; other += THREADS) counts[other] = 0;
    if (threadIdx.x == 0) lower_tiles = 0;
    __syncthreads();
    follow_last_kernel();

    u32 held[32], matches = 0;
#pragma unroll
    for (u32 i = 0, row = threadIdx.x; i < 32; i++, row += THREADS) held[i] = row < p.rows ? indices[row * p.indices.row_stride] : ~0u;
#pragma unroll
    for (u32 i = 0, row = threadIdx.x; i < 32; i++, row += THREADS) {
        if (held[i] <= choice) atomicAdd(&counts[held[i]], 1);
        if (choice == 0 && held[i] >= p.choices && row < p.rows) p.slots[row] = ~0u;
        matches |= u32(held[i] == choice) << i;
    }
    // The matches of this thread, and of the lower ones in its warp.
    u32 so_far = __popc(matches);
    for (u32 step = 1; step < 32; step *= 2) {
        const u32 lower = __shfl_up_sync(WHOLE_WARP, so_far, step);
        if (threadIdx.x % 32 >= step) so_far += lower;
    }
    if (threadIdx.x % 32 == 31) of_warps[threadIdx.x / 32] = so_far;
    __syncthreads();
    for (u32 other = threadIdx.x; other < choice; other += THREADS) atomicAdd(&lower_tiles, (counts[other] + p.tile - 1) / p.tile);
    for (u32 warp = 0; warp < threadIdx.x / 32; warp++) so_far += of_warps[warp];
    __syncthreads();

    const u32 count = counts[choice], first = lower_tiles * p.tile;
    const u32 end = (choice + 1 == p.choices ? p.rows / p.tile + p.choices : lower_tiles + (count + p.tile - 1) / p.tile) * p.tile;
    for (u32 slot = first + threadIdx.x; slot < end; slot += THREADS) {
        if (slot >= first + count) p.sources[slot] = 0;
        if (slot % p.tile == 0) p.selection[slot / p.tile] = slot < first + count ? choice : ~0u;
    }
    for (u32 slot = first + so_far - __popc(matches); matches != 0; slot++, matches &= matches - 1) {
        const u32 row = (__ffs(matches) - 1) * THREADS + threadIdx.x;
        p.sources[slot] = row, p.slots[row] = slot;
    }
}
