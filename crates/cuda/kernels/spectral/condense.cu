// A whole reduction to tridiagonal or bidiagonal form, as `CondenseOp` describes it, in shared memory.
//
// `tiles` blocks share a matrix, and each keeps every `tiles`th row, in packs. For a bidiagonal form it keeps those of
// the transpose too, so that every product is along rows. `lanes` threads share a row. In a step, a block passes over its
// rows once, to apply the last step's update and multiply by v. It publishes two numbers for each row: that product,
// and its element of the next column. Every block reads them all and makes the same reflector, so there is one exchange.
// A cooperative launch keeps the blocks running. Complex rows are kept conjugated, so that their products need no conjugate.
#include "spectral/messages.cuh"

// A sum over the block, beside one element that a thread leaves in `head`.
template <class T> struct alignas(16) Gathering {
    T of_warps[THREADS / 32];
    Scalar head;

    INLINE Pair with(T own) {
        of_warps[threadIdx.x / 32] = warp_total(own);
        __syncthreads();
        T sums[4] = {};
#pragma unroll
        for (int warp = 0; warp < THREADS / 32; warp++) sums[warp % 4] += of_warps[warp];
        return {(sums[0] + sums[1]) + (sums[2] + sums[3]), head};
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) condense(const __grid_constant__ CondenseParams p) {
    extern __shared__ Pack room[];
    __shared__ Gathering<Scalar> of_y;
    __shared__ Gathering<Real> of_row;
    if (threadIdx.x == 0) of_row = {}, of_y = {};
    follow_last_kernel();
    const int n = p.order, tiles = p.tiles, lanes = p.lanes, packs = (n + PACK - 1) / PACK, pitch = packs * PACK;
    const int matrix = blockIdx.x / tiles, tile = blockIdx.x % tiles, own_rows = (n - tile + tiles - 1) / tiles;
    const int last_row = tile + (own_rows - 1) * tiles, sides = p.is_symmetric ? 1 : 2, steps = sides * (n - 1) + 1;
    // The last few y and v, newest first. A symmetric matrix doesn't keep the oldest.
    Scalar* const vectors = reinterpret_cast<Scalar*>(room);
    Scalar *y[3] = {vectors, vectors + pitch, vectors + 5 * pitch}, *v[4] = {vectors + 2 * pitch, vectors + 3 * pitch, vectors + 4 * pitch, vectors + 6 * pitch};
    Scalar* const rows = vectors + (3 + 2 * sides) * pitch;
    for (int place = threadIdx.x; vectors + place < rows; place += blockDim.x) vectors[place] = 0;
    for (int side = 0; side < sides; side++) {
#pragma unroll 4
        for (int place = threadIdx.x; place < own_rows * pitch; place += blockDim.x) {
            const int row = tile + place / pitch * tiles, col = place % pitch;
            rows[side * p.tile_rows * pitch + place] = col < n ? conjugate(*p.matrix.at<Scalar>(matrix, side ? col : row, side ? row : col)) : 0;
        }
    }
    __syncthreads();

    Scalar *const scalars = p.scalars.at<Scalar>(matrix, 0, 0), *const reflectors = p.reflectors.format == ABSENT ? nullptr : p.reflectors.at<Scalar>(matrix, 0, 0), tau = 0;
    for (int step = 0, first_own = 0; step < steps; step++) {
        const int at = p.is_symmetric ? step : step / 2, first = p.is_symmetric ? step + 1 : (step + 1) / 2;
        const int start = p.is_symmetric ? at : first, side = step & (sides - 1);
        const Messages messages(p.messages, matrix, n, step);
        first_own += tile + first_own * tiles < start;
        Scalar *const older_y = p.is_symmetric ? y[1] : y[2], *const older_v = p.is_symmetric ? v[2] : v[3];
        const int lane = threadIdx.x & (lanes - 1), together = blockDim.x / lanes;
        // The bounds are the same for a whole warp, which shuffles.
        for (int of_warp = first_own + threadIdx.x / 32 * (32 / lanes); of_warp < own_rows; of_warp += together) {
            const int own = of_warp + threadIdx.x % 32 / lanes, row = min(tile + own * tiles, n - 1);
            Pack* const elements = reinterpret_cast<Pack*>(rows + (side * p.tile_rows + own) * pitch);
            const Scalar times_y = -conjugate_if(!p.is_symmetric, v[2][row]), times_v = -conjugate_if(!p.is_symmetric, older_y[row]);
            Scalar sums[PACK] = {};
#pragma unroll 2
            for (int pack = at / PACK + lane; pack < (own < own_rows ? packs : 0); pack += lanes) {
                auto read = [&](const Scalar* vector) { return reinterpret_cast<const Pack*>(vector)[pack]; };
                Pack held = elements[pack], own_y = read(y[1]), own_v = read(older_v), newest = read(v[1]);
#pragma unroll
                for (int i = 0; i < PACK; i++) {
                    held[i] = fma(times_y, conjugate(own_y[i]), fma(times_v, conjugate(own_v[i]), held[i]));
                    sums[i] = fma(held[i], newest[i], sums[i]);
                }
                elements[pack] = held;
            }
#pragma unroll
            for (int i = 1; i < PACK; i++) sums[0] += sums[i];
            for (int apart = lanes / 2; apart > 0; apart /= 2) sums[0] += shuffled_xor(sums[0], apart);
            // The row's next element was stored by another lane.
            __syncwarp();
            if (lane > 0 || own >= own_rows) continue;
            const Scalar next = conjugate_if(!p.is_symmetric, reinterpret_cast<Scalar*>(elements)[at]);
            const Scalar product = conjugate_if(!p.is_symmetric, tau * sums[0]);
            if (tiles == 1) {
                y[0][row] = product, v[0][row] = next;
            } else {
                messages.put(row, {product, next});
            }
        }
        // A block that has no more to say could fall behind, and miss a message. The one with the last row writes results.
        const bool writes = last_row == n - 1;
        if (!writes && last_row < at + 1) return;
        // Polling would hold up this block's own messages.
        __syncthreads();

        // From here a thread has every `blockDim.x`th column, and `v[0]` becomes the row to reduce.
        const int first_col = start + ((threadIdx.x - start) & (blockDim.x - 1));
        for (int col = first_col; col < n && tiles > 1; col += 5 * blockDim.x) {
            messages.get<5>(col, blockDim.x, [&](int own, Pair got) { y[0][own] = got.first, v[0][own] = got.second; });
        }
        Pair along = {};
        if (p.is_symmetric) {
            for (int col = first_col; col < n; col += blockDim.x) along.first = fma(y[0][col], conjugate(v[1][col]), along.first);
            if (first_col == at) of_y.head = y[0][at];
            along = of_y.with(along.first);
        }
        const Real share = real_part(along.first * conjugate(tau)) / 2;
        Real squares = 0;
        for (int col = first_col; col < n; col += blockDim.x) {
            const Scalar own = fma(2 * share - conjugate(along.second), v[1][col], v[0][col] - y[0][col]);
            y[0][col] = fma(-share, v[1][col], y[0][col]), v[0][col] = own;
            squares = col >= first ? plus_square(squares, own) : 0;
            if (col == first) of_row.head = own;
        }
        if (writes && first_col == start && start < n) scalars[p.scalars.row_stride + step] = v[0][start];
        const Pair of_all = of_row.with(squares);
        const Reflection reflection(real_part(of_all.first), of_all.second, p.least_squares);
        tau = reflection.tau;
        if (writes && threadIdx.x == 0) scalars[step] = reflection.beside;
        if (IS_COMPLEX && writes && threadIdx.x == 0) scalars[2 * p.scalars.row_stride + step] = tau;
        const bool is_kept = writes && reflectors && first > at && first < n;
        for (int col = threadIdx.x; col < n; col += blockDim.x) {
            v[0][col] = col < first ? 0 : col == first ? 1 : v[0][col] * reflection.inverse;
            if (is_kept) reflectors[at * p.reflectors.row_stride + col] = v[0][col];
        }
        __syncthreads();
        y[2] = y[1], y[1] = y[0], y[0] = older_y, v[3] = v[2], v[2] = v[1], v[1] = v[0], v[0] = older_v;
    }
}
