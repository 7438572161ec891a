// What a step of Cholesky makes of its diagonal element.
#pragma once
#include "panels/numbers.cuh"

// One step of Newton's method takes each estimate to within rounding. After a pivot that isn't sound, all is NaN.
struct Pivot {
    Real value;
    bool is_sound;
    Real inverse, root;

    INLINE explicit Pivot(Real value) : value(value), is_sound(value > 0 && isfinite(value)), inverse(is_sound ? rsqrt(value) : not_a_number()) {
        const Real near = value * inverse;
        root = fma(fma(-near, near, value), inverse / 2, near);
    }

    // `element` over the root.
    INLINE Scalar divide(Scalar element) const {
        const Scalar quotient = element * inverse;
        return fma(fma(-quotient, root, element), inverse, quotient);
    }

    // The status for one that isn't sound.
    INLINE u32 failure(u32 column) const { return failure_at(column) + !isfinite(value); }
};
