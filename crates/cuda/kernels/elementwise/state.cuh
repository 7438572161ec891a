// What a reduction has found so far, and how two such states merge.
#pragma once
#include "elementwise/values.cuh"

enum Reduction : u32 { REDUCTIONS };

// An argmax's tag is the position of its value. A norm's value is a sum of squares, each divided by 4^tag.
struct alignas(2 * sizeof(Real)) State {
    Real value;
    int tag;
};

// Within this, a power of two and its inverse are both normal.
constexpr int MOST_EXPONENT = sizeof(Real) == 4 ? 120 : 1000;

// Zero below the normal numbers.
INLINE Real two_to(int exponent) {
    if constexpr (sizeof(Real) == 4) return __int_as_float(max(exponent + 127, 0) << 23);
    else return __hiloint2double(max(exponent + 1023, 0) << 20, 0);
}

INLINE int exponent_of(f32 size) { return (__float_as_uint(size) >> 23) - 127; }
INLINE int exponent_of(f64 size) { return (u32(__double2hiint(size)) >> 20) - 1023; }

// Calls `use` with a type whose `HOW` is the reduction, so that each has its own code.
template <u32 REDUCTION> struct Known { static constexpr u32 HOW = REDUCTION; };
template <class Use> INLINE void with_reduction(u32 reduction, Use use) {
    if (reduction <= Mean) return use(Known<Sum>{});
    if (reduction == Norm) return use(Known<Norm>{});
    if (reduction == Largest) return use(Known<Largest>{});
    if (reduction == ArgMax) return use(Known<ArgMax>{});
    if (reduction == Smallest) return use(Known<Smallest>{});
    use(Known<Product>{});
}

INLINE State empty_state(u32 reduction) {
    const Real infinity = __int_as_float(0x7f800000);
    if (reduction == Norm) return {0, -MOST_EXPONENT};
    return {reduction <= Mean ? 0 : reduction == Product ? 1 : reduction == Smallest ? infinity : -infinity, 0};
}

template <u32 HOW> INLINE State merged(State a, State b) {
    if constexpr (HOW == Sum) return {a.value + b.value, 0};
    else if constexpr (HOW == Product) return {a.value * b.value, 0};
    else if constexpr (HOW == Smallest) return {smaller(a.value, b.value), 0};
    else if constexpr (HOW == Largest) return {larger(a.value, b.value), 0};
    else if constexpr (HOW == Norm) {
        const State low = a.tag < b.tag ? a : b, high = a.tag < b.tag ? b : a;
        return {fma(low.value, two_to(2 * (low.tag - high.tag)), high.value), high.tag};
    } else {
        const bool is_nan = b.value != b.value, is_tied = a.value == b.value || (is_nan && a.value != a.value);
        return (is_tied ? u32(b.tag) < u32(a.tag) : is_nan || a.value < b.value) ? b : a;
    }
}

// Adds four values, whose positions are `apart`.
template <u32 HOW> INLINE State absorbed(State state, Quad values, u32 position, u32 apart) {
    if constexpr (HOW == Norm) {
        const Real size = fmax(fmax(fabs(values[0]), fabs(values[1])), fmax(fabs(values[2]), fabs(values[3])));
        const int tag = max(min(exponent_of(size), MOST_EXPONENT), state.tag);
        const Real scale = two_to(-tag);
        Real squares = 0;
        EACH(i) squares = fma(values[i] * scale, values[i] * scale, squares);
        return {fma(state.value, two_to(2 * (state.tag - tag)), squares), tag};
    } else {
        auto own = [&](int i) { return State{values[i], int(position + i * apart)}; };
        return merged<HOW>(state, merged<HOW>(merged<HOW>(own(0), own(1)), merged<HOW>(own(2), own(3))));
    }
}

// Merges the states of the threads whose numbers differ only in the bits of `mask`, into the first of them. The whole
// block calls it, and `room` is free.
template <u32 HOW, int N> INLINE void merge_over_threads(State (&states)[N], u32 mask) {
    auto each = [&](auto other) {
#pragma unroll
        for (int i = 0; i < N; i++) states[i] = merged<HOW>(states[i], other(i));
    };
#pragma unroll 1
    for (u32 bits = mask % 32; bits != 0; bits &= bits - 1) {
        each([&](int i) {
            const int tag = HOW >= Norm ? __shfl_xor_sync(WHOLE_WARP, states[i].tag, bits & -bits) : 0;
            return State{__shfl_xor_sync(WHOLE_WARP, states[i].value, bits & -bits), tag};
        });
    }
    const u32 warps = mask & ~31u;
    if (warps == 0) return;
    State* const own = reinterpret_cast<State*>(room) + threadIdx.x;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; i++) own[i * blockDim.x] = states[i];
    __syncthreads();
#pragma unroll 1
    for (u32 other = warps; other != 0 && (threadIdx.x & mask) == 0; other = (other - 1) & warps) {
        each([&](int i) { return own[i * blockDim.x + other]; });
    }
}

template <u32 HOW> INLINE void store_result(const Results& to, u32 matrix, u32 row, u32 col, State state) {
    if constexpr (HOW == ArgMax) {
        *to.out.at<u32>(matrix, row, col) = state.tag;
    } else {
        if (HOW == Norm) state.value = sqrt(state.value) * two_to(state.tag);
        if (HOW == Sum && to.folding.reduction == Mean) state.value /= Real(to.count);
        with_format(to.out.format, [&]<class T>(T) { *to.out.at<T>(matrix, row, col) = rounded<T>(state.value); });
    }
}
