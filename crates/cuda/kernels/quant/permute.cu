// Lays A out for `hopper.cu`: rounded to 16 bits, in whole chunks of 128 steps of k, and within each chunk in
// the order in which lanes hold the weights. A thread takes four steps in any strides and format, and a warp a chunk.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) permute(const __grid_constant__ PermuteParams p) {
    follow_last_kernel();
    const u32 chunk = (blockIdx.x * THREADS + threadIdx.x) / 32, chunks = (p.k + 127) / 128, lane = threadIdx.x % 32;
    const u32 flat_row = chunk / chunks, step = chunk % chunks * 128 + 4 * lane;
    if (flat_row >= p.all_rows) return;
    const Four<f32> values = step < p.k ? load<f32>(p.a, flat_row / p.rows, flat_row % p.rows, step, 4) : Four<f32>{};
    // The `i`-th four of group `g` belongs to the `i`-th product, in which a lane has pairs `g` and `g + 4`.
    u32* const pairs = p.permuted + 64 * chunk + lane % 8 * 8 + lane / 8;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        pairs[4 * i] = p.is_f16 ? Nearest<f16>::pair(values[2 * i], values[2 * i + 1]) : Nearest<bf16>::pair(values[2 * i], values[2 * i + 1]);
    }
}
