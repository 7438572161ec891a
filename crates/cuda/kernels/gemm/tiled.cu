// The tiled GEMM on ordinary cores.
//
// A block computes EDGE×EDGE outputs; each thread holds 4×4 or 8×8 of them, and a warp is 4×8
// threads. Two stages of DEPTH steps of k alternate in shared memory, k outermost. Each loading thread
// brings one 4×4 block a stage, fetched before the arithmetic and stored after it, transposed in
// registers if need be. It assumes nothing about sizes.
#include "gemm/blocks.cuh"
#include "gemm/fragments.cuh"

constexpr int QUADS = EDGE / 4;
// Threads along an edge, and quads that a thread takes along each.
constexpr int SIDE = THREADS == 256 ? 16 : 8;
constexpr int REACH = QUADS / SIDE;
constexpr int BLOCKS = QUADS * DEPTH / 4;
// Each quad of k starts this much later in the banks, so that transposing stores don't collide.
constexpr int SKEW = 32 / DEPTH;
constexpr int OPERAND_QUADS = DEPTH * QUADS + DEPTH / 4 * SKEW;

using Sums = Quad[4 * REACH][REACH];

INLINE int staged_at(int step, int quad) { return step * QUADS + step / 4 * SKEW + quad; }

INLINE void multiply(const Quad* a, const Quad* b, Sums& sums) {
#pragma unroll
    for (int step = 0; step < DEPTH; step++) {
        Quad left[REACH], right[REACH];
#pragma unroll
        for (int i = 0; i < REACH; i++) left[i] = a[staged_at(step, i * SIDE)], right[i] = b[staged_at(step, i * SIDE)];
#pragma unroll
        for (int row = 0; row < 4 * REACH; row++) {
#pragma unroll
            for (int col = 0; col < 4 * REACH; col++) sums[row][col / 4][col % 4] += left[row / 4][row % 4] * right[col / 4][col % 4];
        }
    }
}

// The whole tile lies within an output that needs only alpha and beta.
INLINE void finish_plain(const GemmParams& p, u32 output, int top, int left, Sums& sums) {
#pragma unroll
    for (int part = 0; part < REACH; part++) {
        Real* corner = p.out.at<Real>(output, top + part * 4 * SIDE, left);
        auto quad = [&](int row, int col) -> Quad& { return reinterpret_cast<Quad*>(corner + row * p.out.row_stride)[col * SIDE]; };
        Quad old[4][REACH] = {};
        if (p.beta != 0) {
#pragma unroll
            for (int i = 0; i < 4 * REACH; i++) old[i / REACH][i % REACH] = quad(i / REACH, i % REACH);
        }
#pragma unroll
        for (int i = 0; i < 4 * REACH; i++) {
            Quad values = sums[part * 4 + i / REACH][i % REACH];
#pragma unroll
            for (int j = 0; j < 4; j++) values[j] = Real(p.alpha) * values[j] + Real(p.beta) * old[i / REACH][i % REACH][j];
            quad(i / REACH, i % REACH) = values;
        }
    }
}

// With only alpha, in any strides. Each 16×32 of a warp's sums pass through `smem`, so that stores coalesce.
INLINE void store_by_rows(const GemmParams& p, u32 output, u32 top, u32 left, Sums& sums, Quad* smem) {
    static_assert(EDGE < 128 || THREADS / 32 * PATCH_BYTES <= 4 * OPERAND_QUADS * sizeof(Quad));
    const u32 lane = threadIdx.x % 32;
    Real* const patch = reinterpret_cast<Real*>(smem) + threadIdx.x / 32 * 16 * PATCH_PITCH;
    __syncthreads();
#pragma unroll 1
    for (int part = 0; part < REACH * REACH; part++) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4 * REACH * REACH; i++) {
            if (i / 4 == part) *reinterpret_cast<Quad*>(patch + (lane / 8 * 4 + i % 4) * PATCH_PITCH + lane % 8 * 4) = sums[i / 4 / REACH * 4 + i % 4][i / 4 % REACH];
        }
        __syncwarp();
        store_patch(p, output, top + part / REACH * 4 * SIDE, left + part % REACH * 4 * SIDE + lane, patch + lane);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS) tiled(const __grid_constant__ GemmParams p) {
    __shared__ Quad staged[2][2][OPERAND_QUADS];
    follow_last_kernel();
    if (is_skipped(p)) return;
    const auto [output, top, left, is_needed] = TilePlace(p, blockIdx.x, EDGE, EDGE);
    if (!is_needed) return;
    const KSlice slice(p, output);
    const u32 depth = slice.depth;

    const int thread = threadIdx.x, loader = thread % BLOCKS;
    const bool loads_a = thread < BLOCKS, loads = thread < 2 * BLOCKS;
    const bool along_k = (loads_a ? p.a.col_stride : p.b.col_stride) == 1;
    const int block_quad = along_k ? loader / (DEPTH / 4) : loader % QUADS;
    const int block_step = 4 * (along_k ? loader % (DEPTH / 4) : loader / QUADS);
    const Rows rows = loads_a ? Rows(p.a, output / p.split_k, top + 4 * block_quad, p.m, slice.begin)
                              : Rows(p.b, matrix_of_b(p, output / p.split_k), left + 4 * block_quad, p.n, slice.begin);
    Quad* const own = &staged[0][!loads_a][staged_at(block_step, block_quad)];
    Fetched<STORED> fetched;
    auto fetch = [&](u32 k) {
        if (loads_a) {
            fetched.fetch<A_MAJOR>(p.a, rows, k + block_step, depth);
        } else if (loads) {
            fetched.fetch<B_MAJOR>(p.b, rows, k + block_step, depth);
        }
    };
    auto stage = [&](u32 k, int buffer) {
        auto store = [&](Block block) {
#pragma unroll
            for (int i = 0; i < 4; i++) own[buffer * 2 * OPERAND_QUADS + i * QUADS] = block.step[i];
        };
        if (loads_a) {
            store(fetched.unpack<A_MAJOR>(p.a, k + block_step, depth));
        } else if (loads) {
            store(fetched.unpack<B_MAJOR>(p.b, k + block_step, depth));
        }
    };

    const int thread_row = thread / (4 * SIDE) * 4 + thread / 8 % 4, thread_col = thread / 32 % (SIDE / 8) * 8 + thread % 8;
    Sums sums = {};
    if (depth > 0) {
        fetch(0);
        stage(0, 0);
    }
    int buffer = 0;
#pragma unroll 1
    for (u32 k = 0; k < depth; k += DEPTH, buffer ^= 1) {
        fetch(k + DEPTH);
        __syncthreads();
        multiply(&staged[buffer][0][thread_row], &staged[buffer][1][thread_col], sums);
        stage(k + DEPTH, buffer ^ 1);
    }

    const u32 row = top + 4 * thread_row, col = left + 4 * thread_col;
    if (p.is_plain && top + EDGE <= p.m && left + EDGE <= p.n) return finish_plain(p, output, row, col, sums);
    if (EDGE == 128 && only_scales_sums(p)) return store_by_rows(p, output, top + thread_row / 4 * 16, left + thread_col / 8 * 32, sums, staged[0][0]);
    // A loop over a copy in local memory, so that the epilogue is compiled once.
    Quad waiting[4 * REACH * REACH];
#pragma unroll
    for (int i = 0; i < 4 * REACH * REACH; i++) waiting[i] = sums[i / REACH][i % REACH];
#pragma unroll 1
    for (int i = 0; i < 4 * REACH * REACH; i++) {
        finish(p, output, row + i / (4 * REACH) * 4 * SIDE + i / REACH % 4, col + i % REACH * 4 * SIDE, waiting[i]);
    }
}
