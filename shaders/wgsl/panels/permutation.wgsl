// The permutation that LU's pivots add up to. A thread follows one row back through all the swaps, four at a time.
// The pivots may lie in several buffers, so a dispatch takes a run of them, from the last run to the first.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}

@group(0) @binding(0) var<uniform> params: PermutationParams;
@group(0) @binding(1) var<storage, read_write> permutation: array<u32>;
@group(0) @binding(2) var<storage, read> pivots: array<u32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid) * THREADS + thread;
    let matrix = number / params.rows;
    if matrix >= params.batch {
        return;
    }
    let row = params.top + number % params.rows;
    let at = matrix_start(params.permutation, matrix) + number % params.rows * params.permutation.row_stride;
    let start = matrix_start(params.pivots, matrix);
    var source = select(row, permutation[at], params.continues != 0u);
    // A swap moves nothing above its own row, so the later ones can't reach this one.
    for (var end = i32(min(params.count, max(row + 1u, params.first) - params.first)); end > 0; end -= 4) {
        let swaps = end - vec4(1, 2, 3, 4);
        let places = start + vec4<u32>(max(swaps, vec4(0)));
        let own = params.first + vec4<u32>(swaps);
        let others = select(own, vec4({% for lane in "xyzw" %}pivots[places.{{ lane }}], {% endfor %}), swaps >= vec4(0));
{% for lane in "xyzw" %}
        source = select(select(source, own.{{ lane }}, source == others.{{ lane }}), others.{{ lane }}, source == own.{{ lane }});
{% endfor %}
    }
    permutation[at] = source;
}
