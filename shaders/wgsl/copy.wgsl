// Copies between views of one shape, in any strides. A thread takes four columns, and a workgroup
// takes a patch `lanes` threads wide: a row's worth if the source runs along rows too, or a near
// square if it doesn't, so that both sides use whole cache lines. Within a format, bits are kept.
// A u32 goes to or from an f64, or another u32.
{% from "common/access.wgsl" import any_element, fetch, gather, scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: CopyParams;
{{ scattered_output(to) }}
@group(0) @binding(2) var<storage, read> source: array<{{ any_element(source) }}>;
{{ gather("source", source) }}

const THREADS = {{ threads }}u;

{% if source == "f64" and to == "f32" %}
// Rounds to odd before a second rounding, so that the two act as one.
fn narrow(values: vec4<f64>) -> vec4<f32> {
    // The zero hides the round trip from drivers, which would take it for the identity.
    let bits = bitcast<vec4<u32>>(vec4<f32>(values)) | vec4(params.source.zero);
    let nearest = bitcast<vec4<f32>>(bits);
    let odd = (bits - vec4<u32>(abs(vec4<f64>(nearest)) > abs(values))) | vec4(1u);
    let keeps = (vec4<f64>(nearest) == values) | is_nan(values) | vec4(params.out.format == FULL);
    return bitcast<vec4<f32>>(select(odd, bits, keeps));
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid);
    let across = (params.cols + 4u * params.lanes - 1u) / (4u * params.lanes);
    let col = (index % across * params.lanes + thread % params.lanes) * 4u;
    // Rows are counted through the whole batch.
    let batch_row = index / across * (THREADS / params.lanes) + thread / params.lanes;
    let matrix = batch_row / params.rows;
    if col >= params.cols || matrix >= params.batch {
        return;
    }
    let count = min(4u, params.cols - col);
    let places = quad_places(params.source, matrix, batch_row % params.rows, col, count);
    let format = params.source.format;
{% if source == "f64" and to == "f64" %}
    let values = gather_source(places, format);
{% elif to == "f64" %}
    let values = select(Quad(gather_source(places, format)), Quad({{ fetch("source", source, "places", "format") }}), format == U32);
{% elif source == "f64" %}
    let wide = gather_source(places, format);
    let values = select(encode(narrow(wide), params.out.format), nearest_index(wide), params.out.format == U32);
{% else %}
    var values = element_bits({{ fetch("source", source, "places", "format") }}, places, format);
    if format != params.out.format {
        values = encode(decode(values, format), params.out.format);
    }
{% endif %}
    scatter(quad_places(params.out, matrix, batch_row % params.rows, col, count), count, values, params.out.format);
}
