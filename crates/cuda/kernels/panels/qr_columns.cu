// Householder QR of the tiles of a tree, up to 256×64, in registers.
//
// A warp holds four neighbouring columns, and a lane every 32nd row of them, so a step's dot products
// stay within warps. The warp that has the step's column makes the reflector, and passes it to the rest
// through shared memory, with one barrier to a step. It makes its next reflector while the rest apply this one.
#include "panels/reflector.cuh"

constexpr int ROWS = 256, HELD = ROWS / 32, PACKS = HELD / PACK;
// The square root of ROWS.
constexpr Real HEADROOM = 16;

// With zeros above the diagonal, and a one on it.
struct Reflector {
    Pack values[PACKS][32];
    Real tau;
};

// The word of a magnitude that holds its exponent, which is all that a scale depends on.
INLINE u32 leading_bits(Real value) { return (IS_F32 ? __float_as_uint(value) : __double2hiint(value)) & 0x7fffffff; }
INLINE Real from_leading_bits(u32 bits) { return IS_F32 ? Real(__uint_as_float(bits)) : Real(__hiloint2double(bits, 0)); }

INLINE u32 largest_in_warp(u32 value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(WHOLE_WARP, value);
#else
    for (int apart = 1; apart < 32; apart *= 2) value = max(value, __shfl_xor_sync(WHOLE_WARP, value, apart));
    return value;
#endif
}

// Adds four numbers up over the warp. Lane `i` gets total `i / 8`, since each of the first two rounds gives half of them away.
INLINE Real add_up(const Real (&sums)[4]) {
    const int lane = threadIdx.x % 32;
    auto trade = [&](Real low, Real high, int apart) {
        return (lane & apart ? high : low) + __shfl_xor_sync(WHOLE_WARP, lane & apart ? low : high, apart);
    };
    Real total = trade(trade(sums[0], sums[2], 16), trade(sums[1], sums[3], 16), 8);
#pragma unroll
    for (int apart = 4; apart > 0; apart /= 2) total += __shfl_xor_sync(WHOLE_WARP, total, apart);
    return total;
}

// Unlike `__syncthreads`, warps may reach it from different places.
INLINE void hand_over() { asm volatile("barrier.sync 0;" ::: "memory"); }

// Turns the warp's column `turn` into R's part and the reflector's tail, and reflects its later columns. The dot
// products are with the column as it is, so that they needn't wait for its norm. Only a lane's first two
// rows can be above the diagonal.
INLINE void reflect(Real (&own)[4][HELD], int first, int turn, Reflector& made, Real* t_factors) {
    const int lane = threadIdx.x % 32, step = first + turn;
    Real heads[4], below[HELD], sums[4] = {};
#pragma unroll
    for (int col = 0; col < 4; col++) heads[col] = __shfl_sync(WHOLE_WARP, step < 32 ? own[col][0] : own[col][1], step % 32);
    u32 size = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        below[i] = i >= 2 || 32 * i + lane > step ? own[turn][i] : 0;
        size = max(size, leading_bits(below[i]));
    }
    const Real scale = scale_for(from_leading_bits(max(largest_in_warp(size), leading_bits(heads[turn]))), HEADROOM), head = heads[turn] * scale;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        below[i] *= scale;
#pragma unroll
        for (int col = 0; col < 4; col++) sums[col] = fma(below[i], col == turn ? below[i] : own[col][i], sums[col]);
    }
    const Real total = add_up(sums);
#pragma unroll
    for (int col = 0; col < 4; col++) sums[col] = __shfl_sync(WHOLE_WARP, total, 8 * col);
    const Reflection reflection(head, fma(head, head, sums[turn]));
    Pack values[PACKS];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const int row = 32 * i + lane;
        const Real tail = below[i] * reflection.inverse;
        values[i / PACK][i % PACK] = i >= 2 || row != step ? tail : 1;
        own[turn][i] = i >= 2 || row > step ? tail : row == step ? reflection.diagonal * inverse_power_of_two(scale) : own[turn][i];
    }
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) made.values[pack][lane] = values[pack];
    if (lane == 0) made.tau = reflection.tau;
    hand_over();
#pragma unroll
    for (int col = 0; col < 4; col++) {
        const Real product = fma(sums[col], reflection.inverse, heads[col]);
        if (col <= turn && lane == 0) t_factors[col] = col == turn ? reflection.inverse_tau : product;
#pragma unroll
        for (int i = 0; i < HELD && col > turn; i++) own[col][i] = fma(-product * reflection.tau, values[i / PACK][i % PACK], own[col][i]);
    }
}

// Applies another warp's reflector. Columns that `are_done` only keep their dot products with it.
INLINE void apply(Real (&own)[4][HELD], const Reflector& reflector, bool are_done, Real* t_factors) {
    const int lane = threadIdx.x % 32;
    Pack values[PACKS];
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) values[pack] = reflector.values[pack][lane];
    Real sums[4] = {};
#pragma unroll
    for (int i = 0; i < 4 * HELD; i++) sums[i % 4] = fma(values[i / 4 / PACK][i / 4 % PACK], own[i % 4][i / 4], sums[i % 4]);
    const Real tau = reflector.tau, product = add_up(sums);
    if (are_done) {
        if (lane % 8 == 0) t_factors[lane / 8] = product;
        return;
    }
#pragma unroll
    for (int col = 0; col < 4; col++) {
        const Real taken = __shfl_sync(WHOLE_WARP, -product * tau, 8 * col);
#pragma unroll
        for (int i = 0; i < HELD; i++) own[col][i] = fma(taken, values[i / PACK][i % PACK], own[col][i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 8 / sizeof(Real)) factor(const __grid_constant__ ColumnsParams p) {
    __shared__ Reflector reflectors[2];
    follow_last_kernel();
    // The shuffle tells the compiler that a warp stays together.
    const int lane = threadIdx.x % 32, left = __shfl_sync(WHOLE_WARP, threadIdx.x / 32 * 4, 0), count = min(4, int(p.cols) - left);
    Real own[4][HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const Four<Real> row = load_four(p.source.at<Real>(blockIdx.x, min(32 * i + lane, p.rows - 1), left), p.source, count);
#pragma unroll
        for (int col = 0; col < 4; col++) own[col][i] = 32 * i + lane < p.rows ? row[col] : 0;
    }

    Real* t_factors = p.t_factors.at<Real>(blockIdx.x, 0, left);
    auto follow = [&](u32 begin, u32 end, bool are_done) {
#pragma unroll 1
        for (u32 step = begin; step < end; step++, t_factors += p.t_factors.row_stride) {
            hand_over();
            apply(own, reflectors[step % 2], are_done, t_factors);
        }
    };
    follow(0, left, false);
#pragma unroll
    for (int turn = 0; turn < 4; turn++, t_factors += p.t_factors.row_stride) {
        if (turn < count) reflect(own, left, turn, reflectors[turn % 2], t_factors);
    }
    follow(left + 4, p.cols, true);
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        if (32 * i + lane < p.rows) store_four(p.factors.at<Real>(blockIdx.x, 32 * i + lane, left), p.factors, count, {own[0][i], own[1][i], own[2][i], own[3][i]});
    }
}
