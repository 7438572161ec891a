// Householder QR of the tiles of a tree, up to 256×64, in registers.
//
// A warp holds four neighbouring columns, and a lane every 32nd row of them, so a step's dot products
// stay within warps. The warp that has the step's column makes the reflector, and passes it to the rest
// through shared memory, with one barrier to a step.
#include "factor/reflector.cuh"

struct Params {
    Operand source, factors, couplings;
    u32 rows, cols;
};

constexpr int ROWS = 256, HELD = ROWS / 32, PACKS = HELD / PACK;
// The square root of ROWS.
constexpr Real HEADROOM = 16;

// With zeros above the diagonal, and a one on it.
struct Reflector {
    Pack values[PACKS][32];
    Real tau, inverse_tau;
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

// Turns a warp's column into R's part and the reflector's tail. Only a lane's first two rows can be above the diagonal.
INLINE void reflect(Real (&column)[HELD], int step, Reflector& made) {
    const int lane = threadIdx.x % 32;
    const Real head = __shfl_sync(WHOLE_WARP, step < 32 ? column[0] : column[1], step % 32);
    Real below[HELD], squares[2] = {};
    u32 size = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        below[i] = i >= 2 || 32 * i + lane >= step ? column[i] : 0;
        size = max(size, leading_bits(below[i]));
    }
    const Real scale = scale_for(from_leading_bits(largest_in_warp(size)), HEADROOM);
#pragma unroll
    for (int i = 0; i < HELD; i++) below[i] *= scale, squares[i % 2] = fma(below[i], below[i], squares[i % 2]);
    squares[0] += squares[1];
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) squares[0] += __shfl_xor_sync(WHOLE_WARP, squares[0], apart);
    const Reflection reflection(head * scale, squares[0]);
    Pack values[PACKS];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const int row = 32 * i + lane;
        const Real tail = below[i] * reflection.inverse;
        values[i / PACK][i % PACK] = i >= 2 || row > step ? tail : row == step;
        column[i] = i >= 2 || row > step ? tail : row == step ? reflection.diagonal * inverse_power_of_two(scale) : column[i];
    }
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) made.values[pack][lane] = values[pack];
    if (lane == 0) made.tau = reflection.tau, made.inverse_tau = reflection.inverse_tau;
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

extern "C" __global__ void __launch_bounds__(THREADS, 8 / sizeof(Real)) factor(const __grid_constant__ Params p) {
    __shared__ Reflector reflectors[2];
    follow_last_kernel();
    const int lane = threadIdx.x % 32, left = threadIdx.x / 32 * 4, count = min(4, int(p.cols) - left);
    Real own[4][HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const Four<Real> row = load_four(p.source.at<Real>(blockIdx.x, min(32 * i + lane, p.rows - 1), left), p.source, count);
#pragma unroll
        for (int col = 0; col < 4; col++) own[col][i] = 32 * i + lane < p.rows ? row[col] : 0;
    }

    Real* const couplings = p.couplings.at<Real>(blockIdx.x, 0, left + lane / 8);
#pragma unroll 1
    for (int first = 0; first < p.cols; first += 4) {
#pragma unroll
        for (int turn = 0; turn < 4; turn++) {
            const int step = first + turn, col = left + lane / 8;
            if (step >= p.cols) break;
            Reflector& reflector = reflectors[turn % 2];
            if (first == left) reflect(own[turn], step, reflector);
            __syncthreads();
            Pack values[PACKS];
#pragma unroll
            for (int pack = 0; pack < PACKS; pack++) values[pack] = reflector.values[pack][lane];
            Real sums[4] = {};
#pragma unroll
            for (int i = 0; i < 4 * HELD; i++) sums[i % 4] = fma(values[i / 4 / PACK][i / 4 % PACK], own[i % 4][i / 4], sums[i % 4]);
            const Real product = add_up(sums), weight = -product * reflector.tau;
            if (lane % 8 == 0 && col <= step) couplings[step * u32(p.couplings.row_stride)] = col == step ? reflector.inverse_tau : product;
#pragma unroll
            for (int later = 0; later < 4; later++) {
                if (left + later <= step) continue;
                const Real taken = __shfl_sync(WHOLE_WARP, weight, 8 * later);
#pragma unroll
                for (int i = 0; i < HELD; i++) own[later][i] = fma(taken, values[i / PACK][i % PACK], own[later][i]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        if (32 * i + lane < p.rows) store_four(p.factors.at<Real>(blockIdx.x, 32 * i + lane, left), p.factors, count, {own[0][i], own[1][i], own[2][i], own[3][i]});
    }
}
