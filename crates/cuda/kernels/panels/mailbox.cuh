// How the blocks of one tall panel agree on a step. A cooperative launch keeps them all running.
//
// Each block publishes a message: a value for each column, a size, and one more number. Every 32 bits
// travel with the step's tag in one 64-bit word, so a reader that sees the tag has the value, and no
// fence is needed. The block with the diagonal also publishes that row. Steps alternate between two
// sets of messages, which is enough, because no block gets two steps ahead of another.
#pragma once
#include "panels/numbers.cuh"

constexpr int WORDS = sizeof(Scalar) / 4;
// The widest panel, then the size and the other number.
constexpr int MESSAGE_SIZE = 32, MESSAGE_OTHER = 33, MESSAGE_LEN = 36;

// One step's messages for one matrix.
struct Mailbox {
    u64* mailbox;
    u32 tag;

    INLINE Mailbox(void* all, u32 first_tag, u32 matrix, u32 tiles, int step)
        : mailbox(static_cast<u64*>(all) + (matrix * 2 + step % 2) * (tiles + 1) * MESSAGE_LEN * WORDS), tag(first_tag + step) {}

    INLINE void put(int message, int place, Scalar value) const {
        const Real parts[] = {real_part(value), imaginary_part(value)};
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const u64 bits = IS_F32 ? __float_as_uint(parts[i % 2]) : u64(__double_as_longlong(parts[i / 2])) >> 32 * (i % 2);
            const u64 word = u64(tag) << 32 | u32(bits);
            asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(mailbox + (message * MESSAGE_LEN + place) * WORDS + i), "l"(word) : "memory");
        }
    }

    // Waits for the values at `places`, which count through all the messages.
    template <int N> INLINE void get(const int (&places)[N], Scalar (&values)[N]) const {
        u64 words[N * WORDS];
        for (u32 polls = 0;; polls++) {
            bool is_there = true;
#pragma unroll
            for (int i = 0; i < N * WORDS; i++) {
                asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(words[i]) : "l"(mailbox + places[i / WORDS] * WORDS + i % WORDS) : "memory");
            }
#pragma unroll
            for (int i = 0; i < N * WORDS; i++) is_there &= words[i] >> 32 == tag;
            if (is_there) break;
            // After many seconds, an error is better than a hung card.
            if (polls == 1 << 26) __trap();
        }
        auto part = [&](int at) { return IS_F32 ? Real(__uint_as_float(words[at])) : Real(__hiloint2double(words[at + !IS_F32], words[at])); };
#pragma unroll
        for (int i = 0; i < N; i++) {
#if IS_COMPLEX
            values[i] = {part(i * WORDS), part(i * WORDS + WORDS / 2)};
#else
            values[i] = part(i * WORDS);
#endif
        }
    }
};
