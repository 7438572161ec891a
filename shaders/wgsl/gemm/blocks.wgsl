{# Loads of a 4×4 block of A or B: four rows from `outer` by four steps of k. #}
{# `fetch_NAME` only starts the loads, and `unpack_NAME` is the first to use them, so that #}
{# arithmetic can run between the two. `major` is "k" for K-major, "mn" for MN-major, or "none" for any strides. #}
{% from "common/access.wgsl" import any_element, fetch %}

{% macro held_type(real, format, major) %}
{{ "vec4<" ~ any_element(real) ~ ">" if major == "none" else ("Quad" if format == real else "vec2<u32>") }}
{% endmacro %}

{% macro block_types(real, format, major) %}
struct Fetched {
{% for i in range(4) %}
    quad{{ i }}: {{ held_type(real, format, major) }},
{% endfor %}
    // Bit `i` of each lane says which half of its word in quad `i` holds a 16-bit element.
    halves: vec4<u32>,
}

// One quad for each step of k. Steps past the end are zero; rows past the end hold anything.
struct Block {
    k0: Quad,
    k1: Quad,
    k2: Quad,
    k3: Quad,
}

{% if major != "none" %}
fn widen(held: {{ held_type(real, format, major) }}) -> Quad {
{% if format == "f16" %}
    return Quad(unpack2x16float(held.x), unpack2x16float(held.y));
{% elif format == "bf16" %}
    return bitcast<Quad>(vec4(held.x << 16u, held.x & 0xffff0000u, held.y << 16u, held.y & 0xffff0000u));
{% else %}
    return held;
{% endif %}
}
{% endif %}
{% endmacro %}

{# With `in_output`, the operand is read through the output's binding. #}
{% macro block_loads(name, binding, len, real, format, major, in_output) %}
@group(0) @binding({{ binding }}) var<storage, read> {{ name }}: array<{{ any_element(real) if major == "none" else held_type(real, format, major) }}>;

// Indices are clamped, not tested, so every load is in bounds and none is behind a branch. A block that
// `is_whole` ends before `end`.
fn fetch_{{ name }}(start: u32, outer: u32, k: u32, end: u32, is_whole: bool) -> Fetched {
    let operand = params.{{ name }};
    let rows = min(outer + vec4(0u, 1u, 2u, 3u), vec4({{ len }} - 1u));
    let steps = min(k + vec4(0u, 1u, 2u, 3u), vec4(select(end - 1u, 0xffffffffu, is_whole)));
    var fetched: Fetched;
{% if major == "none" %}
{% for i in range(4) %}
    let places{{ i }} = start + rows * operand.row_stride + steps[{{ i }}] * operand.col_stride;
    fetched.quad{{ i }} = {{ fetch(name, real, "places" ~ i, "operand.format") }};
    fetched.halves |= (places{{ i }} & vec4(1u)) << vec4({{ i }}u);
{% endfor %}
{% else %}
{% if major == "k" %}
    let at = start / 4u + rows * in_quads(operand.row_stride) + steps.x / 4u;
{% else %}
    let at = start / 4u + rows.x / 4u + steps * in_quads(operand.col_stride);
{% endif %}
{% for i in range(4) %}
    fetched.quad{{ i }} = {{ "out" if in_output else name }}[at[{{ i }}]];
{% endfor %}
{% endif %}
    return fetched;
}

fn unpack_{{ name }}(fetched: Fetched, k: u32, end: u32, is_whole: bool) -> Block {
{% for i in range(4) %}
{% if major != "none" %}
    let quad{{ i }} = widen(fetched.quad{{ i }});
{% elif real == "f64" %}
    let quad{{ i }} = fetched.quad{{ i }};
{% else %}
    let bits{{ i }} = element_bits(fetched.quad{{ i }}, fetched.halves >> vec4({{ i }}u), params.{{ name }}.format);
    let quad{{ i }} = decode(bits{{ i }}, params.{{ name }}.format);
{% endif %}
{% endfor %}
    return Block(
{% for i in range(4) %}
{% if major == "k" %}
        select(Quad(), Quad(quad0[{{ i }}], quad1[{{ i }}], quad2[{{ i }}], quad3[{{ i }}]), is_whole | (k + {{ i }}u < end)),
{% else %}
        select(Quad(), quad{{ i }}, is_whole | (k + {{ i }}u < end)),
{% endif %}
{% endfor %}
    );
}
{% endmacro %}
