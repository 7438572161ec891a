// Solves with one large triangle and up to four right-hand sides, in one launch.
//
// A block takes 64 rows. It subtracts each earlier block's solution as soon as that arrives as a
// message, having fetched the triangle's tile while it waited, and then a warp for each right-hand side
// solves the 64×64 on the diagonal by shuffles. A cooperative launch keeps every block running. An
// upper triangle comes as a lower one, with negative strides.
#include "panels/mailbox.cuh"

constexpr int EDGE = 64, PARTS = THREADS / EDGE;
using Quad = Four<Scalar>;

INLINE void solve_diagonal(const ChainParams& p, const Mailbox& mailbox, int top, const Scalar (*tile)[EDGE + 1], const Quad (&rest)[EDGE]) {
    const int side = threadIdx.x / 32, lane = threadIdx.x % 32;
    Scalar x[2] = {rest[lane][side], rest[lane + 32][side]};
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row = 32 * half + lane;
        const Divisor divisor(p.is_unit || top + row >= p.n ? Scalar(1) : tile[row][row]);
#pragma unroll 8
        for (int step = 0; step < 32; step++) {
            const Scalar solved = shuffled(p.is_unit ? x[half] : divisor.divide(x[half]), step);
            x[half] = lane > step ? fma(-tile[row][32 * half + step], solved, x[half]) : lane == step ? solved : x[half];
            if (half == 0) x[1] = fma(-tile[row + 32][step], solved, x[1]);
        }
        mailbox.put(0, (top + row) * 4 + side, x[half]);
        if (top + row < p.n) *p.x.at<Scalar>(0, top + row, side) = as_viewed(p.x, x[half]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) chain(const __grid_constant__ ChainParams p) {
    extern __shared__ Scalar diagonal[][EDGE + 1];
    __shared__ Quad solved[2][EDGE], rest[EDGE];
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
        if (threadIdx.x / 32 < p.cols) solve_diagonal(p, mailbox, top, diagonal, rest);
    }
}
