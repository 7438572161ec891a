// Adds up the sums of the slices of k, in order, and finishes them. A thread takes four columns.
// The sums come as A, with slice `s` of output `i` as its matrix `i * slices + s`, and with rows
// aligned to quads. They fit the workspace, so they can be counted in 32 bits.
#include "gemm/epilogue.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) finish_slices(const __grid_constant__ Params p) {
    follow_last_kernel();
    if (is_called_off(p)) return;
    const u32 index = blockIdx.x * THREADS + threadIdx.x, quads = (p.n + 3u) / 4;
    const u32 col = index % quads * 4, row = index / quads % p.m, output = index / quads / p.m;
    if (output >= p.batch) return;
    const Real* first = p.a.at<Real>(output * p.slices, row, col);
    Quad sums = {};
#pragma unroll 8
    for (int slice = 0; slice < p.slices; slice++) {
        const Quad part = *reinterpret_cast<const Quad*>(first + slice * p.a.batch_stride);
#pragma unroll
        for (int i = 0; i < 4; i++) sums[i] += part[i];
    }
    finish(p, output, row, col, sums);
}
