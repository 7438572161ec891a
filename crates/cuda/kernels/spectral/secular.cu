// The roots of secular equations, as `SecularOp` describes them. `lanes` threads of a warp share each root's sums.
//
// A root is measured from its nearer pole, towards the pole on its other side. So its distance is positive, and the
// function, times the sign of that direction, rises through it.
#include "panels/numbers.cuh"

constexpr Real FAR = 1e30;

extern "C" __global__ void __launch_bounds__(THREADS) secular(const __grid_constant__ SecularParams p) {
    follow_last_kernel();
    const i64 number = (i64(blockIdx.x) * THREADS + threadIdx.x) / p.lanes, last = i64(p.batch) * p.size - 1;
    // Spare threads repeat the last root, for the shuffles' sake.
    const u32 matrix = min(number, last) / p.size, own = min(number, last) % p.size, lane = threadIdx.x % p.lanes;
    const Real *const values = p.poles.at<Real>(matrix, 0, 0), *const roots_of_weights = p.poles.at<Real>(matrix, 1, 0);
    const Real spacing = p.spacing, least_weight = p.least_weight;
    auto weight = [&](int k) { return fmax(roots_of_weights[k] * roots_of_weights[k], least_weight); };
    auto apart = [&](int k, int origin, Real origin_value) { return fma(Real(k - origin), spacing, values[k] - origin_value); };
    auto total = [&](Real sum) {
        for (int other = p.lanes / 2; other > 0; other /= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, other);
        return sum;
    };

    Real next_value = FAR, weights = 0, origin_value = values[own];
    int next = own, origin = own;
    // The poles of a distant cluster are the same distance away once that is rounded, so compare values.
    for (int k = lane; k < p.size; k += p.lanes) {
        if (apart(k, own, origin_value) > 0 && values[k] < next_value) next_value = values[k], next = k;
        weights += weight(k);
    }
    for (int other = p.lanes / 2; other > 0; other /= 2) {
        const Real their_value = __shfl_xor_sync(WHOLE_WARP, next_value, other);
        const int their_next = __shfl_xor_sync(WHOLE_WARP, next, other);
        if (their_value < next_value || (their_value == next_value && their_next < next)) next_value = their_value, next = their_next;
    }
    // The last root is within the sum of the weights.
    weights = total(weights);
    const Real gap = next == own ? Real(2.5) * weights : apart(next, own, origin_value);

    Real sign = 1, distance = gap / 2, low = 0, high = gap / 2;
    bool is_open = true;
    for (int iteration = 0; iteration < p.most_iterations && __any_sync(WHOLE_WARP, is_open); iteration++) {
        // For the poles behind the root and those ahead: their terms, and their slopes times the distance to the nearest.
        Real behind = 0, behind_slope = 0, ahead = 0, ahead_slope = 0;
        const int end = is_open ? p.size : 0;
#pragma unroll 4
        for (int k = lane; k < end; k += p.lanes) {
            const Real inverse = 1 / fma(apart(k, origin, origin_value), sign, -distance), term = weight(k) * inverse;
            behind += fmin(term, Real(0)), behind_slope = fma(fmin(term, Real(0)), distance * inverse, behind_slope);
            ahead += fmax(term, Real(0)), ahead_slope = fma(fmax(term, Real(0)), (gap - distance) * inverse, ahead_slope);
        }
        behind = total(behind), behind_slope = total(behind_slope), ahead = total(ahead), ahead_slope = total(ahead_slope);
        if (!is_open) continue;
        if (iteration == 0 && next != own && 1 + behind + ahead < 0) {
            const Real was_behind = behind, was_behind_slope = behind_slope;
            behind = -ahead, behind_slope = ahead_slope, ahead = -was_behind, ahead_slope = was_behind_slope;
            origin = next, origin_value = values[next], sign = -1;
        }
        const Real value = sign + behind + ahead;
        (value < 0 ? low : high) = distance;
        // The model is `c − α/x + β/(1 − x)`, where x is the distance over the gap. That may underflow, and a square overflow.
        const Real c = value + behind_slope - ahead_slope, x = distance / gap, alpha = behind_slope * x, beta = ahead_slope * (1 - x);
        const Real sum = c + alpha + beta, size = 1 + ahead - behind, unit = 1 / size, other = (c - alpha + beta) * unit;
        const Real root = sqrt(fma(other, other, 4 * (alpha * unit) * (beta * unit))) * size;
        const Real model = sum > 0 ? 2 * behind_slope * distance / (sum + root) : (sum - root) / (2 * c) * gap;
        is_open = !(fabs(value) < 4 * EPSILON * size || high - low < 4 * EPSILON * high);
        distance = model > low && model < high ? model : is_open ? (low + high) / 2 : distance;
    }
    if (lane > 0 || number > last) return;
    *p.roots.at<Real>(matrix, 0, own) = origin_value;
    *p.roots.at<Real>(matrix, 1, own) = origin * spacing;
    *p.roots.at<Real>(matrix, 2, own) = is_open ? not_a_number() : distance * sign;
}
