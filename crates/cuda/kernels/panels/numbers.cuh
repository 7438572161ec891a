// The numbers of a factorization, and its statuses, which `info.rs` describes. An element is a `Scalar`: a `Real`, or with
// IS_COMPLEX a `Complex`. Each function of a real here has a twin in `complex/numbers.cuh`.
#pragma once
#include "common/operand.cuh"

using Real = REAL;
constexpr bool IS_F32 = sizeof(Real) == 4;
// The smallest normal number, and its inverse.
constexpr Real TINY = IS_F32 ? 0x1p-126 : 0x1p-1022;
constexpr Real HUGE = IS_F32 ? 0x1p126 : 0x1p1022;
constexpr Real EPSILON = IS_F32 ? 0x1p-23 : 0x1p-52;
constexpr u32 NOT_FINITE = 0xffffff, NOT_SYMMETRIC = NOT_FINITE - 1, MOST_ILL_CONDITIONED = 2048, NO_CONVERGENCE = MOST_ILL_CONDITIONED + 1;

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
struct RealDivisor {
    Real scale, scaled, inverse;

    RealDivisor() = default;
    INLINE explicit RealDivisor(Real value)
        : scale(fabs(value) > Real(0x1p100) ? Real(0x1p-64) : fabs(value) < Real(0x1p-100) ? Real(0x1p64) : Real(1)),
          scaled(value * scale),
          inverse(1 / scaled) {}

    INLINE Real divide(Real value) const {
        const Real quotient = value * scale * inverse;
        return fma(fma(-quotient, scaled, value * scale), inverse, quotient);
    }
};

INLINE Real real_part(Real a) { return a; }
INLINE Real imaginary_part(Real) { return 0; }
INLINE Real conjugate(Real a) { return a; }
INLINE Real modulus(Real a) { return fabs(a); }
INLINE Real largest_part(Real a) { return fabs(a); }
INLINE bool is_finite(Real a) { return isfinite(a); }
INLINE Real plus_square(Real sum, Real a) { return fma(a, a, sum); }
INLINE Real minus_square(Real sum, Real a) { return fma(-a, a, sum); }
// A zero that becomes NaN once it has met a number that is not finite.
INLINE Real poisoned(Real poison, Real a) { return fma(a, Real(0), poison); }
// The number or its negative.
INLINE Real with_positive_real_part(Real a) { return fabs(a); }
INLINE Real shuffled(Real a, int lane) { return __shfl_sync(WHOLE_WARP, a, lane); }
INLINE Real shuffled_xor(Real a, int apart) { return __shfl_xor_sync(WHOLE_WARP, a, apart); }
INLINE Real inverse_of(Real a) { return 1 / a; }

#ifdef IS_COMPLEX
#include "complex/numbers.cuh"
using Scalar = Complex;
using Divisor = ComplexDivisor;
#else
#define IS_COMPLEX false
using Scalar = Real;
using Divisor = RealDivisor;
#endif

INLINE Scalar conjugate_if(bool condition, Scalar a) { return condition ? conjugate(a) : a; }
// What an operand's stored element stands for, or the reverse.
INLINE Scalar as_viewed(const Operand& operand, Scalar a) { return conjugate_if(operand.format == CONJUGATED, a); }

constexpr int PACK = 16 / sizeof(Scalar);

struct alignas(16) Pack {
    Scalar at[PACK];
    INLINE Scalar& operator[](int i) { return at[i]; }
};

// A thread group that is within one warp needs no barrier.
INLINE void sync_thread_group(int group_threads) {
    if (group_threads <= 32) {
        __syncwarp();
    } else {
        __syncthreads();
    }
}
