// Sorts rows into tiles by their indices, as `SortOp` in core describes. A block takes one index, and reads all of them twice.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) sort_rows(const __grid_constant__ SortParams p) {
    __shared__ uint2 counts[THREADS];
    const u32 choice = blockIdx.x, *const indices = p.indices.at<u32>(0, 0, 0);
    follow_last_kernel();
    uint2 own = {};
#pragma unroll 8
    for (u32 row = threadIdx.x; row < p.rows; row += THREADS) {
        const u32 index = indices[row * p.indices.row_stride];
        own.x += index < choice, own.y += index == choice;
    }
    counts[threadIdx.x] = own;
    __syncthreads();
    u32 lower = 0, count = 0, before = 0;
    for (u32 other = 0; other < THREADS; other++) lower += counts[other].x, count += counts[other].y, before += other < threadIdx.x ? counts[other].y : 0;
    const u32 first = (lower / p.tile + choice) * p.tile;
    const u32 end = ((choice + 1 == p.choices ? p.rows : lower + count) / p.tile + choice + 1) * p.tile;
    for (u32 slot = first + threadIdx.x; slot < end; slot += THREADS) {
        if (slot >= first + count) p.sources[slot] = 0;
        if (slot % p.tile == 0) p.selection[slot / p.tile] = slot < first + count ? choice : ~0u;
    }
    u32 slot = first + before;
#pragma unroll 8
    for (u32 row = threadIdx.x; row < p.rows; row += THREADS) {
        const u32 index = indices[row * p.indices.row_stride];
        if (index == choice) p.sources[slot] = row, p.slots[row] = slot++;
        if (index >= p.choices && choice == 0) p.slots[row] = ~0u;
    }
}
