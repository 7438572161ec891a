// Cholesky, right-looking, on the rows of `rows.cuh`: of a whole small matrix, or of a panel of any height.
//
// A block's first WIDTH threads factor the panel's top square, and its others carry rows from below
// through the same steps. So every block works out the square for itself, and none waits for another.
// The last block to have read the square is the one that overwrites it.
#include "panels/pivot.cuh"
#include "panels/rows.cuh"
#include "panels/symmetry.cuh"

constexpr int GRAIN = WIDTH >= 64 ? 16 : WIDTH >= 8 ? 8 : 4;

// Eliminates in no more registers than hold `live` columns.
template <int LIVE> INLINE void eliminate_live(int live, Scalar (&row)[WIDTH], Scalar weight, const Pack* lead) {
    if constexpr (LIVE > GRAIN) {
        if (live <= LIVE - GRAIN) return eliminate_live<LIVE - GRAIN>(live, row, weight, lead);
    }
    eliminate<LIVE>(row, weight, lead);
}

// Of a whole matrix, while it is still staged.
INLINE bool has_asymmetry(const ThreadGroup& thread_group, const Scalar (&row)[WIDTH]) {
    const int own = thread_group.thread_rank;
    const Scalar* const staged = thread_group.staged;
    bool is_filled = false, is_exact = true;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        if (i < own) is_filled |= row[i] != 0, is_exact &= row[i] == conjugate(as_viewed(thread_group.p.source, staged[i * PITCH + own]));
    }
    u32 findings = is_exact && is_filled ? UPPER | LOWER_FILLED : 0;
    findings |= findings_of_diagonal(staged[own * (PITCH + 1)]);
#pragma unroll 1
    for (int i = 0; i < own && !is_exact; i++) {
        findings |= findings_of(staged[own * PITCH + i], staged[i * PITCH + own], staged + own * (PITCH + 1), staged + i * (PITCH + 1));
    }
    u32 all = 0;
    for (u32 bit = UPPER; bit <= DIFFERENT; bit *= 2) all |= thread_group.any(findings & bit) ? bit : 0;
    return is_asymmetric(all);
}

extern "C" __global__ void __launch_bounds__(THREADS, WIDTH >= 64 || WIDTH * sizeof(Scalar) >= 512 ? 1 : 2) factor(const __grid_constant__ RowsParams p) {
    __shared__ bool is_last_reader;
    follow_last_kernel();
    ThreadGroup thread_group(p, 2 * PACKS);
    const int thread_rank = thread_group.thread_rank;
    const u32 skipped = thread_group.index * (p.group_threads - WIDTH);
    Scalar row[WIDTH];
    thread_group.load<true>(row, [&](int thread_rank) { return thread_rank < WIDTH ? thread_rank : skipped + thread_rank; });
    Real diagonal = real_part(thread_group.staged[0]), poison = 0;
    if (p.is_whole) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) poison = i <= thread_rank ? poisoned(poison, row[i]) : poison;
    }
    if (p.checks_symmetry && has_asymmetry(thread_group, row)) thread_group.status = NOT_SYMMETRIC;
    if (poison != 0) thread_group.status = NOT_FINITE;
    thread_group.sync();
    // Cholesky has no swaps, so the info's second word is free to count readers. It ends at 0 again.
    const bool counts = p.tiles > 1 && thread_rank == p.group_threads - 1;
    u32 readers = 0;
    if (counts) readers = atomicInc(p.info.at<u32>(thread_group.matrix, 0, 1), p.tiles - 1);

    // A warp within the square has no use for the columns beyond its last row.
    const int reach = min(int(p.cols), (thread_rank | 31) + 1);
#pragma unroll 1
    for (int step = 0; step < p.cols; step++) {
        const Pivot pivot(diagonal);
        if (!pivot.is_sound()) thread_group.status = max(thread_group.status, pivot.failure(p.first + step));
        const Scalar quotient = pivot.divide(row[0]), element = thread_rank == step ? pivot.root : quotient;
        // The conjugate of the column from below the diagonal, after the next diagonal element as it stands.
        Scalar* const lead = reinterpret_cast<Scalar*>(thread_group.own + step % 2 * PACKS);
        if (thread_rank > step && thread_rank < WIDTH) lead[thread_rank - step] = conjugate(element);
        if (thread_rank == step + 1) lead[0] = row[1];
        thread_group.finished()[step] = element;
        thread_group.sync();
        diagonal = minus_square(real_part(lead[0]), lead[1]);
        if (step < reach) eliminate_live<WIDTH>(reach - step, row, element, thread_group.own + step % 2 * PACKS);
    }
    if (p.tiles > 1) {
        if (counts) is_last_reader = readers == p.tiles - 1;
        __syncthreads();
    }
    const bool writes_square = p.tiles == 1 || is_last_reader;
    thread_group.store<true>([&](int thread_rank) { return thread_rank >= WIDTH ? skipped + thread_rank : writes_square ? thread_rank : p.rows; });
    thread_group.write_info(writes_square, 0);
}
