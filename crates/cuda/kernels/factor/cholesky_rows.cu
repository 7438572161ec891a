// Cholesky, right-looking, on the rows of `rows.cuh`: of a whole small matrix, or of a panel of any height.
//
// A block's first WIDTH threads factor the panel's top square, and its others carry rows from below
// through the same steps. So every block works out the square for itself, and none waits for another.
// The last block to have read the square is the one that overwrites it.
#include "factor/pivot.cuh"
#include "factor/rows.cuh"

constexpr int GRAIN = WIDTH >= 64 ? 16 : WIDTH >= 8 ? 8 : 4;

// Eliminates in no more registers than hold `live` columns.
template <int LIVE> INLINE void eliminate_live(int live, Real (&row)[WIDTH], Real weight, const Pack* lead) {
    if constexpr (LIVE > GRAIN) {
        if (live <= LIVE - GRAIN) return eliminate_live<LIVE - GRAIN>(live, row, weight, lead);
    }
    eliminate<LIVE>(row, weight, lead);
}

extern "C" __global__ void __launch_bounds__(THREADS, WIDTH >= 64 ? 1 : 2) factor(const __grid_constant__ RowsParams p) {
    __shared__ bool is_last_reader;
    follow_last_kernel();
    Team team(p, 2 * PACKS);
    const int member = team.member;
    const u32 skipped = team.index * (p.members - WIDTH);
    Real row[WIDTH];
    team.load<true>(row, [&](int member) { return member < WIDTH ? member : skipped + member; });
    Real diagonal = team.staged[0], poison = 0;
    if (p.is_whole) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) poison = i <= member ? fma(row[i], Real(0), poison) : poison;
    }
    if (poison != 0) team.status = NOT_FINITE;
    team.sync();
    // Cholesky has no swaps, so the record's second word is free to count readers. It ends at 0 again.
    const bool counts = p.tiles > 1 && member == p.members - 1;
    u32 readers = 0;
    if (counts) readers = atomicInc(p.records.at<u32>(team.matrix, 0, 1), p.tiles - 1);

    // A warp within the square has no use for the columns beyond its last row.
    const int reach = min(int(p.cols), (member | 31) + 1);
#pragma unroll 1
    for (int step = 0; step < p.cols; step++) {
        const Pivot pivot(diagonal);
        if (!pivot.is_sound) team.status = max(team.status, pivot.failure(p.first + step));
        const Real quotient = pivot.divide(row[0]), element = member == step ? pivot.root : quotient;
        // The column from below the diagonal, after the next diagonal element as it stands.
        Real* const lead = reinterpret_cast<Real*>(team.own + step % 2 * PACKS);
        if (member > step && member < WIDTH) lead[member - step] = element;
        if (member == step + 1) lead[0] = row[1];
        team.finished()[step] = element;
        team.sync();
        diagonal = fma(-lead[1], lead[1], lead[0]);
        if (step < reach) eliminate_live<WIDTH>(reach - step, row, element, team.own + step % 2 * PACKS);
    }
    if (p.tiles > 1) {
        if (counts) is_last_reader = readers == p.tiles - 1;
        __syncthreads();
    }
    const bool writes_square = p.tiles == 1 || is_last_reader;
    team.store<true>([&](int member) { return member >= WIDTH ? skipped + member : writes_square ? member : p.rows; });
    team.write_record(writes_square, 0);
}
