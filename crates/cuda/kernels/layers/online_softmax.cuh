// The online softmax of 16 packed rows whose scores and sums are a warp's tensor-core fragments. Number `i` of a lane's is
// in row `lane / 4 + i / 2 % 2 · 8` and column `i / 4 · 8 + lane % 4 · 2 + i % 2`.
#pragma once
#include "layers/attention.cuh"

// Each member is for a lane's upper row and its lower one. The rows start at `top` of the task.
struct OnlineSoftmax {
    f32 largest[2] = {FLOOR, FLOOR}, totals[2] = {}, shrinks[2];

    // Makes weights of the products with the keys from `first`. `rescale` must follow.
    template <bool MAY_MASK, int LEN> INLINE void weigh(const AttentionParams& p, const Task& task, int top, int first, f32 (&scores)[LEN]) {
#pragma unroll
        for (int i = 0; i < LEN; i++) scores[i] *= __uint_as_float(p.shape.scale);
        const bool has_mask = MAY_MASK && p.mask.format != ABSENT;
        if (has_mask || first < task.first_seen || first + 2 * LEN - 1 > task.last_seen) {
#pragma unroll
            for (int lower = 0; lower < 2; lower++) {
                const int row = top + 8 * lower + threadIdx.x % 32 / 4, query = task.query(row);
#pragma unroll
                for (int i = 0; i < LEN / 2; i++) {
                    const int key = first + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
                    f32& score = scores[i / 2 * 4 + 2 * lower + i % 2];
                    if (has_mask) score += mask_at(p.mask, task.head(row), query, min(key, task.end - 1));
                    if (!task.sees(query, key)) score = hidden_score();
                }
            }
        }
        f32 most[2] = {largest[0], largest[1]};
#pragma unroll
        for (int i = 0; i < LEN; i++) most[i / 2 % 2] = fmaxf(most[i / 2 % 2], scores[i]);
#pragma unroll
        for (int lower = 0; lower < 2; lower++) {
            most[lower] = fmaxf(most[lower], __shfl_xor_sync(WHOLE_WARP, most[lower], 1));
            most[lower] = fmaxf(most[lower], __shfl_xor_sync(WHOLE_WARP, most[lower], 2));
            shrinks[lower] = decay(largest[lower] - most[lower]);
            largest[lower] = most[lower], totals[lower] *= shrinks[lower];
        }
#pragma unroll
        for (int i = 0; i < LEN; i++) scores[i] = decay(scores[i] - most[i / 2 % 2]), totals[i / 2 % 2] += scores[i];
    }

    // Brings the earlier sums to the scale of those weights.
    template <int LEN> INLINE void rescale(f32 (&sums)[LEN]) const {
        if (__all_sync(WHOLE_WARP, shrinks[0] == 1 && shrinks[1] == 1)) return;
#pragma unroll
        for (int i = 0; i < LEN; i++) sums[i] *= shrinks[i / 2 % 2];
    }

    // Neighbouring lanes trade pairs, so that the even one has quads of the upper row, and the odd one of the lower.
    template <int LEN> INLINE void finish(const AttentionParams& p, const Task& task, int top, const f32 (&sums)[LEN]) {
        const bool is_lower = threadIdx.x % 2 == 1;
#pragma unroll
        for (int i = 0; i < 4; i++) totals[i % 2] += __shfl_xor_sync(WHOLE_WARP, totals[i % 2], 1 + i / 2);
        const int row = top + 8 * is_lower + threadIdx.x % 32 / 4, query = task.query(row), head = task.head(row), left = threadIdx.x % 4 / 2 * 4;
        const f32 most = is_lower ? largest[1] : largest[0], total = is_lower ? totals[1] : totals[0];
        Quad quads[LEN / 4];
#pragma unroll
        for (int i = 0; i < LEN / 4; i++) {
            const f32* const own = sums + 4 * i;
            const f32 x = __shfl_xor_sync(WHOLE_WARP, is_lower ? own[0] : own[2], 1), y = __shfl_xor_sync(WHOLE_WARP, is_lower ? own[1] : own[3], 1);
            quads[i] = {is_lower ? x : own[0], is_lower ? y : own[1], is_lower ? own[2] : x, is_lower ? own[3] : y};
        }
        if (row >= task.count) return;
        // The usual output has a path of its own, which is short enough to stay in the instruction cache.
        if (p.shape.slices == 1 && p.out.format == format_of(INPUT{}) && p.out.has_quads) {
            uint2* const out = reinterpret_cast<uint2*>(p.out.at<u16>(head, query, left));
#pragma unroll
            for (int i = 0; i < LEN / 4; i++) {
                const Quad own = divided(quads[i], total);
                if (8 * i + left < p.shape.value_width) out[2 * i] = {Nearest<INPUT>::pair(own[0], own[1]), Nearest<INPUT>::pair(own[2], own[3])};
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < LEN / 4; i++) put(p, task.slice, head, query, 8 * i + left, quads[i], most, total);
    }
};
