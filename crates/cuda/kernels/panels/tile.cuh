// A thread group of threads with a tile of one matrix in shared memory: what LU and QR share.
//
// The tile is column-major, in packs of 16 bytes. A thread has one column, and every `groups`-th
// pack of it; for work on the step's own column, the whole thread group takes its packs in turn. A small
// matrix is one tile, and several thread groups may share a warp. A taller panel has one block for each
// tile, and they agree on each step through `exchange.cuh`. With SPILLED, tiles are in global memory.
#pragma once
#include "panels/search.cuh"

struct Tile {
    const TileParams& p;
    int thread_rank, col, group, groups;
    u32 matrix, index;
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    bool is_spare;
    // Its first row within the panel, and how many rows and packs it has.
    int top, rows, packs;
    Pack* columns;
    // The step's multipliers or reflector, with zeros from the diagonal up.
    Pack* vector;
    // Three scalars and a word for each thread of the thread group.
    Scalar* partial;
    u32* pivots;
    u32 status = 0, swaps = 0;

    INLINE explicit Tile(const TileParams& p) : p(p) {
        extern __shared__ Pack room[];
        const int shift = 31 - __clz(p.group_threads), thread_groups = blockDim.x >> shift, thread_group = threadIdx.x >> shift;
        thread_rank = threadIdx.x & (p.group_threads - 1), col = thread_rank & (p.lanes - 1);
        group = thread_rank >> (31 - __clz(p.lanes)), groups = p.group_threads >> (31 - __clz(p.lanes));
        const u32 number = blockIdx.x * thread_groups + thread_group;
        is_spare = number / p.tiles >= p.batch;
        matrix = min(number / p.tiles, p.batch - 1), index = number % p.tiles;
        top = index * p.tile_rows, rows = min(p.tile_rows, p.rows - top), packs = (rows + PACK - 1) / PACK;
        const int held = (p.cols + 1) * p.pitch;
        columns = SPILLED ? static_cast<Pack*>(p.spill) + i64(number) * held : room + thread_group * held;
        vector = column(p.cols);
        Scalar* const shared = reinterpret_cast<Scalar*>(room + (SPILLED ? 0 : thread_groups * held));
        partial = shared + thread_group * 3 * p.group_threads;
        pivots = reinterpret_cast<u32*>(shared + 3 * blockDim.x) + thread_group * p.group_threads;
    }

    INLINE int steps() const { return min(p.rows, p.cols); }
    INLINE bool has_column() const { return col < p.cols; }
    // Whether this thread writes what the matrix has one of for each column.
    INLINE bool leads_column() const { return group == 0 && index == 0 && !is_spare && has_column(); }
    INLINE void sync() const { sync_thread_group(p.group_threads); }
    INLINE Pack* column(int which) const { return columns + which * p.pitch; }
    // Rows are counted within the panel.
    INLINE Scalar& at(int row, int which) const { return reinterpret_cast<Scalar*>(column(min(which, p.cols - 1)))[row - top]; }
    INLINE bool owns(int row) const { return row >= top && row < top + rows && ((row - top) / PACK & (groups - 1)) == group; }
    // The first pack with a row from `row` on, and the first such that is this thread's.
    INLINE int pack_from(int row) const { return max(row - top, 0) / PACK; }
    INLINE int own_pack_from(int row) const { return pack_from(row) + ((group - pack_from(row)) & (groups - 1)); }

    // Calls `change(value, row)` for the rows of `from`, from `first`'s pack on, and stores the results in `to`.
    template <class Change> INLINE void map_column(const Pack* from, Pack* to, int first, Change change) const {
        for (int pack = pack_from(first) + thread_rank; pack < packs; pack += p.group_threads) {
            Pack values = from[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) values[i] = change(values[i], top + pack * PACK + i);
            to[pack] = values;
        }
    }

    // Makes column `step` the vector times `factor` below the diagonal, and `diagonal` on it.
    INLINE void keep_vector(int step, Scalar factor, Scalar diagonal) const {
        for (int pack = pack_from(step) + thread_rank; pack < packs; pack += p.group_threads) {
            Pack old = column(step)[pack], fresh = vector[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) {
                const int row = top + pack * PACK + i;
                old[i] = row > step ? fresh[i] * factor : row == step ? diagonal : old[i];
            }
            column(step)[pack] = old;
        }
    }

    // Subtracts `weight·factor·vector` from this thread's packs, from `first`'s on.
    template <bool SCALES = false> INLINE void subtract(int first, Scalar weight, Scalar factor = 1) const {
        Pack* const own = column(col);
        auto subtracted = [&](Pack values, Pack lower) {
#pragma unroll
            for (int i = 0; i < PACK; i++) values[i] = fma(-(SCALES ? lower[i] * factor : lower[i]), weight, values[i]);
            return values;
        };
        int pack = own_pack_from(first);
        // The loads of two packs start before either is stored.
        for (; pack + groups < packs; pack += 2 * groups) {
            const Pack a = subtracted(own[pack], vector[pack]), b = subtracted(own[pack + groups], vector[pack + groups]);
            own[pack] = a, own[pack + groups] = b;
        }
        if (pack < packs) own[pack] = subtracted(own[pack], vector[pack]);
    }

    // The best of the first `count` threads' candidates, for the whole thread group. A barrier must follow before the next call.
    INLINE Candidate best(Candidate own, int count) const {
        if (p.group_threads <= 32) return best_of_lanes(own, p.group_threads);
        __shared__ Candidate of_warp[32];
        if (thread_rank < (count + 31) / 32 * 32) {
            own = best_of_lanes(own, 32);
            if (thread_rank % 32 == 0) of_warp[thread_rank / 32] = own;
        }
        __syncthreads();
        if (count <= 32) return of_warp[0];
        return best_of_lanes(thread_rank % 32 * 32 < count ? of_warp[thread_rank % 32] : NO_CANDIDATE, 32);
    }

    // The largest element of column `step` from the diagonal down.
    INLINE Candidate largest(int step) const {
        Candidate own = NO_CANDIDATE;
        for (int pack = pack_from(step) + thread_rank; pack < packs; pack += p.group_threads) {
            Pack values = column(step)[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) {
                const int row = top + pack * PACK + i;
                if (row >= step && row < top + rows) own.keep_better(candidate(values[i], row));
            }
        }
        return best(own, min(packs - pack_from(step), p.group_threads));
    }

    INLINE void load() {
        const Operand& from = p.source.format == ABSENT ? p.factors : p.source;
        const Scalar* first = from.at<Scalar>(matrix, top, min(col, p.cols - 1));
        constexpr int IN_FLIGHT = 4;
        for (int pack = group; pack < packs && has_column(); pack += IN_FLIGHT * groups) {
            Pack values[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT * PACK; i++) {
                const int row = (pack + i / PACK * groups) * PACK + i % PACK;
                values[i / PACK][i % PACK] = row < rows ? as_viewed(from, first[row * from.row_stride]) : 0;
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                if (pack + i * groups < packs) column(col)[pack + i * groups] = values[i];
            }
        }
        sync();
    }

    // Stores the factors, and the info.
    INLINE void store() {
        Scalar* const first = p.factors.at<Scalar>(matrix, top, col);
        for (int pack = group; pack < packs && has_column() && !is_spare; pack += groups) {
            Pack values = column(col)[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) {
                if (pack * PACK + i >= rows) break;
                first[(pack * PACK + i) * p.factors.row_stride] = values[i];
                if (!is_finite(values[i]) && p.is_whole) status = NOT_FINITE;
            }
        }
        if (p.info.format == ABSENT) return;
        if (p.is_whole) status = best({status, 0}, p.group_threads).size;
        if (thread_rank > 0 || !leads_column()) return;
        u32* const info = p.info.at<u32>(matrix, 0, 0);
        info[0] = p.is_whole ? status : max(info[0], status);
        info[1] = (p.is_whole ? 0 : info[1]) ^ (swaps & 1);
    }
};
