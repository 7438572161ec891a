// QR's test for dependent columns. A block takes 32 columns of one R, and its warps take their rows in turn.
#include "factor/numbers.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) check_rank(const __grid_constant__ RankParams p) {
    __shared__ Real partial[THREADS];
    follow_last_kernel();
    const u32 across = (p.n + 31) / 32, matrix = blockIdx.x / across;
    const u32 col = min(blockIdx.x % across * 32 + threadIdx.x % 32, p.n - 1);
    const Divisor divisor(*p.r.at<Real>(matrix, col, col));
    Real ratios = 0;
#pragma unroll 8
    for (u32 row = threadIdx.x / 32; row <= col; row += THREADS / 32) {
        const Real ratio = divisor.divide(*p.r.at<Real>(matrix, row, col));
        ratios += ratio * ratio;
    }
    partial[threadIdx.x] = ratios;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    for (int other = threadIdx.x + 32; other < THREADS; other += 32) ratios += partial[other];
    // A zero on the diagonal gives a NaN, which is not below the limit.
    if (!(ratios < Real(p.limit))) atomicMax(p.records.at<u32>(matrix, 0, 0), failure_at(col));
}
