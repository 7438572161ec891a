// The reals of an expression, and their conversions from and to any format.
#pragma once
#include "common/operand.cuh"

using Real = REAL;
using Quad = Four<Real>;

extern __shared__ Quad room[];

#define EACH(index) _Pragma("unroll") for (int index = 0; index < 4; index++)

// Calls `use` with a value of the type that `format` names.
template <class Use> INLINE void with_format(u32 format, Use use) {
    if (format == FULL) return use(Real{});
    if constexpr (sizeof(Real) == 4) {
        if (format == BF16) return use(bf16{});
        if (format == F16) return use(f16{});
    }
    use(u32{});
}

INLINE Real as_real(u32 value) { return Real(value); }
template <class T> INLINE Real as_real(T value) { return widen(value); }

template <class T> INLINE T rounded(Real value) { return Nearest<T>::of(value); }
template <> INLINE u32 rounded<u32>(Real value) { return value >= Real(-0.5) ? u32(min(llrint(fmin(value, Real(1e10))), 0xffffffffll)) : ~0u; }

// A NaN survives both.
INLINE Real larger(Real x, Real y) { return x < y || y != y ? y : x; }
INLINE Real smaller(Real x, Real y) { return y < x || y != y ? y : x; }
