// The product of two tiles of TILE×TILE in shared memory, A·Bᴴ, by 256 threads.
//
// For f64 on tensor cores, a warp has 16×32 sums. Otherwise a thread has every 16th row and column.
#pragma once
#include "panels/numbers.cuh"

#define USES_MMA (IS_F64 && __CUDA_ARCH__ >= 800)
#if USES_MMA
#define IS_NARROW (__CUDA_ARCH__ < 900)
#include "common/mma.cuh"
#endif

constexpr int TILE = 64, SHARE = TILE * TILE / THREADS;
static_assert(THREADS == 256);

// The padding puts the rows that are read together in different banks.
using Staged = Scalar[TILE][TILE + (USES_MMA ? 4 : PACK)];

INLINE u32 row_of_sum(int i) { return USES_MMA ? threadIdx.x / 64 * 16 + threadIdx.x % 32 / 4 + i % 4 / 2 * 8 : threadIdx.x / 16 + i / 4 * 16; }
INLINE u32 col_of_sum(int i) { return USES_MMA ? threadIdx.x / 32 % 2 * 32 + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2 : threadIdx.x % 16 + i % 4 * 16; }

INLINE void add_product(Scalar (&sums)[SHARE], const Staged& a, const Staged& b) {
#if USES_MMA
    const f64 *const left = &a[row_of_sum(0)][threadIdx.x % 4], *const right = &b[threadIdx.x / 32 % 2 * 32 + threadIdx.x % 32 / 4][threadIdx.x % 4];
    constexpr int EIGHT_ROWS = 8 * sizeof(a[0]) / sizeof(f64);
#pragma unroll
    for (int k = 0; k < TILE; k += 8) {
        const f64 fragment[4] = {left[k], left[k + EIGHT_ROWS], left[k + 4], left[k + 4 + EIGHT_ROWS]};
#pragma unroll
        for (int i = 0; i < 4; i++) multiply(sums + 4 * i, fragment, right[k + i * EIGHT_ROWS], right[k + 4 + i * EIGHT_ROWS]);
    }
#else
#pragma unroll 4
    for (int k = 0; k < TILE; k += PACK) {
        Pack left[4], right[4];
#pragma unroll
        for (int i = 0; i < 4; i++) left[i] = reinterpret_cast<const Pack&>(a[row_of_sum(4 * i)][k]), right[i] = reinterpret_cast<const Pack&>(b[col_of_sum(i)][k]);
#pragma unroll
        for (int step = 0; step < PACK; step++) {
#pragma unroll
            for (int i = 0; i < SHARE; i++) sums[i] = fma(left[i / 4][step], conjugate(right[i % 4][step]), sums[i]);
        }
    }
#endif
}
