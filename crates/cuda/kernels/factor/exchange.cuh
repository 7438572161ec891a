// How the teams of `tile.cuh` that share a panel merge their notes.
#pragma once
#include "factor/notes.cuh"
#include "factor/tile.cuh"

// What one block, or all of them together, found for this thread's column.
struct Note {
    Real value, size, other;
};

// What the diagonal's row holds in this thread's column, and in the step's.
struct Heads {
    Real own, diagonal;
};

struct Exchange : Notes {
    const Tile& tile;

    INLINE Exchange(const Tile& tile, int step) : Notes(tile.p.exchange, tile.p.tag, tile.matrix, tile.p.tiles, step), tile(tile) {}

    // Replaces this block's `note` with all the blocks' merged, in the same order in each, and gets `heads`.
    template <class Merge> INLINE void agree(int step, Note& note, Heads& heads, Merge merge) const {
        const int col = min(tile.col, tile.p.cols - 1), tiles = tile.p.tiles, members = tile.p.members, lanes = tile.p.lanes;
        if (tile.group == 0 && tile.has_column()) {
            put(tile.index, col, note.value);
            if (tile.index == 0) put(tiles, col, heads.own);
            if (col == 0) put(tile.index, NOTE_SIZE, note.size), put(tile.index, NOTE_OTHER, note.other);
        }
        // Each group takes every `groups`-th note, and then the groups are merged through shared memory.
        const int reading = min(tile.groups, tiles);
        for (int other = tile.group; other < tiles; other += tile.groups) {
            const int start = other * NOTE_LEN, row = tiles * NOTE_LEN;
            Real got[5];
            get({start + col, start + NOTE_SIZE, start + NOTE_OTHER, row + col, row + step}, got);
            note = other == tile.group ? Note{got[0], got[1], got[2]} : merge(note, {got[0], got[1], got[2]});
            heads = {got[3], got[4]};
        }
        __shared__ Heads shared_heads[NOTE_SIZE];
        __shared__ Note merged[NOTE_SIZE];
        // The caller may still be reading `partial`.
        __syncthreads();
        Real* const own = tile.partial + tile.member;
        own[0] = note.value, own[members] = note.size, own[2 * members] = note.other;
        __syncthreads();
        if (tile.group == 0) {
#pragma unroll 4
            for (int group = 1; group < reading; group++) {
                note = merge(note, {own[group * lanes], own[group * lanes + members], own[group * lanes + 2 * members]});
            }
            merged[tile.col] = note, shared_heads[tile.col] = heads;
        }
        __syncthreads();
        note = merged[tile.col], heads = shared_heads[tile.col];
    }
};
