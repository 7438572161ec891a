// Gathers rows by their indices, and keeps their bits. A workgroup takes a patch as in `copy.wgsl`, and a thread four
// columns.
//
// A table may lie in several buffers, and only the device knows which holds a row. So a dispatch binds a *window* of
// the table, and leaves the rows outside it to another.
{% from "common/access.wgsl" import fetch, scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: GatherParams;
{{ scattered_output(real) }}
@group(0) @binding(2) var<storage, read> table: array<{{ "f64" if real == "f64" else "u32" }}>;
@group(0) @binding(3) var<storage, read> indices: array<u32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid);
    let across = (params.cols + 4u * params.lanes - 1u) / (4u * params.lanes);
    let col = (number % across * params.lanes + thread % params.lanes) * 4u;
    let batch_row = number / across * (THREADS / params.lanes) + thread / params.lanes;
    let matrix = batch_row / params.rows;
    let row = batch_row % params.rows;
    if col >= params.cols || matrix >= params.batch {
        return;
    }
    let count = min(4u, params.cols - col);
    let source = indices[quad_places(params.indices, matrix, row, 0u, 1u).x];
    let format = params.out.format;
    let ones = select(0xffffu, 0xffffffffu, format >= FULL);
    var bits = vec4({{ "f64(bitcast<f32>(ones))" if real == "f64" else "ones" }});
    if source - params.window_top < params.window_rows {
        let places = quad_places(params.table, matrix, source - params.window_top, col, count);
        let held = {{ fetch("table", real, "places", "format") }};
        bits = {{ "held" if real == "f64" else "element_bits(held, places, format)" }};
    } else if source < params.table_rows {
        return;
    }
    scatter(quad_places(params.out, matrix, row, col, count), count, bits, format);
}
