// The search for the largest of some magnitudes.
#pragma once
#include "panels/numbers.cuh"

// The bits of a magnitude, which order as it does with NaN on top, and the row that holds it.
struct Candidate {
    u64 size;
    u32 row;

    INLINE void keep_better(Candidate other) {
        if (other.size > size || (other.size == size && other.row < row)) *this = other;
    }
};
constexpr Candidate NO_CANDIDATE = {0, 0xffffffff};

INLINE Candidate candidate(f32 value, u32 row) { return {__float_as_uint(fabs(value)), row}; }
INLINE Candidate candidate(f64 value, u32 row) { return {u64(__double_as_longlong(fabs(value))), row}; }
#if IS_COMPLEX
// Half of LAPACK's `|re| + |im|`, which can't overflow. The halves of the least numbers would be zero.
INLINE Candidate candidate(Complex value, u32 row) {
    const Real re = fabs(value.re), im = fabs(value.im), size = fma(re, Real(0.5), im * Real(0.5));
    return candidate(size == 0 ? re + im : size, row);
}
#endif
INLINE Real magnitude(Candidate held) { return IS_F32 ? Real(__uint_as_float(held.size)) : Real(__longlong_as_double(held.size)); }

// The best of `width` neighbouring lanes. The whole warp calls it.
INLINE Candidate best_of_lanes(Candidate own, int width) {
#if __CUDA_ARCH__ >= 800
    if (width >= 32) {
        const u32 high = IS_F32 ? 0 : __reduce_max_sync(WHOLE_WARP, u32(own.size >> 32));
        const u64 size = u64(high) << 32 | __reduce_max_sync(WHOLE_WARP, own.size >> 32 == high ? u32(own.size) : 0);
        return {size, __reduce_min_sync(WHOLE_WARP, own.size == size ? own.row : NO_CANDIDATE.row)};
    }
#endif
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
        if (apart >= width) break;
        const u64 size = IS_F32 ? __shfl_xor_sync(WHOLE_WARP, u32(own.size), apart) : __shfl_xor_sync(WHOLE_WARP, own.size, apart);
        own.keep_better({size, __shfl_xor_sync(WHOLE_WARP, own.row, apart)});
    }
    return own;
}
