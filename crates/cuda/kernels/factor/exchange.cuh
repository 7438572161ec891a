// How the blocks of one tall panel agree on a step. A cooperative launch keeps them all running.
//
// Each block publishes a note: a value for each column, a size, and one more number. Every 32 bits
// travel with the step's tag in one 64-bit word, so a reader that sees the tag has the value, and no
// fence is needed. The block with the diagonal also publishes that row. Steps alternate between two
// sets of notes, which is enough, because no block gets two steps ahead of another.
#pragma once
#include "factor/tile.cuh"

constexpr int WORDS = sizeof(Real) / 4;
// The widest panel, then the size and the other number.
constexpr int NOTE_SIZE = 32, NOTE_OTHER = 33, NOTE_LEN = 36;

// What one block, or all of them together, found for this thread's column.
struct Note {
    Real value, size, other;
};

// What the diagonal's row holds in this thread's column, and in the step's.
struct Heads {
    Real own, diagonal;
};

struct Exchange {
    const Tile& tile;
    u64* notes;
    u32 tag;

    INLINE Exchange(const Tile& tile, int step) : tile(tile), tag(tile.p.tag + step) {
        notes = static_cast<u64*>(tile.p.exchange) + (tile.matrix * 2 + step % 2) * (tile.p.tiles + 1) * NOTE_LEN * WORDS;
    }

    INLINE void put(int note, int place, Real value) const {
        const u64 bits = IS_F32 ? __float_as_uint(value) : __double_as_longlong(value);
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const u64 word = u64(tag) << 32 | u32(bits >> 32 * i);
            asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(notes + (note * NOTE_LEN + place) * WORDS + i), "l"(word) : "memory");
        }
    }

    // Waits for the values at `places`, which count through all the notes.
    template <int N> INLINE void get(const int (&places)[N], Real (&values)[N]) const {
        u64 words[N * WORDS];
        for (u32 polls = 0;; polls++) {
            bool is_there = true;
#pragma unroll
            for (int i = 0; i < N * WORDS; i++) {
                asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(words[i]) : "l"(notes + places[i / WORDS] * WORDS + i % WORDS) : "memory");
            }
#pragma unroll
            for (int i = 0; i < N * WORDS; i++) is_there &= words[i] >> 32 == tag;
            if (is_there) break;
            // After many seconds, an error is better than a hung card.
            if (polls == 1 << 26) __trap();
        }
#pragma unroll
        for (int i = 0; i < N; i++) {
            values[i] = IS_F32 ? Real(__uint_as_float(words[i])) : Real(__hiloint2double(words[i * WORDS + WORDS - 1], words[i * WORDS]));
        }
    }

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
