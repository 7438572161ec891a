// Hopper's `wgmma` products, which a warpgroup starts and later waits for. Each has 64 rows and PRODUCT_WIDTH columns.
#pragma once
#include "common/operand.cuh"

#ifndef PRODUCT_WIDTH
#define PRODUCT_WIDTH WIDTH
#endif

#if IS_INTEGER
#define SUM "+r"
#else
#define SUM "+f"
#endif
#define SUMS_8(at) SUM(sums[at]), SUM(sums[at + 1]), SUM(sums[at + 2]), SUM(sums[at + 3]), SUM(sums[at + 4]), SUM(sums[at + 5]), SUM(sums[at + 6]), SUM(sums[at + 7])
#define SUMS_16(at) SUMS_8(at), SUMS_8(at + 8)
#define SUMS_32(at) SUMS_16(at), SUMS_16(at + 16)
#define TEN(tens) ", %" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9"
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19" TEN(2) ", %30, %31"
#define NAMES_48 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_64 NAMES_48 ", %48, %49" TEN(5) ", %60, %61, %62, %63"
#define NAMES_80 NAMES_64 ", %64, %65, %66, %67, %68, %69" TEN(7)
#define NAMES_96 NAMES_80 TEN(8) ", %90, %91, %92, %93, %94, %95"
#define NAMES_112 NAMES_96 ", %96, %97, %98, %99" TEN(10) ", %110, %111"
#define NAMES_128 NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#if IS_INTEGER
#define SHAPE "k32.s32.s8.s8"
#define MODIFIERS(a, b)
#elif IS_TF32
#define SHAPE "k8.f32.tf32.tf32"
#define MODIFIERS(a, b) ", 1, 1"
#else
#define SHAPE "k16.f32." TEXT(INPUT) "." TEXT(INPUT)
#define MODIFIERS(a, b) ", 1, 1, %" #a ", %" #b
#endif
#define WGMMA(names, left, right, adds, rest) \
    "{\n.reg .pred adds;\nsetp.ne.u32 adds, %" #adds ", 0;\nwgmma.mma_async.sync.aligned.m64n" TEXT(PRODUCT_WIDTH) SHAPE " {" names "}, " left ", %" #right ", adds" rest ";\n}"
// `emit` is given the sums' names, the numbers of the next seven operands, and the sums.
#if PRODUCT_WIDTH == 256
#define WITH_SUMS(emit) emit(NAMES_128, 128, 129, 130, 131, 132, 133, 134, SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96))
#elif PRODUCT_WIDTH == 224
#define WITH_SUMS(emit) emit(NAMES_112, 112, 113, 114, 115, 116, 117, 118, SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_16(96))
#elif PRODUCT_WIDTH == 192
#define WITH_SUMS(emit) emit(NAMES_96, 96, 97, 98, 99, 100, 101, 102, SUMS_32(0), SUMS_32(32), SUMS_32(64))
#elif PRODUCT_WIDTH == 160
#define WITH_SUMS(emit) emit(NAMES_80, 80, 81, 82, 83, 84, 85, 86, SUMS_32(0), SUMS_32(32), SUMS_16(64))
#elif PRODUCT_WIDTH == 128
#define WITH_SUMS(emit) emit(NAMES_64, 64, 65, 66, 67, 68, 69, 70, SUMS_32(0), SUMS_32(32))
#elif PRODUCT_WIDTH == 96
#define WITH_SUMS(emit) emit(NAMES_48, 48, 49, 50, 51, 52, 53, 54, SUMS_32(0), SUMS_16(32))
#elif PRODUCT_WIDTH == 64
#define WITH_SUMS(emit) emit(NAMES_32, 32, 33, 34, 35, 36, 37, 38, SUMS_32(0))
#else
#define WITH_SUMS(emit) emit(NAMES_16, 16, 17, 18, 19, 20, 21, 22, SUMS_16(0))
#endif

// Starts a product, which replaces `sums` unless it `adds`.
template <Major LEFT, Major RIGHT> INLINE void wgmma_async(Accumulator (&sums)[PRODUCT_WIDTH / 2], u64 a, u64 b, bool adds) {
#define FROM_SHARED(names, i0, i1, i2, i3, i4, i5, i6, ...) \
    asm volatile(WGMMA(names, "%" #i0, i1, i2, MODIFIERS(i3, i4)) : __VA_ARGS__ : "l"(a), "l"(b), "r"(u32(adds)), "n"(int(LEFT == MN_MAJOR)), "n"(int(RIGHT == MN_MAJOR)))
    WITH_SUMS(FROM_SHARED);
}

// The same, with a fragment of 16-bit elements on the left.
template <Major RIGHT> INLINE void wgmma_async(Accumulator (&sums)[PRODUCT_WIDTH / 2], const u32 (&a)[4], u64 b, bool adds) {
#define FROM_REGISTERS(names, i0, i1, i2, i3, i4, i5, i6, ...) \
    asm volatile(WGMMA(names, "{%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}", i4, i5, ", 1, 1, %" #i6) : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(u32(adds)), "n"(int(RIGHT == MN_MAJOR)))
    WITH_SUMS(FROM_REGISTERS);
}

// Keeps the compiler from moving its own uses of `sums` across this point.
INLINE void fence_sums(Accumulator (&sums)[PRODUCT_WIDTH / 2]) {
#pragma unroll
    for (int i = 0; i < PRODUCT_WIDTH / 2; i++) asm volatile("" : SUM(sums[i])::"memory");
}

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int LEFT> INLINE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory"); }
