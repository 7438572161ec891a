// Copies from global to shared memory that the thread doesn't wait for. Before `sm_80` it does.
#pragma once
#include "common/formats.cuh"

INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Copies the first `bytes` of a T, and fills the rest with zeros. Before `sm_80`, that is all or none.
template <class T> INLINE void copy_async(T* to, const T* from, int bytes = sizeof(T)) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes) : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes), "n"(sizeof(T)) : "memory");
    }
#else
    *to = bytes > 0 ? *from : T{};
#endif
}

// From `sm_90` on, has the L2 cache fetch the aligned part of some bytes.
INLINE void prefetch_range(const void* start, u32 bytes) {
#if __CUDA_ARCH__ >= 900
    const u32 skipped = -u32(u64(start)) % 16;
    if (bytes >= skipped + 16) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(u64(start) + skipped), "r"((bytes - skipped) & ~15u));
#endif
}

// Ends a group of copies.
INLINE void close_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all this thread's groups but the last LEFT.
template <int LEFT> INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LEFT) : "memory");
#endif
}
