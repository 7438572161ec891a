// Householder QR, right-looking, of a panel of up to 32 columns in registers. A warp has 32 rows, and a lane one column.
//
// A step takes one round of dot products with its column, which gives the norm, what the reflector takes from each later
// column, and its entry of the T factor with each earlier one. The blocks of a tall panel add theirs up in a cluster, or
// through the mailbox. A lane's rows rotate by one each step, so the diagonal's row is always the first warp's first. It
// is written at once, and zeros take its place.
//
// Each column is scaled by a power of two, so that no square overflows. If the step's column has shrunk so far that its
// squares might vanish, the columns are scaled again and the round is repeated.
#include "panels/cluster.cuh"
#include "panels/mailbox.cuh"
#include "panels/reflector.cuh"

constexpr int ROWS = 32;
// Where the diagonal's row lies, after a row of sums for each warp, or for each block of a cluster.
constexpr int HEADS = 16;
// About what a column's largest element is scaled to.
constexpr Real SCALED = 0x1p40;
constexpr Real LEAST_SQUARES = 0x1p-24;

using Line = Scalar[32];

struct SharedStorage {
    Line of_warps[2][HEADS + 1], of_blocks[2][HEADS + 1];
    Pack step_column[THREADS / 32][ROWS / PACK];
    ClusterRounds cluster;
};

// For this lane's column.
struct Agreed {
    Scalar total, head;
};

struct Panel {
    const RowsParams& p;
    SharedStorage& smem;
    const u32 lane = threadIdx.x % 32, warp = uniform(threadIdx.x / 32), warps = blockDim.x / 32;
    const u32 matrix = blockIdx.x / p.tiles, block = blockIdx.x % p.tiles, top = (block * warps + warp) * ROWS;
    // This lane's element of the step's row, and of the T factor's.
    Scalar *finished = p.factors.at<Scalar>(matrix, 0, lane), *of_t = p.extra.at<Scalar>(matrix, 0, lane);
    u32 round = 0;
    Scalar held[ROWS];
    // Until the column's step, what SCALED stands for. From then on, what makes it the reflector.
    Scalar unit = SCALED;

    template <class Merge> INLINE Scalar merged(const Line* lines, u32 count, Merge merge) const {
        Scalar halves[2] = {};
#pragma unroll
        for (int i = 0; i < HEADS; i++) {
            if (i % 4 == 0 && i >= count) break;
            if (i < count) halves[i % 2] = merge(halves[i % 2], lines[i][lane]);
        }
        return merge(halves[0], halves[1]);
    }

    // Merges `own` over the whole column, in the same order in each warp. Merging a zero must change nothing.
    template <class Merge> INLINE Agreed agree(Scalar own, Merge merge) {
        Line *const of_warps = smem.of_warps[round % 2], *const of_blocks = smem.of_blocks[round % 2];
        of_warps[warp][lane] = own;
        if (top == 0) of_warps[HEADS][lane] = held[0];
        __syncthreads();
        const Line* lines = of_blocks;
        u32 count = p.tiles;
        if (p.tiles == 1) {
            lines = of_warps, count = warps;
        } else if (p.is_cluster) {
            const Scalar ours = warp < p.tiles ? merged(of_warps, warps, merge) : 0;
            for (u32 other = warp; other < p.tiles; other += warps) {
                smem.cluster.send(round, other, &of_blocks[block][lane], ours);
                if (block == 0) smem.cluster.send(round, other, &of_blocks[HEADS][lane], of_warps[HEADS][lane]);
            }
            smem.cluster.receive(round, (p.tiles + 1) * sizeof(Line));
        } else {
            const Mailbox mailbox(p.exchange, p.tag, matrix, p.tiles, round);
            // The last warp is the least likely to have a message to read.
            if (warp == warps - 1) mailbox.put(block, lane, merged(of_warps, warps, merge));
            if (top == 0) mailbox.put(p.tiles, lane, held[0]);
            Scalar ours = 0, got[2];
            for (u32 other = warp; other < p.tiles; other += warps) {
                mailbox.get({int(other * MESSAGE_LEN + lane), int((other == 0 ? p.tiles : other) * MESSAGE_LEN + lane)}, got);
                ours = merge(ours, got[0]);
                if (other == 0) of_blocks[HEADS][lane] = got[1];
            }
            of_blocks[warp][lane] = ours, count = min(warps, p.tiles);
            __syncthreads();
        }
        round++;
        return {merged(lines, count, merge), lines[HEADS][lane]};
    }

    INLINE void rescale(u32 step) {
        Real largest = 0;
#pragma unroll
        for (int i = 0; i < ROWS; i++) largest = fmax(largest, largest_part(held[i]));
        largest = real_part(agree(largest, [](Scalar a, Scalar b) { return Scalar(fmax(real_part(a), real_part(b))); }).total);
        const Real scale = lane < step ? 1 : scale_for(largest, 1 / SCALED);
#pragma unroll
        for (int i = 0; i < ROWS; i++) held[i] = held[i] * scale;
        unit = unit * inverse_power_of_two(scale);
    }

    // Each column's product with the step's, below the diagonal.
    INLINE Agreed dot_products(u32 step) {
        Pack* const column = smem.step_column[warp];
        __syncwarp();
        if (lane == step) {
#pragma unroll
            for (int pack = 0; pack < ROWS / PACK; pack++) {
                Pack values;
#pragma unroll
                for (int i = 0; i < PACK; i++) values[i] = pack + i == 0 && top == 0 ? 0 : held[pack * PACK + i];
                column[pack] = values;
            }
        }
        __syncwarp();
        Scalar sums[4] = {};
#pragma unroll
        for (int pack = 0; pack < ROWS / PACK; pack++) {
            Pack values = column[pack];
#pragma unroll
            for (int i = 0, row = pack * PACK; i < PACK; i++, row++) sums[row % 4] = fma(held[row], conjugate(values[i]), sums[row % 4]);
        }
        return agree((sums[0] + sums[1]) + (sums[2] + sums[3]), [](Scalar a, Scalar b) { return a + b; });
    }

    INLINE void reflect(u32 step, Agreed column, const Reflection& reflection) {
        const auto [diagonal, inverse, tau, inverse_tau] = reflection;
        const Scalar product = fma(column.total, conjugate(inverse), column.head), taken = product * tau;
        const Scalar weight = lane > step ? taken * inverse : 0;
        Scalar first;
#pragma unroll
        for (int pack = 0; pack < ROWS / PACK; pack++) {
            Pack values = smem.step_column[warp][pack];
#pragma unroll
            for (int i = 0, row = pack * PACK; i < PACK; i++, row++) (row == 0 ? first : held[max(row - 1, 0)]) = fma(-weight, values[i], held[row]);
        }
        held[ROWS - 1] = top == 0 ? 0 : first;
        // Every warp knows these, and the first has the most to do.
        if (block == 0 && warp == warps - 1 && lane < p.cols) {
            const Scalar of_r = (lane == step ? diagonal : column.head - taken) * (1 / SCALED);
            *finished = (lane < step ? column.head : of_r) * unit;
            if (lane <= step) *of_t = lane == step ? inverse_tau : product * unit;
            finished += p.factors.row_stride, of_t += p.extra.row_stride;
        }
        if (lane == step) unit = inverse;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) factor(const __grid_constant__ RowsParams p) {
    __shared__ SharedStorage smem;
    Panel panel = {p, smem};
    if (p.is_cluster) smem.cluster.start();
    follow_last_kernel();
    Scalar* const column = p.factors.at<Scalar>(panel.matrix, panel.top, panel.lane);
    const int rows = panel.lane < p.cols ? int(p.rows - panel.top) : 0;
#pragma unroll
    for (int i = 0; i < ROWS; i++) panel.held[i] = i < rows ? column[i * p.factors.row_stride] : 0;
    bool needs_scaling = true;
#pragma unroll 1
    for (u32 step = 0; step < p.cols;) {
        if (needs_scaling) panel.rescale(step);
        const Agreed agreed = panel.dot_products(step);
        const Scalar head = shuffled(agreed.head, step);
        const Real squares = plus_square(shuffled(real_part(agreed.total), step), head);
        needs_scaling = !needs_scaling && squares < LEAST_SQUARES;
        if (!needs_scaling) panel.reflect(step++, agreed, Reflection(head, squares));
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        const int row = (i + p.cols) % ROWS;
        if (row < rows && panel.top + row >= p.cols) column[row * p.factors.row_stride] = panel.held[i] * panel.unit;
    }
}
