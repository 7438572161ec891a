// Finishes a tile whose sums wait in shared memory. From `sm_90` on, split-K may end there in a cluster reduction,
// with no second kernel.
//
// A cluster then has a block for each slice of one tile. Each block leaves its sums in its own shared memory.
// They then share the tile's rows out, and add up each one's slices in order.
#pragma once
#include "common/async.cuh"
#include "gemm/epilogue.cuh"

// Like `TilePlace`, but for a cluster reduction the slices of a tile are neighbours.
INLINE TilePlace place_tile(const GemmParams& p, u32 index, u32 height, u32 width) {
    const u32 cluster_size = p.reduces_in_cluster ? p.split_k : 1, whole = quotient(index, cluster_size);
    TilePlace tile(p, whole, height, width);
    tile.output = tile.output * cluster_size + index - whole * cluster_size;
    return tile;
}

// The quad at `here` in the cluster's block number `rank`.
INLINE Quad load_from_block(const f32* here, u32 rank) {
    Quad quad;
    asm volatile("{\n.reg .b32 there;\nmapa.shared::cluster.u32 there, %4, %5;\nld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [there];\n}"
                 : "=f"(quad[0]), "=f"(quad[1]), "=f"(quad[2]), "=f"(quad[3]) : "r"(shared_address(here)), "r"(rank) : "memory");
    return quad;
}

// The first CALLERS threads of each block call it, and any others have exited. `sums` are rows of WIDTH, PITCH apart.
template <int CALLERS, int PITCH> INLINE void finish_in_cluster(const GemmParams& p, const TilePlace& tile, const f32* sums) {
#if __CUDA_ARCH__ >= 900
    // A thread keeps its columns, and has several rows' loads in flight.
    constexpr u32 ACROSS = WIDTH / 4, AT_ONCE = HEIGHT < 64 ? 1 : 4;
    const u32 output = tile.output / p.split_k, rank = tile.output - output * p.split_k;
    const u32 rows = min(HEIGHT, p.m - int(tile.top)), apart = CALLERS / ACROSS * p.split_k, col = threadIdx.x % ACROSS * 4;
    const int count = min(4, p.n - int(tile.left + col));
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
#pragma unroll 1
    for (u32 first = threadIdx.x / ACROSS * p.split_k + rank; first < rows && count > 0; first += AT_ONCE * apart) {
        Quad totals[AT_ONCE] = {};
#pragma unroll(8 / AT_ONCE)
        for (int slice = 0; slice < p.split_k; slice++) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const Quad part = load_from_block(sums + min(first + i * apart, rows - 1) * PITCH + col, slice);
#pragma unroll
                for (int j = 0; j < 4; j++) totals[i][j] += part[j];
            }
        }
        if (only_scales_sums(p)) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
#pragma unroll
                for (int j = 0; j < 4; j++) totals[i][j] *= f32(p.alpha);
                if (first + i * apart < rows) store(p.out, output, tile.top + first + i * apart, tile.left + col, count, totals[i]);
            }
            continue;
        }
        // The totals move up, so that one copy of the epilogue serves and they stay in registers.
#pragma unroll 1
        for (u32 row = first; row < min(first + AT_ONCE * apart, rows); row += apart) {
            finish(p, output, tile.top + row, tile.left + col, totals[0]);
#pragma unroll
            for (int i = 1; i < AT_ONCE; i++) totals[i - 1] = totals[i];
        }
    }
    // A block must outlast the others' reads, which have all been used by now.
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
#endif
}

// The whole block calls it, once it has written `sums`, with or without a cluster reduction. A warp takes a row of 128.
template <int PITCH> INLINE void finish_tile(const GemmParams& p, const TilePlace& tile, const f32* sums) {
    if (p.reduces_in_cluster) return finish_in_cluster<THREADS, PITCH>(p, tile, sums);
    __syncthreads();
    const u32 lane = threadIdx.x % 32;
#pragma unroll 1
    for (int row = threadIdx.x / 32; row < min(HEIGHT, p.m - int(tile.top)); row += THREADS / 32) {
        const f32* const row_sums = sums + row * PITCH;
        if (p.out.has_quads || !only_scales_sums(p)) {
            finish(p, tile.output, tile.top + row, tile.left + 4 * lane, reinterpret_cast<const Quad*>(row_sums)[lane]);
            continue;
        }
        // Lanes take neighbouring columns, so that stores coalesce however they are aligned.
        with_element<f32>(p.out, tile.output, tile.top + row, tile.left, [&]<class T>(T* first) {
#pragma unroll
            for (u32 i = 0, col = lane; i < 4; i++, col += 32) {
                if (tile.left + col < p.n) first[col * p.out.col_stride] = Nearest<T>::of(f32(p.alpha) * row_sums[col]);
            }
        });
    }
}
