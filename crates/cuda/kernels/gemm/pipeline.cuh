// A ring of STAGES stages in shared memory, each DEPTH steps of k of a HEIGHT×WIDTH tile's factors.
//
// Factors are copied as they lie, with padded lines. Each is contiguous along one axis, and its lines
// start on 16 bytes, unless it is B and B_IS_SKEWED. A line is then copied from the 16 bytes that it starts
// in, and spills into its padding. What lies before it is never used. Edges are filled with zeros.
#pragma once
#include "common/async.cuh"
#include "gemm/epilogue.cuh"

using Stored = STORED;
// The elements in one copy.
constexpr int CHUNK = 16 / sizeof(Stored);

// How many elements into its chunk `element` lies.
INLINE int skew_of(const Stored* element) { return u32(u64(element)) / sizeof(Stored) % CHUNK; }

// The skews of a factor's lines. Tiles and stages are whole chunks apart, so all have the same.
struct Skews {
    u32 first = 0, step = 0;

    INLINE int of(u32 line) const { return (first + line % CHUNK * step) % CHUNK; }
};

INLINE Skews skews_of_b(const GemmParams& p, const TilePlace& tile) {
    if constexpr (!B_IS_SKEWED) return {};
    return {u32(skew_of(p.b.at<Stored>(quotient(tile.output, p.slices), 0, 0))), u32(B_QUADS == INNER ? p.b.row_stride : p.b.col_stride)};
}

// One factor's part of a stage.
template <Quads QUADS, int OUTER_LEN, bool IS_SKEWED = false> struct Staged {
    static constexpr int LINES = QUADS == INNER ? OUTER_LEN : DEPTH, LINE = QUADS == INNER ? DEPTH : OUTER_LEN;
    static constexpr int PITCH = LINE + (sizeof(Stored) == 2 || (QUADS == OUTER && sizeof(Stored) == 4) ? 8 : 4);
    Stored at[LINES][PITCH];

    // `outer` and `depth` are what is left of the factor from `corner` on.
    INLINE void fetch(const Stored* corner, const Operand& operand, int outer, int depth) {
        constexpr int ACROSS = LINE / CHUNK, APART = THREADS / ACROSS;
        const i64 stride = QUADS == INNER ? operand.row_stride : operand.col_stride;
        const int first = threadIdx.x / ACROSS, along = threadIdx.x % ACROSS * CHUNK;
        const int lines = QUADS == INNER ? outer : depth, len = QUADS == INNER ? depth : outer;
        auto copy = [&](int line, int along, const Stored* source, int bytes) {
            copy_async(reinterpret_cast<uint4*>(&at[line][along]), reinterpret_cast<const uint4*>(source), bytes);
        };
        auto copy_part = [&](int line, int along, const Stored* source, int count) {
            const bool exists = line < lines && count > 0;
            copy(line, along, exists ? source : corner - (IS_SKEWED ? skew_of(corner) : 0), exists ? count * sizeof(Stored) : 0);
        };
        if constexpr (IS_SKEWED) {
            static_assert(LINES <= THREADS && APART % CHUNK == 0 && PITCH >= LINE + CHUNK);
            const Stored* const start = corner + threadIdx.x * stride;
            if (threadIdx.x < LINES) copy_part(threadIdx.x, LINE, start - skew_of(start) + LINE, min(len - LINE, 0) + skew_of(start));
        }
        const int skew = IS_SKEWED ? skew_of(corner + first * stride) : 0;
        const Stored* from = corner + first * stride + along - skew;
        if (LINES < APART && first >= LINES) return;
        if (outer >= OUTER_LEN && depth >= DEPTH) {
#pragma unroll
            for (int line = 0; line < LINES; line += APART, from += APART * stride) copy(first + line, along, from, 16);
            return;
        }
#pragma unroll 1
        for (int line = first; line < LINES; line += APART, from += APART * stride) copy_part(line, along, from, min(CHUNK - skew, len - along) + skew);
    }

    INLINE const Stored& element(int outer, int k, Skews skews = {}) const {
        return QUADS == INNER ? at[outer][k + skews.of(outer)] : at[k][outer + skews.of(k)];
    }
};

struct alignas(16) Stage {
    Staged<A_QUADS, HEIGHT> a;
    Staged<B_QUADS, WIDTH, B_IS_SKEWED> b;
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES);

// Calls `first(stage)` and then `rest(stage)` on each stage of a tile's sums. The next copies start
// between the two, when the arithmetic units already have work. On return, the stages are free.
template <class First, class Rest> INLINE void for_each_stage(const GemmParams& p, const TilePlace& tile, Stage* stages, First first, Rest rest) {
    const Slice slice(p, tile.output);
    const u32 matrix = quotient(tile.output, p.slices);
    const Stored *a = p.a.at<Stored>(matrix, tile.top, slice.begin), *b = p.b.at<Stored>(matrix, tile.left, slice.begin);
    int unfetched = slice.depth, filling = 0;
    auto fetch = [&]() {
        if (unfetched > 0) {
            stages[filling].a.fetch(a, p.a, p.m - tile.top, unfetched);
            stages[filling].b.fetch(b, p.b, p.n - tile.left, unfetched);
        }
        close_copies();
        a += DEPTH * (A_QUADS == INNER ? 1 : p.a.col_stride), b += DEPTH * (B_QUADS == INNER ? 1 : p.b.col_stride);
        unfetched -= DEPTH, filling = filling + 1 == STAGES ? 0 : filling + 1;
    };
#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; stage++) fetch();
#pragma unroll 1
    while (unfetched > -(STAGES - 1) * DEPTH) {
        const Stage& stage = stages[filling + 1 == STAGES ? 0 : filling + 1];
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        first(stage);
        fetch();
        rest(stage);
    }
    __syncthreads();
}
