// Cholesky of a square, right-looking, on one tile of `tile.cuh`. Above the diagonal it leaves anything.
#include "factor/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) factor(const __grid_constant__ Params p) {
    Tile tile(p);
    tile.load<true>();
    for (int step = 0; step < p.cols; step++) {
        const Real pivot = tile.at(step, step);
        const bool is_sound = pivot > 0 && isfinite(pivot);
        if (!is_sound) tile.status = max(tile.status, failure_at(p.first + step) + !isfinite(pivot));
        // One step of Newton's method takes the estimate to within rounding.
        const Real estimate = is_sound ? rsqrt(pivot) : not_a_number(), near = pivot * estimate;
        const Real root = fma(fma(-near, near, pivot), estimate / 2, near);
        tile.map_column(tile.column(step), tile.vector, step, [&](Real value, int row) {
            const Real quotient = value * estimate;
            return row > step ? fma(fma(-quotient, root, value), estimate, quotient) : 0;
        });
        tile.sync();
        tile.keep_vector(step, 1, root);
        // A warp starts at its first column's diagonal, so that its lanes read the vector together.
        if (tile.has_column() && tile.col > step) tile.subtract(max(step + 1, tile.col & ~31), reinterpret_cast<Real*>(tile.vector)[tile.col]);
        tile.sync();
    }
    tile.store<true>();
}
