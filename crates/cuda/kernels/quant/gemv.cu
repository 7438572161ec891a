// The GEMV on quantised weights, which it reads once and decodes in registers.
//
// A group of `group_threads` neighbouring threads shares four columns of ROWS rows, and they take the quantised groups
// of those columns in turn. A is prepared, as `gpu/quant.rs` in core describes, and B is the codes.
#include "gemm/thread_group.cuh"
#include "quant/sums.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, ROWS <= 4 ? 2 : 1) quant_gemv(const __grid_constant__ QuantGemvParams arguments) {
    const GemmParams& p = arguments.gemm;
    const u32 passes = (p.m + ROWS - 1) / ROWS, top = blockIdx.x % passes * ROWS, thread_rank = threadIdx.x % p.group_threads;
    const u64 thread_group = u64(blockIdx.x / passes) * (THREADS / p.group_threads) + threadIdx.x / p.group_threads;
    const u32 quads = (p.n + 3u) / 4;
    // Spare thread groups sum nothing, but stay for the barriers.
    const bool is_spare = thread_group >= u64(p.batch) * quads;
    const u32 output = is_spare || p.batch == 1 ? 0 : thread_group / quads, col = is_spare ? 0 : (thread_group - u64(output) * quads) * 4;
    const Columns columns(arguments, output, col);
    const Four<u32>* const a = reinterpret_cast<const Four<u32>*>(p.a.at<u32>(output, top, 0));
    const u32 count = p.k / 32, a_stride = p.a.row_stride / 4, last_row = p.m - 1 - top;
    follow_last_kernel();

    Quad sums[ROWS] = {};
    auto plane = [&](u32 row, u32 i, u32 index) { return a[min(row, last_row) * a_stride + i * count + index]; };
    add_columns(columns, is_spare ? count : thread_rank, p.group_threads, count, plane, sums);
    finish_thread_group(p, sums, thread_rank, is_spare, output, top, col);
}
