// The GEMV on quantised weights for one row of A, which a block prepares for itself in shared memory.
//
// A block is persistent. In each of its tiles, a group of `group_threads` neighbouring threads shares four columns, and they
// take the quantised groups of those in turn. A may have any strides and format, and B is the codes.
#include "quant/prepare.cuh"
#include "quant/sums.cuh"

// The loads of A that a thread has on their way together.
constexpr int IN_FLIGHT = 4;

INLINE void prepare_row(const Operand& a, u32 output, u32 count, Four<u32>* planes) {
#pragma unroll 1
    for (u32 first = 0; first < count; first += IN_FLIGHT * THREADS / 8) {
        auto group = [&](int i) { return first + (i * THREADS + threadIdx.x) / 8; };
        Quad values[IN_FLIGHT];
        with_element<f32>(a, output, 0, 0, [&]<class T>(T* row) {
            Four<T> held[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) held[i] = load_four(row + (32 * min(group(i), count - 1) + threadIdx.x % 8 * 4) * a.col_stride, a, 4);
#pragma unroll
            for (int i = 0; i < 4 * IN_FLIGHT; i++) values[i / 4][i % 4] = widen(held[i / 4][i % 4]);
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (first + i * THREADS / 8 < count) prepare_group(values[i], IS_ROUNDED, group(i) >= count, planes + group(i), count);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) one_row(const __grid_constant__ QuantGemvParams arguments) {
    extern __shared__ Four<u32> planes[];
    // Tiles take turns with these, so that each needs one barrier.
    __shared__ Quad of_warps[2][THREADS / 32];
    const GemmParams& p = arguments.gemm;
    const u32 group_bits = __ffs(p.group_threads) - 1, thread_rank = threadIdx.x & (p.group_threads - 1), count = p.k / 32;
    const u32 width = 4 * THREADS >> group_bits, across = (p.n + width - 1) / width, tiles = p.batch * across;
    follow_last_kernel();

    u32 prepared = ~0u, turn = 0;
#pragma unroll 1
    for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x, turn ^= 1) {
        const u32 output = quotient(tile, across), col = (tile - output * across) * width + 4 * (threadIdx.x >> group_bits);
        if (p.a.matrix_for(output) != prepared) {
            __syncthreads();
            prepare_row(p.a, output, count, planes);
            prepared = p.a.matrix_for(output);
            __syncthreads();
        }
        // A spare thread group sums nothing, but stays for the barriers.
        Quad sums[1] = {};
        const Columns columns(arguments, output, col < p.n ? col : 0);
        add_columns(columns, col < p.n ? thread_rank : count, p.group_threads, count, [&](u32, u32 i, u32 index) { return planes[i * count + index]; }, sums);
        Quad& total = sums[0];
        for (u32 other = 1; other < min(p.group_threads, 32); other *= 2) {
#pragma unroll
            for (int i = 0; i < 4; i++) total[i] += __shfl_xor_sync(WHOLE_WARP, total[i], other);
        }
        if (p.group_threads > 32) {
            if (threadIdx.x % 32 == 0) of_warps[turn][threadIdx.x / 32] = total;
            __syncthreads();
            for (u32 warp = 1; warp < p.group_threads / 32 && thread_rank == 0; warp++) {
#pragma unroll
                for (int i = 0; i < 4; i++) total[i] += of_warps[turn][threadIdx.x / 32 + warp][i];
            }
        }
        if (thread_rank == 0) finish(p, output, 0, col, total);
    }
}
