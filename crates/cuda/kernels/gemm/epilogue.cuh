// What every product's kernel shares: its parameters, and the way from four sums to the output.
#pragma once
#include "common/activations.cuh"
#include "common/operand.cuh"
#include "gemm/ranges.cuh"

using Real = REAL;
using Quad = Four<Real>;

INLINE bool is_skipped(const GemmParams& p) { return p.ranges != nullptr && can_split(p.ranges) != bool(p.is_split); }

INLINE bool is_present(const Operand& term) { return !IS_UNFUSED && term.format != ABSENT; }

// Whether a term, or the output, is in the sums' type.
INLINE bool is_full(const Operand& term) { return sizeof(Real) == 8 || !(may_meet(F16) || may_meet(BF16)) || term.format == FULL; }

INLINE bool only_scales_sums(const GemmParams& p) {
    return p.beta == 0 && (IS_UNFUSED || (p.activation == NONE && (p.bias.format | p.gate.format | p.residual.format) == ABSENT));
}

// Whether a 16-bit output's rows are whole, aligned runs of 16 bytes.
INLINE bool has_eights(const GemmParams& p) { return p.out.col_stride == 1 && (u64(p.out.start) / 2 | p.out.row_stride | p.out.batch_stride | p.n) % 8 == 0; }

// The matrix of B that output `matrix` uses. Indices may come from the last kernel.
INLINE u32 matrix_of_b(const GemmParams& p, u32 matrix) {
    if (p.selection == nullptr) return matrix;
    follow_last_kernel();
    return min(p.selection[matrix * p.selection_stride], p.last_choice);
}

// A division takes a hundred clocks, and these are most often trivial.
INLINE u32 quotient(u32 value, u32 divisor) { return divisor == 1 ? value : value < divisor ? 0 : value / divisor; }

// The steps of k that an output sums. Counting from `begin` keeps them clear of overflow.
struct KSlice {
    int begin, depth;

    INLINE KSlice(const GemmParams& p, u32 output) : begin((output - quotient(output, p.split_k) * p.split_k) * p.k_per_slice), depth(min(p.k_per_slice, p.k - begin)) {}
};

// Tiles are rasterised down bands this tall, so that blocks that run together share both operands in cache.
constexpr u32 BAND = 8;

// Where tile number `index` lies, among tiles of `height` by `width`.
struct TilePlace {
    u32 output, top, left;
    bool is_needed;

    INLINE TilePlace(const GemmParams& p, u32 index, u32 height, u32 width) {
        const u32 down = (p.m + height - 1) / height, across = (p.n + width - 1) / width;
        output = quotient(index, down * across);
        const u32 tile = index - output * down * across, band_top = quotient(tile / BAND, across) * BAND;
        const u32 band_height = min(BAND, down - band_top), in_band = tile - band_top * across;
        const u32 column = band_height == BAND ? in_band / BAND : quotient(in_band, band_height);
        top = (band_top + in_band - column * band_height) * height, left = column * width;
        is_needed = i64(left) - top + width > p.lowest && i64(left) - top - height < p.highest;
    }
};

// Finishes the sums for four columns from `col`, as far as they lie within the output.
INLINE void finish(const GemmParams& p, u32 output, u32 row, u32 col, Quad values) {
    if (row >= p.m || col >= p.n) return;
    const int count = min(4, p.n - int(col));
    auto term = [&](const Operand& operand, bool is_used, Real neutral) {
        return is_used ? load<Real>(operand, output, row, col, count) : Quad{neutral, neutral, neutral, neutral};
    };
    // All the loads start before any is used. Adding −0 changes nothing, not even a zero's sign.
    const Quad old = term(p.out, p.beta != 0, 0), bias = term(p.bias, is_present(p.bias), -0.0);
    const Quad gate = term(p.gate, is_present(p.gate), 1), residual = term(p.residual, is_present(p.residual), -0.0);
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = Real(p.alpha) * values[i] + Real(p.beta) * old[i] + bias[i];
    if constexpr (!IS_UNFUSED) activate(p.activation, values.at);
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = values[i] * gate[i] + residual[i];
    store(p.out, output, row, col, count, values);
}
