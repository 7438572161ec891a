// Solves with small factors: some of a permutation, Qᵀ, two substitutions and Q, in one launch.
//
// A thread group takes one matrix and `quads` quads of right-hand sides. A thread keeps one row of one quad in
// registers. Each step of a substitution, one row is finished and passed to the rest through shared
// memory. The factors are read in place, through any strides, a few steps ahead of their use.
#include "panels/numbers.cuh"

using Quad = Four<Real>;

constexpr u32 TRANSPOSED = 2, UNIT = 4;
constexpr int AHEAD = 8;

struct Solver {
    const SolveParams& p;
    u32 matrix;
    int row;
    // This thread's quad of each row.
    Quad* shared;
    Quad x = {};

    INLINE Quad& passed(int index) const { return shared[index * p.quads]; }

    static INLINE void add(Quad& to, Real weight, Quad values) {
#pragma unroll
        for (int i = 0; i < 4; i++) to[i] += weight * values[i];
    }

    // Solves the first n rows of `values`, and leaves them in shared memory too, in the order of the steps.
    INLINE void substitute(const Operand& triangle, u32 code, bool is_lower, Quad& values) const {
        const int n = p.n, position = row >= n ? -1 : is_lower ? row : n - 1 - row;
        const i64 down = code & TRANSPOSED ? triangle.col_stride : triangle.row_stride;
        const i64 along = code & TRANSPOSED ? triangle.row_stride : triangle.col_stride;
        const Real* entries = triangle.at<Real>(matrix, 0, 0) + row * down + (is_lower ? 0 : (n - 1) * along);
        const i64 stride = is_lower ? along : -along;
        Real next[AHEAD];
        auto fetch = [&](int first) {
#pragma unroll
            for (int i = 0; i < AHEAD; i++) next[i] = first + i < position ? entries[(first + i) * stride] : 0;
        };
        fetch(0);
        const Divisor divisor(code & UNIT || position < 0 ? Real(1) : entries[position * stride]);
        for (int first = 0; first < n; first += AHEAD) {
            Real weights[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) weights[i] = -next[i];
            fetch(first + AHEAD);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                if (first + i >= n) break;
                if (position == first + i) {
#pragma unroll
                    for (int j = 0; j < 4; j++) values[j] = code & UNIT ? values[j] : divisor.divide(values[j]);
                    passed(position) = values;
                }
                sync_thread_group(p.group_threads);
                if (position > first + i) add(values, weights[i], passed(first + i));
            }
        }
    }

    // `x −= V·T⁻¹·Vᵀ·x`, or with `T⁻ᵀ`.
    INLINE void reflect(bool transposed) {
        const Real* v = p.factors.at<Real>(matrix, 0, 0);
        passed(row) = x;
        sync_thread_group(p.group_threads);
        Quad sums = x;
        if (row < p.n) {
            // Neighbouring threads read neighbouring columns of one row.
#pragma unroll AHEAD
            for (int i = (row & ~31) + 1; i < p.m; i++) {
                if (i > row) add(sums, v[i * p.factors.row_stride + row], passed(i));
            }
        }
        sync_thread_group(p.group_threads);
        substitute(p.t_factors, transposed ? 1 : TRANSPOSED, transposed, sums);
        const int reaching = row < p.m ? min(row + 1, p.n) : 0;
#pragma unroll AHEAD
        for (int k = 0; k < reaching; k++) add(x, k == row ? Real(-1) : -v[row * p.factors.row_stride + k], passed(transposed ? k : p.n - 1 - k));
        sync_thread_group(p.group_threads);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) solve(const __grid_constant__ SolveParams p) {
    extern __shared__ Quad room[];
    follow_last_kernel();
    const u32 thread_rank = threadIdx.x % p.group_threads, quad = thread_rank % p.quads;
    const i64 thread_group = i64(blockIdx.x) * (blockDim.x / p.group_threads) + threadIdx.x / p.group_threads;
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    const bool is_spare = thread_group >= i64(p.batch) * p.across;
    const u32 matrix = is_spare ? p.batch - 1 : thread_group / p.across, col = (thread_group % p.across * p.quads + quad) * 4;
    Solver solver = {p, matrix, int(thread_rank / p.quads), room + threadIdx.x - thread_rank + quad};
    const int count = is_spare || col >= p.cols ? 0 : min(4u, p.cols - col);

    if (solver.row < p.b_rows && count > 0) {
        const int source = p.permutes ? *p.permutation.at<u32>(matrix, solver.row, 0) : solver.row;
        solver.x = load_four(p.b.at<Real>(matrix, source, col), p.b, count);
    }
#pragma unroll 1
    for (int stage = 0; stage < 4; stage++) {
        const u32 code = stage == 0 ? p.applies_qt : stage == 1 ? p.forward : stage == 2 ? p.backward : p.applies_q;
        if (code == 0) continue;
        if (stage == 0 || stage == 3) {
            solver.reflect(stage == 0);
        } else {
            solver.substitute(p.factors, code, stage == 1, solver.x);
            sync_thread_group(p.group_threads);
        }
    }
    if (solver.row >= p.x_rows || count == 0) return;
    const Real failed = not_a_number();
    if (p.info.format != ABSENT && *p.info.at<u32>(matrix, 0, 0) != 0) solver.x = {failed, failed, failed, failed};
    store_four(p.x.at<Real>(matrix, solver.row, col), p.x, count, solver.x);
}
