// Merges the slices of attention. A workgroup takes one query of one head. `lanes` neighbouring threads share a slice, a
// quad each, and such thread groups take the slices in turn.
{% include "layers/partials.wgsl" %}

var<workgroup> gathered: array<Quad, THREADS>;
// Each thread's largest score, and its total weight.
var<workgroup> states: array<vec2<f32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let shape = params.shape;
    let head = unfolded(workgroup, grid) / shape.queries;
    let query = unfolded(workgroup, grid) % shape.queries;
    let quads = shape.value_width / 4u;
    if head >= shape.groups * shape.sharing {
        return;
    }
    var state = vec2(FLOOR, 0.0);
    var sums = Quad();
    let turns = THREADS / shape.lanes;
    // Several loads are on their way before any is used. One past the end repeats the last, and counts for nothing.
    for (var slice = thread / shape.lanes; slice < shape.slices; slice += {{ in_flight }}u * turns) {
{% for i in range(in_flight) %}
        let start{{ i }} = partial_start(head, query, min(slice + {{ i }}u * turns, shape.slices - 1u));
        let state{{ i }} = partials[start{{ i }} + quads].xy;
        let sums{{ i }} = partials[start{{ i }} + min(thread & (shape.lanes - 1u), quads)];
{% endfor %}
{% for i in range(in_flight) %}
        let counts{{ i }} = slice + {{ i }}u * turns < shape.slices;
        add(&state, &sums, select(vec2(FLOOR, 0.0), state{{ i }}, counts{{ i }}), select(Quad(), sums{{ i }}, counts{{ i }}));
{% endfor %}
    }
    gathered[thread] = sums;
    states[thread] = state;
    workgroupBarrier();
    if thread < quads {
        for (var other = thread + shape.lanes; other < THREADS; other += shape.lanes) {
            add(&state, &sums, states[other], gathered[other]);
        }
        finish(head, query, thread, sums, state.y);
    }
}

fn add(state: ptr<function, vec2<f32>>, sums: ptr<function, Quad>, other_state: vec2<f32>, other_sums: Quad) {
    let largest = max((*state).x, other_state.x);
    let shrink = exp(vec2((*state).x, other_state.x) - largest);
    *sums = *sums * shrink.x + other_sums * shrink.y;
    *state = vec2(largest, dot(shrink, vec2((*state).y, other_state.y)));
}
