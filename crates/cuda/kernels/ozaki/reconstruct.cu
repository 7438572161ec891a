// Rebuilds each exact sum from its residues by the Chinese remainder theorem, rounds it, and finishes it. A thread takes
// four columns. The residues come as A, as `store.cuh` leaves them.
//
// A sum is Σ residue·weight, less the nearest multiple of P. It is worked out in limbs of 16 bits, whose carries wait
// until the end. Only the last steps are in f64, of which most cards have little.
#include "gemm/epilogue.cuh"
#include "ozaki/moduli.cuh"

constexpr int LIMBS = 7;

struct Limbs {
    u32 at[LIMBS] = {1};

    constexpr void multiply(u32 factor) {
        for (u32 i = 0, carry = 0; i < LIMBS; i++) carry += at[i] * factor, at[i] = carry & 0xffff, carry >>= 16;
    }
};

struct Weights {
    // Each is 1 for its own modulus and 0 for the others.
    Limbs of[COUNT], product;
};

constexpr Weights WEIGHTS = [] {
    Weights weights;
    for (int own = 0; own < COUNT; own++) {
        u32 residue = 1, inverse = 1;
        for (int other = 0; other < COUNT; other++) {
            if (other != own) weights.of[own].multiply(MODULI[other]), residue = residue * MODULI[other] % MODULI[own];
        }
        while (inverse * residue % MODULI[own] != 1) inverse++;
        weights.of[own].multiply(inverse), weights.product.multiply(MODULI[own]);
    }
    return weights;
}();

// `pairs` have two planes' residues in their low halves, or with `is_high` in their high ones.
INLINE f64 rebuild(const u32 (&pairs)[COUNT / 2], bool is_high) {
    i32 limbs[LIMBS];
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) {
        u32 sum = 0;
#pragma unroll
        for (int pair = 0; pair < COUNT / 2; pair++) {
            const u32 weights = WEIGHTS.of[2 * pair].at[limb] | WEIGHTS.of[2 * pair + 1].at[limb] << 16;
            sum = is_high ? __dp2a_hi(weights, pairs[pair], sum) : __dp2a_lo(weights, pairs[pair], sum);
        }
        limbs[limb] = sum;
    }
    // The sum is within 0.49·P of that multiple, so two limbs in f32 find it.
    const i32 multiple = __float2int_rn(f32(limbs[6] + (limbs[5] >> 16)) * f32(0x1p96 / PRODUCT));
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) limbs[limb] -= multiple * i32(WEIGHTS.product.at[limb]);
    auto shifted = [&](int limb, int bits) { return u64(i64(limbs[limb])) << bits; };
    const i64 low = shifted(0, 0) + shifted(1, 16) + shifted(2, 32);
    const i64 high = (low >> 48) + shifted(3, 0) + shifted(4, 16) + shifted(5, 32) + shifted(6, 48);
    // The top part is exact, and so is the rest if the whole is.
    return fma(f64(high >> 10), 0x1p58, f64((high & 1023) << 48 | (low & 0xffffffffffff)));
}

extern "C" __global__ void __launch_bounds__(THREADS) reconstruct(const __grid_constant__ ReconstructParams arguments) {
    const GemmParams& p = arguments.gemm;
    const u32 quads = (p.n + 3) / 4, index = blockIdx.x * THREADS + threadIdx.x, row = index / quads, col = index % quads * 4;
    follow_last_kernel();
    if (row >= p.m || i64(col) + 3 - row < p.lowest || i64(col) - row > p.highest || is_skipped(p)) return;
    const char* const residues = p.a.at<char>(0, row, col);
    u32 pairs[2][COUNT / 2];
#pragma unroll
    for (int pair = 0; pair < COUNT / 2; pair++) {
        auto plane = [&](int which) { return *reinterpret_cast<const u32*>(residues + (2 * pair + which) * p.a.batch_stride); };
        pairs[0][pair] = __byte_perm(plane(0), plane(1), 0x5140), pairs[1][pair] = __byte_perm(plane(0), plane(1), 0x7362);
    }
    Quad sums;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const i32 exponent = arguments.row_exponents[row] + arguments.col_exponents[min(col + i, p.n - 1)];
        sums[i] = rebuild(pairs[i / 2], i % 2) * __hiloint2double((1023 - exponent) << 20, 0);
    }
    finish(p, 0, row, col, sums);
}
