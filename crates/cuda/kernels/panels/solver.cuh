// The stages of a solve with small factors: Qᵀ, two substitutions and Q. A transpose stands for an adjoint.
//
// A thread keeps one row of one quad of right-hand sides in registers. Each step of a substitution, one row is
// finished and passed to the rest through shared memory. The factors are read in place, through any strides, a few
// steps ahead of their use.
#pragma once
#include "panels/numbers.cuh"

using Quad = Four<Scalar>;

constexpr u32 STORED = 1, TRANSPOSED = 2, UNIT = 4;
constexpr int AHEAD = PACK == 1 ? 4 : 8;

struct Solver {
    const SolveParams& p;
    u32 matrix;
    int row;
    // This thread's quad of each row.
    Quad* shared;
    Quad x = {};

    INLINE Quad& passed(int index) const { return shared[index * p.quads]; }

    static INLINE void add(Quad& to, Scalar weight, Quad values) {
#pragma unroll
        for (int i = 0; i < 4; i++) to[i] = fma(weight, values[i], to[i]);
    }

    // Solves the first n rows of `values`, and leaves them in shared memory too, in the order of the steps.
    INLINE void substitute(const Operand& triangle, u32 code, bool is_lower, Quad& values) const {
        const int n = p.n, position = row >= n ? -1 : is_lower ? row : n - 1 - row;
        const i64 down = code & TRANSPOSED ? triangle.col_stride : triangle.row_stride;
        const i64 along = code & TRANSPOSED ? triangle.row_stride : triangle.col_stride;
        const Scalar* entries = triangle.at<Scalar>(matrix, 0, 0) + row * down + (is_lower ? 0 : (n - 1) * along);
        const i64 stride = is_lower ? along : -along;
        const bool conjugates = (triangle.format == CONJUGATED) != bool(code & TRANSPOSED);
        Scalar next[AHEAD] = {};
        // Each thread has a row of its own, so single elements would take four times as long to get through L1.
        const bool has_quads = triangle.has_quads && !(code & TRANSPOSED) && n % 4 == 0;
        auto fetch = [&](int first) {
            if (has_quads) {
#pragma unroll
                for (int i = 0; i < AHEAD; i += 4) {
                    if (first + i >= position) continue;
                    const Quad quad = *reinterpret_cast<const Quad*>(entries + (is_lower ? first + i : -first - i - 3));
#pragma unroll
                    for (int j = 0; j < 4; j++) next[i + j] = is_lower ? quad[j] : quad[3 - j];
                }
                return;
            }
#pragma unroll
            for (int i = 0; i < AHEAD; i++) next[i] = first + i < position ? entries[(first + i) * stride] : 0;
        };
        fetch(0);
        const Divisor divisor(code & UNIT || position < 0 ? Scalar(1) : conjugate_if(conjugates, entries[position * stride]));
        for (int first = 0; first < n; first += AHEAD) {
            Scalar weights[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) weights[i] = -conjugate_if(conjugates, next[i]);
            fetch(first + AHEAD);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                if (first + i >= n) break;
                if (position == first + i) {
#pragma unroll
                    for (int j = 0; j < 4; j++) values[j] = code & UNIT ? values[j] : divisor.divide(values[j]);
                    passed(position) = values;
                }
                sync_thread_group(p.group_threads);
                if (position > first + i) add(values, weights[i], passed(first + i));
            }
        }
    }

    // `x −= V·T⁻¹·Vᵀ·x`, or with `T⁻ᵀ`.
    INLINE void reflect(bool transposed) {
        const Scalar* v = p.factors.at<Scalar>(matrix, 0, 0);
        passed(row) = x;
        sync_thread_group(p.group_threads);
        Quad sums = x;
        if (row < p.n) {
            // Neighbouring threads read neighbouring columns of one row.
#pragma unroll AHEAD
            for (int i = (row & ~31) + 1; i < p.m; i++) {
                if (i > row) add(sums, conjugate(as_viewed(p.factors, v[i * p.factors.row_stride + row])), passed(i));
            }
        }
        sync_thread_group(p.group_threads);
        substitute(p.t_factors, transposed ? STORED : TRANSPOSED, transposed, sums);
        const int reaching = row < p.m ? min(row + 1, p.n) : 0;
#pragma unroll AHEAD
        for (int k = 0; k < reaching; k++) add(x, k == row ? Scalar(-1) : -as_viewed(p.factors, v[row * p.factors.row_stride + k]), passed(transposed ? k : p.n - 1 - k));
        sync_thread_group(p.group_threads);
    }

    // The arguments are `stage_codes`.
    INLINE void run(u32 applies_qt, u32 forward, u32 backward, u32 applies_q) {
#pragma unroll 1
        for (int stage = 0; stage < 4; stage++) {
            const u32 code = stage == 0 ? applies_qt : stage == 1 ? forward : stage == 2 ? backward : applies_q;
            if (code == 0) continue;
            if (stage == 0 || stage == 3) {
                reflect(stage == 0);
            } else {
                substitute(p.factors, code, stage == 1, x);
                sync_thread_group(p.group_threads);
            }
        }
    }
};
