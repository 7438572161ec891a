// Merges the partial states that `reduce.cu` left, and stores the results. Neighbouring threads take neighbouring
// results, and `ways` threads share each one.
#include "elementwise/state.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) merge(const __grid_constant__ Results p) {
    const Folding& folding = p.folding;
    const u32 width = THREADS / folding.ways, count = folding.results[3];
    const u32 result = blockIdx.x * width + threadIdx.x % width, way = threadIdx.x / width;
    const State* const states = static_cast<State*>(p.states) + min(result, count - 1);
    follow_last_kernel();
    with_reduction(folding.reduction, [&]<class Of>(Of) {
        constexpr int AHEAD = 8;
        const State empty = empty_state(Of::HOW);
        State state = empty;
        for (u32 split = way; split < folding.splits; split += AHEAD * folding.ways) {
            State next[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) next[i] = split + i * folding.ways < folding.splits ? states[(split + i * folding.ways) * count] : empty;
#pragma unroll
            for (int apart = 1; apart < AHEAD; apart *= 2) {
#pragma unroll
                for (int i = 0; i < AHEAD; i += 2 * apart) next[i] = merged<Of::HOW>(next[i], next[i + apart]);
            }
            state = merged<Of::HOW>(state, next[0]);
        }
        State only[1] = {state};
        merge_over_threads<Of::HOW>(only, THREADS - width);
        const u32 batch_row = result / folding.results[2];
        if (way == 0 && result < count) {
            store_result<Of::HOW>(p, batch_row / folding.results[1], batch_row % folding.results[1], result % folding.results[2], only[0]);
        }
    });
}
