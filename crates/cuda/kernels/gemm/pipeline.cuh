// The multistage `cp.async` pipeline. Each of its STAGES in shared memory holds DEPTH steps of k of a HEIGHT×WIDTH
// tile's operands.
//
// Operands are copied as they are stored, K-major or MN-major, into padded rows. The stored rows start on 16 bytes,
// unless it is B and B_IS_UNALIGNED. A row is then copied from the 16 bytes that it starts in, and spills into its
// padding. What lies before it is never used. Edges are filled with zeros.
#pragma once
#include "common/async.cuh"
#include "gemm/epilogue.cuh"

using Stored = STORED;
// The elements in one copy.
constexpr int CHUNK = 16 / sizeof(Stored);

// How many elements into its chunk `element` lies.
INLINE int misalignment_of(const Stored* element) { return u32(u64(element)) / sizeof(Stored) % CHUNK; }

// The misalignments of an operand's rows. Tiles and stages are whole chunks apart, so all have the same.
struct Misalignments {
    u32 first = 0, step = 0;

    INLINE int of(u32 row) const { return (first + row % CHUNK * step) % CHUNK; }
};

INLINE Misalignments misalignments_of_b(const GemmParams& p, const TilePlace& tile) {
    if constexpr (!B_IS_UNALIGNED) return {};
    return {u32(misalignment_of(p.b.at<Stored>(matrix_of_b(p, quotient(tile.output, p.split_k)), 0, 0))), u32(B_MAJOR == K_MAJOR ? p.b.row_stride : p.b.col_stride)};
}

// One operand's part of a stage.
template <Major MAJOR, int OUTER_LEN, bool IS_UNALIGNED = false> struct Staged {
    static constexpr int STORED_ROWS = MAJOR == K_MAJOR ? OUTER_LEN : DEPTH, ROW_LEN = MAJOR == K_MAJOR ? DEPTH : OUTER_LEN;
    static constexpr int PITCH = ROW_LEN + (sizeof(Stored) == 2 || (MAJOR == MN_MAJOR && sizeof(Stored) == 4) ? 8 : 4);
    Stored at[STORED_ROWS][PITCH];

    // `outer` and `depth` are what is left of the operand from `corner` on.
    INLINE void fetch(const Stored* corner, const Operand& operand, int outer, int depth) {
        constexpr int ACROSS = ROW_LEN / CHUNK, APART = THREADS / ACROSS;
        const i64 stride = MAJOR == K_MAJOR ? operand.row_stride : operand.col_stride;
        const int first = threadIdx.x / ACROSS, along = threadIdx.x % ACROSS * CHUNK;
        const int rows = MAJOR == K_MAJOR ? outer : depth, len = MAJOR == K_MAJOR ? depth : outer;
        auto copy = [&](int row, int along, const Stored* source, int bytes) {
            copy_async(reinterpret_cast<uint4*>(&at[row][along]), reinterpret_cast<const uint4*>(source), bytes);
        };
        auto copy_part = [&](int row, int along, const Stored* source, int count) {
            const bool exists = row < rows && count > 0;
            copy(row, along, exists ? source : corner - (IS_UNALIGNED ? misalignment_of(corner) : 0), exists ? count * sizeof(Stored) : 0);
        };
        if constexpr (IS_UNALIGNED) {
            static_assert(STORED_ROWS <= THREADS && APART % CHUNK == 0 && PITCH >= ROW_LEN + CHUNK);
            const Stored* const start = corner + threadIdx.x * stride;
            if (threadIdx.x < STORED_ROWS) copy_part(threadIdx.x, ROW_LEN, start - misalignment_of(start) + ROW_LEN, min(len - ROW_LEN, 0) + misalignment_of(start));
        }
        const int misalignment = IS_UNALIGNED ? misalignment_of(corner + first * stride) : 0;
        const Stored* from = corner + first * stride + along - misalignment;
        if (STORED_ROWS < APART && first >= STORED_ROWS) return;
        if (outer >= OUTER_LEN && depth >= DEPTH) {
#pragma unroll
            for (int row = 0; row < STORED_ROWS; row += APART, from += APART * stride) copy(first + row, along, from, 16);
            return;
        }
#pragma unroll 1
        for (int row = first; row < STORED_ROWS; row += APART, from += APART * stride) copy_part(row, along, from, min(CHUNK - misalignment, len - along) + misalignment);
    }

    INLINE const Stored& element(int outer, int k, Misalignments misalignments = {}) const {
        return MAJOR == K_MAJOR ? at[outer][k + misalignments.of(outer)] : at[k][outer + misalignments.of(k)];
    }
};

struct alignas(16) Stage {
    Staged<A_MAJOR, HEIGHT> a;
    Staged<B_MAJOR, WIDTH, B_IS_UNALIGNED> b;
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES);

// Calls `first(stage)` and then `rest(stage)` on each stage of a tile's sums. The next copies start
// between the two, when the arithmetic units already have work. On return, the stages are free.
template <class First, class Rest> INLINE void for_each_stage(const GemmParams& p, const TilePlace& tile, Stage* stages, First first, Rest rest) {
    const KSlice slice(p, tile.output);
    const u32 matrix = quotient(tile.output, p.split_k);
    const Stored *a = p.a.at<Stored>(matrix, tile.top, slice.begin), *b = p.b.at<Stored>(matrix_of_b(p, matrix), tile.left, slice.begin);
    int unfetched = slice.depth, filling = 0;
    auto fetch = [&]() {
        if (unfetched > 0) {
            stages[filling].a.fetch(a, p.a, p.m - tile.top, unfetched);
            stages[filling].b.fetch(b, p.b, p.n - tile.left, unfetched);
        }
        close_copies();
        a += DEPTH * (A_MAJOR == K_MAJOR ? 1 : p.a.col_stride), b += DEPTH * (B_MAJOR == K_MAJOR ? 1 : p.b.col_stride);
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
