// Merges the partial states that `reduce.wgsl` left. It stores the results, or else keeps a state for the next piece.
// Neighbouring threads take neighbouring results, and `ways` threads share each one, four states at a time.
{% include "elementwise/values.wgsl" %}
{% include "elementwise/functions.wgsl" %}

var<workgroup> room: array<Quad, 3u * THREADS>;

{% include "elementwise/state.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let shape = params.folding.results;
    let width = THREADS / params.folding.ways;
    let result = unfolded(workgroup, grid) * width + thread % width;
    let empty = empty_states();
    var own = empty;
    for (var first = u32(params.continues == 0u) + thread / width; first <= params.folding.splits; first += 4u * params.folding.ways) {
        let splits = first + vec4(0u, 1u, 2u, 3u) * params.folding.ways;
        let at = 3u * (min(splits, vec4(params.folding.splits)) * shape.w + min(result, shape.w - 1u));
        let next = unpacked({% for part in range(3) %}Quad({% for lane in "xyzw" %}states[at.{{ lane }} + {{ part }}u], {% endfor %}), {% endfor %});
        let exist = splits <= vec4(params.folding.splits);
        own = merged(own, States(select(empty.values, next.values, exist), select(empty.tags, next.tags, exist)));
    }
    own = merged(own, States(own.values.yxwz, own.tags.yxwz));
    own = merged(own, States(own.values.zwxy, own.tags.zwxy));
    own = merged_over_threads(own, THREADS - width, thread);
    if thread >= width || result >= shape.w {
        return;
    }
    if params.finishes != 0u {
        store_result(result / shape.z / shape.y, result / shape.z % shape.y, result % shape.z, results_of(own).x);
    } else {
        store_state(result, own);
    }
}
