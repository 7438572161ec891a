// Reduces a program's values. A workgroup loops over its patches, and then merges its threads' states in a tree.
{% include "elementwise/values.wgsl" %}
{% include "elementwise/functions.wgsl" %}
{% include "elementwise/program.wgsl" %}
{% include "elementwise/state.wgsl" %}
{% include "elementwise/fold.wgsl" %}

fn positions(at: Place) -> vec4<u32> {
    return params.folding.position.w + at.row * params.folding.position.y + at.cols * params.folding.position.z;
}

// Each state takes its lane of the four.
fn absorbed(own: States, values: Quads, at: Place) -> States {
    if params.folding.reduction <= Mean || params.folding.reduction == Norm {
        return added_up(own, values);
    }
    var all = own;
    var left = values;
    var first = positions(at);
    let apart = positions(quad_of(at, 1u)).x - first.x;
    for (var k = 0u; k < 4u; k++) {
        all = merged(all, States(left[0], vec4<i32>(select(positions(at) + k * apart, first.x + vec4(0u, 1u, 2u, 3u) * apart, is_across()))));
        left = Quads(left[1], left[2], left[3], left[0]);
        first = first.yzwx;
    }
    return all;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid);
    let first = place_of(number, thread);
    let leaps = params.work.grid * params.work.extent;
    var own = empty_states();

    // Along an axis that is not reduced, one step leaves the matrix.
    var at = first;
    while exists(at).x {
        var values = run(at, thread);
        if !exists(quad_of(at, 3u)).w {
            values = Quads({% for k in range(4) %}select(empty_states().values, values[{{ k }}], exists(quad_of(at, {{ k }}u))), {% endfor %});
        }
        own = absorbed(own, by_state(values), at);
        at.cols += leaps.z;
        if at.cols.x >= params.work.shape.z {
            at = Place(at.matrix, at.row + leaps.y, first.cols);
        }
    }
    fold(own, first, number, thread);
}
