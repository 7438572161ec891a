// Adds up the sums of the slices of k, in a fixed order, and finishes them. A team of `members` threads,
// a power of two, takes four columns, and its members take the slices in turn. Teams are neighbours.
// The sums come as A, with slice `s` of output `i` as its matrix `i * slices + s`, and with rows
// aligned to quads. They fit the workspace, so they can be counted in 32 bits.
constexpr int ROWS = 1;
#include "gemm/team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) finish_slices(const __grid_constant__ GemmParams p) {
    const u32 teams = p.member_step, member = threadIdx.x >> (__ffs(teams) - 1);
    const u32 team = blockIdx.x * teams + (threadIdx.x & (teams - 1)), quads = (p.n + 3u) / 4;
    const u32 col = team % quads * 4, row = team / quads % p.m, output = team / quads / p.m;
    const bool is_spare = output >= p.batch;
    const Real* first = p.a.at<Real>(output * p.slices, row, col);
    follow_last_kernel();
    if (is_called_off(p)) return;
    Quad sums[ROWS] = {};
#pragma unroll 8
    for (int slice = member; slice < (is_spare ? 0 : p.slices); slice += p.members) {
        const Quad part = *reinterpret_cast<const Quad*>(first + slice * p.a.batch_stride);
#pragma unroll
        for (int i = 0; i < 4; i++) sums[0][i] += part[i];
    }
    finish_team(p, sums, member, is_spare, output, row, col);
}
