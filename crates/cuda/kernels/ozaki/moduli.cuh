// The moduli of Ozaki's second scheme (arXiv 2504.08009), which `ozaki.rs` describes. They are pairwise coprime, so
// residues fix an integer of up to half their product P, which is about 2^110.
#pragma once
#include "common/formats.cuh"

constexpr u32 MODULI[] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199};
constexpr int COUNT = sizeof(MODULI) / sizeof(u32);

constexpr f64 PRODUCT = [] {
    f64 product = 1;
    for (u32 modulus : MODULI) product *= modulus;
    return product;
}();

// The low bytes of four words.
INLINE u32 pack_bytes(const u32* words) { return __byte_perm(__byte_perm(words[0], words[1], 0x40), __byte_perm(words[2], words[3], 0x40), 0x5410); }
