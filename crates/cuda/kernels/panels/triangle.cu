// Solves in place with one lower triangle of up to MOST_ROWS rows and many right-hand sides, in any strides.
//
// A block stages the triangle, and takes `width` right-hand sides as `substitution.cuh` shares them out.
#include "common/async.cuh"
#include "panels/substitution.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) triangle(const __grid_constant__ TriangleParams p) {
    extern __shared__ Pack room[];
    const u32 across = (p.cols + p.width - 1) / p.width, matrix = blockIdx.x / across, rounds = (p.n + 3) / 4;
    const StagedTriangle triangle = {reinterpret_cast<Scalar*>(room), p.pitch, rounds, p.triangle.format == CONJUGATED};
    Divisor* const divisors = reinterpret_cast<Divisor*>(triangle.start + 4 * rounds * p.pitch);
    const Scalar* const stored = p.triangle.at<Scalar>(matrix, 0, 0);
    const i64 down = p.triangle.row_stride, along = p.triangle.col_stride;
    const u32 lane = threadIdx.x % 32;
    follow_last_kernel();

    // A warp copies rows or columns, whichever are contiguous. Rows past the end reach no unknown that exists.
    const bool takes_rows = along == 1 || along == -1;
#pragma unroll 1
    for (u32 line = threadIdx.x / 32; line < p.n; line += THREADS / 32) {
        const u32 first = takes_rows ? lane : line + 1 + lane, end = takes_rows ? line : p.n;
#pragma unroll
        for (u32 i = 0, at = first; i < MOST_ROWS / 32; i++, at += 32) {
            const u32 row = takes_rows ? line : at, col = takes_rows ? at : line;
            if (at < end) copy_async(triangle.start + row * p.pitch + col, stored + row * down + col * along);
        }
    }
    close_copies();
    const u32 side = threadIdx.x / 4, col = blockIdx.x % across * p.width + side, rows = side < p.width && col < p.cols ? p.n : 0;
    Scalar* const x = p.x.at<Scalar>(matrix, 0, col);
    const Scalar diagonal = threadIdx.x < p.n && !p.is_unit ? as_viewed(p.triangle, stored[threadIdx.x * (down + along)]) : 1;
    Unknowns<MOST_ROWS / 4> unknowns;
#pragma unroll
    for (u32 i = 0, row = lane % 4; i < MOST_ROWS / 4; i++, row += 4) unknowns.held[i] = row < rows ? as_viewed(p.x, x[row * p.x.row_stride]) : 0;
    if (threadIdx.x < 4 * rounds) divisors[threadIdx.x] = Divisor(diagonal);
    wait_for_copies<0>();
    __syncthreads();
    if (!__any_sync(WHOLE_WARP, rows > 0)) return;

    Scalar* next = x + lane % 4 * p.x.row_stride;
    auto keep = [&](Scalar value, u32 row) {
        if (row < rows) *next = as_viewed(p.x, value);
        next += 4 * p.x.row_stride;
    };
    if (p.is_unit) unknowns.solve(triangle, [](Scalar value, u32) { return value; }, keep);
    else unknowns.solve(triangle, [&](Scalar value, u32 row) { return divisors[row].divide(value); }, keep);
}
