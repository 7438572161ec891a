// The epilogue of a product of residues: each sum becomes a residue of one byte. The output's matrices are the planes,
// its strides count bytes, and n is a multiple of 64. With beta, the residues that it holds are added.
#pragma once
#include "common/async.cuh"
#include "common/operand.cuh"
#include "ozaki/moduli.cuh"

// Of each 64 columns of fragments, a lane has two in every eight. With B's rows in this order, its 16 are neighbours.
INLINE u32 row_for_column(u32 col) { return col / 64 * 64 + col % 16 / 2 * 8 + col % 64 / 16 * 2 + col % 2; }

#if IS_INTEGER
// With these, a product and a shift give the quotient of anything under 2^31.
constexpr auto INVERSES = [] {
    struct { u32 at[COUNT]; } inverses = {};
    for (int i = 0; i < COUNT; i++) inverses.at[i] = ((1ull << 39) - 1) / MODULI[i] + 1;
    return inverses;
}();

struct ResidueWriter {
    const GemmParams& p;
    u32 plane, modulus, inverse;

    INLINE ResidueWriter(const GemmParams& p, u32 plane) : p(p), plane(plane), modulus(MODULI[plane]), inverse(INVERSES.at[plane]) {}

    // Asks the second-level cache for the residues that a warp's 16 rows will add.
    INLINE void prefetch(u32 top, u32 left, u32 width) const {
        const u32 row = top + threadIdx.x % 32;
        if (p.beta != 0 && row < min(top + 16, p.m)) prefetch_range(p.out.at<char>(plane, row, left), min(width, p.n - left));
    }

    // A warp's 16 rows by 64 columns. `fragment(i)` gives the four sums for the `i`-th eight. Each is under 2^29.
    template <class Fragment> INLINE void write(u32 top, u32 left, Fragment fragment) const {
        const u32 lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const u32 row = top + lane / 4 + 8 * half;
            if (row >= p.m || left >= p.n) continue;
            Four<u32>& to = *reinterpret_cast<Four<u32>*>(p.out.at<char>(plane, row, left + lane % 4 * 16));
            Four<u32> words = p.beta != 0 ? to : Four<u32>{};
#pragma unroll
            for (int word = 0; word < 4; word++) {
                u32 residues[4];
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const u32 positive = __dp4a(words[word], 1u << 8 * i, fragment(2 * word + i / 2)[2 * half + i % 2] + (modulus << 22));
                    residues[i] = positive - modulus * (__umulhi(positive, inverse) >> 7);
                }
                words[word] = pack_bytes(residues);
            }
            to = words;
        }
    }
};
#endif
