// A group of `group_threads` threads that shares four columns of up to ROWS rows: how it adds up and finishes them.
#pragma once
#include "gemm/epilogue.cuh"

// The rows that are added up at once.
constexpr int ROUND = ROWS < 4 ? ROWS : 4;

// The whole block calls it. `sums` are for the rows from `top`, and a spare thread group writes nothing.
INLINE void finish_thread_group(const GemmParams& p, Quad (&sums)[ROWS], int thread_rank, bool is_spare, u32 output, int top, u32 col) {
    __shared__ Quad partial[ROUND][THREADS];
    // Threads in one warp add up by shuffles, and warps through shared memory.
    int in_warp = 1;
    for (; in_warp < p.group_threads && in_warp * p.thread_stride < 32; in_warp *= 2) {
#pragma unroll
        for (int i = 0; i < 4 * ROWS; i++) sums[i / 4][i % 4] += __shfl_xor_sync(WHOLE_WARP, sums[i / 4][i % 4], in_warp * p.thread_stride);
    }
    const int leader = threadIdx.x - thread_rank * p.thread_stride;
#pragma unroll 1
    for (int first = 0; first < min(ROWS, p.m - top); first += ROUND) {
        if (first > 0) __syncthreads();
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            if (row / ROUND * ROUND == first) partial[row % ROUND][threadIdx.x] = sums[row];
        }
        __syncthreads();
        for (int i = thread_rank; i < ROUND && !is_spare; i += p.group_threads) {
            Quad total = {};
            for (int other = 0; other < p.group_threads; other += in_warp) {
                const Quad part = partial[i][leader + other * p.thread_stride];
#pragma unroll
                for (int j = 0; j < 4; j++) total[j] += part[j];
            }
            finish(p, output, top + first + i, col, total);
        }
    }
}
