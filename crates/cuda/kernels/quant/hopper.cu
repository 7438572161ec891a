// The GEMM on quantised weights for Hopper, which decodes them in registers and multiplies them from there.
//
// `wgmma` takes only its left operand from registers, so a block computes the transpose of its tile: 128
// columns, 64 for each warpgroup, by WIDTH rows. It is persistent. One thread fills a multistage pipeline with A, 64
// steps of k to a stage. Of each chunk of 128 steps, a lane decodes a whole group for each of two columns;
// `permute.cu` has put A in the matching order. A span is one round of the pipeline, and whole blocks of every
// format. Split-K slices start on spans, and A is zeros past its end. B is the codes, which are fetched a span ahead.
// If it IS_SPLIT, each weight is two parts, which multiply the same inputs.
#include "gemm/hopper.cuh"
#include "quant/group.cuh"

constexpr int COLUMNS = 128, WARPS = COLUMNS / 16, STAGES = 4, SPAN = 64 * STAGES;
constexpr int STAGE_BYTES = WIDTH / 64 * BOX_BYTES;

struct SharedStorage {
    char stages[STAGES][STAGE_BYTES];
    char patches[WARPS][PATCH_BYTES];
    Barrier full[STAGES], empty[STAGES];
};
static_assert(sizeof(SharedStorage) + 1024 <= SHARED_BYTES);

INLINE void produce(const QuantHopperParams& arguments, SharedStorage& smem) {
    const GemmParams& p = arguments.gemm;
    PipelineState<STAGES> state;
    for (u32 index = blockIdx.x; index < arguments.tiles; index += gridDim.x) {
        const TilePlace tile(p, index, WIDTH, COLUMNS);
        const KSlice slice(p, tile.output);
        const u32 a_matrix = p.a.matrix_for(quotient(tile.output, p.split_k)), rows = min(WIDTH, p.m - int(tile.top));
        for (u32 k = slice.begin, end = k + (slice.depth + SPAN - 1) / SPAN * SPAN; k < end; k += 64, state.advance()) {
            smem.empty[state.stage].wait(state.parity ^ 1);
            smem.full[state.stage].expect(128 * rows);
            tma_load<false>(shared_address(smem.stages[state.stage]), box_map(arguments.a, rows == WIDTH), k, tile.top, a_matrix, smem.full[state.stage]);
        }
    }
}

// A lane's two neighbouring columns of the weights, from some span on. One that is past the edge repeats the last.
struct Columns {
    const u32* codes[2];
    const u16* scales[2];
    // How many groups follow, less this lane's place among its four.
    int groups;

    INLINE Columns(const QuantHopperParams& arguments, u32 matrix, u32 left, const KSlice& slice) : groups(slice.depth / 32 - threadIdx.x % 4) {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const u32 col = min(left + threadIdx.x % 32 / 4 * 2 + i, arguments.gemm.n - 1), block = slice.begin / BLOCK_LEN;
            codes[i] = arguments.gemm.b.at<u32>(matrix, col, block * CODE_WORDS), scales[i] = arguments.scales.at<u16>(matrix, col, block * SCALE_HALVES);
        }
    }

    // A group that is past the end becomes zeros.
    INLINE void fetch(Group (&fetched)[2], int chunk) const {
        fetched[0].units = fetched[1].units = 0;
        if (4 * chunk >= groups) return;
#pragma unroll
        for (int i = 0; i < 2; i++) fetched[i].fetch(codes[i], scales[i], 4 * chunk + threadIdx.x % 4);
    }

    INLINE void advance() {
#pragma unroll
        for (int i = 0; i < 2; i++) codes[i] += SPAN / BLOCK_LEN * CODE_WORDS, scales[i] += SPAN / BLOCK_LEN * SCALE_HALVES;
        groups -= SPAN / 32;
    }
};

// A stage is this many batches of four products.
constexpr int BATCHES = 1 + IS_SPLIT;

// A lane's fragments for a batch, which starts at that `four` of its groups.
INLINE void decode(const Group (&groups)[2], int four, u32 (&fragments)[4][4]) {
#pragma unroll
    for (int i = 0; i < 8; i++) {
        uint2 pairs;
        if constexpr (IS_SPLIT) {
            const Four<f32> weights = groups[i % 2].weights(four + i / 4);
            auto part = [&](int j) { return i / 2 % 2 == 0 ? split<INPUT>(weights[j]).y : split<INPUT>(weights[j]).x; };
            pairs = {Nearest<INPUT>::pair(part(0), part(1)), Nearest<INPUT>::pair(part(2), part(3))};
        } else {
            pairs = groups[i % 2].pairs<INPUT>(four + i / 2);
        }
        fragments[i / 2][i % 2] = pairs.x, fragments[i / 2][i % 2 + 2] = pairs.y;
        // Keeps it from being worked out between the products.
        asm volatile("" : "+r"(fragments[i / 2][i % 2]), "+r"(fragments[i / 2][i % 2 + 2]));
    }
}

INLINE void sum_tile(f32 (&sums)[WIDTH / 2], Columns columns, u32 depth, SharedStorage& smem, u32& rounds) {
    // Uniform values are not spilled.
    u32 parity = uniform(rounds) % 2;
    rounds += (depth + SPAN - 1) / SPAN;
    Group fetched[2][2] = {};
    columns.fetch(fetched[0], 0), columns.fetch(fetched[1], 1);
    fence_sums(sums);
#pragma unroll 1
    for (u32 k = 0; k < depth; k += SPAN) {
        columns.advance();
#pragma unroll
        for (int batch = 0; batch < STAGES * BATCHES; batch++) {
            const int stage = batch / BATCHES, first_quarter = batch % BATCHES * 2;
            u32 fragments[4][4];
            decode(fetched[stage / 2], stage % 2 * 4 + first_quarter, fragments);
            if ((batch + 1) % (2 * BATCHES) == 0) columns.fetch(fetched[stage / 2], stage / 2);
            if (first_quarter == 0) smem.full[stage].wait(parity);
            const u32 a = uniform(shared_address(smem.stages[stage]));
            wgmma_fence();
#pragma unroll
            for (int i = 0; i < 4; i++) wgmma_async<K_MAJOR>(sums, fragments[i], matrix_descriptor<K_MAJOR>(a, first_quarter + i / BATCHES), true);
            wgmma_commit();
            wgmma_wait<1>();
            if (first_quarter == 0 && (stage > 0 || k > 0)) smem.empty[(stage + STAGES - 1) % STAGES].release();
        }
        parity ^= 1;
    }
    wgmma_wait<0>();
    fence_sums(sums);
    smem.empty[STAGES - 1].release();
}

// For an output that needs only alpha, and has aligned pairs: a warp's stores are whole sectors as they are.
template <class T> INLINE void store_pairs(const GemmParams& p, u32 output, u32 top, u32 left, const f32 (&sums)[WIDTH / 2]) {
    const u32 row = top + threadIdx.x % 4 * 2, col = left + threadIdx.x % 32 / 4 * 2;
    const int rows = col < p.n ? p.m - row : 0;
    const f32 alpha = p.alpha;
    T* first = p.out.at<T>(output, row, col);
#pragma unroll
    for (int i = 0; i < WIDTH / 4; first += (i++ % 2 == 0 ? 1 : 7) * p.out.row_stride) {
        const f32 low = alpha * sums[i / 2 * 4 + i % 2], high = alpha * sums[i / 2 * 4 + i % 2 + 2];
        if (i / 2 * 8 + i % 2 >= rows) continue;
        if constexpr (sizeof(T) == 2) *reinterpret_cast<u32*>(first) = Nearest<T>::pair(low, high);
        else *reinterpret_cast<float2*>(first) = {low, high};
    }
}

INLINE void consume(const QuantHopperParams& arguments, SharedStorage& smem) {
    const GemmParams& p = arguments.gemm;
    const int warp = uniform(threadIdx.x / 32);
    u32 rounds = 0;
    for (u32 index = blockIdx.x; index < arguments.tiles; index += gridDim.x) {
        const TilePlace tile(p, index, WIDTH, COLUMNS);
        const u32 left = tile.left + 16 * warp;
        prefetch_terms(p, tile.output, tile.top, tile.left, WIDTH, COLUMNS, threadIdx.x, 32 * WARPS);
        f32 sums[WIDTH / 2] = {};
        const KSlice slice(p, tile.output);
        sum_tile(sums, Columns(arguments, quotient(tile.output, p.split_k), left, slice), slice.depth, smem, rounds);
        const bool has_pairs = only_scales_sums(p) && p.out.has_quads && p.n % 2 == 0;
        if (has_pairs && p.out.format == FULL) store_pairs<f32>(p, tile.output, tile.top, left, sums);
        else if (has_pairs && p.out.format == format_of(INPUT{})) store_pairs<INPUT>(p, tile.output, tile.top, left, sums);
        else finish_fragments<32, 0, true>(p, tile.output, tile.top, left, sums, reinterpret_cast<f32*>(smem.patches[warp]));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) quant_hopper(const __grid_constant__ QuantHopperParams arguments) {
    extern __shared__ char unaligned[];
    SharedStorage& smem = *reinterpret_cast<SharedStorage*>(unaligned + (-shared_address(unaligned) & 1023));
    init_pipeline(smem, WARPS);
    __syncthreads();
    follow_last_kernel();
    if (uniform(threadIdx.x / 32) >= WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        if (threadIdx.x == 32 * WARPS) produce(arguments, smem);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
        consume(arguments, smem);
    }
}
