// Adds rows to the rows that their indices name, in order, with no atomics. A thread has one column, and the rows of
// the output whose numbers leave one remainder by `classes`. It reads every index. The output is a window, as a
// table is in `gather.wgsl`.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}

@group(0) @binding(0) var<uniform> params: ScatterParams;
@group(0) @binding(1) var<storage, read_write> out: array<Real>;
@group(0) @binding(2) var<storage, read> rows: array<Real>;
@group(0) @binding(3) var<storage, read> indices: array<u32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid) * THREADS + thread;
    let col = number % params.cols;
    let own = number / params.cols % params.classes;
    let matrix = number / params.cols / params.classes;
    if matrix >= params.batch {
        return;
    }
    let first_index = matrix_start(params.indices, matrix);
    let first_row = matrix_start(params.rows, matrix) + col * params.rows.col_stride;
    let first_out = matrix_start(params.out, matrix) + col * params.out.col_stride;
    var largest = 0u;
    for (var row = 0u; row < params.count; row++) {
        let index = indices[first_index + row * params.indices.row_stride];
        let inside = index - params.window_top;
        largest = max(largest, index);
        if (inside & (params.classes - 1u)) == own && inside < params.window_rows {
            out[first_out + inside * params.out.row_stride] += rows[first_row + row * params.rows.row_stride];
        }
    }
    for (var row = own; largest >= params.out_rows && row < params.window_rows; row += params.classes) {
        out[first_out + row * params.out.row_stride] = Real(bitcast<f32>(0x7fc00000u | params.out.zero));
    }
}
