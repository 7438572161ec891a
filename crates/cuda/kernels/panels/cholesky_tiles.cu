// Cholesky, left-looking, of a panel of any size, as a graph of tasks in one launch.
//
// A task finishes one tile of TILE×TILE. It subtracts the products of the tiles on its left as they appear, and then is
// factored, on the diagonal, or else solves with the diagonal's tile. Persistent blocks take the tasks column by column,
// so a task waits only for those that have started. Each row of tiles counts its finished ones in `progress`, from 0.
#include "common/async.cuh"
#include "panels/pivot.cuh"
#include "panels/substitution.cuh"
#include "panels/tile_product.cuh"

struct SharedStorage {
    Staged stages[2][2];
    // Of the diagonal: its elements as they were before their roots, or the inverses of those.
    Real diagonal[TILE];
    Four<Scalar> corner[4];
    u32 broadcast[2];
};
static_assert(sizeof(SharedStorage) <= SHARED_BYTES);

struct Task {
    const GraphParams& p;
    SharedStorage& smem;
    u32 matrix, down, across;
    u32& broadcasts;
    Scalar* const panel = p.panel.at<Scalar>(matrix, 0, 0);
    // What is left of the panel from this tile on.
    const u32 rows = p.rows - down * TILE, cols = p.cols - across * TILE;

    INLINE u32* progress(u32 row) const { return p.progress + 1 + matrix * p.tiles_down + row; }
    INLINE Scalar* row_at(u32 row) const { return panel + (down * TILE + row) * p.panel.row_stride + across * TILE; }

    // Waits for `count` tiles in each of two rows, and gives how many both have.
    INLINE u32 wait_for(u32 count, u32 row, u32 other_row) const {
        u32& seen = smem.broadcast[broadcasts++ % 2];
        if (threadIdx.x < 32) {
            u32 finished = 0;
            for (u32 polls = 0; finished < count; polls++) {
                asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(finished) : "l"(progress(threadIdx.x % 2 ? row : other_row)) : "memory");
                finished = min(__shfl_sync(WHOLE_WARP, finished, 0), __shfl_sync(WHOLE_WARP, finished, 1));
                // After many seconds, an error is better than a hung card.
                if (polls == 1 << 26) __trap();
            }
            if (threadIdx.x == 0) seen = finished;
        }
        __syncthreads();
        return uniform(seen);
    }

    // What lies outside the panel is zero.
    INLINE void fetch(Staged& to, u32 tile_row, u32 tile_col) const {
        const Scalar* const corner = panel + tile_row * TILE * p.panel.row_stride + tile_col * TILE;
        const u32 rows = p.rows - tile_row * TILE, cols = p.cols - tile_col * TILE;
        auto as = [&]<class Piece>(const Piece* nowhere) {
            constexpr u32 LEN = sizeof(Piece) / sizeof(Scalar), ACROSS = TILE / LEN, APART = THREADS / ACROSS;
            const u32 col = threadIdx.x % ACROSS * LEN;
            const Scalar* from = corner + threadIdx.x / ACROSS * p.panel.row_stride + col;
#pragma unroll 4
            for (u32 i = 0, row = threadIdx.x / ACROSS; i < TILE / APART; i++, row += APART, from += APART * p.panel.row_stride) {
                const bool is_inside = row < rows && col < cols;
                copy_async(reinterpret_cast<Piece*>(&to[row][col]), is_inside ? reinterpret_cast<const Piece*>(from) : nowhere, is_inside ? sizeof(Piece) : 0);
            }
        };
        if (p.panel.has_quads && cols >= TILE) as(reinterpret_cast<const Pack*>(corner));
        else as(corner);
        close_copies();
    }

    // Leaves the updated tile in the first of the stages.
    INLINE void update() const {
        Scalar own[SHARE], sums[SHARE] = {};
#pragma unroll
        for (int i = 0; i < SHARE; i++) own[i] = row_of_sum(i) < rows && col_of_sum(i) < cols ? row_at(row_of_sum(i))[col_of_sum(i)] : 0;
        u32 ready = 0, fetched = 0;
        auto fetch_next = [&] {
            fetch(smem.stages[fetched % 2][0], down, fetched);
            if (down != across) fetch(smem.stages[fetched % 2][1], across, fetched);
            fetched++;
        };
#pragma unroll 1
        for (u32 k = 0; k < across; k++) {
            // A tile that isn't ready is never waited for while there is one to multiply.
            if (fetched == k) ready = min(across, wait_for(k + 1, down, across)), fetch_next();
            wait_for_copies<0>();
            __syncthreads();
            if (fetched < ready) fetch_next();
            add_product(sums, smem.stages[k % 2][0], smem.stages[k % 2][down != across]);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SHARE; i++) smem.stages[0][0][row_of_sum(i)][col_of_sum(i)] = own[i] - sums[i];
    }

    // The diagonal's tile of L, which `factor` writes and `solve` fetches.
    INLINE StagedTriangle triangle() const {
        return {smem.stages[0][1][0], sizeof(Staged) / TILE / sizeof(Scalar), (min(u32(TILE), cols) + 3) / 4, true};
    }

    // Each row of the updated tile is a right-hand side.
    INLINE Unknowns<TILE / 4> own_row() const {
        Unknowns<TILE / 4> unknowns;
#pragma unroll
        for (int i = 0; i < TILE / 4; i++) unknowns.held[i] = smem.stages[0][0][threadIdx.x / 4][4 * i + threadIdx.x % 4];
        return unknowns;
    }

    // Factors a 4×4 on the diagonal, and solves with it. `place` is where this thread's row lies within it, if it does.
    INLINE void factor_corner(Four<Scalar>& solved, u32 place) const {
        Four<Scalar> corner[4] = {smem.corner[0], smem.corner[1], smem.corner[2], smem.corner[3]};
#pragma unroll
        for (int step = 0; step < 4; step++) {
            const Pivot pivot(real_part(corner[step][step]));
            if (place == step) smem.diagonal[threadIdx.x / 4] = pivot.value;
            solved[step] = place == step ? pivot.root : pivot.divide(solved[step]);
#pragma unroll
            for (int below = step + 1; below < 4; below++) {
                corner[below][step] = pivot.divide(corner[below][step]);
                solved[below] = fma(-solved[step], conjugate(corner[below][step]), solved[below]);
#pragma unroll
                for (int i = step + 1; i <= below; i++) corner[below][i] = fma(-corner[below][step], conjugate(corner[i][step]), corner[below][i]);
            }
        }
    }

    // A warp has eight rows, and is idle once their columns are finished.
    INLINE void factor() const {
        const u32 row = threadIdx.x / 4, rounds = triangle().rounds, stored = row < rows ? min(cols, row + 1) : 0;
        StagedTriangle reached = triangle();
        reached.rounds = min(rounds, uniform(threadIdx.x / 32) * 2 + 2);
        Scalar* const to = row_at(row);
        __syncthreads();
        Unknowns<TILE / 4> unknowns = own_row();
#pragma unroll 1
        for (u32 round = 0, col = threadIdx.x % 4; round < rounds; round++, col += 4) {
            if (row / 4 == round) smem.corner[row % 4][threadIdx.x % 4] = unknowns.held[0];
            Four<Scalar> solved = unknowns.next_four();
            __syncthreads();
            if (round < reached.rounds) factor_corner(solved, row - 4 * round);
            smem.stages[0][1][row][col] = unknowns.own(solved);
            __syncthreads();
            unknowns.subtract(solved, reached, round);
            if (col < stored) to[col] = unknowns.own(solved);
        }
        if (threadIdx.x >= min(u32(TILE), cols)) return;
        const Pivot pivot(smem.diagonal[threadIdx.x]);
        if (!pivot.is_sound()) atomicMax(p.info.at<u32>(matrix, 0, 0), pivot.failure(p.first + across * TILE + threadIdx.x));
    }

    INLINE void solve() const {
        const Staged& factored = smem.stages[0][1];
        const u32 stored = threadIdx.x / 4 < rows ? cols : 0;
        Scalar* const to = row_at(threadIdx.x / 4);
        wait_for(across + 1, across, across);
        const Real root = threadIdx.x < min(u32(TILE), cols) ? real_part(panel[(across * TILE + threadIdx.x) * (p.panel.row_stride + 1)]) : 1;
        fetch(smem.stages[0][1], across, across);
        Unknowns<TILE / 4> unknowns = own_row();
        if (threadIdx.x < TILE) smem.diagonal[threadIdx.x] = 1 / root;
        wait_for_copies<0>();
        __syncthreads();
        auto divide = [&](Scalar value, u32 col) { return divide_by_root(value, real_part(factored[col][col]), smem.diagonal[col]); };
        unknowns.solve(triangle(), divide, [&](Scalar value, u32 col) {
            if (col < stored) to[col] = value;
        });
    }

    INLINE void run() const {
        update();
        if (down == across) factor();
        else solve();
        __syncthreads();
        if (threadIdx.x == 0) asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(progress(down)), "r"(across + 1) : "memory");
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) factor(const __grid_constant__ GraphParams p) {
    extern __shared__ SharedStorage room[];
    follow_last_kernel();
    for (u32 across = 0, earlier_tasks = 0, broadcasts = 0;;) {
        u32& ticket = room->broadcast[broadcasts++ % 2];
        if (threadIdx.x == 0) ticket = atomicAdd(p.progress, 1);
        __syncthreads();
        const u32 number = uniform(ticket);
        for (; across * TILE < p.cols && number - earlier_tasks >= p.batch * (p.tiles_down - across); across++) earlier_tasks += p.batch * (p.tiles_down - across);
        if (across * TILE >= p.cols) return;
        const u32 in_column = number - earlier_tasks;
        Task{p, *room, in_column % p.batch, across + in_column / p.batch, across, broadcasts}.run();
    }
}
