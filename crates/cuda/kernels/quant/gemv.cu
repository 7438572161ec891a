// The GEMV on quantised weights, which it reads once and decodes in registers.
//
// A group of `group_threads` neighbouring threads shares four columns of ROWS rows, and they take the quantised groups
// of those columns in turn. A is prepared, as `gpu/quant.rs` in core describes, and B is the codes.
#include "gemm/thread_group.cuh"
#include "quant/group.cuh"

// With little arithmetic to hide memory's latency, and registers to spare.
constexpr bool FETCHES_AHEAD = IS_ROUNDED && ROWS <= 2;

INLINE int dot(u32 codes, u32 inputs, int sum) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(inputs));
    return sum;
}

// `plane(row, i)` is a plane of A for this group.
template <class Plane> INLINE void add_groups(const Group (&groups)[4], Plane plane, Quad (&sums)[ROWS]) {
    if constexpr (IS_ROUNDED) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const Four<u32> inputs[2] = {plane(row, 0), plane(row, 1)}, bits = plane(row, 2);
            const Quad& totals = reinterpret_cast<const Quad&>(bits);
#pragma unroll
            for (int col = 0; col < 4; col++) {
                const Group& group = groups[col];
                int dots[2] = {};
#pragma unroll
                for (int four = 0; four < 8; four++) dots[HAS_HALVES * four / 4] = dot(group.codes(four), inputs[four / 4][four % 4], dots[HAS_HALVES * four / 4]);
#pragma unroll
                for (int half = 0; half <= HAS_HALVES; half++) {
                    const f32 total = totals[HAS_HALVES ? 1 + half : 3];
                    sums[row][col] += group.scale(half) * (OFFSET == 0 ? totals[0] * dots[half] : fma(totals[0], f32(dots[half]), -OFFSET * total));
                    if (HAS_MIN) sums[row][col] -= group.minimum(half) * total;
                }
            }
        }
    } else {
#pragma unroll
        for (int four = 0; four < 8; four++) {
            const Quad weights[4] = {groups[0].weights(four), groups[1].weights(four), groups[2].weights(four), groups[3].weights(four)};
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const Four<u32> inputs = plane(row, four);
#pragma unroll
                for (int i = 0; i < 16; i++) sums[row][i % 4] += __uint_as_float(inputs[i / 4]) * weights[i % 4][i / 4];
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, ROWS <= 4 ? 2 : 1) quant_gemv(const __grid_constant__ QuantGemvParams arguments) {
    const GemmParams& p = arguments.gemm;
    const u32 passes = (p.m + ROWS - 1) / ROWS, top = blockIdx.x % passes * ROWS, thread_rank = threadIdx.x % p.group_threads;
    const u64 thread_group = u64(blockIdx.x / passes) * (THREADS / p.group_threads) + threadIdx.x / p.group_threads;
    const u32 quads = (p.n + 3u) / 4;
    // Spare thread groups sum nothing, but stay for the barriers.
    const bool is_spare = thread_group >= u64(p.batch) * quads;
    const u32 output = is_spare || p.batch == 1 ? 0 : thread_group / quads, col = is_spare ? 0 : (thread_group - u64(output) * quads) * 4;
    const u32 matrix = matrix_of_b(p, output), count = p.k / 32, last = min(3, p.n - 1 - col);
    const u32* const codes = p.b.at<u32>(matrix, col, 0);
    const u16* const scales = arguments.scales.at<u16>(matrix, col, 0);
    const Four<u32>* const a = reinterpret_cast<const Four<u32>*>(p.a.at<u32>(output, top, 0));
    const u32 a_stride = p.a.row_stride / 4, last_row = p.m - 1 - top;
    auto fetch = [&](Group(&groups)[4], u32 index) {
#pragma unroll
        for (u32 i = 0; i < 4; i++) groups[i].fetch(codes + min(i, last) * u32(p.b.row_stride), scales + min(i, last) * u32(arguments.scales.row_stride), index);
    };
    follow_last_kernel();

    Quad sums[ROWS] = {};
    Group next[4];
    if constexpr (FETCHES_AHEAD) fetch(next, min(thread_rank, count - 1));
#pragma unroll 1
    for (u32 index = is_spare ? count : thread_rank; index < count; index += p.group_threads) {
        Group groups[4] = {next[0], next[1], next[2], next[3]};
        if constexpr (!FETCHES_AHEAD) fetch(groups, index);
        else if (index + p.group_threads < count) fetch(next, index + p.group_threads);
        add_groups(groups, [&](u32 row, u32 plane) { return a[min(row, last_row) * a_stride + plane * count + index]; }, sums);
    }
    finish_thread_group(p, sums, thread_rank, is_spare, output, top, col);
}
