// What a step of Cholesky makes of its diagonal element.
#pragma once
#include "panels/numbers.cuh"

// `element` over `root`, given an estimate of its inverse.
INLINE Scalar divide_by_root(Scalar element, Real root, Real inverse) {
    const Scalar quotient = element * inverse;
    return fma(fma(-quotient, root, element), inverse, quotient);
}

INLINE f32 inverse_root(f32 value) { return rsqrt(value); }

// The library's has branches, which would keep the steps around it from overlapping.
INLINE f64 inverse_root(f64 value) {
    const bool is_small = __double2hiint(value) < 0x10000000;
    const f64 scaled = value * __hiloint2double(is_small ? 0x5ff00000 : 0x3ff00000, 0);
    f64 estimate;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(scaled));
    const f64 error = fma(-scaled * estimate, estimate, 1), unscaled = estimate * __hiloint2double(is_small ? 0x4ff00000 : 0x3ff00000, 0);
    return fma(fma(error, 0.375, 0.5), error * unscaled, unscaled);
}

// One step of Newton's method takes each estimate to within rounding. A pivot that isn't sound has a root of NaN, and
// from there on all is NaN.
struct Pivot {
    Real value, inverse, root;

    INLINE explicit Pivot(Real value) : value(value), inverse(inverse_root(value)) {
        const Real near = value * inverse;
        root = fma(fma(-near, near, value), inverse / 2, near);
    }

    INLINE bool is_sound() const { return value > 0 && isfinite(value); }
    INLINE Scalar divide(Scalar element) const { return divide_by_root(element, root, inverse); }

    // The status for one that isn't sound.
    INLINE u32 failure(u32 column) const { return failure_at(column) + !isfinite(value); }
};
