// Decodes a group of 32 weights. `Quant` in core describes the layout. `b` binds the codes, and `scales` the scales.
{% set groups = block_len // 32 %}

const GROUPS = {{ groups }}u;
// The code that stands for zero.
const OFFSET = {{ offset }}.0;

// As it was loaded. Nothing waits for the loads until it is used.
struct Group {
    low: vec4<u32>,
    // Q8_0's other codes, or else the high bits.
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
    group.low = b[codes + own];
{% if quant == "Q8_0" %}
    group.high = b[codes + 1u];
{% endif %}
{% for i in range(high_bits) %}
    let high{{ i }} = own * {{ high_bits }}u + {{ i }}u;
    group.high[{{ i }}] = b[codes + GROUPS + high{{ i }} / 4u][high{{ i }} % 4u];
{% endfor %}
    group.units = {{ "scales[halves / 2u]" if has_min else "half_at(halves)" }};
{% if groups > 1 %}
    group.factors = half_at(halves + {{ scale_halves - groups }}u + own);
{% endif %}
    return group;
}

// The codes of weights `4·four` to `4·four + 3`, as signed bytes.
fn codes_of(group: Group, four: u32) -> u32 {
{% if quant == "Q8_0" %}
    return select(group.high[four % 4u], group.low[four % 4u], four < 4u);
{% else %}
    let nibbles = (group.low[four % 4u] >> (four / 4u * 4u)) & 0x0f0f0f0fu;
    let word = group.high[four * {{ high_bits }}u / 8u];
    let bit = four * {{ high_bits }}u % 8u;
    return nibbles | (select(word >> ((bit - 4u) & 3u), word << ((4u - bit) & 7u), bit <= 4u) & {{ (2 ** high_bits - 1) * 269488144 }}u);
{% endif %}
}

// The scale of each half of the group, and then the minimum.
fn scales_of(group: Group) -> vec3<f32> {
    let units = unpack2x16float(group.units);
{% if has_min %}
    return units.xxy * vec3<f32>(vec3(group.factors & 0xffu, group.factors & 0xffu, group.factors >> 8u));
{% elif has_halves %}
    return vec3(units.x * vec2<f32>(vec2<i32>(vec2(group.factors << 24u, group.factors << 16u)) >> vec2(24u)), 0.0);
{% else %}
    return vec3(units.xx, 0.0);
{% endif %}
}

// Those four weights.
fn weights_of(group: Group, four: u32) -> vec4<f32> {
    let bytes = (vec4(codes_of(group, four){{ " ^ 0x80808080u" if quant == "Q8_0" else "" }}) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
    let codes = vec4<f32>(vec4<i32>(bytes) - {{ 128 if quant == "Q8_0" else offset }});
    let scales = scales_of(group);
    return {{ "fma(codes, scales.xxxx, -scales.zzzz)" if has_min else "codes * scales[four / 4u]" }};
}
