// How the thread groups of `tile.cuh` that share a panel merge their messages.
#pragma once
#include "panels/mailbox.cuh"
#include "panels/tile.cuh"

// What one block, or all of them together, found for this thread's column.
struct Message {
    Scalar value, size, other;
};

// What the diagonal's row holds in this thread's column, and in the step's.
struct Heads {
    Scalar own, diagonal;
};

struct Exchange : Mailbox {
    const Tile& tile;

    INLINE Exchange(const Tile& tile, int step) : Mailbox(tile.p.exchange, tile.p.tag, tile.matrix, tile.p.tiles, step), tile(tile) {}

    // Replaces this block's `message` with all the blocks' merged, in the same order in each, and gets `heads`.
    template <class Merge> INLINE void agree(int step, Message& message, Heads& heads, Merge merge) const {
        const int col = min(tile.col, tile.p.cols - 1), tiles = tile.p.tiles, group_threads = tile.p.group_threads, lanes = tile.p.lanes;
        if (tile.group == 0 && tile.has_column()) {
            put(tile.index, col, message.value);
            if (tile.index == 0) put(tiles, col, heads.own);
            if (col == 0) put(tile.index, MESSAGE_SIZE, message.size), put(tile.index, MESSAGE_OTHER, message.other);
        }
        // Each group takes every `groups`-th message, and then the groups are merged through shared memory.
        const int reading = min(tile.groups, tiles);
        for (int other = tile.group; other < tiles; other += tile.groups) {
            // Only the first group needs the heads. If all read them, they would queue for one line of the cache.
            const int start = other * MESSAGE_LEN, row = other == 0 ? tiles * MESSAGE_LEN : start;
            Scalar got[5];
            get({start + col, start + MESSAGE_SIZE, start + MESSAGE_OTHER, row + col, row + step}, got);
            message = other == tile.group ? Message{got[0], got[1], got[2]} : merge(message, {got[0], got[1], got[2]});
            if (other == 0) heads = {got[3], got[4]};
        }
        __shared__ Heads shared_heads[MESSAGE_SIZE];
        __shared__ Message merged[MESSAGE_SIZE];
        // The caller may still be reading `partial`.
        __syncthreads();
        Scalar* const own = tile.partial + tile.thread_rank;
        own[0] = message.value, own[group_threads] = message.size, own[2 * group_threads] = message.other;
        __syncthreads();
        if (tile.group == 0) {
#pragma unroll 4
            for (int group = 1; group < reading; group++) {
                message = merge(message, {own[group * lanes], own[group * lanes + group_threads], own[group * lanes + 2 * group_threads]});
            }
            merged[tile.col] = message, shared_heads[tile.col] = heads;
        }
        __syncthreads();
        message = merged[tile.col], heads = shared_heads[tile.col];
    }
};
