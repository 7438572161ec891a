// A whole reduction to tridiagonal or bidiagonal form, as `CondenseOp` describes it, in workgroup memory.
//
// A workgroup takes one matrix, and a thread one row of it, or one column in a step that acts on columns. Each thread
// makes the reflector for itself, from the row to reduce, which the step doesn't change. No update is put off.
{% include "panels/scalars.wgsl" %}

@group(0) @binding(0) var<uniform> params: CondenseParams;
@group(0) @binding(1) var<storage, read_write> scalars: array<Scalar>;
@group(0) @binding(2) var<storage, read_write> reflectors: array<Scalar>;
@group(0) @binding(3) var<storage, read> source: array<Scalar>;

const ORDER = {{ order }}u;
// It is odd, so that both rows and columns are spread over the banks.
const PITCH = ORDER | 1u;

var<workgroup> room: array<Scalar, ORDER * PITCH>;
var<workgroup> y: array<Scalar, ORDER>;

@compute @workgroup_size(ORDER)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let matrix = unfolded(workgroup, grid);
    if matrix >= params.batch {
        return;
    }
    let n = params.order;
    let is_symmetric = params.is_symmetric != 0u;
    for (var row = 0u; row < n && thread < n; row++) {
        room[row * PITCH + thread] = source[place(params.matrix, matrix, row, thread)];
    }

    for (var step = 0u; step < select(2u * n - 1u, n, is_symmetric); step++) {
        workgroupBarrier();
        let at = select(step / 2u, step, is_symmetric);
        let first = select((step + 1u) / 2u, step + 1u, is_symmetric);
        let along = select(PITCH, 1u, first > at);
        let reduced = at * (PITCH + 1u - along);
        let own = thread * (PITCH + 1u - along);
        let is_below = thread > at && thread < n;

        var squares = Real();
        var product = Scalar();
        for (var col = first + 1u; col < n; col++) {
            let element = room[reduced + col * along];
            squares = plus_square(squares, element);
            product = plus_product(product, conjugate(element), room[own + col * along]);
        }
        let corner = min(first, n - 1u) * along;
        let head = select(Scalar(), room[reduced + corner], first < n);
        squares = plus_square(squares, head);
        let is_blank = squares < Real({{ least_squares }});
        let beside = select(select(-1.0, Real(1.0), real_part(head) < 0.0) * root_of(squares), Real(), is_blank);
        let inverse = select(ratio_of(scalar(1.0), head - scalar(beside)), Scalar(), is_blank);
        let tau = select((scalar(beside) - head) / beside, scalar(2.0), is_blank);
        var own_y = multiplied(conjugate(tau), plus_product(room[own + corner], product, conjugate(inverse)));
        var own_v = scalar(Real(f32(thread == first)));
        if thread > first && thread < n {
            own_v = multiplied(room[reduced + thread * along], inverse);
        }
        if thread == 0u {
            scalars[place(params.scalars, matrix, 0u, step)] = scalar(beside);
            scalars[place(params.scalars, matrix, 1u, step)] = room[at * (PITCH + 1u)];
{% if is_complex %}
            scalars[place(params.scalars, matrix, 2u, step)] = tau;
{% endif %}
        }
        if params.reflectors.format != ABSENT && first > at && first < n && thread < n {
            reflectors[place(params.reflectors, matrix, at, thread)] = own_v;
        }

        // What multiplies y in this row's update. Only a symmetric one has that term.
        var times_y = Scalar();
        y[thread] = own_y;
        workgroupBarrier();
        if is_symmetric && is_below {
            var along_v = y[first];
            for (var col = first + 1u; col < n; col++) {
                along_v = plus_product(along_v, y[col], multiplied(room[reduced + col], inverse));
            }
            times_y = conjugate(own_v);
            own_y = fma(Scalar(-real_part(multiplied(tau, along_v))), times_y, own_y);
        }
        for (var col = first; col < n && is_below; col++) {
            let v = select(multiplied(room[reduced + col * along], inverse), scalar(1.0), col == first);
            room[own + col * along] -= plus_product(multiplied(times_y, conjugate(y[col])), own_y, v);
        }
    }
}
