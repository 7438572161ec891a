// The products of four columns' groups with ROWS prepared rows of A.
#pragma once
#include "gemm/epilogue.cuh"
#include "quant/group.cuh"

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
            const Quad weights[4] = {groups[0].weights_for_sums(four), groups[1].weights_for_sums(four), groups[2].weights_for_sums(four), groups[3].weights_for_sums(four)};
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const Four<u32> inputs = plane(row, four);
#pragma unroll
                for (int i = 0; i < 16; i++) sums[row][i % 4] += __uint_as_float(inputs[i / 4]) * weights[i % 4][i / 4];
            }
        }
    }
}

// Where four columns start. One that is past the edge repeats the last.
struct Columns {
    const u32* codes;
    const u16* scales;
    u32 code_stride, scale_stride, last;

    INLINE Columns(const QuantGemvParams& arguments, u32 output, u32 col)
        : code_stride(arguments.gemm.b.row_stride), scale_stride(arguments.scales.row_stride), last(min(3, arguments.gemm.n - 1 - col)) {
        const u32 matrix = matrix_of_b(arguments.gemm, output);
        codes = arguments.gemm.b.at<u32>(matrix, col, 0), scales = arguments.scales.at<u16>(matrix, col, 0);
    }

    INLINE void fetch(Group (&groups)[4], u32 index) const {
#pragma unroll
        for (u32 i = 0; i < 4; i++) groups[i].fetch(codes + min(i, last) * code_stride, scales + min(i, last) * scale_stride, index);
    }
};

// With little arithmetic to hide memory's latency, and registers to spare.
constexpr bool FETCHES_AHEAD = ROWS <= 1 + IS_ROUNDED;

// Adds every `step`-th of `count` groups, from `first`. `plane(row, i, index)` is a plane of A for group `index`.
template <class Plane> INLINE void add_columns(const Columns& columns, u32 first, u32 step, u32 count, Plane plane, Quad (&sums)[ROWS]) {
    Group next[4];
    if constexpr (FETCHES_AHEAD) columns.fetch(next, min(first, count - 1));
#pragma unroll 1
    for (u32 index = first; index < count; index += step) {
        Group groups[4] = {next[0], next[1], next[2], next[3]};
        if constexpr (!FETCHES_AHEAD) columns.fetch(groups, index);
        else if (index + step < count) columns.fetch(next, index + step);
        add_groups(groups, [&](u32 row, u32 i) { return plane(row, i, index); }, sums);
    }
}
