// The tensor-core GEMM of every card but Hopper: f16, bf16, tf32, and f32 as three PLANES of bf16, by `mma.sync`.
// IS_INTEGER is for the residues of f64, whose pairs of bytes pass for 16-bit elements.
// IS_NARROW is for `sm_75`, which has only f16, in instructions of half the depth, and no `cp.async`.
//
// A block computes HEIGHT×WIDTH outputs, with two rows of warps. Its STAGES are those of `swizzled.cuh`. A warp loads
// the next step's fragments while it multiplies the last's, so a stage is refilled as its last step is multiplied.
//
// Split f32 sums the six largest of the nine products of parts, the smallest first. Tensor cores round their sums
// towards zero, so each step's sum is added to the total by an ordinary addition.
#include "gemm/fragments.cuh"
#include "gemm/swizzled.cuh"
#include "ozaki/store.cuh"

constexpr int WARPS_ACROSS = THREADS / 64, WARP_HEIGHT = HEIGHT / 2, WARP_WIDTH = WIDTH / WARPS_ACROSS;
// A warp's patches, as `fragments.cuh` has them.
constexpr int DOWN = WARP_HEIGHT / 16, ACROSS = WARP_WIDTH / 32;
constexpr int STEPS = DEPTH / (2 * CHUNK);
constexpr int A_BYTES = PLANES * Swizzled<A_MAJOR, HEIGHT>::BYTES, STAGE_BYTES = A_BYTES + PLANES * Swizzled<B_MAJOR, WIDTH>::BYTES;
constexpr u32 LAST_STAGE = (STAGES - 1) * STAGE_BYTES;
static_assert(STEPS % 2 == 0 && STAGES >= 2 && STAGES * STAGE_BYTES <= SHARED_BYTES && THREADS / 32 * PATCH_BYTES <= SHARED_BYTES);

using Sums = Accumulator[ACROSS][16 * DOWN];

// The four sums of rows `16·down` and columns `8·across` on.
INLINE Accumulator* fragment_of(Sums& sums, int down, int across) { return sums[across / 4] + 16 * down + across % 4 * 4; }

struct Fragments {
    u32 a[PLANES][DOWN][4], b[PLANES][2 * ACROSS][4];

    INLINE void round_to_tf32() {
        // Tensor cores drop the low bits. This adds half a unit on average and never a whole one, in one instruction
        // where `cvt` takes several, and keeps a NaN.
        auto round = [](u32& word) { word = __float_as_uint(__uint_as_float(word) * (1 + 0x1.6p-12f)); };
#pragma unroll
        for (int i = 0; i < 4 * DOWN; i++) round(a[0][i / 4][i % 4]);
#pragma unroll
        for (int i = 0; i < 8 * ACROSS; i++) round(b[0][i / 4][i % 4]);
    }

    INLINE void add_to(Sums& sums) {
        if constexpr (sizeof(Stored) == 4) round_to_tf32();
#pragma unroll
        for (int i = 0; i < DOWN * 4 * ACROSS; i++) {
            // To and fro, so that each product shares a fragment with the last.
            const int across = i / DOWN, down = across % 2 == 0 ? i % DOWN : DOWN - 1 - i % DOWN;
            auto product = [&](Accumulator* to, int a_plane, int b_plane) {
                const u32* const pair = b[b_plane][across / 2] + across % 2 * 2;
                multiply(to, a[a_plane][down], pair[0], pair[1]);
            };
            Accumulator* const total = fragment_of(sums, down, across);
            if constexpr (PLANES == 1) {
                product(total, 0, 0);
            } else {
                Accumulator part[4] = {};
#pragma unroll
                for (int order = 2; order >= 0; order--) {
#pragma unroll
                    for (int plane = 0; plane <= order; plane++) product(part, plane, order - plane);
                }
#pragma unroll
                for (int j = 0; j < 4; j++) total[j] += part[j];
            }
        }
    }
};

// `top` and `left` are the warp's, within the tile. On return, the stages are free.
INLINE void sum_tile(const AmpereParams& arguments, const TilePlace& tile, u32 top, u32 left, char* stages, Sums& sums) {
    const GemmParams& p = arguments.gemm;
    const KSlice slice(p, tile.output);
    const u32 matrix = quotient(tile.output, p.split_k);
    Copier<A_MAJOR, HEIGHT> a_copier(p.a.at<Stored>(matrix, tile.top, slice.begin), p.a, arguments.a_plane_stride, p.m - tile.top, slice.depth);
    Copier<B_MAJOR, WIDTH> b_copier(p.b.at<Stored>(matrix_of_b(p, matrix), tile.left, slice.begin), p.b, arguments.b_plane_stride, p.n - tile.left, slice.depth);
    const Loader<A_MAJOR, HEIGHT, false> a_loader(top);
    const Loader<B_MAJOR, WIDTH, true> b_loader(left);
    Fragments fragments[2];
    auto load = [&](u32 stage, int step) {
        a_loader.load(fragments[step % 2].a, stages + stage, step), b_loader.load(fragments[step % 2].b, stages + stage + A_BYTES, step);
    };
#if IS_NARROW
    // The barrier between a store and the next load keeps the compiler from swapping them, which would take twice the registers.
    auto start_copy = [&](u32) { a_copier.load(), b_copier.load(); };
    auto end_copy = [&](u32 stage) {
        a_copier.store(stages + stage), b_copier.store(stages + stage + A_BYTES);
        __syncthreads();
    };
    start_copy(0);
    end_copy(0);
    load(0, 0);
    start_copy(STAGE_BYTES);
#else
    auto start_copy = [&](u32 stage) {
        a_copier.fill(stages + stage), b_copier.fill(stages + stage + A_BYTES);
        close_copies();
    };
    auto end_copy = [&](u32) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
    };
    // With any of these copies outside the loop, the compiler keeps their addresses, and the sums' loop spills.
#pragma unroll 1
    for (u32 stage = 0; stage < STAGES * STAGE_BYTES; stage += STAGE_BYTES) start_copy(stage);
    wait_for_copies<STAGES - 1>();
    __syncthreads();
    load(0, 0);
#endif
    u32 stage = 0;
#pragma unroll 1
    for (int unsummed = slice.depth; unsummed > 0; unsummed -= DEPTH) {
#pragma unroll
        for (int step = 1; step < STEPS; step++) {
            load(stage, step);
            fragments[(step - 1) % 2].add_to(sums);
        }
        const u32 freed = stage;
        stage = stage == LAST_STAGE ? 0 : stage + STAGE_BYTES;
        end_copy(stage);
        load(stage, 0);
        start_copy(freed);
        fragments[1].add_to(sums);
    }
    wait_for_copies<0>();
    __syncthreads();
}

// The epilogue with only alpha, for 16-bit rows of whole, aligned chunks. Each 16 rows are rounded, and then pass through `smem`.
template <class T> INLINE void store_halves(const GemmParams& p, u32 output, u32 top, u32 left, Sums& sums, char* smem) {
    constexpr u32 PITCH = 2 * WARP_WIDTH + 16, CHUNKS = WARP_WIDTH / 8, APART = 32 / CHUNKS;
    static_assert(16 * PITCH <= PATCH_BYTES);
    const u32 lane = threadIdx.x % 32, row = lane / CHUNKS, chunk = lane % CHUNKS;
    const f32 alpha = p.alpha;
    T* to = p.out.at<T>(output, top + row, left + 8 * chunk);
    const int rows = left + 8 * chunk < p.n ? p.m - int(top + row) : 0;
#pragma unroll
    for (int down = 0; down < DOWN; down++) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 2 * CHUNKS; i++) {
            const Accumulator* const pair = fragment_of(sums, down, i / 2) + i % 2 * 2;
            *reinterpret_cast<u32*>(smem + (lane / 4 + i % 2 * 8) * PITCH + i / 2 * 16 + lane % 4 * 4) = Nearest<T>::pair(alpha * pair[0], alpha * pair[1]);
        }
        __syncwarp();
#pragma unroll
        for (int below = 0; below < 16; below += APART, to += APART * p.out.row_stride) {
            if (16 * down + below < rows) *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(smem + (row + below) * PITCH + 16 * chunk);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) ampere(const __grid_constant__ AmpereParams arguments) {
    extern __shared__ __align__(128) char stages[];
    const GemmParams& p = arguments.gemm;
    const TilePlace tile(p, blockIdx.x, HEIGHT, WIDTH);
    follow_last_kernel();
    if (!tile.is_needed || is_skipped(p)) return;
    if constexpr (!IS_INTEGER) prefetch_terms(p, tile.output, tile.top, tile.left, HEIGHT, WIDTH, threadIdx.x, THREADS);
    const u32 warp = threadIdx.x / 32, top = warp / WARPS_ACROSS * WARP_HEIGHT, left = warp % WARPS_ACROSS * WARP_WIDTH;
    Sums sums = {};
    sum_tile(arguments, tile, top, left, stages, sums);

#if IS_INTEGER
    static_assert(WARP_WIDTH == 64);
    const ResidueWriter writer(p, tile.output);
#pragma unroll
    for (int down = 0; down < DOWN; down++) writer.write(tile.top + top + 16 * down, tile.left + left, [&](int i) { return fragment_of(sums, down, i); });
#else
    char* const patch = stages + warp * PATCH_BYTES;
#if PLANES == 1 && !IS_TF32
    if (p.out.format == format_of(Stored{}) && has_eights(p) && only_scales_sums(p)) return store_halves<Stored>(p, tile.output, tile.top + top, tile.left + left, sums, patch);
#endif
    // The sums move along, so that one copy of the epilogue serves.
#pragma unroll 1
    for (int across = 0; across < ACROSS; across++) {
        finish_fragments<16, 0>(p, tile.output, tile.top + top, tile.left + left + 32 * across, sums[0], reinterpret_cast<f32*>(patch));
#pragma unroll
        for (int i = 0; i < 16 * DOWN; i++) sums[0][i] = sums[ACROSS - 1][i];
    }
#endif
}
