// A thread's four states, and how a block makes results of them, or partial states for `merge.cu`.
//
// Where the columns are reduced, each state takes one of the thread's quads. Elsewhere its quads lie down the rows,
// and each state takes one column.
#pragma once
#include "elementwise/place.cuh"
#include "elementwise/state.cuh"

// The quads' positions are `apart`.
template <u32 HOW> INLINE void absorb(State (&states)[4], const Quad (&values)[4], bool across, u32 position, u32 apart) {
    if (across) {
        EACH(k) states[k] = absorbed<HOW>(states[k], values[k], position + k * apart, 1);
    } else {
        EACH(i) states[i] = absorbed<HOW>(states[i], {values[0][i], values[1][i], values[2][i], values[3][i]}, position, apart);
    }
}

// The whole block calls it.
template <u32 HOW> INLINE void fold(const Pass& pass, const Results& to, const Place& first, State (&states)[4]) {
    const Folding& folding = to.folding;
    const bool down = folding.axes & 1, across = folding.axes & 2;
    const u32 mask = (across ? (1 << pass.threads[2]) - 1 : 0) | (down ? ((1 << pass.threads[1]) - 1) << pass.threads[2] : 0);
    auto store = [&](u32 matrix, u32 row, u32 col, State state) {
        if (matrix >= folding.results[0] || row >= folding.results[1] || col >= folding.results[2]) return;
        if (folding.splits == 1) return store_result<HOW>(to, matrix, row, col, state);
        const u32 split = (across ? blockIdx.x : blockIdx.x / pass.grid[2]) % folding.splits;
        static_cast<State*>(to.states)[split * folding.results[3] + (matrix * folding.results[1] + row) * folding.results[2] + col] = state;
    };
    const u32 row = down ? 0 : first.row, col = across ? 0 : first.col;
    if (across && (pass.apart[2] > 0 || (down && pass.apart[1] > 0))) {
        State only[1] = {merged<HOW>(merged<HOW>(states[0], states[1]), merged<HOW>(states[2], states[3]))};
        merge_over_threads<HOW>(only, mask);
        if ((threadIdx.x & mask) == 0) store(first.matrix, row, col, only[0]);
        return;
    }
    merge_over_threads<HOW>(states, mask);
    if ((threadIdx.x & mask) != 0) return;
    EACH(k) store(first.matrix + k * pass.apart[0], row + (down ? 0 : k * pass.apart[1]), col + (across ? 0 : k), states[k]);
}
