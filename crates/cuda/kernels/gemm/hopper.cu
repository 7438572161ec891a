// The tensor-core GEMM for Hopper: f16, bf16, tf32, f32 as three PLANES of bf16, and with IS_INTEGER the
// residues of f64, whose pairs of bytes pass for 16-bit elements.
//
// A block is persistent, and takes many tiles of HEIGHT×WIDTH. One warp fills a multistage pipeline by TMA, with
// 128 bytes of k in each of its STAGES, and runs ahead into the next tile. A warpgroup for each 64 rows multiplies
// them by `wgmma`. In a CLUSTER of two, the blocks take tiles one above the other, and each copies half of B for
// both. The tensor maps stop at edges, so it assumes nothing about sizes. HEIGHT is a multiple of 64, and so is
// WIDTH unless B is K-major, when it may be one of 32.
//
// Split f32 sums the six largest of the nine products of parts, the smallest first. Tensor cores
// round their sums towards zero, so each stage's sum is added to the total by an ordinary addition.
//
// With FUSES_HALVES, the epilogue is `finish_halves`, and a tile's gate and addend follow its operands
// through the pipeline, a part to a stage. With a cluster reduction, a block has one tile.
#include "gemm/halves.cuh"
#include "gemm/cluster_reduction.cuh"
#include "ozaki/store.cuh"

constexpr int DEPTH = IS_TF32 ? 32 : 64;
constexpr int WARPS = HEIGHT / 16;
constexpr int A_BYTES = HEIGHT * 128, B_BYTES = WIDTH * 128, STAGE_BYTES = PLANES * (A_BYTES + B_BYTES);
constexpr bool CAN_REDUCE_IN_CLUSTER = CLUSTER == 1 && WIDTH <= 128 && !FUSES_HALVES;

struct SharedStorage {
    char stages[STAGES][STAGE_BYTES];
    char patches[WARPS][PATCH_BYTES];
    Barrier full[STAGES], empty[STAGES];
};
// With room to align the stages to their swizzle.
static_assert(sizeof(SharedStorage) + 1024 <= SHARED_BYTES);

INLINE TilePlace tile_at(const GemmParams& p, u32 index) {
    TilePlace tile = CAN_REDUCE_IN_CLUSTER ? place_tile(p, index, HEIGHT, WIDTH) : TilePlace(p, index, CLUSTER * HEIGHT, WIDTH);
    // Sorting by expert leaves some tiles with no rows.
    if (p.selection != nullptr && p.selection[quotient(tile.output, p.split_k) * p.selection_stride] == ~0u) tile.is_needed = false;
    return tile;
}

// A tile's share of an operand: up to LEN of its rows, from `first`, which SHARERS blocks copy between them.
template <Major MAJOR, int LEN, int SHARERS> struct OperandTile {
    // The rows in one TMA box. An MN-major box has only 64, since they must fit its 128 bytes.
    static_assert(MAJOR == K_MAJOR || LEN % 64 == 0);
    static constexpr int PIECE = MAJOR == K_MAJOR ? LEN / SHARERS : 64;

    const Maps& maps;
    int first, len;

    INLINE OperandTile(const Maps& maps, u32 first, int rows) : maps(maps), first(first), len(first < rows ? min(LEN, rows - int(first)) : 0) {
        // Only a cluster's lower tile can be wholly outside.
        if constexpr (CLUSTER == 1) __builtin_assume(len > 0);
    }

    // What its copies bring to a stage.
    INLINE u32 bytes() const { return 128 * (MAJOR == K_MAJOR ? len : (len + 63) / 64 * 64); }

    // Starts the copies of the sharer numbered `rank`.
    INLINE void fetch(u32 to, int rank, int k, int matrix, Barrier& arrival) const {
#pragma unroll
        for (int piece = 0; piece < LEN / PIECE; piece += SHARERS) {
            const int row = (piece + rank) * PIECE, outer = first + row;
            if (row < len) tma_load<(SHARERS > 1)>(to + 128 * row, box_map(maps, row + PIECE <= len), MAJOR == K_MAJOR ? k : outer, MAJOR == K_MAJOR ? outer : k, matrix, arrival);
        }
    }
};

// Sends a block's boxes of the gate and the addend through the pipeline.
INLINE void stage_terms(const HopperParams& arguments, u32 output, u32 top, u32 left, SharedStorage& smem, PipelineState<STAGES>& state) {
    static_assert(!FUSES_HALVES || 2 * A_BYTES <= STAGE_BYTES);
    const GemmParams& p = arguments.gemm;
    const int count = (p.gate.format != ABSENT) + (addend(p).format != ABSENT);
#pragma unroll 1
    for (u32 col = left; count > 0 && col < min(left + WIDTH, p.n); col += 64, state.advance()) {
        Barrier& full = smem.full[state.stage];
        smem.empty[state.stage].wait(state.parity ^ 1);
        if (!is_elected()) continue;
        full.expect(count * A_BYTES);
        auto copy = [&](const Operand& term, const TensorMap& map, char* to) {
#pragma unroll
            for (int box = 0; box < HEIGHT / 64; box++) {
                if (term.format != ABSENT) tma_load<false>(shared_address(to) + box * BOX_BYTES, map, col, top + 64 * box, term.matrix_for(output), full);
            }
        };
        copy(p.gate, arguments.gate, smem.stages[state.stage]);
        copy(addend(p), arguments.addend, smem.stages[state.stage] + A_BYTES);
    }
}

// A whole warp runs this, so that all it counts stays in the warp's own registers. A small tile waits for its loop.
INLINE void produce(const HopperParams& arguments, SharedStorage& smem) {
    const GemmParams& p = arguments.gemm;
    const u32 rank = blockIdx.x % CLUSTER;
    PipelineState<STAGES> state;
    for (u32 index = blockIdx.x / CLUSTER; index < arguments.tiles; index += gridDim.x / CLUSTER) {
        const auto [output, top, left, is_needed] = tile_at(p, index);
        if (!uniform(is_needed)) continue;
        const KSlice slice(p, output);
        const u32 matrix = quotient(output, p.split_k), a_matrix = uniform(p.a.matrix_for(matrix)), b_matrix = uniform(p.b.matrix_for(matrix_of_b(p, matrix)));
        const OperandTile<A_MAJOR, HEIGHT, 1> a(arguments.a, uniform(top + rank * HEIGHT), p.m);
        const OperandTile<B_MAJOR, WIDTH, CLUSTER> b(arguments.b, uniform(left), p.n);
        state = {uniform(state.stage), uniform(state.parity)};
#pragma unroll 1
        for (u32 k = uniform(slice.begin), end = uniform(slice.begin + slice.depth); k < end; k += DEPTH, state.advance()) {
            Barrier& full = smem.full[state.stage];
            smem.empty[state.stage].wait(state.parity ^ 1);
            if (!is_elected()) continue;
            full.expect(PLANES * (a.bytes() + b.bytes()));
#pragma unroll
            for (int plane = 0; plane < PLANES; plane++) {
                const u32 to = shared_address(smem.stages[state.stage]) + plane * (A_BYTES + B_BYTES);
                a.fetch(to, 0, k, plane * arguments.a_batch + a_matrix, full);
                b.fetch(to + A_BYTES, rank, k, plane * arguments.b_batch + b_matrix, full);
            }
        }
        if constexpr (FUSES_HALVES) stage_terms(arguments, output, top + rank * HEIGHT, left, smem, state);
    }
    // A block must outlast its peer's arrivals at its barriers.
    for (int i = 0; CLUSTER > 1 && i < STAGES; i++, state.advance()) smem.empty[state.stage].wait(state.parity ^ 1);
}

// Starts the product of one plane of A and one of B over a stage.
INLINE void multiply_planes(Accumulator (&sums)[WIDTH / 2], u32 stage, u32 box, int a_plane, int b_plane, bool adds) {
    const u32 a = stage + a_plane * (A_BYTES + B_BYTES) + box * BOX_BYTES;
    const u32 b = stage + b_plane * (A_BYTES + B_BYTES) + A_BYTES;
#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++) wgmma_async<A_MAJOR, B_MAJOR>(sums, matrix_descriptor<A_MAJOR>(a, quarter), matrix_descriptor<B_MAJOR>(b, quarter), adds || quarter > 0);
}

INLINE void sum_tile(Accumulator (&sums)[WIDTH / 2], u32 depth, SharedStorage& smem, PipelineState<STAGES>& state) {
    const u32 box = HEIGHT == 64 ? 0 : uniform(threadIdx.x / 128);
    const u32 stages = uniform(shared_address(smem.stages));
    state = {uniform(state.stage), uniform(state.parity)}, depth = uniform(depth);
    if constexpr (PLANES == 1) {
        u32 last_stage = 0;
#if __CUDACC_VER_MAJOR__ == 12
        // Without these, NVRTC 12.0 moves undefined sums about while products are in flight, and so serialises them.
        __builtin_assume(depth > 0);
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) sums[i] = 0;
        fence_sums(sums);
#endif
#pragma unroll 1
        for (u32 k = 0; k < depth; k += DEPTH, last_stage = state.stage, state.advance()) {
            smem.full[state.stage].wait(state.parity);
            wgmma_fence();
            multiply_planes(sums, stages + state.stage * STAGE_BYTES, box, 0, 0, k > 0);
            wgmma_commit();
            wgmma_wait<1>();
            if (k > 0) smem.empty[last_stage].release();
        }
        wgmma_wait<0>();
        fence_sums(sums);
        smem.empty[last_stage].release();
    } else {
        Accumulator part[WIDTH / 2];
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) sums[i] = 0;
#pragma unroll 1
        for (u32 k = 0; k < depth; k += DEPTH, state.advance()) {
            smem.full[state.stage].wait(state.parity);
            fence_sums(part);
            wgmma_fence();
#pragma unroll
            for (int order = 2; order >= 0; order--) {
#pragma unroll
                for (int plane = 0; plane <= order; plane++) multiply_planes(part, stages + state.stage * STAGE_BYTES, box, plane, order - plane, order < 2 || plane > 0);
            }
            wgmma_commit();
            wgmma_wait<0>();
            fence_sums(part);
            smem.empty[state.stage].release();
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++) sums[i] += part[i];
        }
    }
}

// The sums take the place of the stages, once every warp has done with those.
INLINE void reduce_in_cluster(const GemmParams& p, const TilePlace& tile, const f32 (&sums)[WIDTH / 2], SharedStorage& smem) {
    constexpr int PITCH = WIDTH + 8;
    static_assert(!CAN_REDUCE_IN_CLUSTER || (128 % WIDTH == 0 && HEIGHT * PITCH * sizeof(f32) <= sizeof(smem.stages)));
    f32* const held = reinterpret_cast<f32*>(smem.stages);
    const u32 row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    asm volatile("bar.sync 1, %0;" ::"n"(32 * WARPS) : "memory");
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i += 2) {
        *reinterpret_cast<Pair<f32>*>(held + (row + i % 4 * 4) * PITCH + i / 4 * 8 + threadIdx.x % 4 * 2) = {sums[i], sums[i + 1]};
    }
    finish_in_cluster<32 * WARPS, PITCH>(p, tile, held);
}

// Sums a warp's rows of a tile, and finishes them.
INLINE void compute(const GemmParams& p, const TilePlace& tile, SharedStorage& smem, PipelineState<STAGES>& state) {
    const u32 output = tile.output, top = tile.top + blockIdx.x % CLUSTER * HEIGHT + uniform(threadIdx.x / 32) * 16, left = tile.left;
    [[maybe_unused]] char* const patch = smem.patches[threadIdx.x / 32];
    Accumulator sums[WIDTH / 2];
#if IS_INTEGER
    const ResidueWriter writer(p, output);
    writer.prefetch(top, left, WIDTH);
    sum_tile(sums, p.k, smem, state);
#pragma unroll
    for (int col = 0; col < WIDTH; col += 64) writer.write(top, left + col, [&](int i) { return sums + col / 2 + 4 * i; });
#elif FUSES_HALVES
    fetch_bias(p, output, left, patch);
    sum_tile(sums, KSlice(p, output).depth, smem, state);
    finish_halves<INPUT>(p, output, top, left, sums, patch, [&](auto use) {
        smem.full[state.stage].wait(state.parity);
        const u32 gate = shared_address(smem.stages[state.stage]) + threadIdx.x / 32 * PART_BYTES;
        use(gate, gate + A_BYTES);
        __syncwarp();
        smem.empty[state.stage].release();
        state.advance();
    });
#else
    const bool stores_halves = PLANES == 1 && !IS_TF32 && !is_full(p.out) && has_eights(p) && only_scales_sums(p);
    const bool reduces_in_cluster = CAN_REDUCE_IN_CLUSTER && p.reduces_in_cluster;
    if (!reduces_in_cluster) prefetch_terms(p, output, top, left, 16, WIDTH, threadIdx.x % 32, 32);
    sum_tile(sums, KSlice(p, output).depth, smem, state);
    if (reduces_in_cluster) {
        reduce_in_cluster(p, tile, sums, smem);
    } else if (!stores_halves) {
        finish_fragments<0, 32>(p, output, top, left, sums, reinterpret_cast<f32*>(patch));
    } else if (!may_meet(BF16) || p.out.has_halves(F16)) {
        store_halves<f16>(p, output, top, left, sums, patch);
    } else {
        store_halves<bf16>(p, output, top, left, sums, patch);
    }
#endif
}

INLINE void consume(const HopperParams& arguments, SharedStorage& smem) {
    PipelineState<STAGES> state;
    for (u32 index = blockIdx.x / CLUSTER; index < arguments.tiles; index += gridDim.x / CLUSTER) {
        const TilePlace tile = tile_at(arguments.gemm, index);
        if (tile.is_needed) compute(arguments.gemm, tile, smem, state);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) hopper(const __grid_constant__ HopperParams arguments) {
    extern __shared__ char unaligned[];
    SharedStorage& smem = *reinterpret_cast<SharedStorage*>(unaligned + (-shared_address(unaligned) & 1023));
    init_pipeline(smem, WARPS);
    if (threadIdx.x == 32 * WARPS) prefetch(arguments.a), prefetch(arguments.b);
    sync_cluster();
    follow_last_kernel();
    if (is_skipped(arguments.gemm)) return;
    // Several warpgroups of sums need more than an equal share of the registers.
    const u32 warp = uniform(threadIdx.x / 32);
    if (warp >= WARPS) {
        if constexpr (HEIGHT > 64) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(HEIGHT == 128 ? 40 : 32));
        if (warp == WARPS) produce(arguments, *static_cast<SharedStorage*>(__cvta_shared_to_generic(uniform(shared_address(&smem)))));
        __syncwarp();
    } else {
        if constexpr (HEIGHT > 64) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(HEIGHT == 128 ? 232 : 160));
        consume(arguments, smem);
    }
}
