// What the kernels of attention share: where a task lies, and the way from its sums to the output. `AttentionOp` in
// core explains groups and packed rows.
#pragma once
#include "common/operand.cuh"

using Quad = Four<f32>;

// The largest score starts here, so that −∞ is never taken from itself.
constexpr f32 FLOOR = -0x1.fffffep127f;

INLINE f32 hidden_score() { return __uint_as_float(0xff800000); }

// `eˣ` for `x ≤ 0`.
INLINE f32 decay(f32 x) {
    f32 power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
    return power;
}

INLINE Quad divided(Quad sums, f32 total) {
    const f32 inverse = total == 0 ? 0 : 1 / total;
    return {sums[0] * inverse, sums[1] * inverse, sums[2] * inverse, sums[3] * inverse};
}

// `count` packed rows from `top`, against the keys from `begin` to `end`. The last queries see the most, so they go first.
struct Task {
    const AttentionShape& shape;
    u32 group, slice;
    int top, count, begin, end;
    // Every row sees the keys from this to `last_seen`.
    int first_seen, last_seen;

    INLINE Task(const AttentionShape& shape, int height) : shape(shape), group(blockIdx.x / shape.slices % shape.groups), slice(blockIdx.x % shape.slices) {
        top = (shape.tiles - 1 - blockIdx.x / shape.slices / shape.groups) * height;
        count = min(height, int(shape.queries * shape.sharing) - top);
        const int first = shape.first_key + slice * shape.keys_per_slice;
        begin = max(first, query(0) + shape.lowest);
        end = min(min(first + int(shape.keys_per_slice), int(shape.keys)), query(count - 1) + shape.highest + 1);
        first_seen = query(count - 1) + shape.lowest, last_seen = min(end - 1, query(0) + shape.highest);
    }

    // A row past the end repeats the last.
    INLINE u32 head(int row) const { return group * shape.sharing + u32(top + min(row, count - 1)) % shape.sharing; }
    INLINE int query(int row) const { return u32(top + min(row, count - 1)) / shape.sharing; }

    INLINE bool sees(int query, int key) const { return key < end && key - query >= shape.lowest && key - query <= shape.highest; }
};

INLINE f32 mask_at(const Operand& mask, u32 head, int query, int key) {
    return with_element<f32>(mask, head, query, key, [](auto* element) { return widen(*element); });
}

// The partial sums of one query's first slice.
INLINE Quad* partials_of(const AttentionParams& p, u32 head, u32 query) {
    return reinterpret_cast<Quad*>(p.partials) + (head * p.shape.queries + query) * p.shape.slices * (p.shape.value_width / 4 + 1);
}

// Finishes four columns of a query, or leaves them for `merge.cu`.
INLINE void put(const AttentionParams& p, u32 slice, u32 head, int query, int col, Quad sums, f32 largest, f32 total) {
    if (col >= p.shape.value_width) return;
    if (p.shape.slices == 1) return store(p.out, head, query, col, 4, divided(sums, total));
    Quad* const own = partials_of(p, head, query) + slice * (p.shape.value_width / 4 + 1);
    own[col / 4] = sums;
    if (col == 0) own[p.shape.value_width / 4] = {largest, total, 0, 0};
}
