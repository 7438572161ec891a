// Solves with one large triangle and up to four right-hand sides, in one launch.
//
// A block takes 64 rows. It subtracts each earlier block's solution as soon as that arrives as a
// message, having fetched the triangle's tile while it waited, and then a warp for each right-hand side
// solves the 64×64 on the diagonal, with two rows to a lane. A cooperative launch keeps every block running.
// An upper triangle comes as a lower one, with negative strides.
#include "panels/mailbox.cuh"

constexpr int EDGE = 64, PARTS = THREADS / EDGE;
using Quad = Four<Scalar>;

// Every lane solves this many rows for itself, so that it waits for a shuffle only once for them all.
constexpr int ROUND = 8;

template <bool IS_UNIT> INLINE void solve_diagonal(const ChainParams& p, const Mailbox& mailbox, int top, const Scalar (*tile)[EDGE + 1], const Divisor* divisors, const Quad (&rest)[EDGE]) {
    const int side = threadIdx.x / 32, lane = threadIdx.x % 32;
    Scalar x = rest[lane][side], below = rest[lane + 32][side];
#pragma unroll 1
    for (int row = lane; row < EDGE; row += 32, x = below) {
        // `x` is spoilt once its row is solved, and `below` in the second turn.
        Scalar own = 0;
#pragma unroll
        for (int step = 0; step < 32; step += ROUND) {
            const int first = row - lane + step;
            Scalar solved[ROUND];
#pragma unroll
            for (int i = 0; i < ROUND; i++) solved[i] = shuffled(x, step + i);
#pragma unroll
            for (int i = 0; i < ROUND; i++) {
                if constexpr (!IS_UNIT) solved[i] = divisors[first + i].divide(solved[i]);
#pragma unroll
                for (int later = i + 1; later < ROUND; later++) solved[later] = fma(-tile[first + later][first + i], solved[i], solved[later]);
                x = fma(-tile[row][first + i], solved[i], x), below = fma(-tile[lane + 32][first + i], solved[i], below);
                if (lane == step + i) own = solved[i];
            }
        }
        mailbox.put(0, (top + row) * 4 + side, own);
        if (top + row < p.n) *p.x.at<Scalar>(0, top + row, side) = as_viewed(p.x, own);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) chain(const __grid_constant__ ChainParams p) {
    extern __shared__ Scalar diagonal[][EDGE + 1];
    __shared__ Quad solved[2][EDGE], rest[EDGE];
    alignas(16) __shared__ Divisor divisors[EDGE];
    static_assert(sizeof(Divisor) <= sizeof(Quad));
    follow_last_kernel();
    const Mailbox mailbox(p.mailbox, p.tag, 0, 0, 0);
    const int row = threadIdx.x / PARTS, part = threadIdx.x % PARTS;
    for (int top = blockIdx.x * EDGE; top < p.n; top += gridDim.x * EDGE) {
        const bool exists = top + row < p.n;
        const Scalar* const entries = p.triangle.at<Scalar>(0, min(top + row, p.n - 1), part);
        const i64 apart = PARTS * p.triangle.col_stride;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EDGE / PARTS; i++) {
            const int col = part + i * PARTS;
            diagonal[row][col] = exists && col + p.is_unit <= row ? as_viewed(p.triangle, entries[(top / PARTS + i) * apart]) : 0;
        }
        // This thread staged that element.
        if (part == row % PARTS) divisors[row] = Divisor(exists && !p.is_unit ? diagonal[row][row] : Scalar(1));
        const Scalar given = exists && part < p.cols ? as_viewed(p.x, *p.x.at<Scalar>(0, top + row, part)) : 0;
        Quad sums = {};
        for (int left = 0; left < top; left += EDGE) {
            Scalar held[EDGE / PARTS], arrived[1] = {};
#pragma unroll
            for (int i = 0; i < EDGE / PARTS; i++) held[i] = entries[(left / PARTS + i) * apart];
            if (part < p.cols) mailbox.get({(left + row) * 4 + part}, arrived);
            solved[left / EDGE % 2][row][part] = arrived[0];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < EDGE / PARTS; i++) {
                const Quad values = solved[left / EDGE % 2][part + i * PARTS];
#pragma unroll
                for (int side = 0; side < 4; side++) sums[side] = fma(as_viewed(p.triangle, held[i]), values[side], sums[side]);
            }
        }
#pragma unroll
        for (int side = 0; side < 4; side++) {
            sums[side] += shuffled_xor(sums[side], 1);
            sums[side] += shuffled_xor(sums[side], 2);
            if (side == part) rest[row][side] = exists ? given - sums[side] : 0;
        }
        __syncthreads();
        if (threadIdx.x / 32 >= p.cols) continue;
        if (p.is_unit) solve_diagonal<true>(p, mailbox, top, diagonal, divisors, rest);
        else solve_diagonal<false>(p, mailbox, top, diagonal, divisors, rest);
    }
}
