// Gathers rows by their indices, and keeps their bits. A block takes a patch as in `copy.cu`, and a thread four columns.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) gather(const __grid_constant__ GatherParams p) {
    follow_last_kernel();
    const u32 across = (p.cols + 4 * p.lanes - 1) / (4 * p.lanes);
    const u32 col = (blockIdx.x % across * p.lanes + threadIdx.x % p.lanes) * 4;
    const i64 batch_row = i64(blockIdx.x / across) * (THREADS / p.lanes) + threadIdx.x / p.lanes;
    if (col >= p.cols || batch_row >= i64(p.batch) * p.rows) return;
    const u32 matrix = p.batch == 1 ? 0 : batch_row / p.rows, row = batch_row - i64(matrix) * p.rows;
    const u32 source = *p.indices.at<u32>(matrix, row, 0), count = min(4u, p.cols - col);

    auto move = [&]<class Bits>(Bits ones) {
        Four<Bits> quad = {ones, ones, ones, ones};
        if (source < p.table_rows) quad = load_four(p.table.at<Bits>(matrix, source, col), p.table, count);
        store_four(p.out.at<Bits>(matrix, row, col), p.out, count, quad);
    };
    p.element_bytes == 2 ? move(u16(~0u)) : p.element_bytes == 4 ? move(~0u) : move(~0ull);
}
