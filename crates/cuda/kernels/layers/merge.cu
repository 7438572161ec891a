// Merges the slices of attention. A block takes one query of one head. `lanes` neighbouring threads share a slice, a quad
// each, and such thread groups take the slices in turn.
#include "layers/attention.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) merge(const __grid_constant__ AttentionParams p) {
    __shared__ Quad gathered[THREADS];
    __shared__ f32 totals[THREADS];
    const u32 head = blockIdx.x / p.shape.queries, query = blockIdx.x % p.shape.queries, quads = p.shape.value_width / 4;
    const u32 lanes = p.shape.lanes, lane = threadIdx.x & (lanes - 1);
    const Quad* const partials = partials_of(p, head, query);
    follow_last_kernel();
    f32 largest = FLOOR, total = 0;
    for (u32 slice = threadIdx.x % 32; slice < p.shape.slices; slice += 32) largest = fmaxf(largest, partials[slice * (quads + 1) + quads][0]);
    for (int apart = 1; apart < 32; apart *= 2) largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, apart));
    Quad sums = {};
#pragma unroll 4
    for (u32 slice = threadIdx.x / lanes; slice < p.shape.slices; slice += THREADS / lanes) {
        const Quad part = partials[slice * (quads + 1) + min(lane, quads)], state = partials[slice * (quads + 1) + quads];
        const f32 shrink = decay(state[0] - largest);
        total += shrink * state[1];
        for (int i = 0; i < 4; i++) sums[i] += shrink * part[i];
    }
    gathered[threadIdx.x] = sums, totals[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x >= quads) return;
    for (u32 other = lanes + lane; other < THREADS; other += lanes) {
        total += totals[other];
        for (int i = 0; i < 4; i++) sums[i] += gathered[other][i];
    }
    store(p.out, head, query, 4 * lane, 4, divided(sums, total));
}
