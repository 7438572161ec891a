// Attention on Hopper's `wgmma`, as FlashAttention-3 has it. Q, K and V hold INPUT, in rows of whole, aligned 16 bytes, and
// are padded with zeros to a WIDTH of 128. There is no mask.
//
// Two warpgroups take 64 packed rows each, and keep their queries, scores and sums in registers. One thread fills a
// multistage pipeline by TMA, with 128 keys or values to a stage. A warpgroup starts the scores of one tile of keys together
// with the sums of the tile before, so that those run during its softmax.
#include "common/tma.cuh"
#include "common/wgmma.cuh"
#include "layers/online_softmax.cuh"

constexpr int KEYS = 128, HEIGHT = 128, WARPS = HEIGHT / 16, STEPS = WIDTH / 16;
static_assert(WIDTH == KEYS);

struct SharedStorage {
    char stages[STAGES][4 * BOX_BYTES];
    Barrier full[STAGES], empty[STAGES];
};
// With room to align the stages to their swizzle.
static_assert(sizeof(SharedStorage) + 1024 <= SHARED_BYTES);

// A stage is four boxes of 64×64. The first two have the first half of what is summed: K's columns, or V's rows.
INLINE void produce(const HopperAttentionParams& arguments, const Task& task, SharedStorage& smem) {
    PipelineState<STAGES> state;
    auto fetch = [&](bool is_keys, int first) {
        smem.empty[state.stage].wait(state.parity ^ 1);
        smem.full[state.stage].expect(4 * BOX_BYTES);
        for (int box = 0; box < 4; box++) {
            const int summed = box / 2 * 64, other = box % 2 * 64;
            const u32 to = shared_address(smem.stages[state.stage]) + box * BOX_BYTES;
            tma_load<false>(to, is_keys ? arguments.k : arguments.v, is_keys ? summed : other, first + (is_keys ? other : summed), task.group, smem.full[state.stage]);
        }
        state.advance();
    };
    fetch(true, task.begin);
    for (int first = task.begin; first < task.end; first += KEYS) {
        if (first + KEYS < task.end) fetch(true, first + KEYS);
        fetch(false, first);
    }
}

// Starts the product of a warpgroup's fragments with the next stage, and gives that stage's number.
template <Major MAJOR> INLINE u32 multiply(f32 (&sums)[WIDTH / 2], const u32 (&left)[STEPS][4], bool adds, SharedStorage& smem, PipelineState<STAGES>& state) {
    const u32 stage = state.stage, boxes = uniform(shared_address(smem.stages[stage]));
    smem.full[stage].wait(state.parity);
    state.advance();
    fence_sums(sums);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < STEPS; step++) wgmma_async<MAJOR>(sums, left[step], matrix_descriptor<MAJOR>(boxes + step / 4 * 2 * BOX_BYTES, step % 4), adds || step > 0);
    wgmma_commit();
    return stage;
}

INLINE void consume(const AttentionParams& p, const Task& task, SharedStorage& smem) {
    const int top = threadIdx.x / 32 * 16;
    f32 sums[WIDTH / 2] = {}, scores[KEYS / 2];
    u32 queries[STEPS][4], weights[STEPS][4];
#pragma unroll
    for (int lower = 0; lower < 2; lower++) {
        const int row = top + 8 * lower + threadIdx.x % 32 / 4;
        const u32* const pairs = reinterpret_cast<const u32*>(p.q.at<u16>(task.head(row), task.query(row), threadIdx.x % 4 * 2));
#pragma unroll
        for (int i = 0; i < WIDTH / 8; i++) queries[i / 2][i % 2 * 2 + lower] = 8 * i < p.shape.width ? pairs[4 * i] : 0;
    }
    OnlineSoftmax softmax;
    PipelineState<STAGES> state;
    auto round_weights = [&] {
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            weights[i / 4][i % 4] = Nearest<INPUT>::pair(scores[2 * i], scores[2 * i + 1]);
            // Keeps it from being worked out between the products.
            asm volatile("" : "+r"(weights[i / 4][i % 4]));
        }
    };
    auto release = [&](u32 stage, f32(&finished)[WIDTH / 2]) { fence_sums(finished), smem.empty[stage].release(); };
    if (task.begin < task.end) {
        u32 keys = multiply<K_MAJOR>(scores, queries, false, smem, state), values;
        wgmma_wait<0>(), release(keys, scores);
        softmax.weigh<false>(p, task, top, task.begin, scores);
        round_weights();
#pragma unroll 1
        for (int first = task.begin + KEYS; first < task.end; first += KEYS) {
            keys = multiply<K_MAJOR>(scores, queries, false, smem, state);
            values = multiply<MN_MAJOR>(sums, weights, true, smem, state);
            wgmma_wait<1>(), release(keys, scores);
            softmax.weigh<false>(p, task, top, first, scores);
            fence_sums(scores);
            wgmma_wait<0>(), release(values, sums);
            softmax.rescale(sums);
            round_weights();
        }
        values = multiply<MN_MAJOR>(sums, weights, true, smem, state);
        wgmma_wait<0>(), release(values, sums);
    }
    softmax.finish(p, task, top, sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) attention_hopper(const __grid_constant__ HopperAttentionParams arguments) {
    extern __shared__ char unaligned[];
    SharedStorage& smem = *reinterpret_cast<SharedStorage*>(unaligned + (-shared_address(unaligned) & 1023));
    const Task task(arguments.attention.shape, HEIGHT);
    init_pipeline(smem, WARPS);
    __syncthreads();
    follow_last_kernel();
    if (uniform(threadIdx.x / 32) >= WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        if (threadIdx.x == 32 * WARPS && task.begin < task.end) produce(arguments, task, smem);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
        consume(arguments.attention, task, smem);
    }
}
