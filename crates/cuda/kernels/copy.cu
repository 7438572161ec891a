// Copies between views of one shape, in any strides, from FROM to TO. A thread takes four columns,
// and a block takes a patch `lanes` threads wide: a row's worth if the source runs along rows too,
// or a near square if it doesn't, so that both sides use whole cache lines.
#include "common/operand.cuh"

// Within a format, bits are kept.
INLINE TO convert(TO value) { return value; }
template <class From> INLINE TO convert(From value) { return Nearest<TO>::of(widen(value)); }

extern "C" __global__ void __launch_bounds__(THREADS) copy(const __grid_constant__ CopyParams p) {
    follow_last_kernel();
    const u32 across = (p.cols + 4 * p.lanes - 1) / (4 * p.lanes);
    const u32 col = (blockIdx.x % across * p.lanes + threadIdx.x % p.lanes) * 4;
    // Rows are counted through the whole batch.
    const i64 batch_row = i64(blockIdx.x / across) * (THREADS / p.lanes) + threadIdx.x / p.lanes;
    if (col >= p.cols || batch_row >= i64(p.batch) * p.rows) return;
    const u32 matrix = p.batch == 1 ? 0 : batch_row / p.rows, row = batch_row - i64(matrix) * p.rows;
    const int count = min(4u, p.cols - col);

    const Four<FROM> held = load_four(p.from.at<FROM>(matrix, row, col), p.from, count);
    store_four(p.to.at<TO>(matrix, row, col), p.to, count, {convert(held[0]), convert(held[1]), convert(held[2]), convert(held[3])});
}
