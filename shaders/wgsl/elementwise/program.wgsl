// Interprets a program on a thread's 16 elements: four quads, as `gpu/elementwise.rs` lays them out.
//
// Loads are of one word, so that any layout takes the same code. For them to coalesce, a quad's columns are a whole
// row of threads apart, singly or in pairs of 16 bits. An input is loaded when a step asks for it. Slots lie in
// workgroup memory, where each thread has its own. Places past an edge repeat the last that exists.
{% from "common/access.wgsl" import any_element %}
{% include "common/activations.wgsl" %}

{% for input in range(inputs) %}
@group(0) @binding({{ first_input + input }}) var<storage, read> input{{ input }}: array<{{ any_element(real) }}>;
{% endfor %}

{% for name in ops %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}
{% for name in sources %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

alias Quads = mat4x4<Real>;
alias Held = vec4<{{ any_element(real) }}>;

var<workgroup> room: array<Quad, {{ slots }}u * 4u * THREADS>;

// Where a thread's first quad is.
struct Place {
    matrix: u32,
    row: u32,
    cols: vec4<u32>,
}

// In the workgroup's first patch.
fn place_of(workgroup: u32, thread: u32) -> Place {
    let logs = params.work.threads;
    let upper = quotient(workgroup, params.work.grid.z);
    let outer = quotient(upper, params.work.grid.y);
    let corner = vec3(outer, upper - outer * params.work.grid.y, workgroup - upper * params.work.grid.z) * params.work.extent.xyz;
    let lanes = 1u << logs.z;
    let lane = thread & (lanes - 1u);
    let cols = select(lane + vec4(0u, 1u, 2u, 3u) * lanes, 2u * lane + vec4(0u, 1u, 2u * lanes, 2u * lanes + 1u), params.has_pairs != 0u);
    return Place(corner.x + (thread >> (logs.z + logs.y)), corner.y + ((thread >> logs.z) & ((1u << logs.y) - 1u)), corner.z + cols);
}

fn quad_of(at: Place, k: u32) -> Place {
    return Place(at.matrix + k * params.work.apart.x, at.row + k * params.work.apart.y, at.cols + k * params.work.apart.z);
}

fn exists(at: Place) -> vec4<bool> {
    return (at.cols < params.work.shape.zzzz) & vec4(at.matrix < params.work.shape.x && at.row < params.work.shape.y);
}

// The places of each quad's row.
fn row_starts(operand: Operand, at: Place) -> vec4<u32> {
    let quads = vec4(0u, 1u, 2u, 3u);
    let matrices = min(quads * params.work.apart.x, vec4(params.work.shape.x - 1u - at.matrix));
    let rows = min(at.row + quads * params.work.apart.y, vec4(params.work.shape.y - 1u));
    return matrix_start(operand, at.matrix) + matrices * operand.batch_stride + rows * operand.row_stride;
}

fn existing_cols(at: Place, k: u32) -> vec4<u32> {
    return min(at.cols + k * params.work.apart.z, vec4(params.work.shape.z - 1u));
}

{% macro read(name, places) %}
Held({% for lane in "xyzw" %}{{ ("atomicLoad(&out[" ~ places ~ "." ~ lane ~ "])") if name == "out" and real == "f32" else (name ~ "[" ~ places ~ "." ~ lane ~ "]") }}, {% endfor %})
{% endmacro %}
{% macro read_any(quads) %}
    switch select(index, {{ inputs }}u, ((params.shares_buffer >> index) & 1u) != 0u) {
{% for input in range(inputs + 1) %}
        {{ ("case " ~ input ~ "u") if input < inputs else "default" }}: {
{% for k in range(quads) %}
            held{{ k }} = {{ read(("input" ~ input) if input < inputs else "out", "words" ~ k) }};
{% endfor %}
        }
{% endfor %}
    }
{% endmacro %}

fn load_input(index: u32, at: Place) -> Quads {
    let operand = params.inputs[index];
    let starts = row_starts(operand, at);
{% for k in range(4) %}
    var held{{ k }}: Held;
{% endfor %}
{% if real == "f32" %}
    if ((params.paired >> index) & 1u) != 0u {
        let words0 = (starts.xxyy + vec4(existing_cols(at, 0u).xz, existing_cols(at, 1u).xz)) >> vec4(1u);
        let words1 = (starts.zzww + vec4(existing_cols(at, 2u).xz, existing_cols(at, 3u).xz)) >> vec4(1u);
{{ read_any(2) }}
        if operand.format == F16 {
            return Quads({% for held in ["held0.x", "held0.y", "held0.z", "held0.w", "held1.x", "held1.y", "held1.z", "held1.w"] | batch(2) %}Quad(unpack2x16float({{ held[0] }}), unpack2x16float({{ held[1] }})), {% endfor %});
        }
        return Quads({% for held in ["held0.xxyy", "held0.zzww", "held1.xxyy", "held1.zzww"] %}bitcast<Quad>(({{ held }} << vec4(16u, 0u, 16u, 0u)) & vec4(0xffff0000u)), {% endfor %});
    }
{% endif %}
{% for k in range(4) %}
    let places{{ k }} = starts[{{ k }}] + existing_cols(at, {{ k }}u) * operand.col_stride;
    let words{{ k }} = places{{ k }}{{ " >> word_shift(operand.format)" if real == "f32" else "" }};
{% endfor %}
{{ read_any(4) }}
{% if real == "f64" %}
    return Quads(held0, held1, held2, held3);
{% else %}
    if operand.format == FULL {
        return Quads({% for k in range(4) %}bitcast<Quad>(held{{ k }}), {% endfor %});
    }
    if operand.format == U32 {
        return Quads({% for k in range(4) %}Quad(held{{ k }}), {% endfor %});
    }
    return Quads({% for k in range(4) %}decode(element_bits(held{{ k }}, places{{ k }}, operand.format), operand.format), {% endfor %});
{% endif %}
}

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

// These are longer, so they are compiled for one quad, and the four take turns.
fn apply(op: u32, x: Quad, y: Quad) -> Quad {
    let is_ordered = !(is_nan(x) | is_nan(y));
    switch op {
        case Div: { return divided(x, y); }
        case Min: { return smaller(x, y); }
        case Max: { return larger(x, y); }
        case Less: { return Quad((x < y) & is_ordered); }
        case LessOrEqual: { return Quad((x <= y) & is_ordered); }
        case Equal: { return Quad((x == y) & is_ordered); }
        case NotEqual: { return Quad((x != y) | !is_ordered); }
        case Sqrt: { return root(x); }
        case Exp: { return exponential(x); }
        case Ln: { return logarithm(x); }
        case Sin, Cos: { return sine(x, op == Cos); }
        default: { return activate(x, op - Relu + 1u); }
    }
}

{% macro each(value) %}x = Quads({% for k in range(4) %}{{ value | replace("X", "x[" ~ k ~ "]") | replace("Y", "y[" ~ k ~ "]") | replace("K", k ~ "u") }}, {% endfor %});{% endmacro %}

// The thread's first place exists. Values at any others that don't are anything.
fn run(at: Place, thread: u32) -> Quads {
    var x = Quads();
    for (var number = 0u; number < params.work.shape.w; number++) {
        let step = params.work.steps[number / 4u][number % 4u];
        let op = step & 0xffu;
        let slot = (step >> 24u) & 1u;
        var y = x;
        if op < Save {
            y = fetch((step >> 8u) & 0xffu, (step >> 16u) & 0xffu, at, thread);
        }
        if (step >> 25u) != 0u {
            let other = x;
            x = y;
            y = other;
        }
        switch op {
            case Load: { x = y; }
            case Add: { {{ each("X + Y") }} }
            case Sub: { {{ each("X - Y") }} }
            case Mul: { {{ each("X * Y") }} }
            case Select: { {{ each("select(X, Y, room[slot_at(slot, K, thread)] == Quad())") }} }
            case Neg: { {{ each("-X") }} }
            case Abs: { {{ each("abs(X)") }} }
            case Save: {
{% for k in range(4) %}
                room[slot_at(slot, {{ k }}u, thread)] = x[{{ k }}];
{% endfor %}
            }
            default: {
                // The zero keeps the loop from being unrolled.
                for (var turn = params.out.zero; turn < 4u; turn++) {
                    x = Quads(x[1], x[2], x[3], apply(op, x[0], y[0]));
                    y = Quads(y[1], y[2], y[3], y[0]);
                }
            }
        }
    }
    return x;
}
