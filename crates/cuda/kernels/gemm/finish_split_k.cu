// Adds up the sums of the split-K slices, in a fixed order, and finishes them. A group of `group_threads` threads,
// a power of two, takes four columns, and its threads take the slices in turn. Thread groups are neighbours.
// The sums come as A, with slice `s` of output `i` as its matrix `i * split_k + s`, and with rows
// aligned to quads. They fit the workspace, so they can be counted in 32 bits.
constexpr int ROWS = 1;
#include "gemm/thread_group.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) finish_split_k(const __grid_constant__ GemmParams p) {
    const u32 thread_groups = p.thread_stride, thread_rank = threadIdx.x >> (__ffs(thread_groups) - 1);
    const u32 thread_group = blockIdx.x * thread_groups + (threadIdx.x & (thread_groups - 1)), quads = (p.n + 3u) / 4;
    const u32 col = thread_group % quads * 4, row = thread_group / quads % p.m, output = thread_group / quads / p.m;
    const bool is_spare = output >= p.batch;
    const Real* first = p.a.at<Real>(output * p.split_k, row, col);
    follow_last_kernel();
    if (is_skipped(p)) return;
    Quad sums[ROWS] = {};
#pragma unroll 8
    for (int slice = thread_rank; slice < (is_spare ? 0 : p.split_k); slice += p.group_threads) {
        const Quad part = *reinterpret_cast<const Quad*>(first + slice * p.a.batch_stride);
#pragma unroll
        for (int i = 0; i < 4; i++) sums[0][i] += part[i];
    }
    finish_thread_group(p, sums, thread_rank, is_spare, output, row, col);
}
