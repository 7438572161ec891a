// Tests that a band is finite, and may copy it and compare it with its mirror image, in one pass.
//
// A thread takes squares of 4×4, and `parts` thread groups share a matrix. They gather their findings in the info's
// second word, whose high bits count them, and the last to arrive gives the status and leaves that word 0.
#include "panels/symmetry.cuh"

using Quad = Four<Scalar>;
constexpr u32 ARRIVAL = 8;

extern "C" __global__ void __launch_bounds__(THREADS) check(const __grid_constant__ CheckParams p) {
    __shared__ u32 of_groups[THREADS];
    const u32 thread_rank = threadIdx.x % p.group_threads, own_group = threadIdx.x / p.group_threads;
    const i64 thread_group = i64(blockIdx.x) * (THREADS / p.group_threads) + own_group;
    const bool exists = thread_group < i64(p.batch) * p.parts;
    const u32 matrix = exists ? thread_group / p.parts : 0, across = (p.cols + 3) / 4;
    const i64 squares = exists ? i64((p.rows + 3) / 4) * across : 0;
    u32* const info = p.info.at<u32>(matrix, 0, 0);
    of_groups[threadIdx.x] = 0;
    __syncthreads();
    follow_last_kernel();

    u32 findings = 0;
    Real poison = 0;
    for (i64 square = thread_group % p.parts * p.group_threads + thread_rank; square < squares; square += i64(p.parts) * p.group_threads) {
        const int top = (squares >> 32 ? square / across : u32(square) / across) * 4, left = (square - i64(top / 4) * across) * 4;
        if (left - top + 3 < p.lowest || left - top - 3 > p.highest) continue;
        const int height = min(4u, p.rows - top), width = min(4u, p.cols - left);
        Quad own[4], mirror[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            own[i] = load_four(p.matrices.at<Scalar>(matrix, top + min(i, height - 1), left), p.matrices, width);
            if (p.checks_symmetry) mirror[i] = load_four(p.matrices.at<Scalar>(matrix, left + min(i, width - 1), top), p.matrices, height);
        }
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (i >= height) break;
            Quad viewed;
#pragma unroll
            for (int j = 0; j < 4; j++) viewed[j] = as_viewed(p.matrices, own[i][j]);
            if (p.to.format != ABSENT) store_four(p.to.at<Scalar>(matrix, top + i, left), p.to, width, viewed);
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const int row = top + i, col = left + j;
                if (j >= width || col - row < p.lowest || col - row > p.highest) continue;
                poison = poisoned(poison, own[i][j]);
                if (p.checks_symmetry && col == row) findings |= findings_of_diagonal(own[i][j]);
                if (!p.checks_symmetry || col == row) continue;
                findings |= findings_of(own[i][j], mirror[j][i], p.matrices.at<Scalar>(matrix, row, row), p.matrices.at<Scalar>(matrix, col, col));
            }
        }
    }
    if (poison != 0) atomicMax(info, NOT_FINITE);
    if (!p.checks_symmetry) return;
    if (findings) atomicOr(of_groups + own_group, findings);
    __syncthreads();
    if (thread_rank > 0 || !exists) return;
    findings = of_groups[own_group];
    if (p.parts > 1) {
        atomicOr(info + 1, findings);
        findings = atomicAdd(info + 1, ARRIVAL);
        if (findings / ARRIVAL < p.parts - 1) return;
        atomicExch(info + 1, 0);
    }
    if (is_asymmetric(findings % ARRIVAL)) atomicMax(info, NOT_SYMMETRIC);
}
