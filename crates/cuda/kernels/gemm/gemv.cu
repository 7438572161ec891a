// The GEMV: up to ROWS rows of A, with B read once and in place.
//
// A group of `group_threads` threads, a power of two, shares four columns of one output, and its threads take
// their 4×4 blocks in turn. Each block feeds every row, and each quad of A feeds four columns. Threads
// of a group are neighbours if B is K-major, and groups are neighbours otherwise, so loads coalesce either way.
// A holds INPUT, with its rows aligned to quads.
#include "gemm/blocks.cuh"
#include "gemm/thread_group.cuh"

// Enough blocks to cover memory's latency, as far as the sums leave registers for them.
constexpr int IN_FLIGHT = B_MAJOR == STRIDED || sizeof(STORED) == 8 ? 1 : (ROWS <= 4 ? 8 : 4) / sizeof(STORED);

INLINE void add_block(const GemmParams& p, const INPUT* a, const Block& block, u32 k, u32 depth, Quad (&sums)[ROWS]) {
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        LoadedQuad<INPUT> x;
        x.load(a + min(row, p.m - 1) * p.a.row_stride + min(k, (depth - 1) & ~3u));
#pragma unroll
        for (int step = 0; step < 4; step++) {
            const Real factor = k + step < depth ? x[step] : 0;
#pragma unroll
            for (int col = 0; col < 4; col++) sums[row][col] += factor * block.step[step][col];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) gemv(const __grid_constant__ GemmParams p) {
    const int thread = threadIdx.x, group_bits = __ffs(p.group_threads) - 1, thread_groups = THREADS >> group_bits;
    const int thread_rank = thread >> (__ffs(p.thread_stride) - 1) & (p.group_threads - 1);
    const i64 thread_group = i64(blockIdx.x) * thread_groups + (p.thread_stride == 1 ? thread >> group_bits : thread & (thread_groups - 1));
    const u32 quads = (p.n + 3u) / 4;
    // Spare thread groups sum nothing, but stay for the barriers.
    const bool is_spare = thread_group >= i64(p.batch) * p.split_k * quads;
    const u32 output = is_spare || thread_group < quads ? 0 : thread_group / quads, col = is_spare ? 0 : (thread_group - i64(output) * quads) * 4;
    const KSlice slice(p, output);
    const u32 depth = is_spare ? 0 : slice.depth, stride = 4 * p.group_threads;
    const INPUT* a = p.a.at<INPUT>(quotient(output, p.split_k), 0, slice.begin);
    const Rows columns(p.b, matrix_of_b(p, quotient(output, p.split_k)), col, p.n, slice.begin);

    follow_last_kernel();
    if (is_skipped(p)) return;

    Quad sums[ROWS] = {};
#pragma unroll 1
    for (u32 k = 4 * thread_rank; k < depth; k += IN_FLIGHT * stride) {
        Fetched<STORED> fetched[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) fetched[i].fetch<B_MAJOR>(p.b, columns, k + i * stride, depth);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            add_block(p, a, fetched[i].unpack<B_MAJOR>(p.b, k + i * stride, depth), k + i * stride, depth, sums);
        }
    }
    finish_thread_group(p, sums, thread_rank, is_spare, output, 0, col);
}
