// One operand's way from global memory, through swizzled stages in shared memory, to a warp's fragments.
//
// A stage holds DEPTH steps of k as they are stored, K-major or MN-major, in rows that start on 16 bytes. There is no
// padding: each row's 16-byte chunks are permuted instead, so that no load has a bank conflict. Edges are filled with
// zeros, with no branch, so that the copies can be scheduled among the products.
#pragma once
#include "common/async.cuh"
#include "common/mma.cuh"
#include "common/operand.cuh"

using Stored = STORED;
// The elements in one copy.
constexpr int CHUNK = 16 / sizeof(Stored);

template <Major MAJOR, int OUTER_LEN> struct Swizzled {
    static constexpr int ROWS = MAJOR == K_MAJOR ? OUTER_LEN : DEPTH, ROW_BYTES = (MAJOR == K_MAJOR ? DEPTH : OUTER_LEN) * sizeof(Stored);
    static constexpr int BYTES = ROWS * ROW_BYTES;
    // `ldmatrix` transposes only 16-bit elements.
    static constexpr bool LOADS_WORDS = MAJOR == MN_MAJOR && sizeof(Stored) == 4;
    // The rows after which the permutation repeats.
    static constexpr int PERIOD = LOADS_WORDS ? 4 : 8;

    static INLINE u32 offset(u32 row, u32 chunk) {
        return row * ROW_BYTES + 16 * (chunk ^ (LOADS_WORDS ? row % 4 * 2 : ROW_BYTES == 64 ? row / 2 % 4 : row % 8));
    }
};

// A thread's share of the copies: one chunk of every APART-th row, in each of PLANES.
template <Major MAJOR, int OUTER_LEN> struct Copier {
    using Layout = Swizzled<MAJOR, OUTER_LEN>;
    static constexpr int ACROSS = Layout::ROW_BYTES / 16, APART = THREADS / ACROSS, COPIES = Layout::ROWS / APART;
    static_assert(APART % Layout::PERIOD == 0 && Layout::ROWS % APART == 0);

    const Stored* from;
    i64 stride, plane_stride;
    u32 to;
    // What is left of the operand, from this thread's first row and from its chunk.
    int rows, len;

    // `outer` and `depth` are what is left of the operand from `corner` on.
    INLINE Copier(const Stored* corner, const Operand& operand, i64 plane_stride, int outer, int depth)
        : stride(MAJOR == K_MAJOR ? operand.row_stride : operand.col_stride), plane_stride(plane_stride) {
        // A single row may have any stride, and even an empty copy's address must be aligned.
        stride &= -CHUNK;
        const int row = threadIdx.x / ACROSS, chunk = threadIdx.x % ACROSS;
        from = corner + row * stride + chunk * CHUNK, to = Layout::offset(row, chunk);
        rows = (MAJOR == K_MAJOR ? outer : depth) - row, len = (MAJOR == K_MAJOR ? depth : outer) - chunk * CHUNK;
    }

    INLINE void advance() {
        if constexpr (MAJOR == K_MAJOR) from += DEPTH, len -= DEPTH;
        else from += DEPTH * stride, rows -= DEPTH;
    }

#if IS_NARROW
    // With no `cp.async`, the next stage waits in registers.
    uint4 held[COPIES];

    INLINE void load() {
#pragma unroll
        for (int i = 0; i < COPIES; i++) held[i] = i * APART < rows && len > 0 ? *reinterpret_cast<const uint4*>(from + i * APART * stride) : uint4{};
    }

    INLINE void store(char* stage) {
        // A chunk is loaded whole. Past the end of k it must be zeros; past another edge, its sums are never stored.
        auto kept = [&](int word) { return MAJOR == MN_MAJOR || len > 2 * word + 1 ? ~0u : len > 2 * word ? 0xffffu : 0u; };
#pragma unroll
        for (int i = 0; i < COPIES; i++) {
            *reinterpret_cast<uint4*>(stage + to + i * APART * Layout::ROW_BYTES) = {held[i].x & kept(0), held[i].y & kept(1), held[i].z & kept(2), held[i].w & kept(3)};
        }
        advance();
    }
#else
    INLINE void fill(char* stage) {
        const int bytes = min(max(len, 0), CHUNK) * sizeof(Stored);
#pragma unroll
        for (int i = 0; i < PLANES * COPIES; i++) {
            const int plane = i / COPIES, row = i % COPIES * APART;
            copy_async(reinterpret_cast<uint4*>(stage + to + plane * Layout::BYTES + row * Layout::ROW_BYTES),
                       reinterpret_cast<const uint4*>(from + plane * plane_stride + row * stride), row < rows ? bytes : 0);
        }
        advance();
    }
#endif
};

// Loads a warp's fragments, each of 16 rows by 32 bytes of k, from its row `first` on. The warp's rows are a power of
// two, and `first` is a multiple of that. B's quarters come in another order than A's, as `mma.sync` pairs its registers.
template <Major MAJOR, int OUTER_LEN, bool IS_B> struct Loader {
    using Layout = Swizzled<MAJOR, OUTER_LEN>;

    u32 start;

    static constexpr u32 outer_half(u32 quarter) { return IS_B ? quarter / 2 : quarter % 2; }
    static constexpr u32 k_half(u32 quarter) { return IS_B ? quarter % 2 : quarter / 2; }

    INLINE Loader(u32 first) {
        const u32 lane = threadIdx.x % 32, quarter = lane / 8;
        if constexpr (Layout::LOADS_WORDS) start = Layout::offset(lane % 4, first / 4 + lane / 16) + lane / 4 % 4 * 4;
        else if constexpr (MAJOR == K_MAJOR) start = Layout::offset(first + 8 * outer_half(quarter) + lane % 8, k_half(quarter));
        else start = Layout::offset(8 * k_half(quarter) + lane % 8, first / 8 + outer_half(quarter));
    }

    template <int COUNT> INLINE void load(u32 (&fragments)[PLANES][COUNT][4], const char* stage, int step) const {
#pragma unroll
        for (int index = 0; index < PLANES * COUNT; index++) {
            const int i = index % COUNT;
            const char* const plane = stage + index / COUNT * Layout::BYTES;
            u32 (&fragment)[4] = fragments[index / COUNT][i];
            if constexpr (Layout::LOADS_WORDS) {
#pragma unroll
                for (int quarter = 0; quarter < 4; quarter++) {
                    fragment[quarter] = *reinterpret_cast<const u32*>(plane + (start ^ (64 * i + 32 * outer_half(quarter))) + (8 * step + 4 * k_half(quarter)) * Layout::ROW_BYTES);
                }
            } else if constexpr (MAJOR == K_MAJOR) {
                load_matrices<false>(fragment, shared_address(plane) + (start ^ 32 * step) + 16 * i * Layout::ROW_BYTES);
            } else {
                load_matrices<true>(fragment, shared_address(plane) + (start ^ 32 * i) + 16 * step * Layout::ROW_BYTES);
            }
        }
    }
};
