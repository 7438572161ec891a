// What the kernels that reduce a matrix to tridiagonal or bidiagonal form share.
#pragma once
#include "panels/numbers.cuh"

struct Pair {
    Scalar first, second;

    INLINE Pair operator+(Pair other) const { return {first + other.first, second + other.second}; }
};

template <class T> INLINE T warp_total(T own) {
#pragma unroll
    for (int apart = 16; apart > 0; apart /= 2) own += shuffled_xor(own, apart);
    return own;
}

// The reflector that zeroes a row past its head, from the row's sum of squares and that head.
struct Reflection {
    // What the head becomes.
    Real beside;
    // What the rest is multiplied by.
    Scalar inverse, tau;

    INLINE Reflection(Real squares, Scalar head, Real least_squares) {
        const bool is_zero = squares < least_squares;
        beside = is_zero ? 0 : real_part(head) < 0 ? sqrt(squares) : -sqrt(squares);
        inverse = is_zero ? 0 : inverse_of(head - beside), tau = is_zero ? 2 : (beside - head) / beside;
    }
};
