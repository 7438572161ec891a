{# Loads and stores of four elements at any places. WGSL can't pass a binding to a function. #}

{# The element type of a binding that `gather` reads. #}
{% macro any_element(real) %}{{ "f64" if real == "f64" else "u32" }}{% endmacro %}

{# A quad of real or complex elements, from the places `at`. See `panels/scalars.wgsl`. #}
{% macro pack_at(name, pack) %}Quad({% for lane in ("xyzw" if pack == 4 else "xz") %}{{ name }}[at.{{ lane }}], {% endfor %}){% endmacro %}

{# The words, or the f64s, that hold four elements. #}
{% macro fetch(name, real, places, format) %}
{% if real == "f64" %}
vec4({% for lane in "xyzw" %}{{ name }}[{{ places }}.{{ lane }}], {% endfor %})
{% else %}
vec4({% for lane in "xyzw" %}{{ name }}[({{ places }} >> word_shift({{ format }})).{{ lane }}], {% endfor %})
{% endif %}
{% endmacro %}

{# Declares `fn gather_NAME`, which gives the values at four places of the binding NAME. #}
{% macro gather(name, real) %}
fn gather_{{ name }}(places: vec4<u32>, format: u32) -> vec4<{{ real }}> {
    let held = {{ fetch(name, real, "places", "format") }};
{% if real == "f64" %}
    return held;
{% else %}
    return decode(element_bits(held, places, format), format);
{% endif %}
}
{% endmacro %}

{# Declares the binding `out`, and `fn scatter`, which stores the first `count` of four elements. #}
{% macro scattered_output(real) %}
{% if real == "f64" %}
@group(0) @binding(1) var<storage, read_write> out: array<f64>;

fn scatter(places: vec4<u32>, count: u32, values: vec4<f64>, format: u32) {
    for (var i = 0u; i < count; i++) {
        out[places[i]] = values[i];
    }
}
{% else %}
// Atomic, because the other half of a word may belong to another thread or another view.
@group(0) @binding(1) var<storage, read_write> out: array<atomic<u32>>;

fn scatter_singly(places: vec4<u32>, count: u32, bits: vec4<u32>, format: u32) {
    if format >= FULL {
        for (var i = 0u; i < count; i++) {
            atomicStore(&out[places[i]], bits[i]);
        }
    } else {
        for (var i = 0u; i < count; i++) {
            let shift = (places[i] & 1u) * 16u;
            atomicAnd(&out[places[i] >> 1u], ~(0xffffu << shift));
            atomicOr(&out[places[i] >> 1u], bits[i] << shift);
        }
    }
}

// The places are evenly spaced.
fn scatter(places: vec4<u32>, count: u32, bits: vec4<u32>, format: u32) {
    if format < FULL && count == 4u && places.y == places.x + 1u && (places.x & 1u) == 0u {
        atomicStore(&out[places.x >> 1u], bits.x | (bits.y << 16u));
        atomicStore(&out[places.z >> 1u], bits.z | (bits.w << 16u));
    } else {
        scatter_singly(places, count, bits, format);
    }
}
{% endif %}
{% endmacro %}
