// Sums and norms of one matrix with aligned rows, with no program to interpret, which would take longer than memory does.
//
// Threads and patches are those of `reduce.wgsl`, and a workgroup's patches follow one another along one axis. A thread
// has two patches' loads on their way before it adds any up.
{% include "elementwise/values.wgsl" %}
{% include "elementwise/functions.wgsl" %}
{% include "elementwise/place.wgsl" %}

var<workgroup> room: array<Quad, 3u * THREADS>;

{% include "elementwise/state.wgsl" %}
{% include "elementwise/fold.wgsl" %}

@group(0) @binding(3) var<storage, read> input: array<vec2<u32>>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid);
    let first = place_of(number, thread);
    let operand = params.inputs[0];
    let is_full = operand.format == FULL;
    let leaps = params.work.grid.yz * params.work.extent.yz * vec2(params.loops_down, 1u - params.loops_down);
    let last = Place(first.matrix, first.row + (params.rounds - 1u) * leaps.x, first.cols + (params.rounds - 1u) * leaps.y);
    // Only the last round can reach past an edge that the first doesn't.
    let rounds = select(vec4(0u), params.rounds - vec4<u32>(!quads_exist(last)), quads_exist(first));
    let shift = select(2u, 1u, is_full);
    let leap = u32(i32(leaps.x * operand.row_stride + leaps.y) >> shift);
    var at = quad_starts(operand, first, vec4(0u, 1u, 2u, 3u)) >> vec4(shift);
    var own = empty_states();
    for (var done = 0u; done < rounds.x; done += 2u) {
{% for j in range(2) %}
{% for k in range(4) %}
        var bits{{ j }}{{ k }} = vec4(0u);
        if done + {{ j }}u < rounds[{{ k }}] {
            bits{{ j }}{{ k }} = vec4(input[at[{{ k }}]], 0u, 0u);
            if is_full {
                bits{{ j }}{{ k }} = vec4(bits{{ j }}{{ k }}.xy, input[at[{{ k }}] + 1u]);
            }
        }
{% endfor %}
        at += leap;
{% endfor %}
{% for j in range(2) %}
        own = added_up(own, by_state(decoded({% for k in range(4) %}bits{{ j }}{{ k }}, {% endfor %}operand.format)));
{% endfor %}
    }
    fold(own, first, number, thread);
}
