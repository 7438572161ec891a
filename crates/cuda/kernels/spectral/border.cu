// The first half of a `ReflectOp`: one pass over the border gives y and the row to reduce, which is left where the
// border will keep its reflector.
//
// A block takes a strip of 32 columns, and each warp every `WARPS`th row. The last product has pushed the border out of
// the cache, so every load starts before any is used. Each block finds `y·v` for itself, from the products. It leaves
// its strip's sum of squares in `partials`, where the row's head follows the last strip's.
#include "spectral/step.cuh"

constexpr int WARPS = THREADS / 32, HELD = (MOST_BORDER_ROWS + WARPS - 1) / WARPS, IN_FLIGHT = 8;

extern "C" __global__ void __launch_bounds__(THREADS) border(const __grid_constant__ ReflectParams p) {
    __shared__ Pair of_warps[WARPS][32], of_block[WARPS];
    const u32 strips = (p.len + 31) / 32, matrix = blockIdx.x / strips, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int col = blockIdx.x % strips * 32 + lane, start = p.is_symmetric ? p.at : p.first;
    const bool counts = col >= start && col < p.len, leads = counts && warp == 0, has_v = p.is_symmetric && !p.is_first;
    Scalar* const all = p.border.at<Scalar>(matrix, 0, 0);
    const Scalar *const products = p.products.at<Scalar>(matrix, 0, 0), *const v = all + (p.count + 1) * p.border.row_stride;
    const Scalar* const weights = p.is_symmetric ? all + p.at : p.weights.at<Scalar>(matrix, 0, 0);
    const i64 weights_apart = p.is_symmetric ? p.border.row_stride : p.weights.col_stride;
    follow_last_kernel();

    const Scalar tau = leads && !p.is_first ? conjugate_if(!p.is_symmetric, *p.scalars.at<Scalar>(matrix, 2, 0)) : 0, own_v = leads && has_v ? v[col] : 0;
    Pair sums = {leads && !p.is_first ? products[col] : 0, leads ? *p.row.at<Scalar>(matrix, 0, col) : 0};
    Scalar elements[HELD], of_y[HELD], of_c[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const u32 row = warp + i * WARPS;
        const bool exists = counts && row < p.count;
        elements[i] = exists ? all[row * p.border.row_stride + col] : 0;
        of_y[i] = exists ? products[p.len + row] : 0, of_c[i] = exists ? conjugate_if(p.is_symmetric, weights[(row ^ p.is_symmetric) * weights_apart]) : 0;
    }
    // `y·v`, and y at `at`, both over τ.
    Pair along = {};
    if (has_v && (col | 31) >= start) {
        const u32 row = threadIdx.x;
        const Scalar own = row < p.count ? products[p.len + row] : 0, other = row < p.count ? products[p.len + (row ^ 1)] : 0;
        const Scalar element = row < p.count ? weights[row * weights_apart] : 0, head = row == 0 ? products[p.at] : 0;
        for (int first = start + threadIdx.x; first < p.len; first += IN_FLIGHT * THREADS) {
            Pair held[IN_FLIGHT];
#pragma unroll
            for (int i = 0, at = first; i < IN_FLIGHT; i++, at += THREADS) held[i] = at < p.len ? Pair{products[at], v[at]} : Pair{};
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) along.first = fma(held[i].first, conjugate(held[i].second), along.first);
        }
        along = {warp_total(fma(-own, conjugate(other), along.first)), warp_total(fma(-own, element, head))};
    }
#pragma unroll
    for (int i = 0; i < HELD; i++) sums = {fma(-elements[i], of_y[i], sums.first), fma(-elements[i], of_c[i], sums.second)};
    of_warps[warp][lane] = sums, of_block[warp] = along;
    __syncthreads();
    if (warp > 0) return;

#pragma unroll
    for (int other = 1; other < WARPS; other++) sums = sums + of_warps[other][lane], along = along + of_block[other];
    const Real share = real_part(along.first * tau * conjugate(tau)) / 2;
    const Scalar y = fma(-share, own_v, tau * sums.first);
    const Scalar c = fma(share - conjugate(tau * along.second), own_v, sums.second - y);
    const Real squares = warp_total(col >= p.first ? real_part(c * conjugate(c)) : 0);
    Scalar* const partials = static_cast<Scalar*>(p.partials) + matrix * (strips + 1);
    if (lane == 0) partials[col / 32] = squares;
    if (col >= p.len) return;
    if (col == p.first) partials[strips] = c;
    if (col == start) *p.scalars.at<Scalar>(matrix, 1, 1) = c;
    all[p.border_row * p.border.row_stride + col] = c;
    if (!p.is_first) *p.stacked.at<Scalar>(matrix, p.count + p.is_symmetric, col) = all[p.count * p.border.row_stride + col] = y;
}
