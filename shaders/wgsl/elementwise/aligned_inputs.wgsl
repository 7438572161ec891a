// Loads a program's inputs: floats whose rows are whole, aligned quads, or repeat one value. A quad that doesn't exist
// repeats the first.

{% for input in range(inputs) %}
@group(0) @binding({{ first_input + input }}) var<storage, read> input{{ input }}: array<vec2<u32>>;
{% endfor %}

fn load_input(index: u32, at: Place) -> Quads {
    let operand = params.inputs[index];
    let places = quad_starts(operand, at, select(vec4(0u), vec4(0u, 1u, 2u, 3u), quads_exist(at)));
    let pairs = places >> vec4(select(2u, 1u, operand.format == FULL));
    let has_second = operand.format == FULL && operand.col_stride != 0u;
{% for k in range(4) %}
    var bits{{ k }} = vec4(0u);
{% endfor %}
    switch select(index, {{ inputs }}u, ((params.shares_buffer >> index) & 1u) != 0u) {
{% for input in range(inputs + 1) %}
{% set name = ("input" ~ input) if input < inputs else "out" %}
        {{ ("case " ~ input ~ "u") if input < inputs else "default" }}: {
            if has_second {
{% for k in range(4) %}
                bits{{ k }} = vec4({{ name }}[pairs[{{ k }}]], {{ name }}[pairs[{{ k }}] + 1u]);
{% endfor %}
            } else {
{% for k in range(4) %}
                bits{{ k }} = vec4({{ name }}[pairs[{{ k }}]], 0u, 0u);
{% endfor %}
            }
        }
{% endfor %}
    }
    let values = decoded(bits0, bits1, bits2, bits3, operand.format);
    if operand.col_stride != 0u {
        return values;
    }
    let is_odd = (places & vec4(1u)) != vec4(0u);
    let is_high = (places & vec4(select(2u, 0u, operand.format == FULL))) != vec4(0u);
{% for k in range(4) %}
    let pair{{ k }} = select(values[{{ k }}].xy, values[{{ k }}].zw, is_high[{{ k }}]);
{% endfor %}
    return Quads({% for k in range(4) %}Quad(select(pair{{ k }}.x, pair{{ k }}.y, is_odd[{{ k }}])), {% endfor %});
}
