// What the kernels that reduce a matrix to tridiagonal or bidiagonal form share.
#pragma once
#include "panels/numbers.cuh"

struct Pair {
    Real first, second;
};

// Over the whole block. Each call needs its own `of_warps`.
INLINE Pair totals(Pair own, Pair (&of_warps)[32]) {
    auto over_warp = [](Pair all) {
#pragma unroll
        for (int apart = 16; apart > 0; apart /= 2) {
            all = {all.first + __shfl_xor_sync(WHOLE_WARP, all.first, apart), all.second + __shfl_xor_sync(WHOLE_WARP, all.second, apart)};
        }
        return all;
    };
    of_warps[threadIdx.x / 32] = over_warp(own);
    __syncthreads();
    return over_warp(threadIdx.x % 32 < blockDim.x / 32 ? of_warps[threadIdx.x % 32] : Pair{});
}

// The reflector that zeroes a row past its head, from the row's sum of squares and that head.
struct Reflection {
    // What the head becomes, and what the rest is multiplied by.
    Real beside, inverse, tau;

    INLINE Reflection(Pair sums, Real least_squares) {
        const auto [squares, head] = sums;
        const bool is_zero = squares < least_squares;
        beside = is_zero ? 0 : head < 0 ? sqrt(squares) : -sqrt(squares);
        inverse = is_zero ? 0 : 1 / (head - beside), tau = is_zero ? 2 : (beside - head) / beside;
    }
};
