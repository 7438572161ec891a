// A ring of STAGES stages in shared memory, each DEPTH steps of k of a HEIGHT×WIDTH tile's factors.
//
// Factors are copied as they lie, with padded lines. Each is contiguous along one axis, and its lines
// start on 16 bytes. Edges are filled with zeros.
#pragma once
#include "common/async.cuh"
#include "gemm/epilogue.cuh"

using Stored = STORED;
// The elements in one copy.
constexpr int CHUNK = 16 / sizeof(Stored);

// One factor's part of a stage.
template <Quads QUADS, int OUTER_LEN> struct Staged {
    static constexpr int LINES = QUADS == INNER ? OUTER_LEN : DEPTH, LINE = QUADS == INNER ? DEPTH : OUTER_LEN;
    static constexpr int PITCH = LINE + (sizeof(Stored) == 2 || (QUADS == OUTER && sizeof(Stored) == 4) ? 8 : 4);
    Stored at[LINES][PITCH];

    // `outer` and `depth` are what is left of the factor from `corner` on.
    INLINE void fetch(const Stored* corner, const Operand& operand, int outer, int depth) {
        constexpr int ACROSS = LINE / CHUNK, APART = THREADS / ACROSS;
        const i64 stride = QUADS == INNER ? operand.row_stride : operand.col_stride;
        const int first = threadIdx.x / ACROSS, along = threadIdx.x % ACROSS * CHUNK;
        const Stored* from = corner + first * stride + along;
        auto copy = [&](int line, const Stored* source, int bytes) {
            copy_async(reinterpret_cast<uint4*>(&at[line][along]), reinterpret_cast<const uint4*>(source), bytes);
        };
        if (LINES < APART && first >= LINES) return;
        if (outer >= OUTER_LEN && depth >= DEPTH) {
#pragma unroll
            for (int line = 0; line < LINES; line += APART, from += APART * stride) copy(first + line, from, 16);
            return;
        }
        const int lines = QUADS == INNER ? outer : depth, bytes = max(0, min(CHUNK, (QUADS == INNER ? depth : outer) - along)) * sizeof(Stored);
#pragma unroll 1
        for (int line = first; line < LINES; line += APART, from += APART * stride) {
            const bool exists = line < lines && bytes > 0;
            copy(line, exists ? from : corner, exists ? bytes : 0);
        }
    }

    INLINE const Stored& element(int outer, int k) const { return QUADS == INNER ? at[outer][k] : at[k][outer]; }
};

struct alignas(16) Stage {
    Staged<A_QUADS, HEIGHT> a;
    Staged<B_QUADS, WIDTH> b;
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES);

// Calls `first(stage)` and then `rest(stage)` on each stage of a tile's sums. The next copies start
// between the two, when the arithmetic units already have work. On return, the stages are free.
template <class First, class Rest> INLINE void for_each_stage(const Params& p, const TilePlace& tile, Stage* stages, First first, Rest rest) {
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
