// Decodes a group of 32 weights. `Quant` in core describes the layout. `b` binds the codes, and `scales` the scales.
{% set groups = block_len // 32 %}
{% set units = 2 if has_min or unit == "F32" else 1 %}

const GROUPS = {{ groups }}u;
// The code that stands for zero.
const OFFSET = {{ offset }}.0;

// As it was loaded. Nothing waits for the loads until it is used.
struct Group {
    low: vec4<u32>,
    // The other 8-bit codes, or else the high bits.
    high: vec4<u32>,
    units: u32,
    factors: u32,
}

fn half_at(place: u32) -> u32 {
    return (scales[place / 2u] >> (place % 2u * 16u)) & 0xffffu;
}

// Group `index`, counted from the block that starts at this word of the codes and this half of the scales.
fn fetch_group(first_word: u32, first_half: u32, index: u32) -> Group {
    let codes = first_word / 4u + index / GROUPS * {{ code_words // 4 }}u;
    let halves = first_half + index / GROUPS * {{ scale_halves }}u;
    let own = index % GROUPS;
    var group: Group;
{% if low_bits == 2 %}
    let both = b[codes + own / 2u];
    group.low = select(both, both.zwzw, own % 2u == 1u);
{% else %}
    group.low = b[codes + own];
{% endif %}
{% if low_bits == 8 %}
    group.high = b[codes + 1u];
{% elif high_bits and groups == 1 %}
    group.high.x = {{ "scales[halves / 2u + 1u]" if has_min else "half_at(halves + 1u) | (half_at(halves + 2u) << 16u)" }};
{% else %}
{% for i in range(high_bits) %}
    let high{{ i }} = own * {{ high_bits }}u + {{ i }}u;
    group.high[{{ i }}] = b[codes + {{ groups * low_bits // 4 }}u + high{{ i }} / 4u][high{{ i }} % 4u];
{% endfor %}
{% endif %}
    group.units = {{ "scales[halves / 2u]" if units == 2 else "half_at(halves)" }};
{% if factors == "Signed" %}
    group.factors = half_at(halves + {{ units }}u + own / 2u) >> (own % 2u * 8u);
{% elif factors != "Ones" %}
    group.factors = half_at(halves + {{ units }}u + own);
{% endif %}
    return group;
}

// The codes of each half of a group as signed bytes, four to a word.
alias Codes = array<vec4<u32>, 2>;

{% if table %}
{% include "quant/table.wgsl" %}

{% endif %}
fn codes_of(group: Group) -> Codes {
{% if low_bits == 8 %}
    return Codes(group.low, group.high);
{% elif table and low_bits == 4 %}
    return looked_up(group.low);
{% else %}
{% for half in range(2) %}
{% if low_bits == 4 %}
    var half{{ half }} = (group.low >> vec4({{ 4 * half }}u)) & vec4(0x0f0f0f0fu);
{% else %}
    var half{{ half }} = (vec4(group.low[{{ half }}]) >> vec4(0u, 2u, 4u, 6u)) & vec4(0x03030303u);
{% endif %}
{% if high_bits %}
    half{{ half }} |= vec4(
{% for four in range(4 * half, 4 * half + 4) %}{% set up = low_bits - four * high_bits % 8 %}
        group.high[{{ four * high_bits // 8 }}] {{ "<<" if up > 0 else ">>" }} {{ up | abs }}u,
{% endfor %}
    ) & vec4({{ (2 ** high_bits - 1) * 2 ** low_bits * 16843009 }}u);
{% endif %}
{% endfor %}
    return {{ "looked_up(half0 | (half1 << vec4(4u)))" if table else "Codes(half0, half1)" }};
{% endif %}
}

// The scale of each half of the group, and then the minimum of each.
fn scales_of(group: Group) -> vec4<f32> {
{% if unit == "Bf16" or unit == "F32" %}
    let units = vec2(bitcast<f32>(group.units << {{ 16 if unit == "Bf16" else 0 }}u), 0.0);
{% else %}
    // `unpack2x16float` may flush a subnormal, which a K-quant's unit often is.
    let bits = vec2(group.units, group.units >> 16u);
    let small = vec2<f32>(bits & vec2(0x3ffu)) * bitcast<vec2<f32>>(((bits & vec2(0x8000u)) << vec2(16u)) | vec2(103u << 23u));
    let units = select(unpack2x16float(group.units), small, (bits & vec2(0x7c00u)) == vec2(0u)){{ " * 0.125" if unit == "Eighths" else "" }};
{% endif %}
{% if factors == "Ones" %}
    return units.xxyy;
{% elif factors == "Bytes" %}
    return units.xxyy * vec2<f32>(vec2(group.factors & 0xffu, group.factors >> 8u)).xxyy;
{% elif factors == "NibbleHalves" %}
    return units.xxyy * vec4<f32>((vec4(group.factors) >> vec4(0u, 8u, 4u, 12u)) & vec4(0xfu));
{% else %}
    let bytes = vec2<i32>(vec2(group.factors << 24u, group.factors << {{ 16 if has_halves else 24 }}u)) >> vec2(24u);
    return vec4(units.x * vec2<f32>(bytes), 0.0, 0.0);
{% endif %}
}

// The weights of one word of codes, from their scale and their minimum.
fn weights_of(word: u32, scales: vec2<f32>) -> vec4<f32> {
{% if is_e4m3 %}
    // An exponent field of 128 and up makes no subnormal, which could be flushed. A code's own are then mended.
    let top = vec4(word) << vec4(24u, 16u, 8u, 0u);
    let size = bitcast<Quad>(((top >> vec4(4u)) & vec4(0x07f00000u)) | vec4(128u << 23u));
    let codes = min(size, size + size - 4.0) * bitcast<Quad>((top & vec4(1u << 31u)) | vec4(119u << 23u));
{% else %}
    // A byte becomes a float by way of the low bits of a power of two, which is quicker than converting it.
    const ZEROS = vec2(0x1p23f, 0x1p15f).xyxy + {{ "128.0" if is_signed else "OFFSET" }};
    let bytes = vec2(word, word >> 16u).xxyy & vec2(0xffu, 0xff00u).xyxy;
    // An instruction holds only one constant, so masking and joining are one only if these are in registers. The sum puts them there.
    let powers = {{ "vec2(0x4b000080u, 0x47008000u)" if is_signed else "vec2(0x4b000000u, 0x47000000u)" }} + unknown(0u);
    let codes = bitcast<Quad>(bytes ^ powers.xyxy) - ZEROS;
{% endif %}
    return {{ "fma(codes, scales.xxxx, -scales.yyyy)" if has_min else "codes * scales.x" }};
}

// A group's codes, and what `scales_of` gives.
struct Decoded {
    codes: Codes,
    scales: vec4<f32>,
}

fn decoded(group: Group) -> Decoded {
    return Decoded(codes_of(group), scales_of(group));
}
