// A team of threads that each hold one row in registers: what the fastest LU and Cholesky share.
//
// A row has WIDTH registers, and shifts left by one each step, so that the step's column is always
// the first and no register is indexed at run time. Finished elements wait in shared memory, which
// also turns rows into coalesced loads and stores. A team's threads are a multiple of WIDTH.
#pragma once
#include "factor/search.cuh"

struct Params {
    // `extra` is a panel's pivots.
    Operand source, factors, extra, records;
    void* exchange;
    u32 batch, rows, cols, first;
    u32 tiles, members;
    // The tag of the first step's exchange.
    u32 tag;
    // Whether these are whole matrices, whose records and order it writes.
    u32 is_whole;
};

// Odd, so that a column lies in different banks.
constexpr int PITCH = WIDTH + 1;
constexpr int PACKS = WIDTH / PACK;

struct Team {
    const Params& p;
    int member;
    u32 matrix, index;
    // A spare team repeats the last matrix, for the barriers' sake, and writes nothing.
    bool is_spare;
    // A row for each member, and then the kernel's own.
    Real* staged;
    Pack* own;
    u32 status = 0;

    // Each team also has `own_packs` of shared memory.
    INLINE Team(const Params& p, int own_packs) : p(p) {
        extern __shared__ Pack room[];
        const int teams = blockDim.x / p.members, team = threadIdx.x / p.members;
        const u32 number = blockIdx.x * teams + team;
        member = threadIdx.x - team * p.members;
        is_spare = number / p.tiles >= p.batch;
        matrix = min(number / p.tiles, p.batch - 1), index = number % p.tiles;
        own = room + team * own_packs;
        staged = reinterpret_cast<Real*>(room + teams * own_packs) + team * p.members * PITCH;
    }

    INLINE void sync() const { sync_team(p.members); }
    INLINE Real* finished() const { return staged + member * PITCH; }

    // Member `i` gets row `row_of(i)`, with zeros outside the panel, and above the diagonal if LOWER.
    template <bool LOWER, class RowOf> INLINE void load(Real (&row)[WIDTH], RowOf row_of) {
        const Operand& from = p.source.format == ABSENT ? p.factors : p.source;
        const int col = member % WIDTH, first = member / WIDTH, apart = p.members / WIDTH;
        const Real* column = from.at<Real>(matrix, 0, col);
        const i64 stride = from.row_stride;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const u32 source = row_of(first + i * apart);
            row[i] = source < p.rows && col < p.cols && (!LOWER || source >= col) ? column[source * stride] : 0;
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) staged[(first + i * apart) * PITCH + col] = row[i];
        sync();
#pragma unroll
        for (int i = 0; i < WIDTH; i++) row[i] = finished()[i];
    }

    // Stores member `i`'s finished row as row `row_of(i)`, unless that is outside the panel.
    template <bool LOWER, class RowOf> INLINE void store(RowOf row_of) {
        const int col = member % WIDTH, first = member / WIDTH, apart = p.members / WIDTH;
        Real* const column = p.factors.at<Real>(matrix, 0, col);
        sync();
#pragma unroll 8
        for (int i = 0; i < WIDTH; i++) {
            const u32 target = row_of(first + i * apart);
            const Real value = staged[(first + i * apart) * PITCH + col];
            if (target >= p.rows || col >= p.cols || is_spare || (LOWER && target < col)) continue;
            column[target * p.factors.row_stride] = value;
            if (!LOWER && !isfinite(value) && p.is_whole) status = NOT_FINITE;
        }
    }

    // Every member has seen the same failed pivots, but only its own elements.
    INLINE void write_record(bool is_writer, u32 swaps) {
        if (p.is_whole) {
            const u32 lanes = WHOLE_WARP >> (32 - min(p.members, 32)) << (threadIdx.x - member) % 32;
            const bool is_bad = status == NOT_FINITE;
            if (p.members > 32 ? __syncthreads_or(is_bad) : __ballot_sync(WHOLE_WARP, is_bad) & lanes) status = NOT_FINITE;
        }
        if (member > 0 || !is_writer || is_spare) return;
        u32* const record = p.records.at<u32>(matrix, 0, 0);
        record[0] = p.is_whole ? status : max(record[0], status);
        record[1] = (p.is_whole ? 0 : record[1]) ^ (swaps & 1);
    }
};

// Shifts the first LIVE registers left, and subtracts `weight` times the elements of `lead` in their places.
template <int LIVE> INLINE void eliminate(Real (&row)[WIDTH], Real weight, const Pack* lead) {
#pragma unroll
    for (int pack = 0; pack < LIVE / PACK; pack++) {
        Pack values = lead[pack];
#pragma unroll
        for (int i = pack == 0; i < PACK; i++) row[pack * PACK + i - 1] = fma(-weight, values[i], row[pack * PACK + i]);
    }
}
