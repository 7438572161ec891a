// Attention on ordinary cores, for ROWS packed rows. K and V hold STORED, in rows of whole, aligned quads.
//
// A block takes THREADS keys at a time. First each thread scores one key against every row. Then `lanes` neighbouring
// threads share a value, a quad each, and such thread groups take the keys in turn.
#include "layers/attention.cuh"

using Stored = Four<STORED>;

INLINE Quad widened(Stored held) { return {widen(held[0]), widen(held[1]), widen(held[2]), widen(held[3])}; }

extern "C" __global__ void __launch_bounds__(THREADS) attention(const __grid_constant__ AttentionParams p) {
    __shared__ Quad queries[MOST_WIDTH / 4][ROWS], weights[THREADS][ROWS / 4], gathered[THREADS];
    __shared__ f32 of_warps[THREADS / 32][ROWS];
    const Task task(p.shape, ROWS);
    const int thread = threadIdx.x, quads = p.shape.width / 4, lanes = p.shape.lanes, lane = thread & (lanes - 1);
    const int own_quad = min(lane, int(p.shape.value_width / 4 - 1)), turn = thread / lanes, turns = THREADS / lanes;
    follow_last_kernel();
    for (int i = thread; i < quads * ROWS; i += THREADS) queries[i / ROWS][i % ROWS] = load<f32>(p.q, task.head(i % ROWS), task.query(i % ROWS), i / ROWS * 4, 4);
    __syncthreads();

    Quad sums[ROWS] = {};
    f32 largest[ROWS], totals[ROWS] = {};
#pragma unroll
    for (int row = 0; row < ROWS; row++) largest[row] = FLOOR;
#pragma unroll 1
    for (int first = task.begin; first < task.end; first += THREADS) {
        const int key = min(first + thread, task.end - 1);
        const Stored* const k = reinterpret_cast<const Stored*>(p.k.at<STORED>(task.head(0), key, 0));
        f32 scores[ROWS] = {};
#pragma unroll(32 / ROWS)
        for (int quad = 0; quad < quads; quad++) {
            const Quad own = widened(k[quad]);
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const Quad q = queries[quad][row];
                scores[row] = fma(q[3], own[3], fma(q[2], own[2], fma(q[1], own[1], fma(q[0], own[0], scores[row]))));
            }
        }
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            scores[row] *= __uint_as_float(p.shape.scale);
            if (p.mask.format != ABSENT) scores[row] += mask_at(p.mask, task.head(row), task.query(row), key);
            if (!task.sees(task.query(row), first + thread)) scores[row] = hidden_score();
            f32 most = scores[row];
#pragma unroll
            for (int apart = 1; apart < 32; apart *= 2) most = fmaxf(most, __shfl_xor_sync(WHOLE_WARP, most, apart));
            if (thread % 32 == 0) of_warps[thread / 32][row] = most;
        }
        __syncthreads();
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            f32 most = largest[row];
#pragma unroll
            for (int warp = 0; warp < THREADS / 32; warp++) most = fmaxf(most, of_warps[warp][row]);
            const f32 shrink = decay(largest[row] - most), weight = decay(scores[row] - most);
            weights[thread][row / 4][row % 4] = weight, totals[row] = totals[row] * shrink + weight, largest[row] = most;
#pragma unroll
            for (int i = 0; i < 4; i++) sums[row][i] *= shrink;
        }
        __syncthreads();
        const STORED* const v = p.v.at<STORED>(task.head(0), first, 4 * own_quad);
#pragma unroll(32 / ROWS)
        for (int at = turn; at < min(THREADS, task.end - first); at += turns) {
            const Quad own = widened(*reinterpret_cast<const Stored*>(v + at * p.v.row_stride));
#pragma unroll
            for (int i = 0; i < 4 * ROWS; i++) sums[i / 4][i % 4] += weights[at][i / 16][i / 4 % 4] * own[i % 4];
        }
    }

#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        if (row >= task.count) break;
#pragma unroll
        for (int apart = 1; apart < 32; apart *= 2) totals[row] += __shfl_xor_sync(WHOLE_WARP, totals[row], apart);
        __syncthreads();
        gathered[thread] = sums[row];
        if (thread % 32 == 0) of_warps[thread / 32][0] = totals[row];
        __syncthreads();
        if (turn > 0) continue;
        f32 total = 0;
        for (int warp = 0; warp < THREADS / 32; warp++) total += of_warps[warp][0];
#pragma unroll 1
        for (int other = lanes + lane; other < THREADS; other += lanes) {
            for (int i = 0; i < 4; i++) sums[row][i] += gathered[other][i];
        }
        put(p, task.slice, task.head(row), task.query(row), 4 * lane, sums[row], largest[row], total);
    }
}
