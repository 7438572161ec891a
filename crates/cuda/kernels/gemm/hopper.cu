// The tensor-core GEMM for Hopper: f16, bf16, tf32, and f32 as three PLANES of bf16.
//
// A block stays for many tiles of HEIGHT×WIDTH. One warp fills a ring of STAGES stages by tensor
// copies, 128 bytes of k each, and runs ahead into the next tile. A warpgroup for each 64 rows
// multiplies them by `wgmma`. In a CLUSTER of two, the blocks take tiles one above the other, and each
// copies half of B for both. The tensor maps stop at edges, so it assumes nothing about sizes. HEIGHT is a
// multiple of 64, and so is WIDTH unless B runs along k, when it may be one of 32.
//
// Split f32 sums the six largest of the nine products of parts, the smallest first. Tensor cores
// round their sums towards zero, so each stage's sum is added to the total by an ordinary addition.
//
// With FUSES_HALVES, the epilogue is `finish_halves`, and a tile's gate and addend follow its factors
// through the ring, a part to a stage. Where slices are joined, a block has one tile.
#include "gemm/halves.cuh"
#include "gemm/join.cuh"

constexpr int DEPTH = IS_TF32 ? 32 : 64;
constexpr int WARPS = HEIGHT / 16;
constexpr int A_BYTES = HEIGHT * 128, B_BYTES = WIDTH * 128, STAGE_BYTES = PLANES * (A_BYTES + B_BYTES);
constexpr bool CAN_JOIN = CLUSTER == 1 && WIDTH <= 128 && !FUSES_HALVES;

struct Room {
    char stages[STAGES][STAGE_BYTES];
    char patches[WARPS][PATCH_BYTES];
    Barrier filled[STAGES], emptied[STAGES];
};
// With room to align the stages to their swizzle.
static_assert(sizeof(Room) + 1024 <= SHARED_BYTES);

INLINE TilePlace tile_at(const GemmParams& p, u32 index) {
    return CAN_JOIN ? place_tile(p, index, HEIGHT, WIDTH) : TilePlace(p, index, CLUSTER * HEIGHT, WIDTH);
}

// A tile's share of a factor: up to LEN of its rows, from `first`, which SHARERS blocks copy between them.
template <Quads QUADS, int LEN, int SHARERS> struct Share {
    // The rows in one copy. Where they run across its lines, a line has room for only 64.
    static_assert(QUADS == INNER || LEN % 64 == 0);
    static constexpr int PIECE = QUADS == INNER ? LEN / SHARERS : 64;

    const Maps& maps;
    int first, len;

    INLINE Share(const Maps& maps, u32 first, int rows) : maps(maps), first(first), len(first < rows ? min(LEN, rows - int(first)) : 0) {
        // Only a cluster's lower tile can be wholly outside.
        if constexpr (CLUSTER == 1) __builtin_assume(len > 0);
    }

    // What its copies bring to a stage.
    INLINE u32 bytes() const { return 128 * (QUADS == INNER ? len : (len + 63) / 64 * 64); }

    // Starts the copies of the sharer numbered `rank`.
    INLINE void fetch(u32 to, int rank, int k, int matrix, Barrier& arrival) const {
#pragma unroll
        for (int piece = 0; piece < LEN / PIECE; piece += SHARERS) {
            const int row = (piece + rank) * PIECE, outer = first + row;
            if (row < len) copy_box<(SHARERS > 1)>(to + 128 * row, box_map(maps, row + PIECE <= len), QUADS == INNER ? k : outer, QUADS == INNER ? outer : k, matrix, arrival);
        }
    }
};

// Sends a block's boxes of the gate and the addend through the ring.
INLINE void stage_terms(const HopperParams& arguments, u32 output, u32 top, u32 left, Room& room, Turn<STAGES>& turn) {
    static_assert(!FUSES_HALVES || 2 * A_BYTES <= STAGE_BYTES);
    const GemmParams& p = arguments.gemm;
    const int count = (p.gate.format != ABSENT) + (addend(p).format != ABSENT);
#pragma unroll 1
    for (u32 col = left; count > 0 && col < min(left + WIDTH, p.n); col += 64, turn.advance()) {
        Barrier& filled = room.filled[turn.stage];
        room.emptied[turn.stage].wait(turn.parity ^ 1);
        if (!is_elected()) continue;
        filled.expect(count * A_BYTES);
        auto copy = [&](const Operand& term, const TensorMap& map, char* to) {
#pragma unroll
            for (int box = 0; box < HEIGHT / 64; box++) {
                if (term.format != ABSENT) copy_box<false>(shared_address(to) + box * BOX_BYTES, map, col, top + 64 * box, term.matrix_for(output), filled);
            }
        };
        copy(p.gate, arguments.gate, room.stages[turn.stage]);
        copy(addend(p), arguments.addend, room.stages[turn.stage] + A_BYTES);
    }
}

// A whole warp runs this, so that all it counts stays in the warp's own registers. A small tile waits for its loop.
INLINE void produce(const HopperParams& arguments, Room& room) {
    const GemmParams& p = arguments.gemm;
    const u32 rank = blockIdx.x % CLUSTER;
    Turn<STAGES> turn;
    for (u32 index = blockIdx.x / CLUSTER; index < arguments.tiles; index += gridDim.x / CLUSTER) {
        const auto [output, top, left, is_needed] = tile_at(p, index);
        if (!uniform(is_needed)) continue;
        const Slice slice(p, output);
        const u32 matrix = quotient(output, p.slices), a_matrix = uniform(p.a.matrix_for(matrix)), b_matrix = uniform(p.b.matrix_for(matrix));
        const Share<A_QUADS, HEIGHT, 1> a(arguments.a, uniform(top + rank * HEIGHT), p.m);
        const Share<B_QUADS, WIDTH, CLUSTER> b(arguments.b, uniform(left), p.n);
        turn = {uniform(turn.stage), uniform(turn.parity)};
#pragma unroll 1
        for (u32 k = uniform(slice.begin), end = uniform(slice.begin + slice.depth); k < end; k += DEPTH, turn.advance()) {
            Barrier& filled = room.filled[turn.stage];
            room.emptied[turn.stage].wait(turn.parity ^ 1);
            if (!is_elected()) continue;
            filled.expect(PLANES * (a.bytes() + b.bytes()));
#pragma unroll
            for (int plane = 0; plane < PLANES; plane++) {
                const u32 to = shared_address(room.stages[turn.stage]) + plane * (A_BYTES + B_BYTES);
                a.fetch(to, 0, k, plane * arguments.a_batch + a_matrix, filled);
                b.fetch(to + A_BYTES, rank, k, plane * arguments.b_batch + b_matrix, filled);
            }
        }
        if constexpr (FUSES_HALVES) stage_terms(arguments, output, top + rank * HEIGHT, left, room, turn);
    }
    // A block must outlast its twin's arrivals at its barriers.
    for (int i = 0; CLUSTER > 1 && i < STAGES; i++, turn.advance()) room.emptied[turn.stage].wait(turn.parity ^ 1);
}

// Starts the product of one plane of A and one of B over a stage.
INLINE void multiply_planes(f32 (&sums)[WIDTH / 2], u32 stage, u32 box, int a_plane, int b_plane, bool adds) {
    const u32 a = stage + a_plane * (A_BYTES + B_BYTES) + box * BOX_BYTES;
    const u32 b = stage + b_plane * (A_BYTES + B_BYTES) + A_BYTES;
#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++) start_product<A_QUADS, B_QUADS>(sums, describe<A_QUADS>(a, quarter), describe<B_QUADS>(b, quarter), adds || quarter > 0);
}

INLINE void sum_tile(f32 (&sums)[WIDTH / 2], u32 depth, Room& room, Turn<STAGES>& turn) {
    const u32 box = HEIGHT == 64 ? 0 : uniform(threadIdx.x / 128);
    const u32 stages = uniform(shared_address(room.stages));
    turn = {uniform(turn.stage), uniform(turn.parity)}, depth = uniform(depth);
    if constexpr (PLANES == 1) {
        u32 last_stage = 0;
#pragma unroll 1
        for (u32 k = 0; k < depth; k += DEPTH, last_stage = turn.stage, turn.advance()) {
            room.filled[turn.stage].wait(turn.parity);
            open_products();
            multiply_planes(sums, stages + turn.stage * STAGE_BYTES, box, 0, 0, k > 0);
            close_products();
            wait_for_products<1>();
            if (k > 0) room.emptied[last_stage].release();
        }
        wait_for_products<0>();
        pin(sums);
        room.emptied[last_stage].release();
    } else {
        f32 part[WIDTH / 2];
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) sums[i] = 0;
#pragma unroll 1
        for (u32 k = 0; k < depth; k += DEPTH, turn.advance()) {
            room.filled[turn.stage].wait(turn.parity);
            pin(part);
            open_products();
#pragma unroll
            for (int order = 2; order >= 0; order--) {
#pragma unroll
                for (int plane = 0; plane <= order; plane++) multiply_planes(part, stages + turn.stage * STAGE_BYTES, box, plane, order - plane, order < 2 || plane > 0);
            }
            close_products();
            wait_for_products<0>();
            pin(part);
            room.emptied[turn.stage].release();
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++) sums[i] += part[i];
        }
    }
}

// The sums take the place of the stages, once every warp has done with those.
INLINE void join(const GemmParams& p, const TilePlace& tile, const f32 (&sums)[WIDTH / 2], Room& room) {
    constexpr int PITCH = WIDTH + 8;
    static_assert(!CAN_JOIN || (128 % WIDTH == 0 && HEIGHT * PITCH * sizeof(f32) <= sizeof(room.stages)));
    f32* const held = reinterpret_cast<f32*>(room.stages);
    const u32 row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    asm volatile("bar.sync 1, %0;" ::"n"(32 * WARPS) : "memory");
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i += 2) {
        *reinterpret_cast<Pair<f32>*>(held + (row + i % 4 * 4) * PITCH + i / 4 * 8 + threadIdx.x % 4 * 2) = {sums[i], sums[i + 1]};
    }
    finish_joined<32 * WARPS, PITCH>(p, tile, held);
}

// Sums a warp's rows of a tile, and finishes them.
INLINE void compute(const GemmParams& p, const TilePlace& tile, Room& room, Turn<STAGES>& turn) {
    const u32 output = tile.output, top = tile.top + blockIdx.x % CLUSTER * HEIGHT + uniform(threadIdx.x / 32) * 16, left = tile.left;
    char* const patch = room.patches[threadIdx.x / 32];
    f32 sums[WIDTH / 2];
#if FUSES_HALVES
    fetch_bias(p, output, left, patch);
    sum_tile(sums, Slice(p, output).depth, room, turn);
    finish_halves<INPUT>(p, output, top, left, sums, patch, [&](auto use) {
        room.filled[turn.stage].wait(turn.parity);
        const u32 gate = shared_address(room.stages[turn.stage]) + threadIdx.x / 32 * PART_BYTES;
        use(gate, gate + A_BYTES);
        __syncwarp();
        room.emptied[turn.stage].release();
        turn.advance();
    });
#else
    const bool has_eights = p.out.col_stride == 1 && (u64(p.out.start) / 2 | p.out.row_stride | p.out.batch_stride | p.n) % 8 == 0;
    const bool stores_halves = PLANES == 1 && !IS_TF32 && p.out.format != FULL && has_eights && only_scales_sums(p);
    const bool is_joined = CAN_JOIN && p.is_joined;
    if (!is_joined) prefetch_terms(p, output, top, left, 16, WIDTH, threadIdx.x % 32, 32);
    sum_tile(sums, Slice(p, output).depth, room, turn);
    if (is_joined) {
        join(p, tile, sums, room);
    } else if (!stores_halves) {
        finish_fragments<0, 32>(p, output, top, left, sums, reinterpret_cast<f32*>(patch));
    } else if (p.out.format == F16) {
        store_halves<f16>(p, output, top, left, sums, patch);
    } else {
        store_halves<bf16>(p, output, top, left, sums, patch);
    }
#endif
}

INLINE void consume(const HopperParams& arguments, Room& room) {
    Turn<STAGES> turn;
    for (u32 index = blockIdx.x / CLUSTER; index < arguments.tiles; index += gridDim.x / CLUSTER) {
        const TilePlace tile = tile_at(arguments.gemm, index);
        if (tile.is_needed) compute(arguments.gemm, tile, room, turn);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) hopper(const __grid_constant__ HopperParams arguments) {
    extern __shared__ char unaligned[];
    Room& room = *reinterpret_cast<Room*>(unaligned + (-shared_address(unaligned) & 1023));
    start_ring(room, WARPS);
    if (threadIdx.x == 32 * WARPS) prefetch(arguments.a), prefetch(arguments.b);
    sync_cluster();
    follow_last_kernel();
    if (is_called_off(arguments.gemm)) return;
    // Several warpgroups of sums need more than an equal share of the registers.
    const u32 warp = uniform(threadIdx.x / 32);
    if (warp >= WARPS) {
        if constexpr (HEIGHT > 64) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(HEIGHT == 128 ? 40 : 32));
        if (warp == WARPS) produce(arguments, *static_cast<Room*>(__cvta_shared_to_generic(uniform(shared_address(&room)))));
        __syncwarp();
    } else {
        if constexpr (HEIGHT > 64) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(HEIGHT == 128 ? 232 : 160));
        consume(arguments, room);
    }
}
