// The activations. A NaN passes through each, and an infinity gives the limit.
#pragma once
#include "common/formats.cuh"

enum Activation : u32 { NONE, RELU, GELU, GELU_TANH, SILU, SIGMOID, TANH };

// Flushing subnormals halves the instructions, and changes the result by less than 2⁻¹²⁶.
INLINE f32 sigmoid(f32 x) {
    f32 decay, share;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(x * -1.4426950408889634f));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(1 + decay));
    return share;
}
INLINE f64 sigmoid(f64 x) { return 1.0 / (1.0 + exp(-x)); }

// `x·share`, where the share is 0 for a very negative `x`, which may be infinite, and NaN for a NaN.
template <class Real> INLINE Real gated(Real x, Real share) { return fmax(x, Real(-1e30)) * share; }

template <int N, class Real> INLINE void activate(u32 activation, Real (&values)[N]) {
    auto each = [&](auto function) {
#pragma unroll
        for (int i = 0; i < N; i++) values[i] = function(values[i]);
    };
    switch (activation) {
        case NONE: return;
        case RELU: return each([](Real x) { return x < 0 ? Real(0) : x; });
        case GELU: return each([](Real x) { return gated(x, Real(0.5) * erfc(x * Real(-0.7071067811865476))); });
        case GELU_TANH: return each([](Real x) { return gated(x, sigmoid(x * (Real(1.5957691216057308) + Real(0.07135481627260025) * x * x))); });
        case SILU: return each([](Real x) { return gated(x, sigmoid(x)); });
        case SIGMOID: return each([](Real x) { return sigmoid(x); });
        case TANH: return each([](Real x) { return tanh(x); });
    }
}
