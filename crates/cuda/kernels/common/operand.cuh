// A view as kernels see it. Its fields are declared in `params.rs`.
#pragma once
#include "common/formats.cuh"

// A CONJUGATED operand is complex, and stands for the conjugates of what is stored.
enum Format : u32 { ABSENT, F16, BF16, FULL, U32, CONJUGATED };

// The axis along which an operand is contiguous. A STRIDED one may have any strides and any format.
enum Major { K_MAJOR, MN_MAJOR, STRIDED };

constexpr Format format_of(f16) { return F16; }
constexpr Format format_of(bf16) { return BF16; }

// A product's unfused variant has no terms and no activation, and stores at most one 16-bit format.
#ifdef UNFUSED_FORMAT
constexpr bool IS_UNFUSED = true;
constexpr bool may_meet(Format format) { return format == UNFUSED_FORMAT; }
#else
constexpr bool IS_UNFUSED = false;
constexpr bool may_meet(Format) { return true; }
#endif

struct Operand : OperandFields {
    INLINE bool has_halves(Format half) const { return may_meet(half) && format == half; }
    INLINE u32 matrix_for(u32 output) const { return group == 1 ? output : (output + phase) / group; }
    INLINE i64 place(u32 output, int row, int col) const { return matrix_for(output) * batch_stride + row * row_stride + col * col_stride; }

    template <class T> INLINE T* at(u32 output, int row, int col) const {
        return static_cast<T*>(start) + place(output, row, col);
    }
};

// The first `count` of four columns of a row, from `first`, whose column is a multiple of 4.
template <class T> INLINE Four<T> load_four(const T* first, const Operand& from, int count) {
    if (from.has_quads && count == 4) return *reinterpret_cast<const Four<T>*>(first);
    Four<T> held;
#pragma unroll
    for (int i = 0; i < 4; i++) held[i] = first[min(i, count - 1) * from.col_stride];
    return held;
}

template <class T> INLINE void store_four(T* first, const Operand& to, int count, Four<T> held) {
    if (to.has_quads && count == 4) {
        *reinterpret_cast<Four<T>*>(first) = held;
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i < count) first[i * to.col_stride] = held[i];
    }
}

// Calls `use` with the address of an element, as a pointer to the operand's type.
template <class Real, class Use> INLINE auto with_element(const Operand& operand, u32 output, int row, int col, Use use) {
    const i64 place = operand.place(output, row, col);
    if constexpr (sizeof(Real) == 4) {
        if (operand.has_halves(F16)) return use(static_cast<f16*>(operand.start) + place);
        if (operand.has_halves(BF16)) return use(static_cast<bf16*>(operand.start) + place);
    }
    return use(static_cast<Real*>(operand.start) + place);
}

// Like `load_four`, from whichever format the operand has.
template <class Real> INLINE Four<Real> load(const Operand& from, u32 output, int row, int col, int count) {
    return with_element<Real>(from, output, row, col, [&](auto* first) {
        const auto held = load_four(first, from, count);
        return Four<Real>{widen(held[0]), widen(held[1]), widen(held[2]), widen(held[3])};
    });
}

template <class Real> INLINE void store(const Operand& to, u32 output, int row, int col, int count, Four<Real> values) {
    with_element<Real>(to, output, row, col, [&]<class T>(T* first) {
        Four<T> held;
#pragma unroll
        for (int i = 0; i < 4; i++) held[i] = Nearest<T>::of(values[i]);
        store_four(first, to, count, held);
    });
}
