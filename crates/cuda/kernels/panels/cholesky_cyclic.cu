// Cholesky, right-looking, of a whole matrix of up to 16·DOWN rows in the registers of one block.
//
// The lower triangle is cut into squares of 16×16, and a thread holds the same element of each, so all
// have work until the end. Half a warp holds a column. Each step, it leaves that in shared memory,
// where the rest read it after one barrier. The same memory turns rows into coalesced loads and stores.
#include "common/async.cuh"
#include "panels/pivot.cuh"

constexpr int EDGE = 16, SQUARES = DOWN * (DOWN + 1) / 2;
static_assert(THREADS == EDGE * EDGE);

// Column by column. With one more element, those of a row lie in different banks.
using Square = Scalar[EDGE][EDGE + 1];

constexpr int square_at(int down, int across) { return down * (down + 1) / 2 + across; }

// Calls `move(staged, stored, exists)` on one element of each square. Neighbouring threads take a row.
template <class Move> INLINE void for_each_element(const Operand& operand, u32 size, Square* squares, Move move) {
    const u32 row = threadIdx.x / EDGE, col = threadIdx.x % EDGE;
    Scalar* const corner = operand.at<Scalar>(blockIdx.x, 0, 0);
#pragma unroll
    for (int down = 0; down < DOWN; down++) {
        Scalar* const line = corner + (EDGE * down + row) * operand.row_stride + col * operand.col_stride;
#pragma unroll
        for (int across = 0; across <= down; across++) {
            const bool exists = EDGE * down + row < size && (across < down || col <= row);
            move(&squares[square_at(down, across)][col][row], exists ? line + EDGE * across * operand.col_stride : corner, exists);
        }
    }
}

// Runs the steps in the squares that are ACROSS from the left, and then the later ones. What they
// make of elements above the diagonal, or in finished columns, reaches no other.
template <int ACROSS> INLINE void eliminate(Scalar (&held)[SQUARES], Square* squares, int size, u32& status) {
    const int row = threadIdx.x % EDGE, col = threadIdx.x / EDGE;
#pragma unroll 1
    for (int step = 0; step < min(EDGE, size - EDGE * ACROSS); step++) {
        if (col / 2 == step / 2) {
            const Pivot pivot(shuffled(real_part(held[square_at(ACROSS, ACROSS)]), step % 2 * EDGE + step));
            if (!pivot.is_sound()) atomicMax(&status, pivot.failure(EDGE * ACROSS + step));
#pragma unroll
            for (int down = ACROSS; down < DOWN; down++) {
                const Scalar element = down == ACROSS && row == step ? pivot.root : pivot.divide(held[square_at(down, ACROSS)]);
                if (col == step) squares[square_at(down, ACROSS)][step][row] = element;
            }
        }
        __syncthreads();
        Scalar weights[DOWN];
#pragma unroll
        for (int down = ACROSS; down < DOWN; down++) weights[down] = squares[square_at(down, ACROSS)][step][row];
#pragma unroll
        for (int across = ACROSS; across < DOWN; across++) {
            const Scalar lead = conjugate(squares[square_at(across, ACROSS)][step][col]);
#pragma unroll
            for (int down = across; down < DOWN; down++) held[square_at(down, across)] = fma(-weights[down], lead, held[square_at(down, across)]);
        }
    }
    if constexpr (ACROSS + 1 < DOWN) eliminate<ACROSS + 1>(held, squares, size, status);
}

extern "C" __global__ void __launch_bounds__(THREADS, PACK == 4 ? 4 : PACK == 1 ? 1 : DOWN <= 6 ? 3 : 2) factor(const __grid_constant__ CyclicParams p) {
    extern __shared__ Square squares[];
    __shared__ u32 status;
    follow_last_kernel();
    for_each_element(p.source, p.size, squares, [](Scalar* staged, const Scalar* stored, bool exists) {
        copy_async(staged, stored, exists ? sizeof(Scalar) : 0);
    });
    close_copies();
    if (threadIdx.x == 0) status = 0;
    wait_for_copies<0>();
    __syncthreads();

    Scalar held[SQUARES];
    Real poison = 0;
#pragma unroll
    for (int i = 0; i < SQUARES; i++) held[i] = as_viewed(p.source, squares[i][threadIdx.x / EDGE][threadIdx.x % EDGE]), poison = poisoned(poison, held[i]);
    if (poison != 0) atomicMax(&status, NOT_FINITE);
    eliminate<0>(held, squares, p.size, status);

    for_each_element(p.factors, p.size, squares, [](const Scalar* staged, Scalar* stored, bool exists) {
        const Scalar element = *staged;
        if (exists) *stored = element;
    });
    // Cholesky has no swaps.
    if (threadIdx.x < 2) *p.info.at<u32>(blockIdx.x, 0, threadIdx.x) = threadIdx.x == 0 ? status : 0;
}
