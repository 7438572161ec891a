// The findings of `check.rs`, which decide whether a matrix is symmetric.
#pragma once
#include "panels/numbers.cuh"

constexpr u32 UPPER = 1, LOWER_FILLED = 2, DIFFERENT = 4;

// The diagonal is read only for a pair that doesn't match.
INLINE u32 findings_of(Scalar lower, Scalar mirror, const Scalar* row_diagonal, const Scalar* col_diagonal) {
    const Scalar upper = conjugate(mirror);
    if (lower == upper) return lower == 0 ? 0 : UPPER | LOWER_FILLED;
    const Real of_diagonal = Real(0.1) * sqrt(fabs(real_part(*row_diagonal))) * sqrt(fabs(real_part(*col_diagonal)));
    const bool agrees = largest_part(lower - upper) <= of_diagonal + Real(1e-4) * largest_part(lower);
    return (upper == 0 ? 0 : UPPER) | (lower == 0 ? 0 : LOWER_FILLED) | (agrees ? 0 : DIFFERENT);
}

// An element of the diagonal is its own mirror image.
INLINE u32 findings_of_diagonal(Scalar value) {
    return IS_COMPLEX && fabs(imaginary_part(value)) > Real(0.05) * fabs(real_part(value)) ? UPPER | DIFFERENT : 0;
}

INLINE bool is_asymmetric(u32 findings) { return findings & UPPER && findings != (UPPER | LOWER_FILLED); }
