// Prepares a group of A, as `gpu/quant.rs` in core describes. Eight neighbouring threads share it, four steps of k to each.
#pragma once
#include "common/formats.cuh"

// A whole warp calls it. The group's planes lie `apart` from `first`, and a spare thread writes nothing.
INLINE void prepare_group(Four<f32> values, bool is_rounded, bool is_spare, Four<u32>* first, u32 apart) {
    const u32 four = threadIdx.x % 8;
    if (!is_rounded) {
        if (!is_spare) reinterpret_cast<Four<f32>&>(first[four * apart]) = values;
        return;
    }
    // As bits, sizes keep their order, with NaN on top. The floor keeps the inverse finite.
    u32 largest = __float_as_uint(0x1p-119f), codes = 0;
    for (int i = 0; i < 4; i++) largest = max(largest, __float_as_uint(values[i]) & 0x7fffffff);
    for (int other = 1; other < 8; other *= 2) largest = max(largest, __shfl_xor_sync(WHOLE_WARP, largest, other));
    const f32 scale = __uint_as_float(largest) / 127, inverse = 127 / __uint_as_float(largest);
    int sum = 0;
    for (int i = 0; i < 4; i++) {
        const int code = __float2int_rn(values[i] * inverse);
        codes |= (code & 0xff) << 8 * i, sum += code;
    }
    for (int other = 1; other < 4; other *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, other);
    const int rest = __shfl_xor_sync(WHOLE_WARP, sum, 4);
    if (is_spare) return;
    first[four / 4 * apart][four % 4] = codes;
    if (four == 0) reinterpret_cast<Four<f32>&>(first[2 * apart]) = {scale, scale * sum, scale * rest, scale * (sum + rest)};
}
