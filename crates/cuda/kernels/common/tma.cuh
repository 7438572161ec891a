// Hopper's TMA, and the pipelines through which it feeds `wgmma`.
#pragma once
#include "common/mbarrier.cuh"
#include "common/operand.cuh"

struct Barrier : Mbarrier {
    // A whole warp calls it, and arrives once in each block of the cluster.
    INLINE void release() {
        const u32 rank = threadIdx.x % 32;
        if (rank >= CLUSTER) return;
        if constexpr (CLUSTER == 1) {
            asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
        } else {
            asm volatile("{\n.reg .b32 peer;\nmapa.shared::cluster.u32 peer, %0, %1;\nmbarrier.arrive.shared::cluster.b64 _, [peer];\n}"
                         ::"r"(shared_address(this)), "r"(rank) : "memory");
        }
    }
};

// A whole warp calls it, and it is true for one lane.
INLINE bool is_elected() {
    u32 is_chosen;
    asm volatile("{\n.reg .pred chosen;\nelect.sync _|chosen, 0xffffffff;\nselp.u32 %0, 1, 0, chosen;\n}" : "=r"(is_chosen));
    return is_chosen;
}

// A thread's place in a multistage pipeline of COUNT stages.
template <int COUNT> struct PipelineState {
    u32 stage = 0, parity = 0;

    INLINE void advance() {
        if (++stage == COUNT) stage = 0, parity ^= 1;
    }
};

// One thread fills each stage, and `warps` warps of each block empty it.
template <class SharedStorage> INLINE void init_pipeline(SharedStorage& smem, u32 warps) {
    if (threadIdx.x >= sizeof(smem.full) / sizeof(Barrier)) return;
    smem.full[threadIdx.x].start(1);
    smem.empty[threadIdx.x].start(warps * CLUSTER);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// After `init_pipeline`, whose fence is all that the other blocks need.
INLINE void sync_cluster() {
    __syncthreads();
    if constexpr (CLUSTER > 1) asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

// Loads one box of `map` by TMA, to this block or by multicast to the same place in each of the cluster's.
template <bool TO_ALL> INLINE void tma_load(u32 to, const TensorMap& map, int inner, int outer, int matrix, Barrier& arrival) {
    if constexpr (TO_ALL) {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(matrix), "r"(shared_address(&arrival)), "h"(u16((1 << CLUSTER) - 1)) : "memory");
    } else {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(matrix), "r"(shared_address(&arrival)) : "memory");
    }
}

// Rows have 128 bytes, and are swizzled in groups of 8. A product takes its rows from a box of 64.
constexpr int BOX_BYTES = 64 * 128;

// The `wgmma` descriptor for the `quarter`-th quarter of k of boxes that lie side by side from `address`.
template <Major MAJOR> INLINE u64 matrix_descriptor(u32 address, int quarter) {
    constexpr u64 SWIZZLE_128 = 1ull << 62, GROUPS_APART = u64(1024 / 16) << 32, BOXES_APART = (MAJOR == K_MAJOR ? 1 : BOX_BYTES / 16) << 16;
    return SWIZZLE_128 | GROUPS_APART | ((address & 0x3ffff) / 16 + u32(BOXES_APART + quarter * (MAJOR == K_MAJOR ? 2 : 128)));
}
