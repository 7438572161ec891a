// How the blocks of one tall panel agree on a step if they are a cluster, which needs `sm_90`.
//
// Each round, every block stores its message in the shared memory of all. Rounds alternate between two sets of places,
// which is enough if a block sends only after all its threads have read the last round's messages.
#pragma once
#include "common/mbarrier.cuh"

struct ClusterRounds {
    Mbarrier arrived[2];

    // The whole cluster calls it.
    INLINE void start() {
#if __CUDA_ARCH__ >= 900
        if (threadIdx.x < 2) arrived[threadIdx.x].start(1);
        asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
#endif
    }

    // Stores `value` where `place` lies in the cluster's block number `block`.
    template <class T> INLINE void send(u32 round, u32 block, T* place, T value) {
#if __CUDA_ARCH__ >= 900
        u32 to, barrier, words[4];
        memcpy(words, &value, sizeof(T));
        asm("mapa.shared::cluster.u32 %0, %2, %4;\nmapa.shared::cluster.u32 %1, %3, %4;" : "=&r"(to), "=r"(barrier) : "r"(shared_address(place)), "r"(shared_address(arrived + round % 2)), "r"(block));
#define SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
        if constexpr (sizeof(T) == 4) asm volatile(SEND ".b32 [%0], %2, [%1];" ::"r"(to), "r"(barrier), "r"(words[0]) : "memory");
        else if constexpr (sizeof(T) == 8) asm volatile(SEND ".v2.b32 [%0], {%2, %3}, [%1];" ::"r"(to), "r"(barrier), "r"(words[0]), "r"(words[1]) : "memory");
        else asm volatile(SEND ".v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to), "r"(barrier), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
#endif
    }

    // The whole block calls it, and waits for a round's messages, which have `bytes` in all.
    INLINE void receive(u32 round, u32 bytes) {
#if __CUDA_ARCH__ >= 900
        if (threadIdx.x == blockDim.x - 1) arrived[round % 2].expect(bytes);
        arrived[round % 2].wait(round / 2 % 2);
#endif
    }
};
