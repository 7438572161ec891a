// A warp's `mma.sync` products of INPUT, which is f16, bf16 or tf32, and the loads of their fragments.
#pragma once
#include "common/formats.cuh"

#if !IS_F64
// Adds 16 rows by 32 bytes of k, times 8 columns, to `sums`.
INLINE void multiply(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
#if IS_NARROW
#pragma unroll
    for (int half = 0; half < 2; half++) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
    }
#else
    asm("mma.sync.aligned.m16n8k%10.row.col.f32." TEXT(INPUT) "." TEXT(INPUT) ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "n"(int(32 / sizeof(STORED))));
#endif
}
#endif

// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
template <bool TRANSPOSES> INLINE void load_matrices(u32 (&to)[4], u32 row) {
    if constexpr (TRANSPOSES) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(row) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(row) : "memory");
    }
}
