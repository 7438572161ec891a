{# Declares a binding whose rows are whole, aligned quads of `format`, and `fn NAME_quad`, which gives one by its number. #}
{% macro quads(name, binding, format) %}
@group(0) @binding({{ binding }}) var<storage, read> {{ name }}: array<{{ "Quad" if format == "f32" else "vec2<u32>" }}>;

fn {{ name }}_quad(number: u32) -> Quad {
    let held = {{ name }}[number];
{% if format == "f32" %}
    return held;
{% else %}
    return decode_pairs(held, {{ format | upper }});
{% endif %}
}
{% endmacro %}
