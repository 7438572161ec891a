// Scales an operand, rounds it to integers of under 2^55, and writes a plane of their signed residues for each modulus.
//
// A block takes ROWS rows by 128 steps of k, in any strides, and a thread every eighth step of one row. It writes those
// side by side, which is harmless, as both operands get the same order. Steps past the end are zeros.
#include "gemm/ranges.cuh"
#include "ozaki/moduli.cuh"
#include "ozaki/store.cuh"

constexpr int ROWS = THREADS / 8, STEPS = 16;
// It makes the integers positive.
constexpr i64 BIAS = 1ll << 55;

// The residues of the place values of four bytes, from byte `first` on.
constexpr u32 place_values(u32 modulus, int first) {
    u32 packed = 0;
    for (int byte = 0; byte < 4; byte++) packed |= u32((1ull << 8 * (first + byte)) % modulus) << 8 * byte;
    return packed;
}

template <int PLANE> INLINE void write_planes(const u64 (&biased)[STEPS], char* to, i64 plane_stride) {
    constexpr u32 MODULUS = MODULI[PLANE], LOW = place_values(MODULUS, 0), HIGH = place_values(MODULUS, 4);
    constexpr u32 UNBIAS = MODULUS - BIAS % MODULUS, INVERSE = (1ull << 32) / MODULUS;
    u32 residues[STEPS];
#pragma unroll
    for (int i = 0; i < STEPS; i++) {
        // It is under 2^19, so the quotient is the nearest one.
        const u32 congruent = __dp4a(u32(biased[i]), LOW, __dp4a(u32(biased[i] >> 32), HIGH, UNBIAS));
        residues[i] = MODULUS == 256 ? u32(biased[i]) : congruent - MODULUS * u32((u64(congruent) * INVERSE + (1u << 31)) >> 32);
    }
    *reinterpret_cast<uint4*>(to) = {pack_bytes(residues), pack_bytes(residues + 4), pack_bytes(residues + 8), pack_bytes(residues + 12)};
    if constexpr (PLANE + 1 < COUNT) write_planes<PLANE + 1>(biased, to + plane_stride, plane_stride);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) residues(const __grid_constant__ ResiduesParams p) {
    const u32 across = (p.k + 127) / 128, down = gridDim.x / across;
    const bool along_k = p.from.col_stride == 1;
    const u32 row = (along_k ? blockIdx.x / across : blockIdx.x % down) * ROWS + threadIdx.x / 8;
    const u32 first = (along_k ? blockIdx.x % across : blockIdx.x / down) * 128, part = threadIdx.x % 8;
    follow_last_kernel();
    if (row >= p.rows || !can_split(p.ranges)) return;
    const f64* const values = p.from.at<f64>(0, row, first + part);
    f64 loaded[STEPS];
#pragma unroll
    for (int i = 0; i < STEPS; i++) loaded[i] = first + part + 8 * i < p.k ? values[8 * i * p.from.col_stride] : 0;
    const f64 scale = __hiloint2double((1023 + p.exponents[row]) << 20, 0);
    u64 biased[STEPS];
#pragma unroll
    for (int i = 0; i < STEPS; i++) biased[i] = __double2ll_rn(loaded[i] * scale) + BIAS;
    const u32 stored_row = p.is_b ? row_for_column(row) : row;
    write_planes<0>(biased, reinterpret_cast<char*>(p.to.at<u16>(0, stored_row, 0)) + first + STEPS * part, 2 * p.to.batch_stride);
}
