// One step of a reduction to tridiagonal or bidiagonal form, as `ReflectOp` describes it.
//
// A workgroup takes one matrix, and a thread every THREADSth column. One pass over the border gives both y and the row
// to reduce. They are built where the border will keep them, so a thread reads back only what it wrote.
{% include "panels/scalars.wgsl" %}

@group(0) @binding(0) var<uniform> params: ReflectParams;
@group(0) @binding(1) var<storage, read_write> border: array<Scalar>;
@group(0) @binding(2) var<storage, read_write> stacked: array<Scalar>;
@group(0) @binding(3) var<storage, read_write> scalars: array<Scalar>;
@group(0) @binding(4) var<storage, read> rows: array<Scalar>;
@group(0) @binding(5) var<storage, read> products: array<Scalar>;
@group(0) @binding(6) var<storage, read> other_border: array<Scalar>;

const THREADS = {{ threads }}u;

// Two scalars.
alias Pair = {{ "Quad" if is_complex else "vec2<Real>" }};
{% set x, y = ("xy", "zw") if is_complex else ("x", "y") %}

fn pair_times(pair: Pair, by: Scalar) -> Pair {
    return Pair(multiplied(pair.{{ x }}, by), multiplied(pair.{{ y }}, by));
}

var<workgroup> weights: array<Pair, {{ most_border_rows }}>;
var<workgroup> of_threads: array<Pair, THREADS>;
var<workgroup> of_sixteens: array<Pair, THREADS / 16u>;

// Over the whole workgroup.
fn totals(own: Pair, thread: u32) -> Pair {
    of_threads[thread] = own;
    workgroupBarrier();
    var all = Pair();
    if thread < THREADS / 16u {
        for (var other = thread; other < THREADS; other += THREADS / 16u) {
            all += of_threads[other];
        }
        of_sixteens[thread] = all;
    }
    workgroupBarrier();
    all = Pair();
    for (var other = 0u; other < THREADS / 16u; other++) {
        all += of_sixteens[other];
    }
    return all;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let matrix = unfolded(workgroup, grid);
    if matrix >= params.batch {
        return;
    }
    let is_first = params.is_first != 0u;
    let adds_v = params.is_symmetric != 0u && !is_first;
    let start = select(params.first, params.at, params.is_symmetric != 0u);
    let top = matrix_start(params.border, matrix);
    let pitch = params.border.row_stride;
    let y = top + params.count * pitch;
    let v = y + pitch;
    let c = top + params.border_row * pitch;
    let own_products = matrix_start(params.products, matrix);
    let tau = select(conjugate_if(params.is_symmetric == 0u, scalars[place(params.scalars, matrix, 2u, 0u)]), Scalar(), is_first);
    if thread < params.count {
        var weight = conjugate(border[top + (thread ^ params.is_symmetric) * pitch + params.at]);
        if params.is_symmetric == 0u {
            weight = other_border[place(params.weights, matrix, 0u, thread)];
        }
        weights[thread] = Pair(products[own_products + params.len + thread], weight);
    }
    workgroupBarrier();

    let first_col = (start + THREADS - 1u - thread) / THREADS * THREADS + thread;
    var along = Pair();
    for (var col = first_col; col < params.len; col += THREADS) {
        // Of y, and of the row.
        var given: Scalar;
        if params.shares_buffer != 0u {
            given = stacked[place(params.row, matrix, 0u, col)];
        } else {
            given = rows[place(params.row, matrix, 0u, col)];
        }
        var own = Pair(select(products[own_products + col], Scalar(), is_first), given);
        var row = 0u;
        for (; row + 8u <= params.count; row += 8u) {
{% for i in range(8) %}
            let element_{{ i }} = border[top + (row + {{ i }}u) * pitch + col];
{% endfor %}
{% for i in range(8) %}
            own -= pair_times(weights[row + {{ i }}u], element_{{ i }});
{% endfor %}
        }
        for (; row < params.count; row++) {
            own -= pair_times(weights[row], border[top + row * pitch + col]);
        }
        let own_y = multiplied(own.{{ x }}, tau);
        if !is_first {
            border[y + col] = own_y;
        }
        border[c + col] = own.{{ y }} - own_y;
        if adds_v {
            along += Pair(multiplied(own_y, conjugate(border[v + col])), own_y * Real(f32(col == start)));
        }
    }
    if adds_v {
        along = totals(along, thread);
    }
    let share = real_part(multiplied(along.{{ x }}, conjugate(tau))) * 0.5;
    var sums = Pair();
    for (var col = first_col; col < params.len; col += THREADS) {
        var own = border[c + col];
        if adds_v {
            border[y + col] -= share * border[v + col];
            own += multiplied(scalar(2.0 * share) - conjugate(along.{{ y }}), border[v + col]);
            border[c + col] = own;
        }
        if col == start {
            scalars[place(params.scalars, matrix, 1u, 1u)] = own;
        }
        if col >= params.first {
            sums += Pair(scalar(plus_square(0.0, own)), own * Real(f32(col == params.first)));
        }
    }
    sums = totals(sums, thread);
    let squares = real_part(sums.{{ x }});
    let head = sums.{{ y }};
    let is_blank = squares < Real({{ least_squares }});
    let beside = select(select(-1.0, Real(1.0), real_part(head) < 0.0) * root_of(squares), Real(), is_blank);
    let inverse = select(ratio_of(scalar(1.0), head - scalar(beside)), Scalar(), is_blank);
    if thread == 0u {
        scalars[place(params.scalars, matrix, 0u, 1u)] = scalar(beside);
        scalars[place(params.scalars, matrix, 2u, 1u)] = select((scalar(beside) - head) / beside, scalar(2.0), is_blank);
    }
    for (var col = thread; col < params.len; col += THREADS) {
        let own = select(scalar(Real(f32(col == params.first))), multiplied(border[c + col], inverse), col > params.first);
        border[c + col] = own;
{% if is_complex %}
        border[c + pitch + col] = select(Scalar(-own.y, own.x), Scalar(own.y, -own.x), params.is_symmetric != 0u);
{% endif %}
        stacked[place(params.stacked, matrix, params.border_row - params.is_symmetric, col)] = own;
        if !is_first {
            let own_y = select(border[y + col], Scalar(), col < start);
            border[y + col] = own_y;
            stacked[place(params.stacked, matrix, params.count + params.is_symmetric, col)] = own_y;
        }
    }
}
