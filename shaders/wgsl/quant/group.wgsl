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

{% if table %}
// WGSL can't permute bytes, so each bit of the four nibbles chooses between halves of what is left of the table.
{% macro entry(first, bit) -%}
{% if bit < 0 %}{{ table[first] }}u{% else %}chosen({{ entry(first, bit - 1) }}, {{ entry(first + 2 ** bit, bit - 1) }}, masks[{{ bit }}]){% endif %}
{%- endmacro %}
fn chosen(clear: u32, raised: u32, mask: u32) -> u32 {
    return (clear & ~mask) | (raised & mask);
}

fn look_up(nibbles: u32) -> u32 {
    let masks = ((vec4(nibbles) >> vec4(0u, 1u, 2u, 3u)) & vec4(0x01010101u)) * 255u;
    return {{ entry(0, low_bits + high_bits - 1) }};
}

{% endif %}
// The codes of weights `4·four` to `4·four + 3`, as signed bytes.
fn codes_of(group: Group, four: u32) -> u32 {
{% if low_bits == 8 %}
    return select(group.high[four % 4u], group.low[four % 4u], four < 4u);
{% elif table and low_bits == 4 %}
    return look_up(group.low[four % 4u] >> (four / 4u * 4u));
{% else %}
    let low = {{ "(group.low[four % 4u] >> (four / 4u * 4u)) & 0x0f0f0f0fu" if low_bits == 4 else "(group.low[four / 4u] >> (four % 4u * 2u)) & 0x03030303u" }};
    let word = group.high[four * {{ high_bits }}u / 8u];
    let bit = four * {{ high_bits }}u % 8u;
    let moved = select(word >> ((bit - {{ low_bits }}u) & 7u), word << (({{ low_bits }}u - bit) & 7u), bit <= {{ low_bits }}u);
    return {{ "look_up" if table else "" }}(low | (moved & {{ (2 ** high_bits - 1) * 2 ** low_bits * 16843009 }}u));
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

// Those four weights.
fn weights_of(group: Group, four: u32) -> vec4<f32> {
{% if is_e4m3 %}
    // An exponent field of 128 and up makes no subnormal, which could be flushed. A code's own are then mended.
    let top = vec4(codes_of(group, four)) << vec4(24u, 16u, 8u, 0u);
    let size = bitcast<Quad>(((top >> vec4(4u)) & vec4(0x07f00000u)) | vec4(128u << 23u));
    let codes = min(size, size + size - 4.0) * bitcast<Quad>((top & vec4(1u << 31u)) | vec4(119u << 23u));
{% else %}
    let bytes = (vec4(codes_of(group, four){{ " ^ 0x80808080u" if is_signed else "" }}) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
    let codes = vec4<f32>(vec4<i32>(bytes) - {{ 128 if is_signed else offset }});
{% endif %}
    let scales = scales_of(group);
    return {{ "fma(codes, vec4(scales[four / 4u]), vec4(-scales[2u + four / 4u]))" if has_min else "codes * scales[four / 4u]" }};
}
