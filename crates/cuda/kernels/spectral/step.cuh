// What the kernels that reduce a matrix to tridiagonal or bidiagonal form share.
#pragma once
#include "panels/numbers.cuh"

struct Pair {
    Real first, second;

    INLINE Pair operator+(Pair other) const { return {first + other.first, second + other.second}; }
};

INLINE Real warp_total(Real own) {
#pragma unroll
    for (int apart = 16; apart > 0; apart /= 2) own += __shfl_xor_sync(WHOLE_WARP, own, apart);
    return own;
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
