// What every product's kernel shares: its parameters, and the way from four sums to the output.
#pragma once
#include "common/activations.cuh"
#include "common/operand.cuh"

using Real = REAL;
using Quad = Four<Real>;

struct Params {
    // B is transposed, so that k runs along the columns of both factors.
    Operand a, b, out, bias, gate, residual;
    f64 alpha, beta;
    int batch, m, n, k;
    // Slice `s` of matrix `i` sums `slice_depth` of k into output `i * slices + s`.
    int slices, slice_depth;
    int members, member_step;
    // Only outputs whose column minus row lies between these are needed.
    int lowest, highest;
    Activation activation;
    // Whether the epilogue is only alpha and beta, and the output holds aligned quads of `Real`.
    u32 is_plain;
};

// The steps of k that an output sums. Counting from `begin` keeps them clear of overflow.
struct Slice {
    int begin, depth;

    INLINE Slice(const Params& p, u32 output) : begin(output % p.slices * p.slice_depth), depth(min(p.slice_depth, p.k - begin)) {}
};

// Finishes the sums for four columns from `col`, as far as they lie within the output.
INLINE void finish(const Params& p, u32 output, u32 row, u32 col, Quad values) {
    if (row >= p.m || col >= p.n) return;
    const int count = min(4, p.n - int(col));
    auto term = [&](const Operand& operand, bool is_used, Real neutral) {
        return is_used ? load<Real>(operand, output, row, col, count) : Quad{neutral, neutral, neutral, neutral};
    };
    // All the loads start before any is used. Adding −0 changes nothing, not even a zero's sign.
    const Quad old = term(p.out, p.beta != 0, 0), bias = term(p.bias, p.bias.format != ABSENT, -0.0);
    const Quad gate = term(p.gate, p.gate.format != ABSENT, 1), residual = term(p.residual, p.residual.format != ABSENT, -0.0);
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = Real(p.alpha) * values[i] + Real(p.beta) * old[i] + bias[i];
    activate(p.activation, values.at);
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = values[i] * gate[i] + residual[i];
    store(p.out, output, row, col, count, values);
}
