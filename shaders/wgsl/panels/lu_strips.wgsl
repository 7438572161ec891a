// LU with partial pivoting, right-looking, on the strips of `strips.wgsl`.
{% include "panels/strips.wgsl" %}

const NO_ROW = 0xffffffffu;

var<workgroup> chosen: array<atomic<u32>, WIDTH>;
var<workgroup> pivot_row: array<Real, WIDTH>;
// Each swap has two moves: to the diagonal's row, and to the pivot's.
var<workgroup> moved: array<Real, 2u * WIDTH * WIDTH>;
var<workgroup> destinations: array<u32, 2u * WIDTH>;

// A step past the last swaps its row with itself.
fn pivot_of(step: u32) -> u32 {
    let last = params.cols - 1u;
    return select(extra[place(params.extra, matrix, 0u, min(step, last))] - params.first, step, step > last);
}

// Applies the swaps of the strip at `done` in memory, where a row can be indexed.
fn swap_rows(left: u32, done: u32) {
    let which = rank / WIDTH;
    if which < 2u * WIDTH {
        var row = min(select(pivot_of(done + which / 2u), done + which / 2u, which % 2u == 0u), params.rows - 1u);
        if rank % WIDTH == 0u {
            destinations[which] = row;
        }
{% for swap in range(width) | reverse %}
        {
            let pair = vec2(done + {{ swap }}u, pivot_of(done + {{ swap }}u));
            row = select(select(row, pair.x, row == pair.y), pair.y, row == pair.x);
        }
{% endfor %}
        moved[rank] = columns[column_start(left + rank % WIDTH) + row / 4u][row % 4u];
    }
    workgroupBarrier();
    storageBarrier();
    // Only one thread may write to a quad.
    for (var other = 0u; other < 2u * WIDTH && rank < WIDTH; other++) {
        let row = destinations[other];
        columns[column_start(left + rank) + row / 4u][row % 4u] = moved[other * WIDTH + rank];
    }
    storageBarrier();
}

fn eliminate(done: u32) {
    var multipliers = from_diagonal(with_zeros_past_end(fetch(done)), done, 0.0);
    var fetched = fetch(done + 1u);
    for (var step = done; step < done + WIDTH; step++) {
        share_head(step);
        workgroupBarrier();
{% for col in range(width) %}
        held{{ col }} = minus_times(held{{ col }}, multipliers, heads[head_at(step, {{ col }}u)]);
{% endfor %}
        // A compiler moves loads towards their use, but not past the end of the loop.
        multipliers = from_diagonal(with_zeros_past_end(fetched), step + 1u, 0.0);
        fetched = fetch(min(step + 2u, done + WIDTH - 1u));
    }
}

// The first row from `step` down with the largest magnitude.
fn choose_pivot(step: u32) -> u32 {
    let sizes = largest_from(step);
    if sizes.x == sizes.y {
        var rows = vec4(NO_ROW);
{% for quad in range(quads) | reverse %}
        rows = select(rows, rows_of({{ quad }}u), (bitcast<vec4<u32>>(abs(held0[{{ quad }}])) == vec4(sizes.y)) & (rows_of({{ quad }}u) >= vec4(step)));
{% endfor %}
        atomicMin(&chosen[step % WIDTH], min(min(rows.x, rows.y), min(rows.z, rows.w)));
    }
    workgroupBarrier();
    // Among NaNs, it may be none.
    return min(atomicLoad(&chosen[step % WIDTH]), params.rows - 1u);
}

fn factor(left: u32, steps: u32) {
    var status = 0u;
    var swaps = 0u;
    for (var step = left; step < left + steps; step++) {
        share_head(step);
        let row = choose_pivot(step);
{% for quad in range(quads) %}
        if row / 4u == rank + {{ quad }}u * THREADS {
{% for col in range(width) %}
            pivot_row[{{ col }}] = lane_of(held{{ col }}[{{ quad }}], row % 4u);
            held{{ col }}[{{ quad }}] = select(held{{ col }}[{{ quad }}], Quad(heads[head_at(step, {{ col }}u)]), rows_of({{ quad }}u) == vec4(row));
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
        if rank == step / 4u {
{% for col in range(width) %}
            held{{ col }}[0] = select(held{{ col }}[0], Quad(pivot_row[{{ col }}]), rows_of(0u) == vec4(step));
{% endfor %}
            extra[place(params.extra, matrix, 0u, step)] = params.first + row;
        }
        let pivot = pivot_row[0];
        status = max(status, select(0u, failure_at(params.first + step), pivot == 0.0));
        swaps ^= u32(row != step);
        let divisor = divisor_of(select(pivot, 1.0, pivot == 0.0));
        var finished = Column({% for quad in range(quads) %}divide(held0[{{ quad }}], divisor), {% endfor %});
        let multipliers = from_diagonal(finished, step, 0.0);
        finished[0] = select(held0[0], finished[0], rows_of(0u) > vec4(step));
{% for col in range(1, width) %}
        held{{ col - 1 }} = minus_times(held{{ col }}, multipliers, select(0.0, pivot_row[{{ col }}], step + {{ col }}u < left + WIDTH));
{% endfor %}
        held{{ width - 1 }} = finished;
    }
    if rank == 0u {
        let own_info = matrix_start(params.info, matrix);
        info[own_info] = max(info[own_info], status);
        info[own_info + 1u] ^= swaps;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    join(workgroup.x / params.strips, thread);
    let left = workgroup.x % params.strips * WIDTH;
    if left + WIDTH == params.next || (params.next == 0u && left > 0u) {
        return;
    }
    if params.next > 0u {
        swap_rows(left, params.next - WIDTH);
    }
    if left < params.next {
        return;
    }
    if rank < WIDTH {
        atomicStore(&chosen[rank], NO_ROW);
    }
    load(left);
    if params.next > 0u {
        eliminate(params.next - WIDTH);
    }
    var turns = 0u;
    if left == params.next {
        turns = min(WIDTH, params.cols - left);
        factor(left, turns);
    }
    store(left, turns);
}
