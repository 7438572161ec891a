// The epilogue of a tensor-core kernel: from a warp's fragments to the output.
//
// A warp's sums are patches of 16 rows by 32 columns, each four 16×8 fragments. A patch passes through
// shared memory, after which a lane has four quads of it and neighbouring lanes have neighbouring ones.
// It is a loop over patches, so that the epilogue is compiled once. Where the sums are TRANSPOSED, a
// fragment's rows `i` and `i + 8` are the output's columns `2i` and `2i + 1`. A patch is then 32 rows by 16
// columns, and shared memory has its lower half beside its upper one.
#pragma once
#include "gemm/epilogue.cuh"

constexpr int PATCH_PITCH = sizeof(Real) == 4 ? 40 : 34;
constexpr int PATCH_BYTES = 16 * PATCH_PITCH * sizeof(Real);

template <class T> struct alignas(2 * sizeof(T)) Pair {
    T low, high;
};

// A lane's four quads of one term, four rows apart, as they were loaded. Nothing waits for them until `get`.
struct Term {
    Quad held[4];

    INLINE void fetch(const Operand& from, u32 output, u32 row, u32 col) {
        const i64 place = from.place(output, row, col);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (is_full(from)) {
                held[i] = *reinterpret_cast<const Quad*>(static_cast<const Real*>(from.start) + place + 4 * i * from.row_stride);
            } else {
                const float2 bits = *reinterpret_cast<const float2*>(static_cast<const u16*>(from.start) + place + 4 * i * from.row_stride);
                held[i][0] = bits.x, held[i][1] = bits.y;
            }
        }
    }

    // Calls `use(index, value)` for each of the 16 elements.
    template <class Use> INLINE void get(const Operand& from, Use use) const {
        auto each = [&](auto value) {
#pragma unroll
            for (int i = 0; i < 16; i++) use(i, value(held[i / 4], i % 4));
        };
        auto bits = [](const Quad& quad, int i) { return u16(__float_as_uint(quad[i / 2]) >> i % 2 * 16); };
        if (is_full(from)) return each([](const Quad& quad, int i) { return quad[i]; });
        if (!may_meet(BF16) || from.has_halves(F16)) return each([&](const Quad& quad, int i) { return widen(f16{bits(quad, i)}); });
        each([&](const Quad& quad, int i) { return widen(bf16{bits(quad, i)}); });
    }
};

// f64 has too few registers for more than beta.
constexpr bool HAS_TERMS = sizeof(Real) == 4;

// What the epilogue reads for a whole patch whose operands all have aligned quads. The old output
// and the bias share their registers, so `has_quads` is false for a product with both.
struct Terms {
    Term added, gate, residual;

    INLINE void fetch_added(const GemmParams& p, u32 output, u32 row, u32 col) {
        if (p.beta != 0) added.fetch(p.out, output, row, col);
        else if (HAS_TERMS && is_present(p.bias)) added.fetch(p.bias, output, row, col);
    }

    INLINE void fetch_others(const GemmParams& p, u32 output, u32 row, u32 col) {
        if (HAS_TERMS && is_present(p.gate)) gate.fetch(p.gate, output, row, col);
        if (HAS_TERMS && is_present(p.residual)) residual.fetch(p.residual, output, row, col);
    }
};

// Finishes a patch. As each term is used up, it starts to fetch that of the patch at `next`, if that `is_whole`.
INLINE void finish_whole_patch(const GemmParams& p, u32 output, u32 row, u32 col, const Real* own, Terms& terms, uint2 next, bool is_whole) {
    auto& [added, gate, residual] = terms;
    Real values[16];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const Quad sums = *reinterpret_cast<const Quad*>(own + 4 * i * PATCH_PITCH);
#pragma unroll
        for (int j = 0; j < 4; j++) values[4 * i + j] = Real(p.alpha) * sums[j];
    }
    const Real weight = p.beta != 0 ? p.beta : 1;
    if (p.beta != 0 || is_present(p.bias)) added.get(p.beta != 0 ? p.out : p.bias, [&](int i, Real value) { values[i] += weight * value; });
    if (is_whole) terms.fetch_added(p, output, next.x, next.y);
    if constexpr (HAS_TERMS) {
        if constexpr (!IS_UNFUSED) activate(p.activation, values);
        if (is_present(p.gate)) gate.get(p.gate, [&](int i, Real value) { values[i] *= value; });
        if (is_present(p.residual)) residual.get(p.residual, [&](int i, Real value) { values[i] += value; });
        if (is_whole) terms.fetch_others(p, output, next.x, next.y);
    }
    with_element<Real>(p.out, output, row, col, [&]<class T>(T* first) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const Real* const quad = values + 4 * i;
            // As words, since the compiler would store four halves one by one.
            if constexpr (sizeof(T) == 2) *reinterpret_cast<uint2*>(first + 4 * i * p.out.row_stride) = {Nearest<T>::pair(quad[0], quad[1]), Nearest<T>::pair(quad[2], quad[3])};
            else *reinterpret_cast<Quad*>(first + 4 * i * p.out.row_stride) = {quad[0], quad[1], quad[2], quad[3]};
        }
    });
}

// A patch with only alpha, in any strides: a lane takes a column, so that stores coalesce however they are aligned.
INLINE void store_patch(const GemmParams& p, u32 output, u32 top, u32 col, const Real* own) {
    with_element<Real>(p.out, output, top, col, [&]<class T>(T* first) {
#pragma unroll
        for (int row = 0; row < 16; row++) {
            if (top + row < p.m && col < p.n) first[row * p.out.row_stride] = Nearest<T>::of(Real(p.alpha) * own[row * PATCH_PITCH]);
        }
    });
}

// Patch `i` lies at `top + i·DOWN` and `left + i·ACROSS`. `smem` is this warp's, and has PATCH_BYTES.
template <int DOWN, int ACROSS, bool TRANSPOSED = false, int SUMS> INLINE void finish_fragments(const GemmParams& p, u32 output, u32 top, u32 left, const Real (&sums)[SUMS], Real* smem) {
    constexpr u32 COLS = TRANSPOSED ? 16 : 32;
    const u32 lane = threadIdx.x % 32, down = lane / 8 + lane % 8 * 4 / COLS * 16, across = lane % 8 * 4 % COLS;
    auto is_whole = [&](u32 top, u32 left) { return (HAS_TERMS ? p.has_quads : p.is_plain) && top + 512 / COLS <= p.m && left + COLS <= p.n; };
    // Left undefined, they would keep their registers all through the sums of the next tile.
    Terms terms = {};
    if (is_whole(top, left)) {
        terms.fetch_added(p, output, top + down, left + across);
        terms.fetch_others(p, output, top + down, left + across);
    }
#pragma unroll 1
    for (int patch = 0; patch < SUMS / 16 && top < p.m && left < p.n; patch++, top += DOWN, left += ACROSS) {
        __syncwarp();
#pragma unroll
        for (int which = 0; which < SUMS / 16; which++) {
            if (which != patch) continue;
#pragma unroll
            for (int pair = 0; pair < 8; pair++) {
                const int first = 16 * which + (TRANSPOSED ? pair / 2 * 4 + pair % 2 : 2 * pair);
                const int place = TRANSPOSED ? (pair / 2 % 2 * 8 + lane % 4 * 2 + pair % 2) * PATCH_PITCH + pair / 4 * 16 + lane / 4 * 2
                                             : (lane / 4 + pair % 2 * 8) * PATCH_PITCH + pair / 2 * 8 + lane % 4 * 2;
                *reinterpret_cast<Pair<Real>*>(smem + place) = {sums[first], sums[first + 1 + TRANSPOSED]};
            }
        }
        __syncwarp();
        const u32 row = top + down, col = left + across;
        const Real* own = smem + lane / 8 * PATCH_PITCH + lane % 8 * 4;
        if (is_whole(top, left)) {
            finish_whole_patch(p, output, row, col, own, terms, {row + DOWN, col + ACROSS}, patch + 1 < SUMS / 16 && is_whole(top + DOWN, left + ACROSS));
        } else if (only_scales_sums(p)) {
            store_patch(p, output, top + lane / COLS * 16, left + lane % COLS, smem + lane);
        } else {
#pragma unroll 1
            for (int i = 0; i < 16; i += 4) finish(p, output, row + i, col, *reinterpret_cast<const Quad*>(own + i * PATCH_PITCH));
        }
    }
}

// Asks the second-level cache for what the epilogue will read of a tile. `threads`, a multiple of `height`, share the work.
INLINE void prefetch_terms(const GemmParams& p, u32 output, u32 top, u32 left, u32 height, u32 width, int thread, int threads) {
    auto prefetch = [&](const Operand& term) {
        if (term.col_stride != 1 || term.row_stride == 0) return;
        const int bytes = term.format == FULL ? sizeof(Real) : 2, row = top + thread % height;
        const char* const start = static_cast<char*>(term.start) + term.place(output, row, left) * bytes;
        for (int at = thread / height * 128; at < min(int(width), p.n - int(left)) * bytes && row < p.m; at += threads / height * 128) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(start + at));
        }
    };
    if (p.beta != 0) prefetch(p.out);
    if (is_present(p.gate)) prefetch(p.gate);
    if (is_present(p.residual)) prefetch(p.residual);
}
