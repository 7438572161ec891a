// The reals of a factorization, and its statuses, which `info.rs` describes.
#pragma once
#include "common/operand.cuh"

using Real = REAL;
constexpr bool IS_F32 = sizeof(Real) == 4;
// The smallest normal number, and its inverse.
constexpr Real TINY = IS_F32 ? 0x1p-126 : 0x1p-1022;
constexpr Real HUGE = IS_F32 ? 0x1p126 : 0x1p1022;
constexpr Real EPSILON = IS_F32 ? 0x1p-23 : 0x1p-52;
constexpr u32 NOT_FINITE = 0xffffff, NOT_SYMMETRIC = NOT_FINITE - 1, MOST_ILL_CONDITIONED = 2048, NO_CONVERGENCE = MOST_ILL_CONDITIONED + 1;

constexpr int PACK = 16 / sizeof(Real);

struct alignas(16) Pack {
    Real at[PACK];
    INLINE Real& operator[](int i) { return at[i]; }
};

INLINE Real not_a_number() { return __int_as_float(0x7fc00000); }
INLINE u32 failure_at(u32 column) { return (0x7ffffe - column) << 1; }

// A row's number in the place of a real, for a message that is only moved.
INLINE Real encode_row(u32 row) { return IS_F32 ? Real(__uint_as_float(row)) : Real(row); }
INLINE u32 decode_row(f64 encoded) { return u32(encoded); }
INLINE u32 decode_row(f32 encoded) { return __float_as_uint(encoded); }

// The row whose values end in `row` after row `first + i` is swapped with `pivots[i]`, for each `i` in turn.
INLINE u32 source_row(u32 row, const u32* pivots, int count, u32 first) {
    for (int i = count - 1; i >= 0; i--) row = row == first + i ? pivots[i] : row == pivots[i] ? first + i : row;
    return row;
}

// Divides many values by one, with no branch. Scaling keeps the inverse in range, and a correction
// makes a quotient exact wherever it can be.
struct Divisor {
    Real scale, scaled, inverse;

    INLINE explicit Divisor(Real value)
        : scale(fabs(value) > Real(0x1p100) ? Real(0x1p-64) : fabs(value) < Real(0x1p-100) ? Real(0x1p64) : Real(1)),
          scaled(value * scale),
          inverse(1 / scaled) {}

    INLINE Real divide(Real value) const {
        const Real quotient = value * scale * inverse;
        return fma(fma(-quotient, scaled, value * scale), inverse, quotient);
    }
};

// A thread group that is within one warp needs no barrier.
INLINE void sync_thread_group(int group_threads) {
    if (group_threads <= 32) {
        __syncwarp();
    } else {
        __syncthreads();
    }
}
