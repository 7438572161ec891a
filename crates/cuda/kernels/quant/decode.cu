// Decodes consecutive groups of weights into consecutive elements: a 16-bit format if IS_NARROW, and otherwise
// f32 or a split pair of 16 bits.
// A thread decodes a group, and a warp trades the results through shared memory, so that stores coalesce.
#include "quant/group.cuh"

// The 16-byte pieces that a group becomes.
constexpr u32 PIECES = IS_NARROW ? 4 : 8;

// Neighbouring threads then use different banks, both when they store and when they load.
INLINE u32 shuffled(u32 piece) { return piece ^ piece / 8 % PIECES; }

extern "C" __global__ void __launch_bounds__(THREADS) decode(const __grid_constant__ DecodeParams p) {
    __shared__ uint4 traded[THREADS / 32][32 * PIECES];
    follow_last_kernel();
    const u32 lane = threadIdx.x % 32, first = blockIdx.x * THREADS + threadIdx.x - lane;
    uint4* const own = traded[threadIdx.x / 32];
    Group group;
    group.fetch(p.codes, p.scales, min(first + lane, p.groups - 1));
    auto put = [&](auto piece) {
#pragma unroll
        for (int i = 0; i < PIECES; i++) own[shuffled(lane * PIECES + i)] = piece(i);
    };
    auto narrow = [&]<class T>(T) {
        put([&](int i) {
            const uint2 low = group.pairs<T>(2 * i), high = group.pairs<T>(2 * i + 1);
            return uint4{low.x, low.y, high.x, high.y};
        });
    };
    if constexpr (IS_NARROW) {
        p.format == F16 ? narrow(f16{}) : narrow(bf16{});
#if __CUDA_ARCH__ >= 800
    } else if (p.format != FULL) {
        put([&](int i) {
            const Four<f32> weights = group.weights(i);
            auto pair = [&]<class T>(T, f32 weight) { return Nearest<T>::pair(split<T>(weight).x, split<T>(weight).y); };
            auto word = [&](int j) { return p.format == F16 ? pair(f16{}, weights[j]) : pair(bf16{}, weights[j]); };
            return uint4{word(0), word(1), word(2), word(3)};
        });
#endif
    } else {
        put([&](int i) {
            const Four<f32> weights = group.weights(i);
            return reinterpret_cast<const uint4&>(weights);
        });
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        const u32 piece = 32 * i + lane;
        if (first + piece / PIECES < p.groups) static_cast<uint4*>(p.out)[u64(first) * PIECES + piece] = own[shuffled(piece)];
    }
}
