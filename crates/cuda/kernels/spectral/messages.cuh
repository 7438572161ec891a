// How the blocks that share a reduction tell one another two numbers for each row. The memory starts as zeros.
//
// Every block reads every message, so a step's time goes with their size, and they have no room for a tag. Instead the
// lowest bit of each 64-bit word, which is no more than rounding, flips each time that the word is written. Steps alternate
// between two sets of messages, which is enough, because no block gets two steps ahead of another.
#pragma once
#include "spectral/step.cuh"

struct Messages {
    static constexpr int WORDS = sizeof(Pair) / 8;

    // A `Pair`'s bits.
    struct alignas(sizeof(Pair)) Words {
        u64 at[WORDS];
    };

    Words* set;
    int rows;
    u32 phase;

    INLINE Messages(void* all, int matrix, int rows, int step)
        : set(static_cast<Words*>(all) + (matrix * 2 + step % 2) * rows), rows(rows), phase(~step >> 1 & 1) {}

    INLINE void put(int row, Pair pair) const {
        Words words;
        memcpy(&words, &pair, sizeof pair);
#pragma unroll
        for (int word = 0; word < WORDS; word += 2) {
            const u64 low = words.at[word] & ~1ull | phase, high = words.at[word + (WORDS > 1)] & ~1ull | phase;
            if (WORDS == 1) asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(set[row].at), "l"(low) : "memory");
            else asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(set[row].at + word), "l"(low), "l"(high) : "memory");
        }
    }

    // Waits for those of the rows `first + i·apart` that exist, and calls `use` with each.
    template <int N, class Use> INLINE void get(int first, int apart, Use use) const {
        Words words[N];
        for (u32 polls = 0, missing = 1; missing; polls++) {
#pragma unroll
            for (int i = 0; i < N; i++) {
#pragma unroll
                for (int word = 0; word < WORDS; word += 2) {
                    const u64* const from = (set + first + i * apart)->at + word;
                    u64 &low = words[i].at[word], &high = words[i].at[word + (WORDS > 1)];
                    if (first + i * apart >= rows) low = high = phase;
                    else if (WORDS == 1) asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(low) : "l"(from) : "memory");
                    else asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(from) : "memory");
                }
            }
            missing = 0;
#pragma unroll
            for (int i = 0; i < N * WORDS; i++) missing |= (words[i / WORDS].at[i % WORDS] ^ phase) & 1;
            // After many seconds, an error is better than a hung card.
            if (polls == 1 << 26) __trap();
        }
#pragma unroll
        for (int i = 0; i < N; i++) {
#pragma unroll
            for (int word = 0; word < WORDS; word++) words[i].at[word] &= ~1ull;
            Pair pair;
            memcpy(&pair, words + i, sizeof pair);
            if (first + i * apart < rows) use(first + i * apart, pair);
        }
    }
};
