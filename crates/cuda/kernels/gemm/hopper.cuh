// Hopper's instructions: barriers in shared memory, tensor copies, and `wgmma`.
#pragma once
#include "common/async.cuh"
#include "gemm/fragments.cuh"

struct alignas(64) TensorMap {
    u64 opaque[16];
};

struct Barrier {
    u64 state;

    INLINE void start(u32 arrivals) { asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory"); }

    // Arrives, and keeps the phase open until that many bytes have been copied in.
    INLINE void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
    }

    // A whole warp calls it, and arrives once in each block of the cluster.
    INLINE void release() {
        const u32 rank = threadIdx.x % 32;
        if (rank >= CLUSTER) return;
        if constexpr (CLUSTER == 1) {
            asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
        } else {
            asm volatile("{\n.reg .b32 twin;\nmapa.shared::cluster.u32 twin, %0, %1;\nmbarrier.arrive.shared::cluster.b64 _, [twin];\n}"
                         ::"r"(shared_address(this)), "r"(rank) : "memory");
        }
    }

    // Waits for the end of a phase of this parity. After many seconds, an error is better than a hung card.
    INLINE void wait(u32 parity) {
        asm volatile("{\n.reg .pred done;\n.reg .u32 tries;\nmov.u32 tries, 0;\n"
                     "AGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@done bra.uni DONE;\n"
                     "add.u32 tries, tries, 1;\nsetp.lt.u32 done, tries, 0x1000000;\n@done bra.uni AGAIN;\ntrap;\nDONE:\n}"
                     ::"r"(shared_address(this)), "r"(parity) : "memory");
    }
};

// A place in a ring of stages.
template <int COUNT> struct Turn {
    u32 stage = 0, parity = 0;

    INLINE void advance() {
        if (++stage == COUNT) stage = 0, parity ^= 1;
    }
};

// One thread fills each stage, and `warps` warps of each block empty it.
template <class Room> INLINE void start_ring(Room& room, u32 warps) {
    if (threadIdx.x >= sizeof(room.filled) / sizeof(Barrier)) return;
    room.filled[threadIdx.x].start(1);
    room.emptied[threadIdx.x].start(warps * CLUSTER);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

INLINE void sync_cluster() {
    if constexpr (CLUSTER == 1) {
        __syncthreads();
    } else {
        asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
}

// Copies one box of `map`, to this block or to the same place in each of the cluster's.
template <bool TO_ALL> INLINE void copy_box(u32 to, const TensorMap& map, int inner, int outer, int matrix, Barrier& arrival) {
    if constexpr (TO_ALL) {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(matrix), "r"(shared_address(&arrival)), "h"(u16((1 << CLUSTER) - 1)) : "memory");
    } else {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(matrix), "r"(shared_address(&arrival)) : "memory");
    }
}

// A box is 64 lines of 128 bytes, swizzled in groups of 8 lines.
constexpr int BOX_BYTES = 64 * 128;

// Describes the `quarter`-th quarter of k of boxes that lie side by side from `address`.
template <Quads QUADS> INLINE u64 describe(u32 address, int quarter) {
    constexpr u64 SWIZZLE_128 = 1ull << 62, GROUPS_APART = u64(1024 / 16) << 32, BOXES_APART = (QUADS == INNER ? 1 : BOX_BYTES / 16) << 16;
    return SWIZZLE_128 | GROUPS_APART | ((address & 0x3ffff) / 16 + u32(BOXES_APART + quarter * (QUADS == INNER ? 2 : 128)));
}

#define SUMS_8(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3]), "+f"(sums[at + 4]), "+f"(sums[at + 5]), "+f"(sums[at + 6]), "+f"(sums[at + 7])
#define SUMS_32(at) SUMS_8(at), SUMS_8(at + 8), SUMS_8(at + 16), SUMS_8(at + 24)
#define TEN(tens) ", %" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9"
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9" TEN(1) TEN(2) ", %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39" TEN(4) TEN(5) ", %60, %61, %62, %63"
#define NAMES_128 NAMES_64 ", %64, %65, %66, %67, %68, %69" TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) ", %120, %121, %122, %123, %124, %125, %126, %127"
#if IS_TF32
#define SHAPE "k8.f32.tf32.tf32"
#define TRANSPOSES(a, b)
#else
#define SHAPE "k16.f32." TEXT(INPUT) "." TEXT(INPUT)
#define TRANSPOSES(a, b) ", %" #a ", %" #b
#endif
#define WGMMA(names, left, right, adds, rest) \
    "{\n.reg .pred adds;\nsetp.ne.u32 adds, %" #adds ", 0;\nwgmma.mma_async.sync.aligned.m64n" TEXT(WIDTH) SHAPE " {" names "}, " left ", %" #right ", adds, 1, 1" rest ";\n}"
// `emit` is given the sums' names, the numbers of the next six operands, and the sums.
#if WIDTH == 256
#define WITH_SUMS(emit) emit(NAMES_128, 128, 129, 130, 131, 132, 133, SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96))
#elif WIDTH == 128
#define WITH_SUMS(emit) emit(NAMES_64, 64, 65, 66, 67, 68, 69, SUMS_32(0), SUMS_32(32))
#else
#define WITH_SUMS(emit) emit(NAMES_32, 32, 33, 34, 35, 36, 37, SUMS_32(0))
#endif

// Starts a warpgroup's product of 64 rows by WIDTH columns, which replaces `sums` unless it `adds`.
template <Quads LEFT, Quads RIGHT> INLINE void start_product(f32 (&sums)[WIDTH / 2], u64 a, u64 b, bool adds) {
#define FROM_SHARED(names, i0, i1, i2, i3, i4, i5, ...) \
    asm volatile(WGMMA(names, "%" #i0, i1, i2, TRANSPOSES(i3, i4)) : __VA_ARGS__ : "l"(a), "l"(b), "r"(u32(adds)), "n"(int(LEFT == OUTER)), "n"(int(RIGHT == OUTER)))
    WITH_SUMS(FROM_SHARED);
}

// The same, always adding, with a fragment of 16-bit elements on the left and k contiguous on the right.
INLINE void start_product(f32 (&sums)[WIDTH / 2], const u32 (&a)[4], u64 b) {
#define FROM_REGISTERS(names, i0, i1, i2, i3, i4, i5, ...) \
    asm volatile(WGMMA(names, "{%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}", i4, i5, ", 0") : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(1))
    WITH_SUMS(FROM_REGISTERS);
}

// Keeps the compiler from moving its own uses of `sums` across this point.
INLINE void pin(f32 (&sums)[WIDTH / 2]) {
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

INLINE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void close_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int LEFT> INLINE void wait_for_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory"); }
