// Interprets a program on a thread's 16 elements.
//
// An input is loaded when a step asks for it. The accumulator is in registers, and the slots lie in workgroup memory,
// where each thread has its own.
{% include "common/activations.wgsl" %}
{% include "elementwise/place.wgsl" %}
{% include "elementwise/aligned_inputs.wgsl" if aligned else "elementwise/any_inputs.wgsl" %}

{% for name in ops %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}
{% for name in sources %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

var<workgroup> room: array<Quad, {{ slots }}u * 4u * THREADS>;

fn iota(at: Place) -> Quad {
    let strides = params.work.iota;
    return Quad(vec4<i32>(strides.w + at.matrix * strides.x + at.row * strides.y + at.cols * strides.z));
}

fn slot_at(slot: u32, k: u32, thread: u32) -> u32 {
    return (4u * slot + k) * THREADS + thread;
}

fn fetch(source: u32, index: u32, at: Place, thread: u32) -> Quads {
    if source == FromInput {
        return load_input(index, at);
    }
    if source == FromConstant {
        let value = Quad(params.constants[index].value);
        return Quads(value, value, value, value);
    }
    if source == FromSlot {
        return Quads({% for k in range(4) %}room[slot_at(index, {{ k }}u, thread)], {% endfor %});
    }
    return Quads({% for k in range(4) %}iota(quad_of(at, {{ k }}u)), {% endfor %});
}

// These are long, so they are compiled for one quad, and the four take turns.
fn applied(op: u32, x: Quad) -> Quad {
    switch op {
        case Ln: { return logarithm(x); }
        case Sin, Cos: { return sine(x, op == Cos); }
        default: { return activate(x, op - Relu + 1u); }
    }
}

fn compared(op: u32, x: Quad, y: Quad) -> Quad {
    let is_true = ((x < y) & vec4(op <= LessOrEqual)) | ((x == y) & vec4(op >= LessOrEqual));
    return Quad((is_true & !(is_nan(x) | is_nan(y))) != vec4(op == NotEqual));
}

{% macro each(value) %}x = Quads({% for k in range(4) %}{{ value | replace("X", "x[" ~ k ~ "]") | replace("Y", "y[" ~ k ~ "]") | replace("K", k ~ "u") }}, {% endfor %});{% endmacro %}

// The thread's first place exists. Values at any others that don't are anything.
fn run(at: Place, thread: u32) -> Quads {
    var x = Quads();
    for (var number = 0u; number < params.work.shape.w; number++) {
        let step = params.work.steps[number / 4u][number % 4u];
        let op = step & 0xffu;
        let slot = (step >> 24u) & 1u;
        if op < Save {
            let y = fetch((step >> 8u) & 0xffu, (step >> 16u) & 0xffu, at, thread);
            // Swapping the two for every op would cost more than most ops do.
            let is_swapped = (step >> 25u) != 0u;
{% set swapped = "select(X, Y, is_swapped), select(Y, X, is_swapped)" %}
            switch op {
                case Load: { x = y; }
                case Add: { {{ each("X + Y") }} }
                case Sub: { {{ each("select(X - Y, Y - X, is_swapped)") }} }
                case Mul: { {{ each("X * Y") }} }
                case Div: { {{ each("divided(" ~ swapped ~ ")") }} }
                case Min: { {{ each("smaller(X, Y)") }} }
                case Max: { {{ each("larger(X, Y)") }} }
                case Select: { {{ each("select(X, Y, is_zero(room[slot_at(slot, K, thread)]) != vec4(is_swapped))") }} }
                default: { {{ each("compared(op, " ~ swapped ~ ")") }} }
            }
            continue;
        }
        switch op {
            case Neg: { {{ each("-X") }} }
            case Abs: { {{ each("abs(X)") }} }
            case Sqrt: { {{ each("root(X)") }} }
            case Exp: { {{ each("exponential(X)") }} }
            case Save: {
{% for k in range(4) %}
                room[slot_at(slot, {{ k }}u, thread)] = x[{{ k }}];
{% endfor %}
            }
            default: {
                // The zero keeps the loop from being unrolled.
                for (var turn = params.out.zero; turn < 4u; turn++) {
                    x = Quads(x[1], x[2], x[3], applied(op, x[0]));
                }
            }
        }
    }
    return x;
}
