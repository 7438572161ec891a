// The steps of a factorization that only move or test elements, in any strides. A block takes a patch
// as in `copy.cu`, and a thread takes four columns that are `lanes` apart.
#include "factor/numbers.cuh"

enum Task : u32 { BAND, ROW_NUMBERS, NAN_IF_FAILED, CHECK_FINITE, GATHER, CHECKED_BAND };

extern "C" __global__ void __launch_bounds__(THREADS) elementwise(const __grid_constant__ ElementwiseParams p) {
    follow_last_kernel();
    const u32 across = (p.cols + 4 * p.lanes - 1) / (4 * p.lanes);
    const u32 left = blockIdx.x % across * 4 * p.lanes + threadIdx.x % p.lanes;
    const i64 line = i64(blockIdx.x / across) * (THREADS / p.lanes) + threadIdx.x / p.lanes;
    if (line >= i64(p.batch) * p.rows) return;
    const u32 matrix = p.batch == 1 ? 0 : line >> 32 == 0 ? u32(line) / p.rows : line / p.rows, row = line - i64(matrix) * p.rows;
    if (p.task == NAN_IF_FAILED && *p.guide.at<u32>(matrix, 0, 0) == 0) return;
    const u32 source = p.task == GATHER ? decode_row(*p.guide.at<Real>(matrix, row, 0)) : row;
    const Real otherwise = p.task == NAN_IF_FAILED ? not_a_number() : p.task == ROW_NUMBERS ? encode_row(p.first + row) : 0;

    const Real* const from = p.from.at<Real>(matrix, source, 0);
    Real* const to = p.to.at<Real>(matrix, row, 0);
    const u32 begin = min(max(row + p.lowest, 0ll), i64(p.cols)), end = p.from.format == ABSENT ? 0 : min(max(row + p.highest + 1, 0ll), i64(p.cols));

    Real values[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 col = left + i * p.lanes;
        values[i] = col >= begin && col < end ? from[col * p.from.col_stride] : i64(col) - row == p.ones ? 1 : otherwise;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 col = left + i * p.lanes;
        if ((p.task == CHECK_FINITE || p.task == CHECKED_BAND) && !isfinite(values[i])) *p.guide.at<u32>(matrix, 0, 0) = NOT_FINITE;
        if (p.task == CHECKED_BAND ? col >= begin && col < end : p.task != CHECK_FINITE && col < p.cols) to[col * p.to.col_stride] = values[i];
    }
}
