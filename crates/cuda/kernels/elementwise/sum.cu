// Sums and norms of one matrix with aligned rows, with no program to interpret, which would take longer than memory does.
//
// Threads and patches are those of `reduce.cu`, and a block's patches follow one another along one axis. A thread has
// 128 bytes on their way to its registers before it adds any up.
#include "elementwise/fold.cuh"

// The words that hold a quad.
__device__ uint4 bits_of(f32);
template <class Half> __device__ uint2 bits_of(Half);

extern "C" __global__ void __launch_bounds__(THREADS, 4) sum(const __grid_constant__ SumParams p) {
    const Pass& pass = p.pass;
    const Place first(pass);
    const bool across = p.results.folding.axes & 2, is_norm = p.results.folding.reduction == Norm;
    Place last = first;
    last.row += p.last[0], last.col += p.last[1];
    // Only the last round can reach past an edge that the first doesn't.
    u32 rounds[4];
    EACH(k) rounds[k] = first.quad(pass, k).count(pass) == 0 ? 0 : p.rounds - (last.quad(pass, k).count(pass) == 0);
    const State empty = empty_state(is_norm ? Norm : Sum);
    State states[4] = {empty, empty, empty, empty};
    follow_last_kernel();

    auto add_up = [&]<class T, class Of>(T, Of) {
        constexpr int AHEAD = 8 / sizeof(T);
        const T* at = p.input.at<T>(first.matrix, first.row, first.col);
#pragma unroll 1
        for (u32 done = 0; done < p.rounds; done += AHEAD) {
            using Bits = decltype(bits_of(T{}));
            Bits bits[AHEAD][4] = {};
#pragma unroll
            for (int j = 0; j < AHEAD; j++, at += p.leap) {
                EACH(k) if (done + j < rounds[k]) bits[j][k] = __ldg(reinterpret_cast<const Bits*>(at + k * p.apart));
            }
#pragma unroll
            for (int j = 0; j < AHEAD; j++) {
                if (done + j >= p.rounds) break;
                Quad values[4];
                EACH(k) values[k] = widened(reinterpret_cast<const Four<T>&>(bits[j][k]));
                absorb<Of::HOW>(states, values, across, 0, 0);
            }
        }
    };
    auto in_format = [&](auto how) {
        p.input.format == FULL ? add_up(f32{}, how) : p.input.format == BF16 ? add_up(bf16{}, how) : add_up(f16{}, how);
        fold<decltype(how)::HOW>(pass, p.results, first, states);
    };
    is_norm ? in_format(Known<Norm>{}) : in_format(Known<Sum>{});
}
