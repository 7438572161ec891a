// Copies between complex views of one shape, in any strides, and may swap and negate the parts. The patches are those of
// `copy.wgsl`, but a thread's four columns are `lanes` apart, so that its neighbours' lie between them. It moves bits, since
// a GPU may flush a float that it only negates.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}

{% set words = "vec2<u32>" if real == "f32" else "vec4<u32>" %}
@group(0) @binding(0) var<uniform> params: ComplexCopyParams;
@group(0) @binding(1) var<storage, read_write> out: array<{{ words }}>;
@group(0) @binding(2) var<storage, read> source: array<{{ words }}>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid);
    let across = (params.cols + 4u * params.lanes - 1u) / (4u * params.lanes);
    // Rows are counted through the whole batch.
    let batch_row = index / across * (THREADS / params.lanes) + thread / params.lanes;
    let matrix = batch_row / params.rows;
    if matrix >= params.batch {
        return;
    }
    let source_row = matrix_start(params.source, matrix) + batch_row % params.rows * params.source.row_stride;
    let out_row = matrix_start(params.out, matrix) + batch_row % params.rows * params.out.row_stride;
    let signs = params.negates << vec2(31u);
    let first = index % across * 4u * params.lanes + thread % params.lanes;
    for (var col = first; col < min(params.cols, first + 4u * params.lanes); col += params.lanes) {
        let held = source[source_row + col * params.source.col_stride];
{% if real == "f32" %}
        let moved = select(held, held.yx, params.swaps != 0u) ^ signs;
{% else %}
        let moved = select(held, held.zwxy, params.swaps != 0u) ^ vec4(0u, signs.x, 0u, signs.y);
{% endif %}
        out[out_row + col * params.out.col_stride] = moved;
    }
}
