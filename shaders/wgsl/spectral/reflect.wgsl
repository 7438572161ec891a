// One step of a reduction to tridiagonal or bidiagonal form, as `ReflectOp` describes it.
//
// A workgroup takes one matrix, and a thread every THREADSth column. One pass over the border gives both y and the row
// to reduce. They are built where the border will keep them, so a thread reads back only what it wrote.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: ReflectParams;
@group(0) @binding(1) var<storage, read_write> border: array<Real>;
@group(0) @binding(2) var<storage, read_write> stacked: array<Real>;
@group(0) @binding(3) var<storage, read_write> scalars: array<Real>;
@group(0) @binding(4) var<storage, read> rows: array<Real>;
@group(0) @binding(5) var<storage, read> products: array<Real>;
@group(0) @binding(6) var<storage, read> other_border: array<Real>;

const THREADS = {{ threads }}u;

var<workgroup> weights: array<vec2<Real>, {{ most_border_rows }}>;
var<workgroup> of_threads: array<vec2<Real>, THREADS>;
var<workgroup> of_sixteens: array<vec2<Real>, THREADS / 16u>;

// Over the whole workgroup.
fn totals(own: vec2<Real>, thread: u32) -> vec2<Real> {
    of_threads[thread] = own;
    workgroupBarrier();
    var all = vec2<Real>();
    if thread < THREADS / 16u {
        for (var other = thread; other < THREADS; other += THREADS / 16u) {
            all += of_threads[other];
        }
        of_sixteens[thread] = all;
    }
    workgroupBarrier();
    all = vec2<Real>();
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
    let tau = select(scalars[place(params.scalars, matrix, 2u, 0u)], Real(), is_first);
    if thread < params.count {
        var weight = border[top + (thread ^ params.is_symmetric) * pitch + params.at];
        if params.is_symmetric == 0u {
            weight = other_border[place(params.weights, matrix, 0u, thread)];
        }
        weights[thread] = vec2(products[own_products + params.len + thread], weight);
    }
    workgroupBarrier();

    let first_col = (start + THREADS - 1u - thread) / THREADS * THREADS + thread;
    var along = vec2<Real>();
    for (var col = first_col; col < params.len; col += THREADS) {
        // Of y, and of the row.
        var own = vec2(select(products[own_products + col], Real(), is_first), Real());
        if params.shares_buffer != 0u {
            own.y = stacked[place(params.row, matrix, 0u, col)];
        } else {
            own.y = rows[place(params.row, matrix, 0u, col)];
        }
        var row = 0u;
        for (; row + 8u <= params.count; row += 8u) {
{% for i in range(8) %}
            let element_{{ i }} = border[top + (row + {{ i }}u) * pitch + col];
{% endfor %}
{% for i in range(8) %}
            own -= element_{{ i }} * weights[row + {{ i }}u];
{% endfor %}
        }
        for (; row < params.count; row++) {
            own -= border[top + row * pitch + col] * weights[row];
        }
        own.x *= tau;
        if !is_first {
            border[y + col] = own.x;
        }
        border[c + col] = own.y - own.x;
        if adds_v {
            along += own.x * vec2(border[v + col], Real(f32(col == start)));
        }
    }
    if adds_v {
        along = totals(along, thread);
    }
    let share = along.x * tau * 0.5;
    var sums = vec2<Real>();
    for (var col = first_col; col < params.len; col += THREADS) {
        var own = border[c + col];
        if adds_v {
            border[y + col] -= share * border[v + col];
            own += (2.0 * share - along.y) * border[v + col];
            border[c + col] = own;
        }
        if col == start {
            scalars[place(params.scalars, matrix, 1u, 1u)] = own;
        }
        if col >= params.first {
            sums += own * vec2(own, Real(f32(col == params.first)));
        }
    }
    sums = totals(sums, thread);
    let is_zero = sums.x < Real({{ least_squares }});
    let beside = select(select(-1.0, Real(1.0), sums.y < 0.0) * root_of(sums.x), Real(), is_zero);
    let inverse = select(1.0 / (sums.y - beside), Real(), is_zero);
    if thread == 0u {
        scalars[place(params.scalars, matrix, 0u, 1u)] = beside;
        scalars[place(params.scalars, matrix, 2u, 1u)] = select((beside - sums.y) / beside, Real(2.0), is_zero);
    }
    for (var col = thread; col < params.len; col += THREADS) {
        let own = select(Real(f32(col == params.first)), border[c + col] * inverse, col > params.first);
        border[c + col] = own;
        stacked[place(params.stacked, matrix, params.border_row - params.is_symmetric, col)] = own;
        if !is_first {
            let own_y = select(border[y + col], Real(), col < start);
            border[y + col] = own_y;
            stacked[place(params.stacked, matrix, params.count + params.is_symmetric, col)] = own_y;
        }
    }
}
