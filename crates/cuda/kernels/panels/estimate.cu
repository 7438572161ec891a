// The condition estimates of `algorithms/estimate.rs`, for small factors, in one launch.
//
// A thread group takes one matrix, with a thread for each row, whose quad holds the four probes. Round 0 is the
// normwise estimate, and a warp or a block goes on to the other two only if one of its matrices needs them.
#include "panels/solver.cuh"

enum Method : u32 { LU, CHOLESKY, QR };
constexpr Real INSTABILITY = 8;

// Numbers with no pattern, of mean 0 and variance 1.
INLINE Four<Real> probes_of(u32 row) {
    Four<Real> probes;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        u32 bits = (4 * row + i + 1) * 0x2c1b3c6d;
        bits = (bits ^ bits >> 15) * 0x2c1b3c6d;
        probes[i] = int((bits ^ bits >> 15) * 0x297a2d39) * 0x1.bb67aep-31f;
    }
    return probes;
}

// About the root mean square from element `first` on, with no square to overflow.
INLINE Real size_of(Quad x, int first) {
    return ((first == 0 ? modulus(x[0]) : 0) + modulus(x[1]) + modulus(x[2]) + modulus(x[3])) * (Real(1.2) / (4 - first));
}

struct Totals {
    Real sum, most;
};

struct Estimator : Solver {
    // Over the rows of the triangle. A NaN counts as the largest.
    INLINE Totals totals(Real term, Real value) const {
        Totals all = {row < p.n ? term : 0, row >= p.n ? 0 : value < HUGE ? value : HUGE};
        for (int apart = min(p.group_threads, 32) / 2; apart > 0; apart /= 2) {
            all.sum += __shfl_xor_sync(WHOLE_WARP, all.sum, apart);
            all.most = fmax(all.most, __shfl_xor_sync(WHOLE_WARP, all.most, apart));
        }
        if (p.group_threads <= 32) return all;
        passed(row) = {all.sum, all.most};
        __syncthreads();
        all = {};
        for (int first = 0; first < p.group_threads; first += 32) all = {all.sum + real_part(passed(first)[0]), fmax(all.most, real_part(passed(first)[1]))};
        __syncthreads();
        return all;
    }

    // This thread's row of a triangle, with each column times that thread's `weight`: its sum, or else its norm.
    // Squares are measured against the diagonal's, so only those of a hopeless row overflow.
    template <bool IS_NORM> INLINE Scalar reduce_row(u32 code, bool is_lower, Scalar weight) const {
        Scalar* const weights = reinterpret_cast<Scalar*>(shared);
        weights[row] = weight;
        sync_thread_group(p.group_threads);
        Scalar total = 0;
        if (row < p.n) {
            const i64 down = code & TRANSPOSED ? 1 : p.factors.row_stride, along = code & TRANSPOSED ? p.factors.row_stride : 1;
            const Scalar* const entries = p.factors.at<Scalar>(matrix, 0, 0) + row * down;
            const Scalar diagonal = (code & UNIT ? Scalar(1) : entries[row * along]) * weight;
            const Real unit = fmax(modulus(diagonal), TINY), inverse = 1 / unit;
            auto add = [&](Scalar term) { total = IS_NORM ? plus_square(real_part(total), term * inverse) : total + term; };
            int col = is_lower ? 0 : row + 1;
            const int end = is_lower ? row : p.n;
            if (along == 1 && is_lower && p.factors.has_quads) {
                for (; col + 4 <= end; col += 4) {
                    const Quad quad = *reinterpret_cast<const Quad*>(entries + col);
#pragma unroll
                    for (int i = 0; i < 4; i++) add(quad[i] * weights[col + i]);
                }
            }
#pragma unroll 4
            for (; col < end; col++) add(entries[col * along] * weights[col]);
            total = IS_NORM ? unit * sqrt(1 + real_part(total)) : total + diagonal;
        }
        sync_thread_group(p.group_threads);
        return total;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) estimate(const __grid_constant__ EstimateParams q) {
    extern __shared__ Quad room[];
    const SolveParams& p = q.solve;
    follow_last_kernel();
    const int row = threadIdx.x % p.group_threads;
    const i64 thread_group = i64(blockIdx.x) * (blockDim.x / p.group_threads) + threadIdx.x / p.group_threads;
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    const u32 matrix = min(thread_group, i64(p.batch) - 1), status = *p.info.at<u32>(matrix, 0, 0);
    Estimator own = {{p, matrix, row, room + threadIdx.x - row}};
    const Four<Real> probes = probes_of(row);
    const bool is_cholesky = q.method == CHOLESKY;

    // Of L's rows for Cholesky, and otherwise of U's columns.
    const Real norm = real_part(own.reduce_row<true>(is_cholesky ? STORED : TRANSPOSED, true, 1));
    const Real pivot = is_cholesky ? Real(1) : fmax(own.totals(0, row < p.n ? largest_part(*p.factors.at<Scalar>(matrix, row, row)) : 0).most, TINY);
    const Real unknown = fmax(fmin(1 / pivot, Real(1)), Real(q.least_unknown)), known = fma(probes[0], Real(0.25), Real(1.5)) * unknown;
    Scalar weight = is_cholesky ? norm : pivot * unknown;
    Real normwise = 0, condition = 0, typical = 0;
#pragma unroll 1
    for (int round = 0; round < 3; round++) {
        // QR's known solution goes through Q in round 1, and comes back in round 2 beside three typical ones.
        const bool applies_q = q.method == QR && round == 1, applies_qt = q.method == QR && round == 2;
#pragma unroll
        for (int i = 0; i < 4; i++) own.x[i] = row >= (applies_qt ? p.m : p.n) ? 0 : i == 0 && (applies_q || applies_qt) ? weight : probes[i] * weight;
        own.run(applies_qt, p.forward, applies_q ? 0 : p.backward, applies_q);
        const Real size = size_of(own.x, applies_qt);
        if (round == 0) {
            const Real term = size * norm / (pivot * unknown);
            if (!is_cholesky) {
                const Totals all = own.totals(norm / pivot * (norm / pivot), size);
                normwise = sqrt(all.sum) * all.most / unknown;
                const bool doubts = status == 0 && !(normwise < q.normwise_limit);
                if (!(p.group_threads > 32 ? __syncthreads_or(doubts) : __any_sync(WHOLE_WARP, doubts))) break;
            }
            if (q.method != LU) condition = sqrt(own.totals(term * term, 0).sum);
            if (q.method != LU && p.t_factors.format == ABSENT) break;
            weight = own.reduce_row<false>(STORED, false, known);
            if (q.method == LU) weight = own.reduce_row<false>(UNIT, true, weight);
        } else if (applies_q) {
            weight = own.x[0];
        } else if (round == 1) {
            typical = size < unknown ? unknown : size;
            weight = own.reduce_row<true>(UNIT, true, own.reduce_row<true>(STORED, false, typical));
        } else {
            const Real ratio = applies_qt ? modulus(own.x[0] - known) / fmax(size * sqrtf(f32(p.m) / p.n), unknown) / EPSILON : size / typical;
            const Real fading = applies_qt ? Real(1) : fmin(16 * unknown / own.totals(0, typical).most, Real(1));
            const Real most = own.totals(0, ratio).most * fmax(INSTABILITY * fading, Real(1));
            condition = condition < most ? most : condition;
        }
    }
    if (row > 0 || thread_group >= p.batch) return;
    const bool is_sound = condition < q.condition_limit || (!is_cholesky && normwise < q.normwise_limit);
    *p.x.at<u32>(matrix, 0, 0) = max(status, is_sound ? 0 : u32(fminf(16 * log2f(condition), MOST_ILL_CONDITIONED)));
}
