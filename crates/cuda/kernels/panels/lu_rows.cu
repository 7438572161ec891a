// LU with partial pivoting, right-looking, on the rows of `rows.cuh`, at most 32 wide.
//
// Rows stay with their threads, which only swap their positions. Each step, every warp puts its best
// row in a slot, and after one barrier all pick the best slot. A panel taller than a block has one
// more such round, in which the slots are filled from the blocks' messages, in a cluster or through the mailbox.
#include "panels/cluster.cuh"
#include "panels/mailbox.cuh"
#include "panels/rows.cuh"

struct Slot {
    Pack values[PACKS];
    alignas(16) Candidate candidate;
};

struct Elimination {
    ThreadGroup thread_group;
    Scalar row[WIDTH];
    // `swapped` is the row that was the pivot of the step at which this one was finished.
    u32 position, swapped, swaps = 0;
    int step = 0;
    // NaN once the row has an element that is not finite.
    Real poison = 0;

    INLINE void keep(int col, Scalar value) { thread_group.finished()[col] = value, poison = poisoned(poison, value); }

    INLINE int warps() const { return (thread_group.p.group_threads + 31) / 32; }
    // Two sets alternate for the warps' rows, and the blocks' follow them.
    INLINE Slot* slots(int set) const { return reinterpret_cast<Slot*>(thread_group.own) + set * warps(); }

    INLINE const Slot* best_slot(const Slot* set, int count) const {
        if (count == 1) return set;
        const Candidate own = thread_group.thread_rank % 32 < count ? set[thread_group.thread_rank % 32].candidate : NO_CANDIDATE;
        return set + __ffs(__ballot_sync(WHOLE_WARP, own.row == best_of_lanes(own, 32).row)) - 1;
    }

    INLINE ClusterRounds& cluster() const { return *reinterpret_cast<ClusterRounds*>(slots(2) + 2 * thread_group.p.tiles); }

    INLINE const Slot* best_of_cluster(const Slot* own) const {
        const u32 tiles = thread_group.p.tiles;
        Slot* const set = slots(2) + step % 2 * tiles;
#pragma unroll 1
        for (u32 other = threadIdx.x / 32; other < tiles; other += warps()) {
            for (u32 pack = threadIdx.x % 32; pack <= PACKS; pack += 32) {
                cluster().send(step, other, reinterpret_cast<Pack*>(set + thread_group.index) + pack, reinterpret_cast<const Pack*>(own)[pack]);
            }
        }
        cluster().receive(step, tiles * sizeof(Slot));
        return best_slot(set, tiles);
    }

    INLINE const Slot* best_of_blocks(const Slot* own) const {
        const RowsParams& p = thread_group.p;
        const Mailbox mailbox(p.exchange, p.tag, thread_group.matrix, p.tiles, step);
        const int warp = thread_group.thread_rank / 32, lane = thread_group.thread_rank % 32;
        // The last warp is the least likely to have a message to read.
        if (warp == warps() - 1) {
            mailbox.put(thread_group.index, lane, reinterpret_cast<const Scalar*>(own->values)[lane]);
            if (lane == 0) mailbox.put(thread_group.index, MESSAGE_OTHER, encode_row(own->candidate.row));
        }
        Candidate best = NO_CANDIDATE;
        for (int other = warp; other < p.tiles; other += warps()) {
            Scalar got[3];
            mailbox.get({other * MESSAGE_LEN + lane, other * MESSAGE_LEN, other * MESSAGE_LEN + MESSAGE_OTHER}, got);
            const u32 offered = decode_row(real_part(got[2]));
            // A block whose rows are all taken offers none.
            if (offered != NO_CANDIDATE.row) best.keep_better(candidate(got[1], offered));
            if (best.row == offered) reinterpret_cast<Scalar*>(slots(2)[warp].values)[lane] = got[0];
        }
        if (lane == 0) slots(2)[warp].candidate = best;
        __syncthreads();
        return best_slot(slots(2), min(warps(), int(p.tiles)));
    }

    // Runs the steps that have more than LIVE − 8 columns left, and then the narrower ones.
    template <int LIVE> INLINE void run() {
        const RowsParams& p = thread_group.p;
#pragma unroll 1
        for (const int end = min(int(p.rows), int(p.cols) - max(LIVE - 8, 0)); step < end; step++) {
            const bool competes = position >= step && position < p.rows;
            const Candidate best = best_of_lanes(competes ? candidate(row[0], position) : NO_CANDIDATE, p.group_threads);
            Slot* const own = slots(step % 2) + thread_group.thread_rank / 32;
            if (position == best.row) {
#pragma unroll
                for (int pack = 0; pack < LIVE / PACK; pack++) {
                    Pack values;
#pragma unroll
                    for (int i = 0; i < PACK; i++) values[i] = row[pack * PACK + i];
                    own->values[pack] = values;
                }
            }
            if (thread_group.thread_rank % 32 == 0) own->candidate = best;
            thread_group.sync();
            const Slot* lead = best_slot(slots(step % 2), warps());
            if (WIDTH == 32 && p.tiles > 1) lead = p.is_cluster ? best_of_cluster(lead) : best_of_blocks(lead);

            const u32 pivot_row = lead->candidate.row;
            const Scalar pivot = lead->values[0].at[0];
            position = position == pivot_row ? step : position == step ? pivot_row : position;
            swaps += pivot_row != step;
            if (pivot == 0) thread_group.status = max(thread_group.status, failure_at(p.first + step));
            if (position == step) swapped = pivot_row;
            const bool is_below = position > step && pivot != 0;
            const Scalar multiplier = is_below ? Divisor(pivot).divide(row[0]) : 0;
            keep(step, is_below ? multiplier : row[0]);
            eliminate<LIVE>(row, multiplier, lead->values);
        }
        if constexpr (LIVE > 8) run<LIVE - 8>();
    }
};

INLINE void factor_rows(const RowsParams& p) {
    const int warps = (p.group_threads + 31) / 32, blocks_slots = p.tiles == 1 ? 0 : p.is_cluster ? 2 * p.tiles + 1 : warps;
    Elimination lu = {ThreadGroup(p, (2 * warps + blocks_slots) * (PACKS + 1))};
    if (WIDTH == 32 && p.tiles > 1 && p.is_cluster) lu.cluster().start();
    follow_last_kernel();
    ThreadGroup& thread_group = lu.thread_group;
    const u32 top = thread_group.index * p.group_threads;
    thread_group.load<false>(lu.row, [&](int thread_rank) { return top + thread_rank; });
    lu.position = top + thread_group.thread_rank;
    lu.run<WIDTH>();
    // A wide matrix has columns left.
    if (lu.step < p.cols) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if (lu.step + i < p.cols) lu.keep(lu.step + i, lu.row[i]);
        }
    }
    if (p.is_whole && lu.poison != 0 && lu.position < p.rows) thread_group.status = NOT_FINITE;
    if (p.is_whole && lu.position < p.rows && !thread_group.is_spare) *p.extra.at<u32>(thread_group.matrix, lu.position, 0) = thread_group.thread_rank;
    if (!p.is_whole && lu.position < lu.step && !thread_group.is_spare) *p.extra.at<u32>(thread_group.matrix, 0, lu.position) = p.first + lu.swapped;
    reinterpret_cast<u32&>(thread_group.finished()[WIDTH]) = lu.position;
    thread_group.store<false>([&](int thread_rank) { return reinterpret_cast<u32&>(thread_group.staged[thread_rank * PITCH + WIDTH]); });
    thread_group.write_info(thread_group.index == 0, lu.swaps);
}

extern "C" __global__ void __launch_bounds__(THREADS) factor(const __grid_constant__ RowsParams p) {
    if (!p.is_whole || p.group_threads != WIDTH) return factor_rows(p);
    // A batch of small matrices is bound by its instructions, and these constants fold a quarter of them away.
    RowsParams known = p;
    known.group_threads = WIDTH, known.tiles = 1, known.is_whole = true;
    factor_rows(known);
}
