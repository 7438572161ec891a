// Decodes a group of 32 weights. `Quant` in core describes the layout, and its `Spec` gives the macros here.
#pragma once
#include "common/operand.cuh"

enum class Factors { Ones, Signed, Bytes, SignedHalves, NibbleHalves };
enum class Unit { F16, Eighths, Bf16, F32 };

constexpr u32 GROUPS = BLOCK_LEN / 32, UNITS = 1 + (HAS_MIN || UNIT == Unit::F32);
constexpr bool HAS_HALVES = FACTORS == Factors::SignedHalves || FACTORS == Factors::NibbleHalves;

// The table's entries for four nibbles. A permutation chooses among eight bytes, so the top bits need one of their own.
INLINE u32 look_up(u32 nibbles) {
    constexpr u32 table[4] = {TABLE};
    if (LOW_BITS + HIGH_BITS < 4) return __byte_perm(table[0], table[1], nibbles);
    return __byte_perm(__byte_perm(table[0], table[1], nibbles), __byte_perm(table[2], table[3], nibbles), 0x3210 | nibbles >> 1 & 0x4444);
}

// A weight as two Ts, scaled as `split_scale` in core says: its leading bits, and the rest.
template <class T> INLINE float2 split(f32 weight) {
    constexpr u32 LAST_BIT = format_of(T{}) == F16 ? 1 << 13 : 1 << 16;
    if (format_of(T{}) == F16) weight *= F16_SPLIT_SCALE;
    const f32 leading = __uint_as_float(__float_as_uint(weight) + LAST_BIT / 2 & -LAST_BIT);
    return {leading, weight - leading};
}

// As it was loaded. Nothing waits for the loads until a method uses them.
struct Group {
    Four<u32> low[LOW_BITS == 8 ? 2 : 1];
    uint2 high;
    u32 units, factors;

    // Group `index`, counted from the start of some block.
    INLINE void fetch(const u32* codes, const u16* scales, u32 index) {
        const u32 block = index / GROUPS, group = index % GROUPS;
        codes += block * CODE_WORDS, scales += block * SCALE_HALVES;
        if constexpr (LOW_BITS == 2) {
            const uint2 pairs = reinterpret_cast<const uint2*>(codes)[group];
            low[0][0] = pairs.x, low[0][1] = pairs.y;
        } else {
            low[0] = reinterpret_cast<const Four<u32>*>(codes)[group];
        }
        if constexpr (LOW_BITS == 8) low[LOW_BITS == 8] = reinterpret_cast<const Four<u32>*>(codes)[1];
        if constexpr (HIGH_BITS == 1 && GROUPS == 1) high = {scales[UNITS], scales[UNITS + 1]};
        if constexpr (HIGH_BITS == 1 && GROUPS > 1) high.x = codes[LOW_BITS * GROUPS + group];
        if constexpr (HIGH_BITS == 2) high = reinterpret_cast<const uint2*>(codes + LOW_BITS * GROUPS)[group];
        units = UNITS == 2 ? *reinterpret_cast<const u32*>(scales) : *scales;
        if constexpr (FACTORS == Factors::Signed) factors = reinterpret_cast<const signed char*>(scales + UNITS)[group];
        else if constexpr (FACTORS != Factors::Ones) factors = scales[UNITS + group];
    }

    // The codes of weights `4·four` to `4·four + 3`, as signed bytes.
    INLINE u32 codes(int four) const {
        if constexpr (LOW_BITS == 8) return low[four / 4 * (LOW_BITS == 8)][four % 4];
        if constexpr (HAS_TABLE && LOW_BITS == 4) return __byte_perm(look_up(low[0][four % 4]), look_up(low[0][four % 4] >> 16), four < 4 ? 0x6420 : 0x7531);
        const u32 own = LOW_BITS == 4 ? low[0][four % 4] >> four / 4 * 4 & 0x0f0f0f0f : low[0][four / 4] >> four % 4 * 2 & 0x03030303;
        const u32 word = GROUPS == 1 ? high.x | high.y << 16 : four * HIGH_BITS < 8 ? high.x : high.y;
        const int from = four * HIGH_BITS % 8;
        const u32 stored = own | (from <= LOW_BITS ? word << (LOW_BITS - from) : word >> (from - LOW_BITS)) & ((1 << HIGH_BITS) - 1 << LOW_BITS) * 0x01010101;
        return HAS_TABLE ? look_up(__byte_perm(stored | stored >> 4, 0, 0x4420)) : stored;
    }

    INLINE f32 scale(int half) const {
        const f32 unit = UNIT == Unit::F32 ? __uint_as_float(units) : UNIT == Unit::Bf16 ? __uint_as_float(units << 16) : widen(f16{u16(units)}) * (UNIT == Unit::Eighths ? 0.125f : 1.0f);
        if (FACTORS == Factors::Signed) return unit * f32(int(factors));
        if (FACTORS == Factors::SignedHalves) return unit * f32((signed char)(factors >> 8 * half));
        return FACTORS == Factors::Ones ? unit : unit * f32(HAS_HALVES ? factors >> 8 * half & 0xf : factors & 0xff);
    }

    INLINE f32 minimum(int half) const {
        const f32 unit = widen(f16{u16(units >> 16)});
        return FACTORS == Factors::Ones ? unit : unit * f32(HAS_HALVES ? factors >> (8 * half + 4) & 0xf : factors >> 8);
    }

    // Those four weights. A byte becomes a float by way of the low bits of 2²³, which is quicker than converting it.
    INLINE Four<f32> weights(int four) const {
        const u32 bytes = codes(four) ^ (IS_SIGNED ? 0x80808080 : 0);
        Four<f32> weights;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const u32 byte = codes(four) >> 8 * i;
            // An e4m3 float is an `f16` with one bit of exponent fewer.
            const f32 code = IS_E4M3 ? widen(f16{u16((byte & 0x80) << 8 | (byte & 0x7f) << 7)}) * 256
                                     : __uint_as_float(__byte_perm(0x4b000000, bytes, 0x3004 + i)) - (0x1p23f + (IS_SIGNED ? 128 : OFFSET));
            weights[i] = HAS_MIN ? fma(code, scale(four / 4), -minimum(four / 4)) : code * scale(four / 4);
        }
        return weights;
    }

    // The same in fewer instructions. The byte lies higher in its float, so that one multiply-add can also take the
    // float's leading power of two off. That is exact without a minimum, and else far within a 16-bit type's rounding.
    INLINE Four<f32> quick_weights(int four) const {
        // With a scale of `f32`'s range, that power of two could overflow.
        if constexpr (UNIT == Unit::Bf16 || UNIT == Unit::F32) return weights(four);
        const u32 bytes = codes(four) ^ (IS_SIGNED ? 0x80808080 : 0);
        const f32 unit = scale(four / 4), zero = fma(unit, IS_SIGNED ? 32768.0f + 128 : 128.0f + OFFSET, HAS_MIN ? minimum(four / 4) : -0.0f);
        auto weight = [&](int i) {
            return fma(__uint_as_float(IS_SIGNED ? __byte_perm(0x47000000, bytes, 0x3040 + 0x10 * i) : __byte_perm(0x43000000, bytes, 0x3400 + 0x100 * i)), unit, -zero);
        };
        return {weight(0), weight(1), weight(2), weight(3)};
    }

    // Exact but for the signs of zeros.
    INLINE Four<f32> weights_for_sums(int four) const {
        if constexpr (!HAS_MIN) return quick_weights(four);
        // A code is a subnormal `f16`, and a mask makes two of those.
        const u32 bytes = codes(four), halves[2] = {bytes & 0x00ff00ff, bytes >> 8 & 0x00ff00ff};
        auto weight = [&](int i) { return fma(widen(f16{u16(halves[i % 2] >> i / 2 * 16)}), scale(four / 4) * 0x1p24f, -minimum(four / 4)); };
        return {weight(0), weight(1), weight(2), weight(3)};
    }

    // Rounded to pairs of T.
    template <class T> INLINE uint2 pairs(int four) const {
        const Four<f32> own = quick_weights(four);
        return {Nearest<T>::pair(own[0], own[1]), Nearest<T>::pair(own[2], own[3])};
    }
};
