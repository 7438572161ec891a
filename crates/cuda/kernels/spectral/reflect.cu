// The second half of a `ReflectOp`: it scales the row that `border.cu` left into its reflector.
//
// A thread takes one column, and each warp adds up the strips' squares for itself.
#include "spectral/step.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) reflect(const __grid_constant__ ReflectParams p) {
    const u32 strips = (p.len + 31) / 32, blocks = (p.len + THREADS - 1) / THREADS, matrix = blockIdx.x / blocks;
    const u32 col = blockIdx.x % blocks * THREADS + threadIdx.x;
    const Scalar* const partials = static_cast<const Scalar*>(p.partials) + matrix * (strips + 1);
    Scalar* const c = p.border.at<Scalar>(matrix, p.border_row, col);
    follow_last_kernel();

    const Scalar own = col < p.len ? *c : 0, head = p.first < p.len ? partials[strips] : 0;
    Real squares = 0;
    for (u32 first = threadIdx.x % 32; first < strips; first += 128) {
        auto read = [&](u32 strip) { return strip < strips ? real_part(partials[strip]) : 0; };
        squares += (read(first) + read(first + 32)) + (read(first + 64) + read(first + 96));
    }
    const Reflection reflection(warp_total(squares), head, p.least_squares);
    if (col == 0) *p.scalars.at<Scalar>(matrix, 0, 1) = reflection.beside, *p.scalars.at<Scalar>(matrix, 2, 1) = reflection.tau;
    if (col >= p.len) return;
    const Scalar element = col < p.first ? 0 : col == p.first ? 1 : own * reflection.inverse;
    *p.stacked.at<Scalar>(matrix, p.border_row - p.is_symmetric, col) = *c = element;
#if IS_COMPLEX
    c[p.border.row_stride] = Complex(-element.im, element.re) * Real(p.is_symmetric ? -1 : 1);
#endif
}
