// Forward substitution with a triangle in shared memory, with no barrier.
//
// Four neighbouring lanes share one right-hand side, and hold its unknowns in turn. A round finds four unknowns in all
// four lanes, and takes them from the rest. The registers then shift, so that none is indexed at run time.
#pragma once
#include "panels/numbers.cuh"

// Its rows, and their length, are whole rounds. What lies above the diagonal is never used, and nor are the 12 rows
// past its end, though they may be read.
struct StagedTriangle {
    Scalar* start;
    u32 pitch, rounds;
    bool is_conjugated;

    // The four that lie `below` rows under the diagonal's element of a round's first row.
    INLINE Four<Scalar> weights(u32 round, u32 below) const {
        Four<Scalar> four = *reinterpret_cast<const Four<Scalar>*>(start + int(4 * round * (pitch + 1)) + int(below * pitch));
#pragma unroll
        for (int i = 0; i < 4; i++) four[i] = conjugate_if(is_conjugated, four[i]);
        return four;
    }
};

template <int ROUNDS> struct Unknowns {
    Scalar held[ROUNDS];

    INLINE Four<Scalar> next_four() const {
        const u32 first_lane = threadIdx.x % 32 / 4 * 4;
        return {shuffled(held[0], first_lane), shuffled(held[0], first_lane + 1), shuffled(held[0], first_lane + 2), shuffled(held[0], first_lane + 3)};
    }

    static INLINE Scalar own(const Four<Scalar>& four) { return threadIdx.x & 2 ? threadIdx.x & 1 ? four[3] : four[2] : threadIdx.x & 1 ? four[1] : four[0]; }

    INLINE void subtract(const Four<Scalar>& solved, const StagedTriangle& triangle, u32 round) {
#pragma unroll
        for (int later = 1; later < ROUNDS; later++) {
            // Between these tests, loads can start early.
            if (later % 4 == 1 && round + later >= triangle.rounds) break;
            const Four<Scalar> weights = triangle.weights(round, 4 * later + threadIdx.x % 4);
            Scalar rest = held[later];
#pragma unroll
            for (int i = 0; i < 4; i++) rest = fma(-solved[i], weights[i], rest);
            held[later - 1] = rest;
        }
    }

    // `divide(value, index)` divides by the diagonal, and `keep(value, index)` is given this lane's solutions.
    template <class Divide, class Keep> INLINE void solve(const StagedTriangle& triangle, Divide divide, Keep keep) {
#pragma unroll 1
        for (u32 round = 0; round < triangle.rounds; round++) {
            Four<Scalar> solved = next_four();
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const Four<Scalar> weights = triangle.weights(round, i);
#pragma unroll
                for (int earlier = 0; earlier < i; earlier++) solved[i] = fma(-solved[earlier], weights[earlier], solved[i]);
                solved[i] = divide(solved[i], 4 * round + i);
            }
            keep(own(solved), 4 * round + threadIdx.x % 4);
            subtract(solved, triangle, round);
        }
    }
};
