// Reduces a program's values. A block loops over its patches, and then merges its threads' states in a tree.
//
// A thread has four states. Where the columns are reduced, each takes one of its quads. Elsewhere its quads lie down
// the rows, and each state takes one column. A block stores results, or partial states for `merge.cu`.
#include "elementwise/program.cuh"
#include "elementwise/state.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 4 : 2) reduce(const __grid_constant__ ReduceParams p) {
    const Pass& pass = p.program.pass;
    const Folding& folding = p.results.folding;
    const bool down = folding.axes & 1, across = folding.axes & 2;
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
            if (across) {
                EACH(k) states[k] = absorbed<Of::HOW>(states[k], values[k], position + k * apart, 1);
            } else {
                EACH(i) states[i] = absorbed<Of::HOW>(states[i], {values[0][i], values[1][i], values[2][i], values[3][i]}, position, apart);
            }
        });
        const u32 along = pass.grid[2] * pass.extent[2];
        if (along < pass.shape[2] - at.col) {
            at.col += along;
        } else {
            at.col = first.col, at.row += min(pass.grid[1] * pass.extent[1], pass.shape[1]);
        }
    }

    const u32 mask = (across ? (1 << pass.threads[2]) - 1 : 0) | (down ? ((1 << pass.threads[1]) - 1) << pass.threads[2] : 0);
    const bool has_one_result = across && (pass.apart[2] > 0 || (down && pass.apart[1] > 0));
    with_reduction(folding.reduction, [&]<class Of>(Of) {
        constexpr u32 HOW = Of::HOW;
        if (has_one_result) states[0] = merged<HOW>(merged<HOW>(states[0], states[1]), merged<HOW>(states[2], states[3]));
#pragma unroll 1
        for (int k = 0; k < (has_one_result ? 1 : 4); k++) {
            const State state = merged_over_threads<HOW>(states[0], mask);
            states[0] = states[1], states[1] = states[2], states[2] = states[3];
            const Place own = first.quad(pass, across ? k : 0);
            const u32 row = down ? 0 : own.row, col = across ? 0 : own.col + k;
            if ((threadIdx.x & mask) != 0 || own.matrix >= folding.results[0] || row >= folding.results[1] || col >= folding.results[2]) continue;
            if (folding.splits == 1) {
                store_result<HOW>(p.results, own.matrix, row, col, state);
                continue;
            }
            const u32 split = across ? blockIdx.x % folding.splits : blockIdx.x / pass.grid[2] % folding.splits;
            static_cast<State*>(p.results.states)[split * folding.results[3] + (own.matrix * folding.results[1] + row) * folding.results[2] + col] = state;
        }
    });
}
