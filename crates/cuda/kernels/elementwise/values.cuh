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

INLINE Quad widened(const Quad& values) { return values; }
INLINE Quad widened(const Four<u32>& values) { return {Real(values[0]), Real(values[1]), Real(values[2]), Real(values[3])}; }
INLINE Quad widened(const Four<f16>& values) { return {widen(values[0]), widen(values[1]), widen(values[2]), widen(values[3])}; }
INLINE Quad widened(const Four<bf16>& values) {
    const uint2 pairs = reinterpret_cast<const uint2&>(values);
    return {__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000), __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xffff0000)};
}

template <class T> INLINE T rounded(Real value) { return Nearest<T>::of(value); }
template <> INLINE u32 rounded<u32>(Real value) { return value >= Real(-0.5) ? u32(min(llrint(fmin(value, Real(1e10))), 0xffffffffll)) : ~0u; }

// A NaN survives both.
template <class T> INLINE T larger(T x, T y) { return x < y || y != y ? y : x; }
template <class T> INLINE T smaller(T x, T y) { return y < x || y != y ? y : x; }
#if __CUDA_ARCH__ >= 800
template <> INLINE f32 larger(f32 x, f32 y) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
template <> INLINE f32 smaller(f32 x, f32 y) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
#endif
