// Householder QR, right-looking, on the tiles of `tile.cuh`.
//
// One round of dot products gives the norm, what the reflector takes from each later column, and its
// entry of the T factor with each earlier one.
#include "panels/exchange.cuh"
#include "panels/reflector.cuh"

INLINE Scalar dot_with_vector(const Tile& tile, int step) {
    const Pack* own = tile.col == step ? tile.vector : tile.column(min(tile.col, tile.p.cols - 1));
    Pack sums = {};
#pragma unroll 4
    for (int pack = tile.own_pack_from(step); pack < tile.packs; pack += tile.groups) {
        Pack a = own[pack], b = tile.vector[pack];
#pragma unroll
        for (int i = 0; i < PACK; i++) sums[i] = fma(a[i], conjugate(b[i]), sums[i]);
    }
#pragma unroll
    for (int i = 1; i < PACK; i++) sums[0] += sums[i];
    return sums[0];
}

INLINE void check_rank(Tile& tile) {
    if (tile.group > 0 || tile.col >= tile.steps()) return;
    const Divisor divisor(tile.at(tile.col, tile.col));
    Real ratios = 0;
    for (int row = 0; row <= tile.col; row++) {
        ratios = plus_square(ratios, divisor.divide(tile.at(row, tile.col)));
    }
    if (!(ratios < Real(tile.p.rank_limit))) tile.status = failure_at(tile.col);
}

extern "C" __global__ void __launch_bounds__(THREADS) factor(const __grid_constant__ TileParams p) {
    follow_last_kernel();
    Tile tile(p);
    tile.load();
    for (int step = 0; step < tile.steps(); step++) {
        const Real own_scale = scale_for(magnitude(tile.largest(step)), p.headroom);
        Heads heads = {};
        if (tile.index == 0) heads = {tile.at(step, tile.col), tile.at(step, step)};
        tile.map_column(tile.column(step), tile.vector, step, [&](Scalar value, int row) { return row > step ? value * own_scale : 0; });
        tile.sync();
        tile.partial[tile.thread_rank] = dot_with_vector(tile, step);
        tile.sync();
        // This column's product with the scaled one, the scale, and the scaled one's squares.
        Message message = {0, own_scale, 0};
#pragma unroll 4
        for (int group = 0; group < tile.groups; group++) {
            message.value += tile.partial[group * p.lanes + tile.col], message.other += tile.partial[group * p.lanes + step];
        }
        if (p.tiles > 1) {
            Exchange(tile, step).agree(step, message, heads, [](Message a, Message b) {
                const Real a_scale = real_part(a.size), b_scale = real_part(b.size), scale = fmin(a_scale, b_scale);
                const Real of_a = scale * inverse_power_of_two(a_scale), of_b = scale * inverse_power_of_two(b_scale);
                return Message{a.value * of_a + b.value * of_b, scale, real_part(a.other) * of_a * of_a + real_part(b.other) * of_b * of_b};
            });
        }

        const Real scale = real_part(message.size);
        const Scalar head = heads.diagonal * scale;
        const auto [diagonal, inverse, tau, inverse_tau] = Reflection(head, plus_square(real_part(message.other), head));
        const Scalar product = fma(message.value, conjugate(inverse), heads.own), factor = scale * inverse_power_of_two(own_scale) * inverse;
        if (tile.leads_column() && tile.col <= step) *p.extra.at<Scalar>(tile.matrix, step, tile.col) = tile.col == step ? inverse_tau : product;
        tile.keep_vector(step, factor, diagonal * inverse_power_of_two(scale));
        if (tile.has_column() && tile.col > step) {
            const Scalar weight = product * tau;
            if (tile.owns(step)) tile.at(step, tile.col) = heads.own - weight;
            tile.subtract<true>(step + 1, weight, factor);
        }
        tile.sync();
    }
    if (p.is_whole) check_rank(tile);
    tile.store();
}
