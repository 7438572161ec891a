// Solves with small factors in one launch. A thread group takes one matrix and `quads` quads of right-hand sides.
#include "panels/solver.cuh"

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
        const int source = p.permutation.format != ABSENT ? *p.permutation.at<u32>(matrix, solver.row, 0) : solver.row;
        solver.x = load_four(p.b.at<Scalar>(matrix, source, col), p.b, count);
#pragma unroll
        for (int i = 0; i < 4; i++) solver.x[i] = as_viewed(p.b, solver.x[i]);
    }
    solver.run(p.applies_qt, p.forward, p.backward, p.applies_q);
    if (solver.row >= p.x_rows || count == 0) return;
#pragma unroll
    for (int i = 0; i < 4; i++) solver.x[i] = as_viewed(p.x, solver.x[i]);
    // Both parts of a complex number become NaN.
    const Scalar failed = Scalar(1) * not_a_number();
    if (p.info.format != ABSENT && *p.info.at<u32>(matrix, 0, 0) != 0) solver.x = {failed, failed, failed, failed};
    store_four(p.x.at<Scalar>(matrix, solver.row, col), p.x, count, solver.x);
}
