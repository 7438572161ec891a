// The `mma.sync` GEMM for what `ampere.cu` can't take: f64, and 16-bit weights whose rows don't start on 16 bytes.
//
// A block computes HEIGHT×WIDTH outputs from the multistage pipeline of `pipeline.cuh`, and each of its warps
// WARP_HEIGHT×32.
#include "common/mma.cuh"
#include "gemm/fragments.cuh"
#include "gemm/pipeline.cuh"

constexpr bool IS_HALF = sizeof(Stored) == 2;
// The steps of k in one instruction.
constexpr int MMA_K = IS_HALF ? 16 : 8;
static_assert(THREADS / 32 * PATCH_BYTES <= SHARED_BYTES);

#if IS_F64
using Held = f64;
#else
using Held = u32;
#endif

// 16 rows by MMA_K steps: the top and the bottom half for the first steps, and then for the last.
template <Major MAJOR, int LEN, bool IS_UNALIGNED, class T> INLINE void load_fragment(T (&fragment)[4], const Staged<MAJOR, LEN, IS_UNALIGNED>& from, int outer, int k, Misalignments misalignments = {}) {
    const int lane = threadIdx.x % 32;
    if constexpr (IS_HALF && IS_UNALIGNED) {
        // `ldmatrix` needs aligned rows.
#pragma unroll
        for (int i = 0; i < 4; i++) {
            auto half = [&](int step) { return reinterpret_cast<const u16&>(from.element(outer + lane / 4 + i % 2 * 8, k + lane % 4 * 2 + i / 2 * 8 + step, misalignments)); };
            fragment[i] = __byte_perm(half(0), half(1), 0x5410);
        }
    } else if constexpr (IS_HALF) {
        static_assert(MAJOR == K_MAJOR);
        load_matrices<false>(fragment, shared_address(&from.element(outer + lane % 16, k + lane / 16 * 8)));
    } else {
#pragma unroll
        for (int i = 0; i < 4; i++) fragment[i] = from.element(outer + lane / 4 + i % 2 * 8, k + lane % 4 + i / 2 * 4);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) mma(const __grid_constant__ GemmParams p) {
    extern __shared__ Stage stages[];
    follow_last_kernel();
    const TilePlace tile(p, blockIdx.x, HEIGHT, WIDTH);
    if (!tile.is_needed || is_skipped(p)) return;
    prefetch_terms(p, tile.output, tile.top, tile.left, HEIGHT, WIDTH, threadIdx.x, THREADS);
    const int warp = threadIdx.x / 32, top = warp / (WIDTH / 32) * WARP_HEIGHT, left = warp % (WIDTH / 32) * 32;
    const Misalignments misalignments = misalignments_of_b(p, tile);
    Real sums[WARP_HEIGHT] = {};
    auto add_steps = [&](const Stage& stage, int k) {
        Held right[2][4];
#pragma unroll
        for (int i = 0; i < 2; i++) load_fragment(right[i], stage.b, left + 16 * i, k, misalignments);
#pragma unroll
        for (int patch = 0; patch < WARP_HEIGHT / 16; patch++) {
            Held fragment[4];
            load_fragment(fragment, stage.a, top + 16 * patch, k);
#pragma unroll
            for (int i = 0; i < 4; i++) multiply(sums + 16 * patch + 4 * i, fragment, right[i / 2][i % 2], right[i / 2][i % 2 + 2]);
        }
    };
    static_assert(DEPTH == 2 * MMA_K);
    for_each_stage(p, tile, stages, [&](const Stage& stage) { add_steps(stage, 0); }, [&](const Stage& stage) { add_steps(stage, MMA_K); });
    finish_fragments<16, 0>(p, tile.output, tile.top + top, tile.left + left, sums, reinterpret_cast<Real*>(stages) + warp * 16 * PATCH_PITCH);
}
