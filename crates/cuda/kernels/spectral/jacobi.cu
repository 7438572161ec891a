// Jacobi's method for whole small matrices, as `JacobiOp` describes it.
//
// A block is one warp, and holds as many matrices as fit it in shared memory. Each column of W is followed by that of V,
// both in packs. A thread takes one pair of columns in each round of a tournament, so a round needs no reduction and
// one barrier. An odd number of columns is padded with zeros, which are never rotated. The matrices take turns, both among
// the threads and in memory, so that neighbouring threads use other banks.
#include "panels/reflector.cuh"

INLINE Real dot(Pack a, Pack b, Real sum) {
#pragma unroll
    for (int i = 0; i < PACK; i++) sum = fma(a[i], b[i], sum);
    return sum;
}

// Says whether the pair was far from done.
INLINE bool rotate(const JacobiParams& p, Pack* first, Pack* second, Real tolerance) {
    const int height = (p.rows + PACK - 1) / PACK, packs = height + (p.cols + PACK - 1) / PACK;
    Real pp = 0, pq = 0, qp = 0, qq = 0;
#pragma unroll 2
    for (int i = 0; i < height; i++) {
        const Pack wp = first[i], wq = second[i];
        const Pack vp = p.is_symmetric ? first[height + i] : wp, vq = p.is_symmetric ? second[height + i] : wq;
        pp = dot(vp, wp, pp), pq = dot(vp, wq, pq), qp = dot(vq, wp, qp), qq = dot(vq, wq, qq);
    }
    const Real limit = 2 * tolerance * (p.is_symmetric ? Real(1) : fmax(Real(sqrtf(fmax(pp, qq))), tolerance));
    const Real twice = pq + qp, difference = qq - pp;
    if (!(fabs(twice) > limit)) return false;
    const Real tangent = (difference < 0 ? -twice : twice) / (fabs(difference) + sqrt(fma(difference, difference, twice * twice)));
    // In Rutishauser's form, a small rotation has a small error.
    const Real cosine = rsqrt(fma(tangent, tangent, Real(1))), sine = tangent * cosine, half_tangent = sine / (1 + cosine);
#pragma unroll 4
    for (int i = 0; i < packs; i++) {
        Pack x = first[i], y = second[i], new_x, new_y;
#pragma unroll
        for (int j = 0; j < PACK; j++) {
            new_x[j] = fma(-sine, fma(half_tangent, x[j], y[j]), x[j]);
            new_y[j] = fma(sine, fma(-half_tangent, y[j], x[j]), y[j]);
        }
        first[i] = new_x, second[i] = new_y;
    }
    return fabs(twice) > 4 * limit;
}

extern "C" __global__ void __launch_bounds__(THREADS) jacobi(const __grid_constant__ JacobiParams p) {
    extern __shared__ Pack room[];
    __shared__ Real keys[2 * THREADS];
    follow_last_kernel();
    const int player = threadIdx.x / p.matrices, own_matrix = threadIdx.x % p.matrices, even = 2 * p.pairs, height = (p.rows + PACK - 1) / PACK;
    const i64 matrix = i64(blockIdx.x) * p.matrices + own_matrix;
    const bool exists = player < p.pairs && matrix < p.batch;
    const u32 all = __ballot_sync(WHOLE_WARP, exists), own_threads = __match_any_sync(WHOLE_WARP, own_matrix);
    if (!exists) return;
    const u32 has_info = p.info.format != ABSENT, earlier = has_info ? *p.info.at<u32>(matrix, 0, 0) : 0;
    Pack* const columns = room + own_matrix * p.pitch;
    const int apart = p.matrices * p.pitch;
    Real* const own_keys = keys + own_matrix * even;
    auto column = [&](int col) { return reinterpret_cast<Real*>(columns + col * apart); };
    // Calls `use` with the number that each of the matrix's threads gives.
    auto gather = [&](Real own, auto use) {
        own_keys[player] = own;
        __syncwarp(all);
        for (int other = 0; other < p.pairs; other++) use(own_keys[other]);
        __syncwarp(all);
    };

    Real largest = TINY, squares = 0, norm = 0;
    for (int col = player; col < even; col += p.pairs) {
#pragma unroll 4
        for (int row = 0; row < PACK * p.pitch; row++) {
            const bool is_mirrored = p.is_symmetric && col > row, is_given = row < p.rows && col < p.cols && earlier == 0;
            const Real value = is_given ? *p.source.at<Real>(matrix, is_mirrored ? col : row, is_mirrored ? row : col) : 0;
            column(col)[row] = col < p.cols && row == PACK * height + col ? 1 : value;
            largest = fmax(largest, fabs(value));
        }
    }
    gather(largest, [&](Real other) { largest = fmax(largest, other); });
    const Real scale = inverse_power_of_two(fmin(largest, HUGE));
    for (int col = player; col < even; col += p.pairs) {
        for (int row = 0; row < p.rows; row++) column(col)[row] *= scale, squares = fma(column(col)[row], column(col)[row], squares);
    }
    gather(squares, [&](Real other) { norm += other; });

    const Real tolerance = sqrt(norm) * (EPSILON / 2);
    bool is_open = true;
    for (int sweep = 0; sweep < MOST_SWEEPS && __any_sync(all, is_open); sweep++) {
        bool was_far = false;
        for (int round = 0; round < even - 1; round++) {
            auto wrapped = [&](int col) { return col >= even - 1 ? col - (even - 1) : col; };
            const int first = wrapped(round + player), second = player == 0 ? even - 1 : wrapped(round + even - 1 - player);
            if (is_open) was_far |= rotate(p, columns + first * apart, columns + second * apart, tolerance);
            __syncwarp(all);
        }
        is_open = __ballot_sync(all, was_far) & own_threads;
    }

    bool overflows = false;
    for (int col = player; col < p.cols; col += p.pairs) {
        const Pack* const own = columns + col * apart;
        Real sum = 0;
        for (int i = 0; i < height; i++) sum = dot(own[p.is_symmetric ? height + i : i], own[i], sum);
        own_keys[col] = (p.is_symmetric ? sum : sqrt(sum)) / scale;
        overflows |= own_keys[col] * 0 != 0;
    }
    __syncwarp(all);
    const u32 status = max(earlier, __ballot_sync(all, overflows) & own_threads ? NOT_FINITE : is_open ? NO_CONVERGENCE : 0);
    if (has_info && player == 0) *p.info.at<u32>(matrix, 0, 0) = status;
    auto result = [&](Real value) { return status == 0 ? value : not_a_number(); };
    for (int col = player; col < p.cols; col += p.pairs) {
        const Real key = own_keys[col];
        int place = 0;
        for (int other = 0; other < p.cols; other++) {
            const Real theirs = own_keys[other];
            place += status != 0 || theirs == key ? other < col : p.is_symmetric ? theirs < key : theirs > key;
        }
        *p.values.at<Real>(matrix, 0, place) = result(key);
        for (int row = 0; row < p.rows && p.images.format != ABSENT; row++) *p.images.at<Real>(matrix, row, place) = result(column(col)[row]);
        for (int row = 0; row < p.cols && p.vectors.format != ABSENT; row++) *p.vectors.at<Real>(matrix, row, place) = result(column(col)[PACK * height + row]);
    }
}
