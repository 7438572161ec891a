// The numbers of a Householder reflection. A column is measured in a power of two near its largest
// element, so no square overflows or vanishes.
#pragma once
#include "panels/search.cuh"

// The inverse of the largest power of two that is at most `value`, which lies from TINY to HUGE.
INLINE f32 inverse_power_of_two(f32 value) { return __int_as_float(0x7f000000 - (__float_as_int(value) & 0x7f800000)); }
INLINE f64 inverse_power_of_two(f64 value) { return __hiloint2double(0x7fe00000 - (__double2hiint(value) & 0x7ff00000), 0); }

// What to multiply a column by, given its largest magnitude. See `headroom` in `thread_groups.rs`.
INLINE Real scale_for(Real largest, Real headroom) { return inverse_power_of_two(fmax(fmin(largest * headroom, HUGE), TINY)); }

// Of a scaled column, from its diagonal element and the sum of its squares from there down.
struct Reflection {
    // What the diagonal element becomes.
    Real diagonal;
    // What turns the rest into the reflector's tail, and the conjugate of LAPACK's τ.
    Scalar inverse, tau, inverse_tau;

    // A column of zeros is reflected as if it were a unit vector.
    INLINE Reflection(Scalar head, Real squares) {
        // One step of Newton's method takes the estimate to within rounding.
        const Real inverse_norm = rsqrt(squares), near = squares * inverse_norm;
        const Real norm = squares == 0 ? 0 : fma(fma(-near, near, squares), inverse_norm / 2, near);
        diagonal = real_part(head) < 0 ? norm : -norm;
        inverse = squares == 0 ? 0 : inverse_of(head - diagonal);
        tau = squares == 0 ? 2 : fma(conjugate(with_positive_real_part(head)), inverse_norm, Scalar(1));
        inverse_tau = squares == 0 ? Real(0.5) : -diagonal * conjugate(inverse);
    }
};
