// Prepares the rows of A for `gemv.cu`, as `gpu/quant.rs` in core describes. A thread takes four steps of
// k in any strides and format, so eight neighbours share a group.
#include "common/operand.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) prepare(const __grid_constant__ PrepareParams p) {
    follow_last_kernel();
    // A spare thread repeats the last group, for the shuffles' sake.
    const u32 index = (blockIdx.x * THREADS + threadIdx.x) / 8, count = p.batch * p.rows * p.groups, four = threadIdx.x % 8;
    const u32 flat_row = min(index, count - 1) / p.groups, group = min(index, count - 1) % p.groups;
    const Four<f32> values = load<f32>(p.a, flat_row / p.rows, flat_row % p.rows, 32 * group + 4 * four, 4);
    auto plane = [&](u32 plane) { return p.prepared + 4 * ((flat_row * (p.is_rounded ? 3 : 8) + plane) * p.groups + group); };
    if (!p.is_rounded) {
        if (index < count) *reinterpret_cast<Four<f32>*>(plane(four)) = values;
        return;
    }
    // As bits, sizes keep their order, with NaN on top. The floor keeps the inverse finite.
    u32 largest = __float_as_uint(0x1p-119f), codes = 0;
    for (int i = 0; i < 4; i++) largest = max(largest, __float_as_uint(values[i]) & 0x7fffffff);
    for (int apart = 1; apart < 8; apart *= 2) largest = max(largest, __shfl_xor_sync(WHOLE_WARP, largest, apart));
    const f32 scale = __uint_as_float(largest) / 127, inverse = 127 / __uint_as_float(largest);
    int sum = 0;
    for (int i = 0; i < 4; i++) {
        const int code = __float2int_rn(values[i] * inverse);
        codes |= (code & 0xff) << 8 * i, sum += code;
    }
    for (int apart = 1; apart < 4; apart *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, apart);
    const int other = __shfl_xor_sync(WHOLE_WARP, sum, 4);
    if (index >= count) return;
    plane(four / 4)[four % 4] = codes;
    if (four == 0) *reinterpret_cast<Four<f32>*>(plane(2)) = {scale, scale * sum, scale * other, scale * (sum + other)};
}
