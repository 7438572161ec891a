// The f32 GEMM for up to 64 rows, on ordinary cores: B streams once through the multistage pipeline of `pipeline.cuh`.
//
// A block computes HEIGHT×128 outputs. A warp takes a patch of them and a share of each stage's quads of
// k, and the warps' sums are added up at the end, in order. Up to 16 rows, a lane has them all, by four
// columns. With more it has 8×8, which takes fewer loads. A is K-major.
#include "gemm/cluster_reduction.cuh"
#include "gemm/pipeline.cuh"

// A lane's rows and columns, and a warp's lanes down and across.
constexpr int ROWS = HEIGHT <= 16 ? HEIGHT : 8, COLS = HEIGHT <= 16 ? 4 : 8, DOWN = HEIGHT <= 16 ? 1 : 4, ACROSS = 32 / DOWN;
constexpr int PATCHES_ACROSS = WIDTH / (ACROSS * COLS), PATCHES = HEIGHT / (DOWN * ROWS) * PATCHES_ACROSS;
constexpr int SHARES = THREADS / 32 / PATCHES, QUADS_OF_K = DEPTH / 4 / SHARES;
static_assert(SHARES * HEIGHT * WIDTH * sizeof(f32) <= SHARED_BYTES && WIDTH == 128 && A_MAJOR == K_MAJOR);

// Whether lanes take neighbouring quads of one row of B. Else they take neighbouring columns.
constexpr bool HAS_QUADS_ACROSS = B_MAJOR == MN_MAJOR && !B_IS_UNALIGNED;

// From a lane's first column.
constexpr int column_at(int index) { return HAS_QUADS_ACROSS ? index / 4 * 4 * ACROSS + index % 4 : ACROSS * index; }

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) few_rows(const __grid_constant__ GemmParams p) {
    extern __shared__ Stage stages[];
    const TilePlace tile = place_tile(p, blockIdx.x, HEIGHT, WIDTH);
    follow_last_kernel();
    if (!tile.is_needed) return;
    const int lane = threadIdx.x % 32, share = threadIdx.x / 32 / PATCHES, patch = threadIdx.x / 32 % PATCHES;
    const int top = patch / PATCHES_ACROSS * DOWN * ROWS + lane / ACROSS;
    const int left = patch % PATCHES_ACROSS * ACROSS * COLS + lane % ACROSS * (HAS_QUADS_ACROSS ? 4 : 1);
    const Misalignments misalignments = misalignments_of_b(p, tile);
    f32 sums[ROWS][COLS] = {};
    for_each_stage(p, tile, stages, [](const Stage&) {}, [&](const Stage& stage) {
#pragma unroll 1
        for (int quad = 0; quad < QUADS_OF_K; quad++) {
            const int k = 4 * (share * QUADS_OF_K + quad);
            Quad b_quads[COLS];
#pragma unroll
            for (int i = 0; i < COLS; i++) {
                auto at = [&](int col, int step) -> const f32& { return stage.b.element(left + column_at(col), k + step, misalignments); };
                if constexpr (B_IS_UNALIGNED) b_quads[i] = {at(i, 0), at(i, 1), at(i, 2), at(i, 3)};
                else b_quads[i] = reinterpret_cast<const Quad&>(HAS_QUADS_ACROSS ? at(i / 4 * 4, i % 4) : at(i, 0));
            }
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const Quad x = reinterpret_cast<const Quad&>(stage.a.element(top + row * DOWN, k));
#pragma unroll
                for (int step = 0; step < 4; step++) {
#pragma unroll
                    for (int col = 0; col < COLS; col++) sums[row][col] += x[step] * (HAS_QUADS_ACROSS ? b_quads[col / 4 * 4 + step][col % 4] : b_quads[col][step]);
                }
            }
        }
    });

    auto& partial = *reinterpret_cast<f32(*)[SHARES][HEIGHT][WIDTH]>(stages);
#pragma unroll
    for (int i = 0; i < ROWS * COLS; i++) partial[share][top + i / COLS * DOWN][left + column_at(i % COLS)] = sums[i / COLS][i % COLS];
    __syncthreads();
#pragma unroll 1
    for (int row = threadIdx.x / 32; row < HEIGHT; row += THREADS / 32) {
        Quad total = {};
#pragma unroll
        for (int i = 0; i < 4 * SHARES; i++) total[i % 4] += reinterpret_cast<const Quad*>(partial[i / 4][row])[lane][i % 4];
        reinterpret_cast<Quad*>(partial[0][row])[lane] = total;
    }
    finish_tile<WIDTH>(p, tile, partial[0][0]);
}
