// The epilogue of `hopper.cu` for a 16-bit output whose rows start and end on 16 bytes.
//
// It works on a warp's fragments as they are, a part of 64 columns at a time, and rounds before the trip
// through shared memory, which then takes half as long. A part is swizzled there as a box is.
#pragma once
#include "gemm/hopper.cuh"

constexpr int PARTS = (WIDTH + 63) / 64, PART_BYTES = 16 * 128;
// The bias lies behind the part.
static_assert(PART_BYTES + 2 * WIDTH <= PATCH_BYTES);

// This lane's row of one of the four 16×16 squares of a part.
INLINE u32 square_place(int square) {
    const u32 lane = threadIdx.x % 32;
    return lane % 16 * 128 + ((2 * square + lane / 16) ^ lane % 8) * 16;
}

// A lane's place in a warp's 16 rows of the output.
template <class T> struct HalfRows {
    T* first;
    i64 row_stride;
    int rows, cols;

    INLINE HalfRows(const GemmParams& p, u32 output, u32 top, u32 left) : row_stride(p.out.row_stride) {
        const u32 row = top + threadIdx.x % 32 / 8, col = left + threadIdx.x % 8 * 8;
        first = p.out.at<T>(output, row, col), rows = p.m - row, cols = min(p.n - int(col), WIDTH - int(threadIdx.x % 8 * 8));
    }

    // `value(i)` is this lane's `i`-th of the part.
    template <class Value> INLINE void store(int part, char* smem, Value value) const {
        const int lane = threadIdx.x % 32;
        __syncwarp();
#pragma unroll
        for (int square = 0; square < 4; square++) {
            auto pair = [&](int i) { return Nearest<T>::pair(value(8 * square + 2 * i), value(8 * square + 2 * i + 1)); };
            asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                         ::"r"(shared_address(smem) + square_place(square)), "r"(pair(0)), "r"(pair(1)), "r"(pair(2)), "r"(pair(3)) : "memory");
        }
        __syncwarp();
#pragma unroll
        for (int row = 0; row < 16; row += 4) {
            const uint4 held = *reinterpret_cast<uint4*>(smem + (row + lane / 8) * 128 + (lane ^ (row + lane / 8)) % 8 * 16);
            if (row < rows && 64 * part < cols) *reinterpret_cast<uint4*>(first + row * row_stride + 64 * part) = held;
        }
    }
};

// A lane's `i`-th sum of a part. The last part may be only half there.
INLINE f32 sum_of(const f32 (&sums)[WIDTH / 2], int part, int i) { return 32 * part + i < WIDTH / 2 ? sums[32 * part + i] : 0; }

// For an output that needs only alpha.
template <class T> INLINE void store_halves(const GemmParams& p, u32 output, u32 top, u32 left, const f32 (&sums)[WIDTH / 2], char* smem) {
    const HalfRows<T> out(p, output, top, left);
    const f32 alpha = p.alpha;
#pragma unroll
    for (int part = 0; part < PARTS; part++) out.store(part, smem, [&](int i) { return alpha * sum_of(sums, part, i); });
}

// Calls `use(i, value)` for each of this lane's 32 elements of a part, where `place(square)` is its row of each square.
template <class T, class Place, class Use> INLINE void for_each_half(Place place, Use use) {
#pragma unroll
    for (int square = 0; square < 4; square++) {
        u32 pairs[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3]) : "r"(place(square)) : "memory");
#pragma unroll
        for (int i = 0; i < 8; i++) use(8 * square + i, widen(T{u16(pairs[i / 2] >> i % 2 * 16)}));
    }
}

// Starts to bring a tile's bias, which is one row, to a warp's `smem`.
INLINE void fetch_bias(const GemmParams& p, u32 output, u32 left, char* smem) {
    const u32 col = threadIdx.x % 32 * 8;
    if (p.bias.format != ABSENT && col < WIDTH && left + col < p.n) {
        copy_async(reinterpret_cast<uint4*>(smem + PART_BYTES + 2 * col), reinterpret_cast<const uint4*>(p.bias.at<u16>(output, 0, left + col)));
    }
    close_copies();
}

// What is added last: the residual, or the old output of a product that has nothing after beta but the bias.
INLINE const Operand& addend(const GemmParams& p) { return p.beta != 0 ? p.out : p.residual; }

// For terms that all hold T. `with_terms(use)` calls `use(gate, addend)` with this warp's rows of their next part.
template <class T, class WithTerms> INLINE void finish_halves(const GemmParams& p, u32 output, u32 top, u32 left, const f32 (&sums)[WIDTH / 2], char* smem, WithTerms with_terms) {
    const HalfRows<T> out(p, output, top, left);
    const f32 alpha = p.alpha, weight = p.beta != 0 ? p.beta : 1;
    const bool has_gate = p.gate.format != ABSENT, has_addend = addend(p).format != ABSENT;
    wait_for_copies<0>();
    __syncwarp();
    // A loop, so that the activations are compiled once.
#pragma unroll 1
    for (int part = 0; part < PARTS && left + 64 * part < p.n; part++) {
        f32 values[32];
#pragma unroll
        for (int which = 0; which < PARTS; which++) {
            if (which != part) continue;
            // Opaque, or the compiler would index the sums, and so move them to memory.
#pragma unroll
            for (int i = 0; i < 32; i++) asm volatile("mul.f32 %0, %1, %2;" : "=f"(values[i]) : "f"(alpha), "f"(sum_of(sums, which, i)));
        }
        if (p.bias.format != ABSENT) {
            const u32 bias = shared_address(smem) + PART_BYTES + 128 * part + threadIdx.x % 32 / 16 * 16;
            for_each_half<T>([&](int square) { return bias + 32 * square; }, [&](int i, f32 value) { values[i] += value; });
        }
        activate(p.activation, values);
        if (has_gate || has_addend) {
            with_terms([&](u32 gate, u32 added) {
                if (has_gate) for_each_half<T>([&](int square) { return gate + square_place(square); }, [&](int i, f32 value) { values[i] *= value; });
                if (has_addend) for_each_half<T>([&](int square) { return added + square_place(square); }, [&](int i, f32 value) { values[i] += weight * value; });
            });
        }
        out.store(part, smem, [&](int i) { return values[i]; });
    }
}
