// The reals of an expression: their special values, their exponents, and how they are stored.
{% from "common/access.wgsl" import scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: ProgramParams;
{% if aligned and maps %}
@group(0) @binding(1) var<storage, read_write> out: array<vec2<u32>>;
{% else %}
{{ scattered_output(real) }}
{% endif %}

const THREADS = {{ threads }}u;

// WGSL has no constant for a NaN or an infinity, so they come from bits that are known only at run time.
fn from_bits(bits: u32) -> Quad {
    return Quad(Real(bitcast<f32>(unknown(bits))));
}

fn not_a_number() -> Quad {
    return from_bits(0x7fc00000u);
}

fn infinity() -> Quad {
    return from_bits(0x7f800000u);
}

fn is_finite(x: Quad) -> vec4<bool> {
    return (bitcast<vec4<u32>>(vec4<f32>(x{{ " * 0x1p-900lf" if real == "f64" else "" }})) & vec4(unknown(0x7f800000u))) != vec4(0x7f800000u);
}

fn is_zero(x: Quad) -> vec4<bool> {
    return (x == Quad()) & !is_nan(x);
}

// `x`, through which a driver can't rearrange sums and products.
fn opaque(x: Quad) -> Quad {
    return select(x, Quad(), params.out.zero != 0u);
}

// A NaN survives both.
fn larger(x: Quad, y: Quad) -> Quad {
    return select(select(max(x, y), x, is_nan(x)), y, is_nan(y));
}

fn smaller(x: Quad, y: Quad) -> Quad {
    return select(select(min(x, y), x, is_nan(x)), y, is_nan(y));
}

// Within this, `two_to` is exact. Far enough below it, it is zero.
const MOST_EXPONENT = {{ 1000 if real == "f64" else 120 }};

fn two_to_f32(exponent: vec4<i32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4<u32>(max(exponent + 127, vec4(0))) << vec4(23u));
}

fn two_to(exponent: vec4<i32>) -> Quad {
{% if real == "f64" %}
    // The bits of an f64 are out of reach.
    var power = Quad(two_to_f32(exponent >> vec4(4u)));
{% for _ in range(4) %}
    power *= power;
{% endfor %}
    return opaque(power * Quad(two_to_f32(exponent & vec4(15))));
{% else %}
    return two_to_f32(exponent);
{% endif %}
}

// For a size that is not negative. An f64 that rounds to the next power of two in f32 gets that one's.
fn exponent_of(size: Quad) -> vec4<i32> {
    var rest = size;
    var exponent = vec4(-127);
{% for bits in ([512, 256, 128, 64] if real == "f64" else []) %}
    exponent += select(select(vec4(0), vec4({{ bits }}), rest >= Quad(0x1p{{ bits }})), vec4(-{{ bits }}), rest < Quad(0x1p-{{ bits }}));
    rest *= select(select(Quad(1.0), Quad(0x1p-{{ bits }}), rest >= Quad(0x1p{{ bits }})), Quad(0x1p{{ bits }}), rest < Quad(0x1p-{{ bits }}));
{% endfor %}
    return exponent + vec4<i32>((bitcast<vec4<u32>>(vec4<f32>(rest)) >> vec4(23u)) & vec4(255u));
}

// What `scatter` takes. With f64, the host converts any u32 before and after.
fn stored(values: Quad) -> vec4<{{ "f64" if real == "f64" else "u32" }}> {
{% if real == "f64" %}
    return values;
{% else %}
    if params.out.format == U32 {
        return nearest_index(values);
    }
    return encode(values, params.out.format);
{% endif %}
}
