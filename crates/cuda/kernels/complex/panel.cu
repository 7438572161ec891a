// Right-looking LU, Cholesky or QR of a complex panel, by METHOD. A block takes one panel. It has a power of two of threads,
// and at least one for each of up to MOST_COLUMNS columns, and each takes every so many rows. With a `pitch`, it holds the
// panel's columns in shared memory. Otherwise it works where the panel lies, which should then have contiguous columns.
#include "complex/numbers.cuh"

enum class Method { Lu, Cholesky, Qr };

// What each column loses, for each unit of the step's own column.
__shared__ Complex shares[MOST_COLUMNS];
// What each warp brings to a reduction.
__shared__ Real warp_values[32];
__shared__ u32 warp_rows[32];

struct Panel {
    Complex* start;
    i64 row_stride, col_stride;
    u32 rows, cols;

    INLINE Complex& operator()(u32 row, u32 col) const { return start[row * row_stride + col * col_stride]; }

    // This thread's first row from `top` down. A row always has the same thread.
    INLINE u32 first_row(u32 top) const { return top + ((threadIdx.x - top) & (blockDim.x - 1)); }

    // Takes `multiplier` times the shares from the columns `col..end` of a row. Four loads are in flight at once.
    INLINE void subtract(u32 row, u32 col, u32 end, Complex multiplier) const {
        for (; col < end; col += 4) {
            Complex held[4];
#pragma unroll
            for (int i = 0; i < 4; i++) held[i] = (*this)(row, min(col + i, end - 1));
#pragma unroll
            for (int i = 0; i < 4; i++) {
                if (col + i < end) (*this)(row, col + i) = minus_product(held[i], multiplier, shares[col + i]);
            }
        }
    }
};

// Neighbouring threads take neighbours in a row, or else in a column.
INLINE void copy(const Panel& from, const Panel& to, bool along_rows) {
    __syncthreads();
    const u32 len = along_rows ? from.cols : from.rows;
    for (u32 index = threadIdx.x; index < from.rows * from.cols; index += blockDim.x) {
        const u32 row = along_rows ? index / len : index % len, col = along_rows ? index % len : index / len;
        to(row, col) = from(row, col);
    }
    __syncthreads();
}

INLINE Real warp_sum(Real own) {
    for (int apart = 16; apart > 0; apart /= 2) own += __shfl_xor_sync(WHOLE_WARP, own, apart);
    return own;
}

INLINE Real block_sum(Real own) {
    own = warp_sum(own);
    __syncthreads();
    if (threadIdx.x % 32 == 0) warp_values[threadIdx.x / 32] = own;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? warp_values[threadIdx.x % 32] : Real(0));
}

// The largest size, which is never NaN, and the first row that has it.
struct Candidate {
    Real size;
    u32 row;

    INLINE void consider(Real other_size, u32 other_row) {
        if (other_size > size || (other_size == size && other_row < row)) *this = {other_size, other_row};
    }

    INLINE void agree_in_warp() {
        for (int apart = 16; apart > 0; apart /= 2) {
            const Real other_size = __shfl_xor_sync(WHOLE_WARP, size, apart);
            consider(other_size, __shfl_xor_sync(WHOLE_WARP, row, apart));
        }
    }

    INLINE void agree() {
        agree_in_warp();
        __syncthreads();
        if (threadIdx.x % 32 == 0) {
            warp_values[threadIdx.x / 32] = size;
            warp_rows[threadIdx.x / 32] = row;
        }
        __syncthreads();
        if (threadIdx.x % 32 < blockDim.x / 32) consider(warp_values[threadIdx.x % 32], warp_rows[threadIdx.x % 32]);
        agree_in_warp();
    }
};

INLINE void add_failure(const ComplexPanelParams& p, u32 step, bool is_finite) {
    if (threadIdx.x == 0) atomicMax(p.info.at<u32>(blockIdx.x, 0, 0), failure_at(p.first + step) + !is_finite);
}

INLINE void eliminate(const ComplexPanelParams& p, const Panel& a, u32 step) {
    Candidate best = {0, step};
    for (u32 row = a.first_row(step); row < a.rows; row += blockDim.x) {
        // The sum of the halves can't overflow, but that of the least numbers would be zero.
        const Real re = fabs(a(row, step).re), im = fabs(a(row, step).im), size = re * Real(0.5) + im * Real(0.5);
        best.consider(size == 0 ? re + im : size, row);
    }
    best.agree();
    if (threadIdx.x < a.cols) {
        const Complex own = a(step, threadIdx.x), chosen = a(best.row, threadIdx.x);
        a(best.row, threadIdx.x) = own;
        a(step, threadIdx.x) = shares[threadIdx.x] = chosen;
    }
    if (threadIdx.x == 0) {
        *p.extra.at<u32>(blockIdx.x, 0, step) = p.first + best.row;
        if (best.row != step) atomicXor(p.info.at<u32>(blockIdx.x, 0, 1), 1u);
    }
    __syncthreads();
    if (shares[step].re == 0 && shares[step].im == 0) return add_failure(p, step, true);
    const ComplexDivisor pivot(shares[step]);
    for (u32 row = a.first_row(step + 1); row < a.rows; row += blockDim.x) {
        const Complex multiplier = pivot.divide(a(row, step));
        a(row, step) = multiplier;
        a.subtract(row, step + 1, a.cols, multiplier);
    }
}

// The panel is square, so a thread has one row at most.
INLINE void take_root(const ComplexPanelParams& p, const Panel& a, u32 step) {
    const Real pivot = a(step, step).re;
    const bool is_sound = pivot > 0 && isfinite(pivot), is_below = threadIdx.x > step && threadIdx.x < a.rows;
    if (!is_sound) add_failure(p, step, isfinite(pivot));
    const Real root = is_sound ? sqrt(pivot) : not_a_number();
    const Complex multiplier = is_below ? a(threadIdx.x, step) / root : Complex{root, 0};
    if (is_below) shares[threadIdx.x] = conjugate(multiplier);
    __syncthreads();
    if (is_below || threadIdx.x == step) a(threadIdx.x, step) = multiplier;
    if (is_below) a.subtract(threadIdx.x, step + 1, threadIdx.x + 1, multiplier);
    __syncthreads();
}

// The column is measured in units of its largest part.
INLINE void reflect(const ComplexPanelParams& p, const Panel& a, u32 step) {
    Candidate largest = {0, step};
    for (u32 row = a.first_row(step); row < a.rows; row += blockDim.x) {
        largest.consider(fmax(fabs(a(row, step).re), fabs(a(row, step).im)), row);
    }
    largest.agree();
    const Real unit = largest.size > 0 ? largest.size : Real(1);
    const Complex alpha = a(step, step) / unit;
    Real squares = 0;
    for (u32 row = a.first_row(step); row < a.rows; row += blockDim.x) {
        const Complex scaled = a(row, step) / unit;
        squares = fma(scaled.re, scaled.re, fma(scaled.im, scaled.im, squares));
    }
    const Real length = sqrt(block_sum(squares)), signed_length = alpha.re < 0 ? -length : length;
    const Complex tau = Complex{1, 0} + (length == 0 ? Complex{1, 0} : alpha / signed_length);
    const Complex inverse = conjugate(tau) / (tau.re * tau.re + tau.im * tau.im);
    const Complex factor = length == 0 ? Complex{0, 0} : inverse / signed_length;
    for (u32 row = a.first_row(step); row < a.rows; row += blockDim.x) {
        a(row, step) = row == step ? Complex{1, 0} : a(row, step) / unit * factor;
    }
    __syncthreads();

    // A warp takes each column's product with the reflector.
    for (u32 col = threadIdx.x / 32; col < a.cols; col += blockDim.x / 32) {
        Complex dot = {0, 0};
        if (col != step) {
#pragma unroll 4
            for (u32 row = step + threadIdx.x % 32; row < a.rows; row += 32) dot = plus_product(dot, conjugate(a(row, step)), a(row, col));
        }
        dot.re = warp_sum(dot.re);
        dot.im = warp_sum(dot.im);
        if (threadIdx.x % 32 == 0) {
            shares[col] = conjugate(tau) * dot;
            if (col <= step) *p.extra.at<Complex>(blockIdx.x, step, col) = col == step ? conjugate(inverse) : dot;
        }
    }
    __syncthreads();
    for (u32 row = a.first_row(step); row < a.rows; row += blockDim.x) {
        a.subtract(row, step + 1, a.cols, a(row, step));
        if (row == step) a(step, step) = {-signed_length * unit, 0};
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) factor(const __grid_constant__ ComplexPanelParams p) {
    follow_last_kernel();
    extern __shared__ Complex columns[];
    const Panel stored = {p.panel.at<Complex>(blockIdx.x, 0, 0), p.panel.row_stride, p.panel.col_stride, p.rows, p.cols};
    const Panel a = p.pitch > 0 ? Panel{columns, 1, p.pitch, p.rows, p.cols} : stored;
    if (p.pitch > 0) copy(stored, a, stored.col_stride == 1);
    for (u32 step = 0; step < p.cols; step++) {
        if constexpr (METHOD == Method::Lu) eliminate(p, a, step);
        if constexpr (METHOD == Method::Cholesky) take_root(p, a, step);
        if constexpr (METHOD == Method::Qr) reflect(p, a, step);
    }
    if (p.pitch > 0) copy(a, stored, stored.col_stride == 1);
}
