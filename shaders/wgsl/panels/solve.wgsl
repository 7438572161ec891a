// Solves with small factors in one dispatch. A thread group takes one matrix and `quads` quads of right-hand sides.
{% from "common/access.wgsl" import pack_at %}
{% include "panels/solver.wgsl" %}

@group(0) @binding(0) var<uniform> params: SolveParams;
@group(0) @binding(1) var<storage, read_write> x: array<Scalar>;
@group(0) @binding(2) var<storage, read> factors: array<Scalar>;
@group(0) @binding(3) var<storage, read> t_factors: array<Scalar>;
@group(0) @binding(4) var<storage, read> info: array<u32>;
@group(0) @binding(5) var<storage, read> b: array<Scalar>;
@group(0) @binding(6) var<storage, read> permutation: array<u32>;

fn entries(at: vec4<u32>, are_t_factors: bool) -> Quad {
    if are_t_factors {
        return {{ pack_at("t_factors", pack) }};
    }
    if params.shares_buffer != 0u {
        return {{ pack_at("x", pack) }};
    }
    return {{ pack_at("factors", pack) }};
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let thread_rank = thread % params.group_threads;
    let thread_group = unfolded(workgroup, grid) * (THREADS / params.group_threads) + thread / params.group_threads;
    let col = (thread_group % params.across * params.quads + thread_rank % params.quads) * PACK;
    // A spare thread repeats the last matrix, for the barriers' sake, and writes nothing.
    let is_spare = thread_group / params.across >= params.batch || col >= params.cols;
    let count = min(PACK, params.cols - col);
    matrix = min(thread_group / params.across, params.batch - 1u);
    row = thread_rank / params.quads;
    first_passed = thread - row * params.quads;

    var values = Quad();
    if row < params.b_rows && !is_spare {
        if params.b.format == ABSENT {
            let at = pack_places(params.x, matrix, row, col, count);
            values = as_viewed(params.x, {{ pack_at("x", pack) }});
        } else {
            var origin = row;
            if params.permutation.format != ABSENT {
                origin = permutation[place(params.permutation, matrix, row, 0u)];
            }
            let at = pack_places(params.b, matrix, origin, col, count);
            values = as_viewed(params.b, {{ pack_at("b", pack) }});
        }
    }
    values = solved_in_stages(values, vec4(params.applies_qt, params.forward, params.backward, params.applies_q));
    if row >= params.x_rows || is_spare {
        return;
    }
    if params.info.format != ABSENT && info[matrix_start(params.info, matrix)] != 0u {
        values = Quad(not_a_number());
    }
    for (var i = 0u; i < count; i++) {
        x[place(params.x, matrix, row, col + i)] = element_of(as_viewed(params.x, values), i);
    }
}
