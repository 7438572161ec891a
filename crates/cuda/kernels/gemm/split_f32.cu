// Splits f32 into three planes of bf16 that add up to it exactly, and notes its range. Patches are as
// in `copy.cu`, and a block takes several in turn. The planes' rows are aligned and padded to quads.
#include "common/operand.cuh"
#include "gemm/ranges.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) split(const __grid_constant__ SplitParams p) {
    follow_last_kernel();
    const u32 across = (p.cols + 4 * p.lanes - 1) / (4 * p.lanes);
    Range range = {};
    for (u32 patch = blockIdx.x; patch < p.patches; patch += gridDim.x) {
        const u32 col = (patch % across * p.lanes + threadIdx.x % p.lanes) * 4;
        const u32 flat_row = patch / across * (THREADS / p.lanes) + threadIdx.x / p.lanes;
        const u32 matrix = flat_row / p.rows, row = flat_row % p.rows;
        if (col >= p.cols || matrix >= p.batch) continue;
        Four<f32> rest = load_four(p.from.at<f32>(matrix, row, col), p.from, min(4u, p.cols - col));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const u32 size = __float_as_uint(fabs(rest[i]));
            range = {max(range.largest, size), max(range.negated_smallest, -size)};
        }
#pragma unroll
        for (int plane = 0; plane < 3; plane++) {
            Four<bf16> parts;
#pragma unroll
            for (int i = 0; i < 4; i++) parts[i] = Nearest<bf16>::of(rest[i]), rest[i] -= widen(parts[i]);
            *reinterpret_cast<Four<bf16>*>(p.to.at<bf16>(matrix, row, col) + plane * p.plane_stride) = parts;
        }
    }
    range = {__reduce_max_sync(WHOLE_WARP, range.largest), __reduce_max_sync(WHOLE_WARP, range.negated_smallest)};
    if (threadIdx.x % 32 > 0) return;
    // Most warps find nothing new, and a read is cheaper than an atomic.
    if (range.largest > __ldcg(&p.range->largest)) atomicMax(&p.range->largest, range.largest);
    if (range.negated_smallest > __ldcg(&p.range->negated_smallest)) atomicMax(&p.range->negated_smallest, range.negated_smallest);
}
