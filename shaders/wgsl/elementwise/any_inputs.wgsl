// Loads a program's inputs in any layout. Places past an edge repeat the last that exists.
{% from "common/access.wgsl" import any_element %}

{% for input in range(inputs) %}
@group(0) @binding({{ first_input + input }}) var<storage, read> input{{ input }}: array<{{ any_element(real) }}>;
{% endfor %}

alias Held = vec4<{{ any_element(real) }}>;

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
