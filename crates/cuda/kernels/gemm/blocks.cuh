// Loads of a 4×4 block of A or B: four rows by four steps of k.
//
// `fetch` only starts the loads, and `unpack` is the first to use them, so that arithmetic can run
// between the two. Indices are clamped, not tested, so no load is behind a branch. A quad may reach
// past the end of a row, but not past its allocation, which is a whole number of quads.
#pragma once
#include "gemm/epilogue.cuh"

// One quad for each step of k. Steps past the end are zero; rows past the end hold anything.
struct Block {
    Quad step[4];
};

// Where a thread's four rows start, and how many of them exist.
struct Rows {
    const char* start;
    int last;

    INLINE Rows(const Operand& operand, u32 matrix, u32 first_row, int rows, int first_step) {
        // A block that is wholly outside reads the last one that isn't.
        const int row = min(first_row, u32(rows - 1) & ~3u);
        const int bytes = operand.format == FULL ? sizeof(Real) : 2;
        start = static_cast<const char*>(operand.start) + operand.place(matrix, row, first_step) * bytes;
        last = min(3, rows - 1 - row);
    }
};

// Four elements as they were loaded: 16-bit ones stay in pairs, which halves their registers.
template <class T> struct LoadedQuad {
    Four<T> held;
    INLINE void load(const T* from) { held = *reinterpret_cast<const Four<T>*>(from); }
    INLINE Real operator[](int i) const { return held[i]; }
};

template <class T> struct LoadedHalves {
    uint2 pairs;
    INLINE void load(const T* from) { pairs = *reinterpret_cast<const uint2*>(from); }
    INLINE Real operator[](int i) const { return widen(T{u16((i < 2 ? pairs.x : pairs.y) >> i % 2 * 16)}); }
};
template <> struct LoadedQuad<f16> : LoadedHalves<f16> {};
template <> struct LoadedQuad<bf16> : LoadedHalves<bf16> {};

// `T` is the format of an aligned operand, or `Real` for any other.
template <class T> struct Fetched {
    LoadedQuad<T> quads[4];

    // `k` is a multiple of 4, and `depth` is at least 1.
    template <Major MAJOR> INLINE void fetch(const Operand& operand, Rows rows, u32 k, u32 depth) {
        const T* start = reinterpret_cast<const T*>(rows.start);
        if constexpr (MAJOR == K_MAJOR) {
            start += min(k, (depth - 1) & ~3u);
#pragma unroll
            for (int i = 0; i < 4; i++) quads[i].load(start + min(i, rows.last) * operand.row_stride);
        } else if constexpr (MAJOR == MN_MAJOR) {
#pragma unroll
            for (int i = 0; i < 4; i++) quads[i].load(start + min(k + i, depth - 1) * operand.col_stride);
        } else if (sizeof(Real) == 8 || operand.format == FULL) {
            gather(start, operand, rows, k, depth, [](Real value) { return value; });
        } else {
            gather(reinterpret_cast<const u16*>(start), operand, rows, k, depth, [](u16 bits) { return __uint_as_float(bits); });
        }
    }

    template <Major MAJOR> INLINE Block unpack(const Operand& operand, u32 k, u32 depth) const {
        Block block;
        auto fill = [&](auto value) {
#pragma unroll
            for (int step = 0; step < 4; step++) {
#pragma unroll
                for (int row = 0; row < 4; row++) {
                    block.step[step][row] = k + step < depth ? value(MAJOR == K_MAJOR ? quads[row][step] : quads[step][row]) : 0;
                }
            }
        };
        if (MAJOR != STRIDED || sizeof(Real) == 8 || operand.format == FULL) {
            fill([](Real value) { return value; });
        } else if (operand.format == F16) {
            fill([](f32 bits) { return widen(f16{u16(__float_as_uint(bits))}); });
        } else {
            fill([](f32 bits) { return widen(bf16{u16(__float_as_uint(bits))}); });
        }
        return block;
    }

private:
    template <class Stored, class Hold> INLINE void gather(const Stored* start, const Operand& operand, Rows rows, u32 k, u32 depth, Hold hold) {
#pragma unroll
        for (int step = 0; step < 4; step++) {
            const Stored* column = start + min(k + step, depth - 1) * operand.col_stride;
#pragma unroll
            for (int row = 0; row < 4; row++) quads[step].held[row] = hold(column[min(row, rows.last) * operand.row_stride]);
        }
    }
};
