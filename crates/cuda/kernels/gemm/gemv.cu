// The GEMV: up to ROWS rows of A, with B read once and in place.
//
// A team of `members` threads, a power of two, shares four columns of one output, and its members take
// their 4×4 blocks in turn. Each block feeds every row, and each quad of A feeds four columns. Members
// are neighbours if B runs along k, and teams are neighbours otherwise, so loads coalesce either way.
// A holds INPUT, with its rows aligned to quads.
#include "gemm/blocks.cuh"
#include "gemm/team.cuh"

// Enough blocks to cover memory's latency, as far as the sums leave registers for them.
constexpr int IN_FLIGHT = B_QUADS == ANY || sizeof(STORED) == 8 ? 1 : (ROWS <= 4 ? 8 : 4) / sizeof(STORED);

INLINE void add_block(const GemmParams& p, const INPUT* a, const Block& block, u32 k, u32 depth, Quad (&sums)[ROWS]) {
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        Line<INPUT> x;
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
    const int thread = threadIdx.x, member_bits = __ffs(p.members) - 1, teams = THREADS >> member_bits;
    const int member = thread >> (__ffs(p.member_step) - 1) & (p.members - 1);
    const i64 team = i64(blockIdx.x) * teams + (p.member_step == 1 ? thread >> member_bits : thread & (teams - 1));
    const u32 quads = (p.n + 3u) / 4;
    // Spare teams sum nothing, but stay for the barriers.
    const bool is_spare = team >= i64(p.batch) * p.slices * quads;
    const u32 output = is_spare || team < quads ? 0 : team / quads, col = is_spare ? 0 : (team - i64(output) * quads) * 4;
    const Slice slice(p, output);
    const u32 depth = is_spare ? 0 : slice.depth, stride = 4 * p.members;
    const INPUT* a = p.a.at<INPUT>(quotient(output, p.slices), 0, slice.begin);
    const Rows columns(p.b, quotient(output, p.slices), col, p.n, slice.begin);

    follow_last_kernel();

    Quad sums[ROWS] = {};
#pragma unroll 1
    for (u32 k = 4 * member; k < depth; k += IN_FLIGHT * stride) {
        Fetched<STORED> fetched[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) fetched[i].fetch<B_QUADS>(p.b, columns, k + i * stride, depth);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            add_block(p, a, fetched[i].unpack<B_QUADS>(p.b, k + i * stride, depth), k + i * stride, depth, sums);
        }
    }
    finish_team(p, sums, member, is_spare, output, 0, col);
}
