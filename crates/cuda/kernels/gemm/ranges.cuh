// Whether an f32 product may be summed from its inputs' bf16 parts, or an f64 one from their residues.
//
// The pass that splits an operand notes the range of its magnitudes. The product is then queued twice,
// split and whole, and each launch looks at the ranges and returns at once unless it is the right one.
#pragma once
#include "common/formats.cuh"

// With products between these, no sum comes near overflow, and no product of parts that matters underflows.
constexpr int HIGHEST_SPLIT_EXPONENT = 96, LOWEST_SPLIT_EXPONENT = -100;

// As a NaN would.
INLINE void forbid_splitting(Range* ranges) { ranges->largest = 0x7fc00000; }

INLINE bool can_split(const Range* ranges) {
    int highest = 0, lowest = 0;
    for (int operand = 0; operand < 2; operand++) {
        const int high = int(ranges[operand].largest >> 23) - 127, low = int(-ranges[operand].negated_smallest >> 23) - 127;
        // The first part must not round to infinity, and the last must be a normal bf16.
        if (high > 126 || (low < -102 && ranges[operand].largest != 0)) return false;
        highest += high, lowest += ranges[operand].largest != 0 ? low : 127;
    }
    return highest <= HIGHEST_SPLIT_EXPONENT && lowest >= LOWEST_SPLIT_EXPONENT;
}
