// The activations. A NaN passes through each, and an infinity gives the limit.
#pragma once
#include "common/formats.cuh"

enum Activation : u32 { NONE, RELU, GELU, GELU_TANH, SILU, SIGMOID, TANH };

INLINE f32 sigmoid(f32 x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
INLINE f64 sigmoid(f64 x) { return 1.0 / (1.0 + exp(-x)); }

// `x·share`, where a share of 0 gives 0 even if `x` is infinite.
template <class Real> INLINE Real gated(Real x, Real share) { return share == 0 ? share : x * share; }

template <int N, class Real> INLINE void activate(Activation activation, Real (&values)[N]) {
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
