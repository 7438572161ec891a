// The f32 GEMM for Hopper that splits its operands into three bf16s as they stream through the multistage pipeline
// of `pipeline.cuh`. It suits operands that are used too few times to repay `split_f32.cu`'s pass over memory.
//
// `wgmma` takes only its left operand from registers, so a block computes the transpose of its HEIGHT×128
// tile, 64 columns to a warpgroup. A lane splits two columns of B for itself, and up to eight elements of A
// for the whole block. As in `hopper.cu`, six products of parts make a stage's sum, which an ordinary
// addition adds to the total. A stage that holds an extreme value is summed by ordinary multiply-adds instead.
#define PRODUCT_WIDTH HEIGHT
#include "gemm/cluster_reduction.cuh"
#include "gemm/pipeline.cuh"
#include "common/wgmma.cuh"

// A run is 8 steps of k, which are one row of an unswizzled matrix. A product takes two runs.
constexpr int RUNS = DEPTH / 8, SUMS = HEIGHT / 2, PITCH = WIDTH + 4;

struct SharedStorage {
    uint4 planes[3][RUNS][HEIGHT];
    Stage stages[STAGES];
};
static_assert(sizeof(SharedStorage) <= SHARED_BYTES && THREADS >= RUNS * HEIGHT && THREADS == 2 * WIDTH);
static_assert(HEIGHT * PITCH * sizeof(f32) <= sizeof(SharedStorage::stages));

// The step of a run that is one `half` of a pair. Any order would do, and this one spares B bank conflicts.
constexpr int step_of(int pair, int half) { return B_MAJOR == K_MAJOR ? 2 * pair + half : pair + 4 * half; }

// Splits pairs of values, and notes their magnitudes by their bits, doubled to drop the sign.
struct Splitter {
    u32 largest = 0, below_smallest = ~0u;

    INLINE void split(f32 low, f32 high, u32& first, u32& second, u32& third) {
        const u32 sizes[2] = {2 * __float_as_uint(low), 2 * __float_as_uint(high)};
        largest = max(largest, max(sizes[0], sizes[1])), below_smallest = min(min(below_smallest, sizes[0] - 1), sizes[1] - 1);
        auto take_part = [&]() {
            const u32 parts = Nearest<bf16>::pair(low, high);
            low -= __uint_as_float(parts << 16), high -= __uint_as_float(parts & 0xffff0000);
            return parts;
        };
        first = take_part(), second = take_part(), third = take_part();
    }

    // Each operand has half the room that `can_split` gives the two.
    INLINE bool saw_extremes() const {
        return largest >= u32(127 + HIGHEST_SPLIT_EXPONENT / 2 + 1) << 24 || below_smallest < (u32(127 + LOWEST_SPLIT_EXPONENT / 2) << 24) - 1;
    }
};

INLINE void split_a(const Stage& stage, SharedStorage& smem, Splitter& splitter) {
    const int row = threadIdx.x % HEIGHT, run = threadIdx.x / HEIGHT;
    if (THREADS > RUNS * HEIGHT && run >= RUNS) return;
    Quad quads[2];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if constexpr (A_MAJOR == K_MAJOR) quads[i / 4] = reinterpret_cast<const Quad&>(stage.a.element(row, 8 * run + i / 4 * 4));
        else quads[i / 4][i % 4] = stage.a.element(row, 8 * run + i);
    }
    auto value = [&](int step) { return quads[step / 4][step % 4]; };
    u32 parts[3][4];
#pragma unroll
    for (int pair = 0; pair < 4; pair++) splitter.split(value(step_of(pair, 0)), value(step_of(pair, 1)), parts[0][pair], parts[1][pair], parts[2][pair]);
#pragma unroll
    for (int plane = 0; plane < 3; plane++) smem.planes[plane][run][row] = {parts[plane][0], parts[plane][1], parts[plane][2], parts[plane][3]};
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A fragment's rows `i` and `i + 8` are the columns `col` and `col + 1`.
INLINE void split_b(const Stage& stage, int col, Misalignments misalignments, u32 (&fragments)[3][RUNS / 2][4], Splitter& splitter) {
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
        auto two = [&](int col, int half) {
            const f32* const first = &stage.b.element(col, 8 * run + step_of(threadIdx.x % 4, half), misalignments);
            return B_IS_UNALIGNED ? float2{first[0], first[1]} : *reinterpret_cast<const float2*>(first);
        };
        const float2 near = two(col, 0), far = B_MAJOR == K_MAJOR ? two(col + 1, 0) : two(col, 1);
        const float2 pairs[2] = {{near.x, B_MAJOR == K_MAJOR ? near.y : far.x}, {B_MAJOR == K_MAJOR ? far.x : near.y, far.y}};
#pragma unroll
        for (int i = 0; i < 2; i++) {
            auto part = [&](int plane) -> u32& { return fragments[plane][run / 2][run % 2 * 2 + i]; };
            splitter.split(pairs[i].x, pairs[i].y, part(0), part(1), part(2));
        }
    }
}

INLINE void sum_parts(f32 (&part)[SUMS], const u32 (&fragments)[3][RUNS / 2][4], const SharedStorage& smem) {
    constexpr u32 RUNS_APART = HEIGHT << 16;
    constexpr u64 EIGHT_ROWS_APART = 8ull << 32;
    const u32 planes = (shared_address(smem.planes) & 0x3ffff) / 16;
    wgmma_fence();
#pragma unroll
    for (int order = 2; order >= 0; order--) {
#pragma unroll
        for (int i = 0; i < (order + 1) * RUNS / 2; i++) {
            const int plane = i / (RUNS / 2), product = i % (RUNS / 2);
            const u64 a = EIGHT_ROWS_APART | (planes + RUNS_APART + ((order - plane) * RUNS + 2 * product) * HEIGHT);
            wgmma_async<K_MAJOR>(part, fragments[plane][product], a, order < 2 || i > 0);
        }
    }
    wgmma_commit();
    wgmma_wait<0>();
    fence_sums(part);
}

// The row of a lane's `i`-th sum, whose column is `col + i / 2 % 2`.
INLINE int row_of(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

INLINE void sum_whole(f32 (&part)[SUMS], const Stage& stage, int col, Misalignments misalignments) {
#pragma unroll
    for (int i = 0; i < SUMS; i++) part[i] = 0;
#pragma unroll 2
    for (int k = 0; k < DEPTH; k++) {
#pragma unroll
        for (int i = 0; i < SUMS; i++) part[i] += stage.a.element(row_of(i), k) * stage.b.element(col + i / 2 % 2, k, misalignments);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) splitting(const __grid_constant__ GemmParams p) {
    extern __shared__ __align__(128) SharedStorage all_smem[];
    SharedStorage& smem = all_smem[0];
    const TilePlace tile = place_tile(p, blockIdx.x, HEIGHT, WIDTH);
    follow_last_kernel();
    if (!tile.is_needed) return;
    const int col = threadIdx.x / 4 * 2;
    const Misalignments misalignments = misalignments_of_b(p, tile);
    f32 sums[SUMS] = {}, part[SUMS];
    for_each_stage(p, tile, smem.stages, [](const Stage&) {}, [&](const Stage& stage) {
        Splitter splitter;
        u32 fragments[3][RUNS / 2][4];
        split_a(stage, smem, splitter);
        split_b(stage, col, misalignments, fragments, splitter);
        if (__syncthreads_or(splitter.saw_extremes())) sum_whole(part, stage, col, misalignments);
        else sum_parts(part, fragments, smem);
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] += part[i];
    });

    f32* const held = reinterpret_cast<f32*>(smem.stages);
#pragma unroll
    for (int i = 0; i < SUMS; i++) {
        if (i % 4 < 2) *reinterpret_cast<float2*>(held + row_of(i) * PITCH + col) = {sums[i], sums[i + 2]};
    }
    finish_tile<PITCH>(p, tile, held);
}
