// What every product's kernel shares: its parameters, and the way from four sums to the output.
{% from "common/access.wgsl" import any_element, gather, scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}
{% include "common/activations.wgsl" %}

@group(0) @binding(0) var<uniform> params: GemmParams;
{% for term in ["bias", "gate", "residual"] %}
@group(0) @binding({{ 3 + loop.index }}) var<storage, read> {{ term }}: array<{{ any_element(real) }}>;
{{ gather(term, real) }}
{% endfor %}

@group(0) @binding(7) var<storage, read> selection: array<u32>;

// The matrix of B that output `matrix` uses.
fn matrix_of_b(matrix: u32) -> u32 {
    if params.selection.format == ABSENT {
        return matrix;
    }
    return min(selection[matrix_start(params.selection, min(matrix, params.batch - 1u))], params.last_choice);
}

{% if quad_output %}
// Rows of the output start on quads, so no two threads share one.
@group(0) @binding(1) var<storage, read_write> out: array<Quad>;

fn old_output(places: vec4<u32>) -> Quad {
    return out[places.x / 4u];
}

fn store_output(places: vec4<u32>, count: u32, values: Quad) {
    if count == 4u {
        out[places.x / 4u] = values;
    } else {
        for (var i = 0u; i < count; i++) {
            out[places.x / 4u][i] = values[i];
        }
    }
}
{% else %}
{{ scattered_output(real) }}

fn old_output(places: vec4<u32>) -> Quad {
{% if real == "f64" %}
    return Quad(out[places.x], out[places.y], out[places.z], out[places.w]);
{% else %}
    let at = places >> word_shift(params.out.format);
    let words = vec4({% for lane in "xyzw" %}atomicLoad(&out[at.{{ lane }}]), {% endfor %});
    return decode(element_bits(words, places, params.out.format), params.out.format);
{% endif %}
}

fn store_output(places: vec4<u32>, count: u32, values: Quad) {
    scatter(places, count, {{ "values" if real == "f64" else "encode(values, params.out.format)" }}, params.out.format);
}
{% endif %}

// Finishes the sums for four columns from `col`, as far as they lie within the output.
fn finish(output: u32, row: u32, col: u32, sums: Quad) {
    if row >= params.m || col >= params.n {
        return;
    }
    let count = min(4u, params.n - col);
    let places = quad_places(params.out, output, row, col, count);
    var values = params.alpha * sums;
    if params.adds_old != 0u {
        values += params.beta * old_output(places);
    }
    if params.bias.format != ABSENT {
        values += gather_bias(quad_places(params.bias, output, row, col, count), params.bias.format);
    }
    if params.activation != 0u {
        values = activate(values, params.activation);
    }
    if params.gate.format != ABSENT {
        values *= gather_gate(quad_places(params.gate, output, row, col, count), params.gate.format);
    }
    if params.residual.format != ABSENT {
        values += gather_residual(quad_places(params.residual, output, row, col, count), params.residual.format);
    }
    store_output(places, count, values);
}
