// The tensor-core GEMM by `mma.sync`: f16, bf16 and tf32 from `sm_80` on, and f64 where that has them.
//
// A block computes HEIGHT×WIDTH outputs, and each of its warps WARP_HEIGHT×32. STAGES stages of DEPTH
// steps of k pass through shared memory by `cp.async`, as they lie in memory, with padded rows. Each
// factor is contiguous along one axis, and its lines start on 16 bytes. Edges are filled with zeros.
#include "gemm/fragments.cuh"

using Stored = STORED;
constexpr bool IS_HALF = sizeof(Stored) == 2;
// The elements in one copy, and the steps of k in one instruction.
constexpr int CHUNK = 16 / sizeof(Stored), REACH = IS_HALF ? 16 : 8;

// One factor's part of a stage.
template <Quads QUADS, int OUTER_LEN> struct Staged {
    static constexpr int LINES = QUADS == INNER ? OUTER_LEN : DEPTH, LINE = QUADS == INNER ? DEPTH : OUTER_LEN;
    static constexpr int PITCH = LINE + (IS_HALF || (QUADS == OUTER && sizeof(Stored) == 4) ? 8 : 4);
    Stored at[LINES][PITCH];

    // `outer` and `depth` are what is left of the factor from `corner` on.
    INLINE void fetch(const Stored* corner, const Operand& operand, int outer, int depth) {
        constexpr int ACROSS = LINE / CHUNK;
        const i64 stride = QUADS == INNER ? operand.row_stride : operand.col_stride;
        const int first = threadIdx.x / ACROSS, along = threadIdx.x % ACROSS * CHUNK, lines = QUADS == INNER ? outer : depth;
        const int bytes = max(0, min(CHUNK, (QUADS == INNER ? depth : outer) - along)) * sizeof(Stored);
#pragma unroll
        for (int line = first, i = 0; i < LINES * ACROSS / THREADS; i++, line += THREADS / ACROSS) {
            const bool exists = line < lines && bytes > 0;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&at[line][along])),
                         "l"(exists ? corner + line * stride + along : corner), "r"(exists ? bytes : 0) : "memory");
        }
    }

    INLINE const Stored& element(int outer, int k) const { return QUADS == INNER ? at[outer][k] : at[k][outer]; }

    // 16 rows by REACH steps: the top and the bottom half for the first steps, and then for the last.
    template <class Held> INLINE void load(Held (&fragment)[4], int outer, int k) const {
        const int lane = threadIdx.x % 32;
        if constexpr (IS_HALF && QUADS == INNER) {
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                         : "r"(shared_address(&element(outer + lane % 16, k + lane / 16 * 8))) : "memory");
        } else if constexpr (IS_HALF) {
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                         : "r"(shared_address(&element(outer + lane / 8 % 2 * 8, k + lane % 8 + lane / 16 * 8))) : "memory");
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++) fragment[i] = held(element(outer + lane / 4 + i % 2 * 8, k + lane % 4 + i / 2 * 4));
        }
    }

    template <class T> static INLINE T held(T value) { return value; }
    static INLINE u32 held(f32 value) {
        u32 rounded;
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
        return rounded;
    }
};

struct alignas(16) Stage {
    Staged<A_QUADS, HEIGHT> a;
    Staged<B_QUADS, WIDTH> b;
};
static_assert(STAGES * sizeof(Stage) <= SHARED_BYTES && THREADS / 32 * PATCH_BYTES <= SHARED_BYTES);

#if IS_F64
using Held = f64;

INLINE void multiply(f64* sums, const f64 (&a)[4], f64 b0, f64 b1) {
#if IS_NARROW
#pragma unroll
    for (int i = 0; i < 4; i++) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1]) : "d"(a[i]), "d"(i < 2 ? b0 : b1));
    }
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3]) : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b0), "d"(b1));
#endif
}
#else
using Held = u32;

INLINE void multiply(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k%10.row.col.f32." TEXT(INPUT) "." TEXT(INPUT) ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "n"(REACH));
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS, 2) mma(const __grid_constant__ Params p) {
    extern __shared__ Stage stages[];
    follow_last_kernel();
    const auto [output, top, left, is_needed] = TilePlace(p, blockIdx.x, HEIGHT, WIDTH);
    if (!is_needed) return;
    const Slice slice(p, output);
    const Stored *a = p.a.at<Stored>(output / p.slices, top, slice.begin), *b = p.b.at<Stored>(output / p.slices, left, slice.begin);
    const int rounds = (slice.depth + DEPTH - 1u) / DEPTH, rows = p.m - top, cols = p.n - left;
    auto fetch = [&](int round) {
        if (round < rounds) {
            Stage& stage = stages[round % STAGES];
            stage.a.fetch(a + round * DEPTH * (A_QUADS == INNER ? 1 : p.a.col_stride), p.a, rows, slice.depth - round * DEPTH);
            stage.b.fetch(b + round * DEPTH * (B_QUADS == INNER ? 1 : p.b.col_stride), p.b, cols, slice.depth - round * DEPTH);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
#pragma unroll
    for (int round = 0; round < STAGES - 1; round++) fetch(round);
    prefetch_terms(p, output, top, left, HEIGHT, WIDTH, threadIdx.x, THREADS);

    const int warp = threadIdx.x / 32, warp_top = warp / (WIDTH / 32) * WARP_HEIGHT, warp_left = warp % (WIDTH / 32) * 32;
    Real sums[WARP_HEIGHT] = {};
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(round + STAGES - 1);
        if (warp_top >= rows || warp_left >= cols) continue;
        const Stage& stage = stages[round % STAGES];
#pragma unroll
        for (int k = 0; k < DEPTH; k += REACH) {
            Held right[2][4];
#pragma unroll
            for (int i = 0; i < 2; i++) stage.b.load(right[i], warp_left + 16 * i, k);
#pragma unroll
            for (int patch = 0; patch < WARP_HEIGHT / 16; patch++) {
                Held fragment[4];
                stage.a.load(fragment, warp_top + 16 * patch, k);
#pragma unroll
                for (int i = 0; i < 4; i++) multiply(sums + 16 * patch + 4 * i, fragment, right[i / 2][i % 2], right[i / 2][i % 2 + 2]);
            }
        }
    }
    __syncthreads();
    finish_fragments<16, 0>(p, output, top + warp_top, left + warp_left, sums, reinterpret_cast<Real*>(stages) + warp * 16 * PATCH_PITCH);
}
