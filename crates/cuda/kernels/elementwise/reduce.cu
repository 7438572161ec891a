// Reduces a program's values. A block loops over its patches, and then merges its threads' states in a tree.
#include "elementwise/program.cuh"
#include "elementwise/fold.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 4 : 2) reduce(const __grid_constant__ ReduceParams p) {
    const Pass& pass = p.program.pass;
    const Folding& folding = p.results.folding;
    const bool across = folding.axes & 2;
    const Place first(pass);
    const State empty = empty_state(folding.reduction);
    State states[4] = {empty, empty, empty, empty};
    follow_last_kernel();

    // Along an axis that is not reduced, one step leaves the matrix.
    for (Place at = first; at.count(pass) > 0;) {
        const bool is_whole = at.is_whole(pass);
        Quad values[4];
        run(p.program, at, is_whole, values);
        if (!is_whole) {
            EACH(k) {
                const int count = at.quad(pass, k).count(pass);
                EACH(i) values[k][i] = i < count ? values[k][i] : empty.value;
            }
        }
        with_reduction(folding.reduction, [&]<class Of>(Of) {
            const u32 position = at.row * folding.position[1] + at.col * folding.position[2];
            const u32 apart = pass.apart[1] * folding.position[1] + pass.apart[2] * folding.position[2];
            absorb<Of::HOW>(states, values, across, position, apart);
        });
        const u32 along = pass.grid[2] * pass.extent[2];
        if (along < pass.shape[2] - at.col) {
            at.col += along;
        } else {
            at.col = first.col, at.row += min(pass.grid[1] * pass.extent[1], pass.shape[1]);
        }
    }

    with_reduction(folding.reduction, [&]<class Of>(Of) { fold<Of::HOW>(pass, p.results, first, states); });
}
