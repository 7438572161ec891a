// A thread group of threads that each hold one row in registers: what the fastest LU and Cholesky share.
//
// A row has WIDTH registers, and shifts left by one each step, so that the step's column is always
// the first and no register is indexed at run time. Finished elements wait in shared memory, which
// also turns rows into coalesced loads and stores. A thread group's threads are a multiple of WIDTH.
#pragma once
#include "common/async.cuh"
#include "panels/search.cuh"

constexpr int PACKS = WIDTH / PACK;
// With one more pack, neighbouring rows lie in different banks.
constexpr int PITCH = WIDTH + PACK;

struct ThreadGroup {
    const RowsParams& p;
    int thread_rank;
    u32 matrix, index;
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    bool is_spare;
    // A row for each thread, and then the kernel's own.
    Scalar* staged;
    Pack* own;
    u32 status = 0;

    // Each thread group also has `own_packs` of shared memory.
    INLINE ThreadGroup(const RowsParams& p, int own_packs) : p(p) {
        extern __shared__ Pack room[];
        const int thread_groups = blockDim.x / p.group_threads, thread_group = threadIdx.x / p.group_threads;
        const u32 number = blockIdx.x * thread_groups + thread_group;
        thread_rank = threadIdx.x - thread_group * p.group_threads;
        is_spare = number / p.tiles >= p.batch;
        matrix = min(number / p.tiles, p.batch - 1), index = number % p.tiles;
        own = room + thread_group * own_packs;
        staged = reinterpret_cast<Scalar*>(room + thread_groups * own_packs) + thread_group * p.group_threads * PITCH;
    }

    INLINE void sync() const { sync_thread_group(p.group_threads); }
    INLINE Scalar* finished() const { return staged + thread_rank * PITCH; }

    // Calls `move(staged, stored, exists)` on this thread's share of the rows, as packs if they are
    // aligned. Thread `i`'s row is `row_of(i)`. What is outside the panel, or with `is_lower` wholly above
    // the diagonal, doesn't exist.
    template <class RowOf, class Move> INLINE void for_each_piece(const Operand& operand, bool is_lower, RowOf row_of, Move move) const {
        auto as = [&]<class Piece>(Piece* first) {
            constexpr int LEN = sizeof(Piece) / sizeof(Scalar), ACROSS = WIDTH / LEN;
            const u32 col = u32(thread_rank) % ACROSS * LEN, rows = col < p.cols ? p.rows : 0, apart = u32(p.group_threads) / ACROSS;
            const Scalar* const column = reinterpret_cast<Scalar*>(first) + (rows > 0 ? col * operand.col_stride : 0);
#pragma unroll 4
            for (u32 other = u32(thread_rank) / ACROSS, i = 0; i < ACROSS; i++, other += apart) {
                const u32 row = row_of(other);
                const bool exists = row < rows && (!is_lower || row >= col);
                move(reinterpret_cast<Piece*>(staged + other * PITCH + col), (Piece*)(column + (exists ? row : 0) * operand.row_stride), exists);
            }
        };
        if (operand.has_quads && p.cols % PACK == 0) return as(reinterpret_cast<Pack*>(operand.at<Scalar>(matrix, 0, 0)));
        as(operand.at<Scalar>(matrix, 0, 0));
    }

    // What doesn't exist is zero.
    template <bool LOWER, class RowOf> INLINE void load(Scalar (&row)[WIDTH], RowOf row_of) {
        for_each_piece(p.source, LOWER && !p.checks_symmetry, row_of, [](auto* to, auto* from, bool exists) {
            copy_async(to, from, exists ? sizeof(*to) : 0);
        });
        close_copies();
        wait_for_copies<0>();
        sync();
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) {
            Pack values = reinterpret_cast<Pack*>(finished())[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) row[pack * PACK + i] = as_viewed(p.source, values[i]);
        }
    }

    template <bool LOWER, class RowOf> INLINE void store(RowOf row_of) {
        sync();
        for_each_piece(p.factors, LOWER, row_of, [&](auto* from, auto* to, bool exists) {
            const auto piece = *from;
            if (exists && !is_spare) *to = piece;
        });
    }

    // Whether it holds for any thread of the thread group.
    INLINE bool any(bool holds) const {
        const u32 lanes = WHOLE_WARP >> (32 - min(p.group_threads, 32)) << (threadIdx.x - thread_rank) % 32;
        return p.group_threads > 32 ? __syncthreads_or(holds) : __ballot_sync(WHOLE_WARP, holds) & lanes;
    }

    // Every thread has seen the same failed pivots, but only its own elements.
    INLINE void write_info(bool is_writer, u32 swaps) {
        if (p.is_whole && any(status == NOT_FINITE)) status = NOT_FINITE;
        if (thread_rank > 0 || !is_writer || is_spare) return;
        u32* const info = p.info.at<u32>(matrix, 0, 0);
        info[0] = p.is_whole ? status : max(info[0], status);
        info[1] = (p.is_whole ? 0 : info[1]) ^ (swaps & 1);
    }
};

// Shifts the first LIVE registers left, and subtracts `weight` times the elements of `lead` in their places.
template <int LIVE> INLINE void eliminate(Scalar (&row)[WIDTH], Scalar weight, const Pack* lead) {
    // With few warps to hide them, loads must start well before their use.
    constexpr int AHEAD = WIDTH >= 64 ? 8 : 4, COUNT = LIVE / PACK;
    Pack values[COUNT];
#pragma unroll
    for (int pack = -AHEAD; pack < COUNT; pack++) {
        if (pack + AHEAD < COUNT) values[pack + AHEAD] = lead[pack + AHEAD];
#pragma unroll
        for (int i = pack == 0; i < PACK && pack >= 0; i++) row[pack * PACK + i - 1] = fma(-weight, values[pack][i], row[pack * PACK + i]);
    }
}
