// Rotary position embedding, in any strides and formats. A thread takes an element, and reads its partner too.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) rope(const __grid_constant__ RopeParams p) {
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    follow_last_kernel();
    if (index >= p.len) return;
    const u32 col = index % p.cols, row = index / p.cols % p.rows, matrix = index / p.cols / p.rows;
    auto element = [&](const Operand& from, u32 col) { return with_element<f32>(from, matrix, row, col, [](auto* own) { return widen(*own); }); };
    f32 value = element(p.x, col);
    if (col < 2 * p.pairs) {
        const bool is_second = p.is_interleaved ? col % 2 == 1 : col >= p.pairs;
        const u32 apart = p.is_interleaved ? 1 : p.pairs, pair = p.is_interleaved ? col / 2 : col - is_second * p.pairs;
        const f32 partner = element(p.x, is_second ? col - apart : col + apart);
        value = value * element(p.cos, pair) + (is_second ? partner : -partner) * element(p.sin, pair);
    }
    with_element<f32>(p.out, matrix, row, col, [&]<class T>(T* own) { *own = Nearest<T>::of(value); });
}
