// Interprets a program on a thread's 16 elements.
//
// Registers can't be indexed at run time, so the inputs and the slots lie in shared memory, where each thread has
// 16 reals of each to itself. Every input starts on its way there before the first step, which keeps enough
// bytes in flight to saturate memory. The accumulator is in registers.
#pragma once
#include "common/activations.cuh"
#include "common/async.cuh"
#include "elementwise/place.cuh"

enum Op : u32 { OPS };
enum Source : u32 { SOURCES };

// A thread's share of one input or slot. Each quad of reals lies beside those of the rest of its warp, so no two
// threads meet in a bank, and every offset is a constant.
struct Held {
    char* first;

    INLINE Held(const ProgramParams& p, u32 index)
        : first(reinterpret_cast<char*>(room) + (threadIdx.x / 32 * p.held_count + index) * 32 * 4 * sizeof(Quad) + threadIdx.x % 32 * WIDTH) {}

    static constexpr int WIDTH = sizeof(Quad);

    template <class T> INLINE Four<T>& quad(int k) const {
        constexpr int PACKED = WIDTH / sizeof(Four<T>);
        return reinterpret_cast<Four<T>*>(first + k / PACKED * 32 * WIDTH)[k % PACKED];
    }
};

// For edges, and for any strides. Were it inlined, its addresses would take the common path's registers.
__device__ __noinline__ void stage_slowly(const ProgramParams& p, u32 index, Place at) {
    const Operand& from = p.inputs[index];
    with_format(from.format, [&]<class T>(T) {
        const T* const first = from.at<T>(at.matrix, at.row, at.col);
        Four<T> quads[4] = {};
        EACH(k) {
            const int count = at.quad(p.pass, k).count(p.pass);
            if (count > 0) quads[k] = load_four(first + k * p.apart[index], from, count);
        }
        EACH(k) Held(p, index).quad<T>(k) = quads[k];
    });
}

INLINE void stage_inputs(const ProgramParams& p, const Place& at, bool is_whole) {
#pragma unroll 1
    for (u32 index = 0; index < p.input_count; index++) {
        const Operand& from = p.inputs[index];
        auto start = [&]<class T>(T) {
            const T* const first = from.at<T>(at.matrix, at.row, at.col);
            EACH(k) copy_async(&Held(p, index).quad<T>(k), reinterpret_cast<const Four<T>*>(first + k * p.apart[index]));
        };
        if (sizeof(Real) == 8 || !is_whole || !from.has_quads) {
            stage_slowly(p, index, at);
        } else if (from.format < FULL) {
            start(u16{});
        } else {
            start(u32{});
        }
    }
    close_copies();
    wait_for_copies<0>();
}

__device__ __noinline__ Quad iota(const Pass& pass, Place at) {
    Quad values;
    EACH(i) values[i] = int(pass.iota[3] + at.matrix * pass.iota[0] + at.row * pass.iota[1] + (at.col + i) * pass.iota[2]);
    return values;
}

INLINE void fetch(const ProgramParams& p, const Place& at, u32 step, Quad (&y)[4]) {
    const u32 source = step >> 8 & 0xff, index = step >> 16 & 0xff;
    if (source == FromInput) {
        with_format(p.inputs[index].format, [&]<class T>(T) { EACH(k) y[k] = widened(Held(p, index).quad<T>(k)); });
    } else if (source == FromConstant) {
        const Real value = reinterpret_cast<const Real&>(p.constants[index]);
        EACH(k) EACH(i) y[k][i] = value;
    } else if (source == FromSlot) {
        EACH(k) y[k] = Held(p, p.input_count + index).quad<Real>(k);
    } else {
        EACH(k) y[k] = iota(p.pass, at.quad(p.pass, k));
    }
}

// These are long, so they are compiled once, for one quad.
__device__ __noinline__ Quad applied(u32 op, Quad x) {
    switch (op) {
        case Ln: EACH(i) x[i] = log(x[i]); break;
        case Sin: EACH(i) x[i] = sin(x[i]); break;
        case Cos: EACH(i) x[i] = cos(x[i]); break;
        default: activate(Activation(op - Relu + RELU), x.at);
    }
    return x;
}

// Values at places that don't exist are anything.
INLINE void run(const ProgramParams& p, const Place& at, bool is_whole, Quad (&x)[4]) {
    stage_inputs(p, at, is_whole);
    fetch(p, at, p.pass.steps[0][0], x);
#pragma unroll 1
    for (u32 number = 1; number < p.pass.shape[3]; number++) {
        const u32 step = p.pass.steps[number / 4][number % 4], op = step & 0xff, slot = p.input_count + (step >> 24 & 1);
#define SET(value) EACH(k) EACH(i) x[k][i] = value; break
#define X x[k][i]
#define Y y[k][i]
        if (op >= Save) {
            switch (op) {
                case Save: EACH(k) Held(p, slot).quad<Real>(k) = x[k]; break;
                case Neg: SET(-X);
                case Abs: SET(fabs(X));
                case Sqrt: SET(sqrt(X));
                case Exp: SET(exp(X));
                default: EACH(k) x[k] = applied(op, x[k]);
            }
            continue;
        }
        Quad y[4];
        fetch(p, at, step, y);
        // Swapping the two for every op would cost more than most ops do.
        const bool is_swapped = step >> 25;
#define FIRST (is_swapped ? Y : X)
#define SECOND (is_swapped ? X : Y)
        switch (op) {
            case Add: SET(X + Y);
            case Sub: SET(is_swapped ? Y - X : X - Y);
            case Mul: SET(X * Y);
            case Div: SET(FIRST / SECOND);
            case Min: SET(smaller(X, Y));
            case Max: SET(larger(X, Y));
            case Less: SET(FIRST < SECOND);
            case LessOrEqual: SET(FIRST <= SECOND);
            case Equal: SET(X == Y);
            case NotEqual: SET(X != Y);
            case Select: SET((Held(p, slot).quad<Real>(k)[i] != 0) != is_swapped ? X : Y);
            default: SET(Y);
        }
    }
}
