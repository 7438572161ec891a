// Householder QR of the tiles of a tree, up to 256×64, in registers.
//
// A thread holds HELD rows of one column, so a step's dot products and its update read only the
// reflector from shared memory. Each warp works that out for itself from the step's column, which
// leaves two barriers to a step.
#include "factor/reflector.cuh"

struct Params {
    Operand source, factors, couplings;
    u32 rows, cols, lanes;
};

constexpr int ROWS = 256, HELD = 256 / sizeof(Real), GROUPS = ROWS / HELD, PACKS = HELD / PACK;
// The square root of ROWS.
constexpr Real HEADROOM = 16;

extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS) factor(const __grid_constant__ Params p) {
    __shared__ Pack published[ROWS / PACK], reflectors[THREADS / 32][PACKS], finished[GROUPS][PACKS];
    __shared__ Real partial[GROUPS][64];
    follow_last_kernel();
    const int lane = threadIdx.x % 32, col = threadIdx.x & (p.lanes - 1), group = threadIdx.x / p.lanes, top = group * HELD;
    const int rows = col < p.cols ? int(p.rows) - top : 0;
    const Real* const column = reinterpret_cast<Real*>(published);
    Pack* const reflector = reflectors[threadIdx.x / 32];
    Pack own[PACKS];
    const Real* from = p.source.at<Real>(blockIdx.x, top, col);
#pragma unroll
    for (int i = 0; i < HELD; i++, from += p.source.row_stride) own[i / PACK][i % PACK] = i < rows ? *from : 0;

#pragma unroll 1
    for (int step = 0; step < p.cols; step++) {
        if (col == step) {
#pragma unroll
            for (int pack = 0; pack < PACKS; pack++) published[top / PACK + pack] = own[pack];
        }
        __syncthreads();
        Real below[ROWS / 32], size = 0, squares = 0;
#pragma unroll
        for (int i = 0; i < ROWS / 32; i++) {
            below[i] = i >= 2 || 32 * i + lane >= step ? column[32 * i + lane] : 0;
            size = fmax(size, fabs(below[i]));
        }
        const Real scale = scale_for(magnitude(best_of_lanes(candidate(size, 0), 32)), HEADROOM);
#pragma unroll
        for (int i = 0; i < ROWS / 32; i++) squares = fma(below[i] * scale, below[i] * scale, squares);
#pragma unroll
        for (int apart = 1; apart < 32; apart *= 2) squares += __shfl_xor_sync(WHOLE_WARP, squares, apart);
        const Reflection reflection(column[step] * scale, squares);
        const bool has_step = col / 32 == step / 32;
#pragma unroll
        for (int i = lane; i < HELD; i += 32) {
            const Real old = column[top + i], tail = old * scale * reflection.inverse;
            reinterpret_cast<Real*>(reflector)[i] = top + i > step ? tail : top + i == step;
            if (has_step) reinterpret_cast<Real*>(finished[group])[i] = top + i > step ? tail : top + i == step ? reflection.diagonal * inverse_power_of_two(scale) : old;
        }
        __syncwarp();

        Pack sums = {};
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) {
            Pack values = reflector[pack];
#pragma unroll
            for (int i = 0; i < PACK; i++) sums[i] = fma(values[i], own[pack][i], sums[i]);
        }
#pragma unroll
        for (int i = 1; i < PACK; i++) sums[0] += sums[i];
        partial[group][col] = sums[0];
        __syncthreads();
        Real product = 0;
#pragma unroll
        for (int other = 0; other < GROUPS; other++) product += partial[other][col];
        if (group == 0 && col <= step) *p.couplings.at<Real>(blockIdx.x, step, col) = col == step ? reflection.inverse_tau : product;
        // An earlier column takes none of the reflector, and the step's own becomes `finished`.
        if ((col | 31) >= step) {
            const Real weight = col == step ? 1 : col > step ? -product / reflection.inverse_tau : 0;
            const Pack* const added = col == step ? finished[group] : reflector;
            if (col == step) {
#pragma unroll
                for (int pack = 0; pack < PACKS; pack++) own[pack] = {};
            }
#pragma unroll
            for (int pack = 0; pack < PACKS; pack++) {
                Pack values = added[pack];
#pragma unroll
                for (int i = 0; i < PACK; i++) own[pack][i] = fma(weight, values[i], own[pack][i]);
            }
        }
    }
    Real* to = p.factors.at<Real>(blockIdx.x, top, col);
#pragma unroll
    for (int i = 0; i < HELD; i++, to += p.factors.row_stride) {
        if (i < rows) *to = own[i / PACK][i % PACK];
    }
}
