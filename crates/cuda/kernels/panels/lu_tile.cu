// LU with partial pivoting, right-looking, on the tiles of `tile.cuh`.
#include "panels/exchange.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) factor(const __grid_constant__ TileParams p) {
    follow_last_kernel();
    Tile tile(p);
    tile.load();
    for (int step = 0; step < tile.steps(); step++) {
        int pivot_row = tile.largest(step).row;
        // The pivot's row in this thread's column, the pivot, and its row.
        Message message = {tile.at(pivot_row, tile.col), tile.at(pivot_row, step), encode_row(pivot_row)};
        Heads heads = {};
        if (tile.index == 0) heads = {tile.at(step, tile.col), tile.at(step, step)};
        if (p.tiles > 1) {
            Exchange(tile, step).agree(step, message, heads, [](Message a, Message b) {
                Candidate best = candidate(a.size, decode_row(real_part(a.other)));
                best.keep_better(candidate(b.size, decode_row(real_part(b.other))));
                return best.row == decode_row(real_part(a.other)) ? a : b;
            });
            pivot_row = decode_row(real_part(message.other));
        }
        const Scalar pivot = message.size;
        if (pivot == 0) tile.status = max(tile.status, failure_at(p.first + step));
        if (tile.thread_rank == 0) tile.pivots[step] = pivot_row;
        tile.swaps += pivot_row != step;

        const Divisor divisor(pivot == 0 ? 1 : pivot);
        tile.map_column(tile.column(step), tile.vector, step, [&](Scalar value, int row) {
            return row > step ? divisor.divide(row == pivot_row ? heads.diagonal : value) : 0;
        });
        tile.sync();
        tile.keep_vector(step, 1, pivot);
        if (tile.has_column() && tile.col != step) {
            if (tile.owns(pivot_row)) tile.at(pivot_row, tile.col) = heads.own;
            if (tile.owns(step)) tile.at(step, tile.col) = message.value;
            if (tile.col > step) tile.subtract(step + 1, message.value);
        }
        tile.sync();
    }
    if (p.is_whole) {
        for (int row = tile.thread_rank; row < p.rows && !tile.is_spare; row += p.group_threads) {
            *p.extra.at<u32>(tile.matrix, row, 0) = source_row(row, tile.pivots, tile.steps(), 0);
        }
    } else if (tile.leads_column()) {
        *p.extra.at<u32>(tile.matrix, 0, tile.col) = p.first + tile.pivots[tile.col];
    }
    tile.store();
}
