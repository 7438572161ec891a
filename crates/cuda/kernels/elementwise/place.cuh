// A thread's 16 elements: four quads, as `gpu/elementwise.rs` lays them out.
#pragma once
#include "elementwise/values.cuh"

// A division takes dozens of instructions, and these are most often trivial.
INLINE u32 quotient(u32 value, u32 divisor) { return value < divisor ? 0 : divisor == 1 ? value : value / divisor; }

// Where a thread's first quad is.
struct Place {
    u32 matrix, row, col;

    // In the block's first patch.
    INLINE explicit Place(const Pass& pass) {
        const u32 batch_row = quotient(blockIdx.x, pass.grid[2]), outer = quotient(batch_row, pass.grid[1]);
        const u32 above = threadIdx.x >> pass.threads[2];
        matrix = outer * pass.extent[0] + (above >> pass.threads[1]);
        row = (batch_row - outer * pass.grid[1]) * pass.extent[1] + (above & ((1 << pass.threads[1]) - 1));
        col = (blockIdx.x - batch_row * pass.grid[2]) * pass.extent[2] + 4 * (threadIdx.x & ((1 << pass.threads[2]) - 1));
    }

    INLINE Place quad(const Pass& pass, int k) const {
        Place moved = *this;
        moved.matrix += k * pass.apart[0], moved.row += k * pass.apart[1], moved.col += k * pass.apart[2];
        return moved;
    }

    // How many of the four columns from here exist.
    INLINE int count(const Pass& pass) const {
        return matrix < pass.shape[0] && row < pass.shape[1] && col < pass.shape[2] ? min(4u, pass.shape[2] - col) : 0;
    }

    INLINE bool is_whole(const Pass& pass) const { return quad(pass, 3).count(pass) == 4; }
};
