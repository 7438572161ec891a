// A thread's four states, and how a workgroup makes results of them, or partial states for `merge.wgsl`.
//
// Where the columns are reduced, each state takes one of the thread's quads. Elsewhere its quads lie down the rows,
// and each state takes one column.

fn is_across() -> bool {
    return (params.folding.axes & 2u) != 0u;
}

// With each state's values in its lane.
fn by_state(values: Quads) -> Quads {
    if is_across() {
        return transpose(values);
    }
    return values;
}

// For a sum or a norm.
fn added_up(own: States, values: Quads) -> States {
    if params.folding.reduction <= Mean {
        return States(own.values + opaque((values[0] + values[1]) + (values[2] + values[3])), own.tags);
    }
    let sizes = max(max(abs(values[0]), abs(values[1])), max(abs(values[2]), abs(values[3])));
    let tags = max(min(exponent_of(sizes), vec4(MOST_EXPONENT)), own.tags);
    var squares = own.values * two_to(2 * (own.tags - tags));
{% for k in range(4) %}
    let scaled{{ k }} = values[{{ k }}] * two_to(-tags);
    squares = fma(scaled{{ k }}, scaled{{ k }}, squares);
{% endfor %}
    return States(squares, tags);
}

// The whole workgroup calls it.
fn fold(given: States, first: Place, number: u32, thread: u32) {
    let down = (params.folding.axes & 1u) != 0u;
    let across = is_across();
    let logs = params.work.threads;
    let mask = select(0u, (1u << logs.z) - 1u, across) | select(0u, ((1u << logs.y) - 1u) << logs.z, down);
    var own = merged_over_threads(given, mask, thread);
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
