// Softmax and norms, in one pass over memory. `group_threads` neighbouring threads share a row, and each keeps up to QUADS
// quads of it in registers. The input holds STORED, and its rows and the output's are whole, aligned quads.
#include "common/async.cuh"
#include "common/operand.cuh"

using Quad = Four<f32>;
enum Normalisation : u32 { NORMALISATIONS };

template <class T> INLINE u32 pair(f32 low, f32 high) { return Nearest<T>::of(low).bits | u32(Nearest<T>::of(high).bits) << 16; }

// Gives each thread its row's values, joined. The whole block calls it.
template <class Join> INLINE f32 across_row(f32 value, u32 group_threads, f32 (&of_warps)[THREADS / 32], Join join) {
    for (u32 apart = 1; apart < min(group_threads, 32); apart *= 2) value = join(value, __shfl_xor_sync(WHOLE_WARP, value, apart));
    if (group_threads <= 32) return value;
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    const u32 first = (threadIdx.x & ~(group_threads - 1)) / 32;
    value = of_warps[first];
    for (u32 warp = 1; warp < group_threads / 32; warp++) value = join(value, of_warps[first + warp]);
    return value;
}

extern "C" __global__ void __launch_bounds__(THREADS) normalise(const __grid_constant__ NormaliseParams p) {
    __shared__ f32 of_warps[3][THREADS / 32];
    // A spare thread group repeats the last row, for the barriers' sake.
    const u32 number = blockIdx.x * (THREADS / p.group_threads) + threadIdx.x / p.group_threads, rank = threadIdx.x & (p.group_threads - 1);
    const u32 matrix = min(number, p.all_rows - 1) / p.rows, row = min(number, p.all_rows - 1) % p.rows;
    const Four<STORED>* const x = reinterpret_cast<const Four<STORED>*>(p.x.at<STORED>(matrix, row, 0));
    auto each_quad = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            if (rank + i * p.group_threads < p.quads) visit(i, rank + i * p.group_threads);
        }
    };
    Four<STORED> held[QUADS] = {};
    Quad values[QUADS] = {};
    auto each = [&](auto visit) { each_quad([&](int i, u32) { visit(values[i][0]), visit(values[i][1]), visit(values[i][2]), visit(values[i][3]); }); };
    auto add = [](f32 a, f32 b) { return a + b; };
    follow_last_kernel();
    each_quad([&](int i, u32 quad) { held[i] = x[quad]; });
    // A block loads nothing while it adds up, so the cache fetches a later block's row meanwhile.
    const u32 later = number + p.rows_ahead;
    if (rank == 0 && later < p.all_rows) prefetch_range(p.x.at<STORED>(later / p.rows, later % p.rows, 0), p.quads * sizeof(*x));
    each_quad([&](int i, u32) { values[i] = {widen(held[i][0]), widen(held[i][1]), widen(held[i][2]), widen(held[i][3])}; });

    const f32 share = 0.25f / p.quads, root_eps = __uint_as_float(p.root_eps);
    f32 mean = 0, largest = -0x1.fffffep127f, total = 0, factor;
    if (p.kind == Layer) {
        each([&](f32 value) { mean += value * share; });
        mean = across_row(mean, p.group_threads, of_warps[0], add);
        each([&](f32& value) { value -= mean; });
    }
    each([&](f32 value) { largest = fmaxf(largest, p.kind == Softmax ? value : fabsf(value)); });
    largest = across_row(largest, p.group_threads, of_warps[1], [](f32 a, f32 b) { return fmaxf(a, b); });
    if (p.kind == Softmax) {
        each([&](f32& value) { value = __expf(value - largest), total += value; });
        total = across_row(total, p.group_threads, of_warps[2], add);
        factor = total == 0 ? 0 : 1 / total;
    } else {
        // On this scale no square overflows.
        const f32 inverse = 1 / fminf(fmaxf(fmaxf(largest, root_eps), 0x1p-120f), 0x1p120f);
        each([&](f32& value) { value *= inverse, total += value * value; });
        total = across_row(total, p.group_threads, of_warps[2], add);
        factor = 1 / sqrtf(total * share + (root_eps * inverse) * (root_eps * inverse));
    }
    if (number >= p.all_rows) return;
    each([&](f32& value) { value *= factor; });
    auto apply = [&](const Operand& term, auto join) {
        if (term.format == ABSENT) return;
        with_element<f32>(term, matrix, row, 0, [&]<class T>(T* first) {
            auto join_quad = [&](int i, Four<T> own) {
#pragma unroll
                for (int j = 0; j < 4; j++) values[i][j] = join(values[i][j], widen(own[j]));
            };
            if (term.has_quads) return each_quad([&](int i, u32 quad) { join_quad(i, reinterpret_cast<const Four<T>*>(first)[quad]); });
            each_quad([&](int i, u32 quad) { join_quad(i, load_four(first + 4 * quad * term.col_stride, term, 4)); });
        });
    };
    apply(p.weight, [](f32 a, f32 b) { return a * b; });
    apply(p.bias, add);
    with_element<f32>(p.out, matrix, row, 0, [&]<class T>(T* first) {
        each_quad([&](int i, u32 quad) {
            const Quad& own = values[i];
            // As words, since the compiler would store four halves one by one.
            if constexpr (sizeof(T) == 2) reinterpret_cast<uint2*>(first)[quad] = {pair<T>(own[0], own[1]), pair<T>(own[2], own[3])};
            else reinterpret_cast<Quad*>(first)[quad] = own;
        });
    });
}
