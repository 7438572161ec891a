// Prepares the rows of A for `gemv.cu`. A thread takes four steps of k in any strides and format.
#include "common/operand.cuh"
#include "quant/prepare.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) prepare(const __grid_constant__ PrepareParams p) {
    follow_last_kernel();
    // A spare thread repeats the last group, for the shuffles' sake.
    const u32 index = (blockIdx.x * THREADS + threadIdx.x) / 8, count = p.batch * p.rows * p.groups, four = threadIdx.x % 8;
    const u32 flat_row = min(index, count - 1) / p.groups, group = min(index, count - 1) % p.groups;
    const Four<f32> values = load<f32>(p.a, flat_row / p.rows, flat_row % p.rows, 32 * group + 4 * four, 4);
    Four<u32>* const planes = reinterpret_cast<Four<u32>*>(p.prepared) + flat_row * (p.is_rounded ? 3 : 8) * p.groups;
    prepare_group(values, p.is_rounded, index >= count, planes + group, p.groups);
}
