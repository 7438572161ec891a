// Decodes a group of 32 weights in the format QUANT. `Quant` in core describes the layout.
#pragma once
#include "common/formats.cuh"

enum Quant { Q8_0, Q4_0, Q4_K, Q5_K, Q6_K };

constexpr u32 GROUPS = BLOCK_LEN / 32;
constexpr bool HAS_MIN = QUANT == Q4_K || QUANT == Q5_K;
// Whether each half of a group has its own scale.
constexpr bool HAS_HALVES = QUANT == Q6_K;

// As it was loaded. Nothing waits for the loads until a method uses them.
struct Group {
    Four<u32> low[QUANT == Q8_0 ? 2 : 1];
    uint2 high;
    u32 units, factors;

    // Group `index`, counted from the start of some block.
    INLINE void fetch(const u32* codes, const u16* scales, u32 index) {
        const u32 block = index / GROUPS, group = index % GROUPS;
        codes += block * CODE_WORDS, scales += block * SCALE_HALVES;
        low[0] = reinterpret_cast<const Four<u32>*>(codes)[group];
        if constexpr (QUANT == Q8_0) low[QUANT == Q8_0] = reinterpret_cast<const Four<u32>*>(codes)[1];
        if constexpr (HIGH_BITS == 1) high.x = codes[4 * GROUPS + group];
        if constexpr (HIGH_BITS == 2) high = reinterpret_cast<const uint2*>(codes + 4 * GROUPS)[group];
        units = HAS_MIN ? *reinterpret_cast<const u32*>(scales) : *scales;
        if constexpr (GROUPS > 1) factors = scales[SCALE_HALVES - GROUPS + group];
    }

    // The codes of weights `4·four` to `4·four + 3`, as signed bytes.
    INLINE u32 codes(int four) const {
        if constexpr (QUANT == Q8_0) return low[four / 4 * (QUANT == Q8_0)][four % 4];
        const u32 nibbles = low[0][four % 4] >> four / 4 * 4 & 0x0f0f0f0f, word = four * HIGH_BITS < 8 ? high.x : high.y;
        const int from = four * HIGH_BITS % 8;
        return nibbles | (from <= 4 ? word << (4 - from) : word >> (from - 4)) & ((1 << HIGH_BITS) - 1) * 0x10101010;
    }

    INLINE f32 scale(int half) const {
        const f32 unit = widen(f16{u16(units)});
        return HAS_MIN ? unit * f32(factors & 0xff) : HAS_HALVES ? unit * f32((signed char)(factors >> 8 * half)) : unit;
    }

    INLINE f32 minimum() const { return widen(f16{u16(units >> 16)}) * f32(factors >> 8); }

    // Those four weights. A byte becomes a float by way of the low bits of 2²³, which is quicker than converting it.
    INLINE Four<f32> weights(int four) const {
        const u32 bytes = codes(four) ^ (QUANT == Q8_0 ? 0x80808080 : 0);
        Four<f32> weights;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const f32 code = __uint_as_float(__byte_perm(0x4b000000, bytes, 0x3004 + i)) - (0x1p23f + (QUANT == Q8_0 ? 128 : OFFSET));
            weights[i] = HAS_MIN ? fma(code, scale(0), -minimum()) : code * scale(four / 4);
        }
        return weights;
    }

    // The same, rounded to pairs of T. The byte lies higher in its float, so that one multiply-add can also take the
    // float's leading power of two off. That is exact without a minimum, and else far within T's rounding.
    template <class T> INLINE uint2 pairs(int four) const {
        constexpr bool IS_BYTE = QUANT == Q8_0;
        const u32 bytes = codes(four) ^ (IS_BYTE ? 0x80808080 : 0);
        const f32 unit = scale(four / 4), zero = fma(unit, IS_BYTE ? 32768.0f + 128 : 128.0f + OFFSET, HAS_MIN ? minimum() : -0.0f);
        auto weight = [&](int i) {
            return fma(__uint_as_float(IS_BYTE ? __byte_perm(0x47000000, bytes, 0x3040 + 0x10 * i) : __byte_perm(0x43000000, bytes, 0x3400 + 0x100 * i)), unit, -zero);
        };
        return {Nearest<T>::pair(weight(0), weight(1)), Nearest<T>::pair(weight(2), weight(3))};
    }
};
