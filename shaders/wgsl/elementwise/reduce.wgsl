// Reduces a program's values. A workgroup loops over its patches, and then merges its threads' states in a tree.
//
// A thread has four states. Where the columns are reduced, each takes one of its quads. Elsewhere its quads lie down
// the rows, and each state takes one column. A workgroup stores results, or partial states for `merge.wgsl`.
{% include "elementwise/values.wgsl" %}
{% include "elementwise/functions.wgsl" %}
{% include "elementwise/program.wgsl" %}
{% include "elementwise/state.wgsl" %}

fn positions(at: Place) -> vec4<u32> {
    return params.folding.position.w + at.row * params.folding.position.y + at.cols * params.folding.position.z;
}

// Each state takes its lane of the four.
fn absorbed(own: States, values: Quads, at: Place, across: bool) -> States {
    if params.folding.reduction <= Mean {
        return States(own.values + opaque((values[0] + values[1]) + (values[2] + values[3])), own.tags);
    }
    if params.folding.reduction == Norm {
        let sizes = max(max(abs(values[0]), abs(values[1])), max(abs(values[2]), abs(values[3])));
        let tags = max(min(exponent_of(sizes), vec4(MOST_EXPONENT)), own.tags);
        var squares = own.values * two_to(2 * (own.tags - tags));
{% for k in range(4) %}
        let scaled{{ k }} = values[{{ k }}] * two_to(-tags);
        squares = fma(scaled{{ k }}, scaled{{ k }}, squares);
{% endfor %}
        return States(squares, tags);
    }
    var all = own;
    var left = values;
    var first = positions(at);
    let apart = positions(quad_of(at, 1u)).x - first.x;
    for (var k = 0u; k < 4u; k++) {
        all = merged(all, States(left[0], vec4<i32>(select(positions(at) + k * apart, first.x + vec4(0u, 1u, 2u, 3u) * apart, across))));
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
    let down = (params.folding.axes & 1u) != 0u;
    let across = (params.folding.axes & 2u) != 0u;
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
        if across {
            values = transpose(values);
        }
        own = absorbed(own, values, at, across);
        at.cols += leaps.z;
        if at.cols.x >= params.work.shape.z {
            at = Place(at.matrix, at.row + leaps.y, first.cols);
        }
    }

    let logs = params.work.threads;
    let mask = select(0u, (1u << logs.z) - 1u, across) | select(0u, ((1u << logs.y) - 1u) << logs.z, down);
    own = merged_over_threads(own, mask, thread);
    if (thread & mask) != 0u {
        return;
    }
    let has_one_result = across && (params.work.apart.z > 0u || (down && params.work.apart.y > 0u));
    if has_one_result {
        own = merged(own, States(own.values.yxwz, own.tags.yxwz));
        own = merged(own, States(own.values.zwxy, own.tags.zwxy));
    }
    let shape = params.folding.results;
    let split = select(number / params.work.grid.z, number, across) % params.folding.splits;
    var results = results_of(own);
    var cols = select(first.cols, vec4(0u), across);
    for (var k = 0u; k < select(4u, 1u, has_one_result); k++) {
        let quad = quad_of(first, select(0u, k, across));
        let row = select(quad.row, 0u, down);
        if quad.matrix < shape.x && row < shape.y && cols.x < shape.z {
            if params.folding.splits == 1u && params.continues == 0u && params.finishes != 0u {
                store_result(quad.matrix, row, cols.x, results.x);
            } else {
                store_state((1u + split) * shape.w + (quad.matrix * shape.y + row) * shape.z + cols.x, own);
            }
        }
        own = States(own.values.yzwx, own.tags.yzwx);
        results = results.yzwx;
        cols = cols.yzwx;
    }
}
