// The f32 GEMM for up to 64 rows, on ordinary cores: B streams once through the ring of `pipeline.cuh`.
//
// A block computes HEIGHT×128 outputs. A warp takes up to 16 rows and a share of each stage's quads of
// k, and each of its lanes four columns, so one load of A serves the whole warp. The warps' sums are
// added up at the end, in order. A is contiguous along k.
#include "gemm/pipeline.cuh"

constexpr int ROWS = HEIGHT < 16 ? HEIGHT : 16, SHARES = THREADS / 32 / (HEIGHT / ROWS), QUADS_OF_K = DEPTH / 4 / SHARES;
static_assert(SHARES * HEIGHT * WIDTH * sizeof(f32) <= SHARED_BYTES && WIDTH == 128 && A_QUADS == INNER);

// Lanes take neighbouring lines of B if those run along k, and else neighbouring quads of one line.
INLINE int column_of(int index) { return B_QUADS == INNER ? threadIdx.x % 32 + 32 * index : threadIdx.x % 32 * 4 + index; }

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENTS) few_rows(const __grid_constant__ Params p) {
    extern __shared__ Stage stages[];
    follow_last_kernel();
    const TilePlace tile(p, blockIdx.x, HEIGHT, WIDTH);
    if (!tile.is_needed) return;
    const int share = threadIdx.x / 32 % SHARES, top = threadIdx.x / 32 / SHARES * ROWS;
    Quad sums[ROWS] = {};
    for_each_stage(p, tile, stages, [](const Stage&) {}, [&](const Stage& stage) {
        if (tile.top + top >= p.m) return;
#pragma unroll
        for (int quad = 0; quad < QUADS_OF_K; quad++) {
            const int k = 4 * (share * QUADS_OF_K + quad);
            Quad lines[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                lines[i] = reinterpret_cast<const Quad&>(B_QUADS == INNER ? stage.b.element(column_of(i), k) : stage.b.element(column_of(0), k + i));
            }
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const Quad x = reinterpret_cast<const Quad&>(stage.a.element(top + row, k));
#pragma unroll
                for (int i = 0; i < 16; i++) sums[row][i % 4] += x[i / 4] * (B_QUADS == INNER ? lines[i % 4][i / 4] : lines[i / 4][i % 4]);
            }
        }
    });

    auto& partial = *reinterpret_cast<f32(*)[SHARES][HEIGHT][WIDTH]>(stages);
#pragma unroll
    for (int i = 0; i < 4 * ROWS; i++) partial[share][top + i / 4][column_of(i % 4)] = sums[i / 4][i % 4];
    __syncthreads();
#pragma unroll 1
    for (int row = threadIdx.x / 32; row < HEIGHT; row += THREADS / 32) {
        Quad total = {};
#pragma unroll
        for (int i = 0; i < 4 * SHARES; i++) total[i % 4] += reinterpret_cast<const Quad*>(partial[i / 4][row])[threadIdx.x % 32][i % 4];
        finish(p, tile.output, tile.top + row, tile.left + threadIdx.x % 32 * 4, total);
    }
}
