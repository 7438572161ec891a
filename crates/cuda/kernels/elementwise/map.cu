// Stores a program's values. A block takes one patch, and a thread reads its elements before it writes them, so the
// output may be an input.
#include "elementwise/program.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 4 : 2) map(const __grid_constant__ MapParams p) {
    const Pass& pass = p.program.pass;
    const Place at(pass);
    follow_last_kernel();
    if (at.count(pass) == 0) return;
    const bool is_whole = at.is_whole(pass);
    Quad values[4];
    run(p.program, at, is_whole, values);
    with_format(p.out.format, [&]<class T>(T) {
        T* const first = p.out.at<T>(at.matrix, at.row, at.col);
        Four<T> stored[4];
        EACH(k) EACH(i) stored[k][i] = rounded<T>(values[k][i]);
        if (is_whole && p.out.has_quads) {
            EACH(k) *reinterpret_cast<Four<T>*>(first + k * p.out_apart) = stored[k];
        } else {
            EACH(k) store_four(first + k * p.out_apart, p.out, at.quad(pass, k).count(pass), stored[k]);
        }
    });
}
