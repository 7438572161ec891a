// The findings of `check.rs`, which decide whether a matrix is symmetric.
#pragma once
#include "panels/numbers.cuh"

constexpr u32 UPPER = 1, LOWER_FILLED = 2, DIFFERENT = 4;

// The diagonal is read only for a pair that is not equal.
INLINE u32 findings_of(Real lower, Real upper, const Real* row_diagonal, const Real* col_diagonal) {
    if (lower == upper) return lower == 0 ? 0 : UPPER | LOWER_FILLED;
    const bool agrees = fabs(lower - upper) <= Real(0.1) * sqrt(fabs(*row_diagonal)) * sqrt(fabs(*col_diagonal));
    return (upper == 0 ? 0 : UPPER) | (lower == 0 ? 0 : LOWER_FILLED) | (agrees ? 0 : DIFFERENT);
}

INLINE bool is_asymmetric(u32 findings) { return findings & UPPER && findings != (UPPER | LOWER_FILLED); }
