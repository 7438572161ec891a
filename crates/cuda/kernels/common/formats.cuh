// Element types and their conversions. NVRTC has no headers, so the 16-bit types are plain bits.
#pragma once

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

// What tensor cores sum in, unless it is f64.
#if IS_INTEGER
using Accumulator = i32;
#else
using Accumulator = f32;
#endif

#define INLINE __device__ __forceinline__
// A macro's value as a string.
#define TEXT(name) QUOTED(name)
#define QUOTED(value) #value
#define OFFSET_OF(type, field) __INTADDR__(&static_cast<type*>(nullptr)->field)

constexpr u32 WHOLE_WARP = 0xffffffff;

// `value`, which a whole warp shares. Knowing that, the compiler keeps it, and what is counted under a
// branch on it, in the warp's own registers, from which TMA and `wgmma` take their operands.
INLINE u32 uniform(u32 value) { return __shfl_sync(WHOLE_WARP, value, 0); }

// The first thing that a kernel does. From `sm_90` on it may start while the one before it is still
// running, which hides the time of its launch; here it waits for that one's results.
INLINE void follow_last_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Four neighbouring elements, which one or two instructions move.
template <class T> struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) Four {
    T at[4];
    INLINE T& operator[](int i) { return at[i]; }
    INLINE const T& operator[](int i) const { return at[i]; }
};

INLINE f32 widen(f32 value) { return value; }
INLINE f64 widen(f64 value) { return value; }
INLINE f32 widen(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }
INLINE f32 widen(f16 value) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

// Rounds to nearest, once.
template <class To> struct Nearest {
    template <class From> static INLINE To of(From value) { return To(value); }
};

template <> struct Nearest<f16> {
    static INLINE u32 pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
        u32 both;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
        return both;
#else
        return of(low).bits | u32(of(high).bits) << 16;
#endif
    }
    static INLINE f16 of(f32 value) {
        f16 narrow;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
        return narrow;
    }
    static INLINE f16 of(f64 value) {
        f16 narrow;
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow.bits) : "d"(value));
        return narrow;
    }
};

template <> struct Nearest<bf16> {
    static INLINE u32 pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
        u32 both;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
        return both;
#else
        return of(low).bits | u32(of(high).bits) << 16;
#endif
    }
    static INLINE bf16 of(f32 value) {
#if __CUDA_ARCH__ >= 800
        bf16 narrow;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
        return narrow;
#else
        u32 bits = __float_as_uint(value);
        return {u16(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
    }
    // Rounding to odd first makes the two roundings act as one.
    static INLINE bf16 of(f64 value) {
        f32 toward_zero = __double2float_rz(value);
        return of(__uint_as_float(__float_as_uint(toward_zero) | u32(f64(toward_zero) != value)));
    }
};
