// LU with partial pivoting of whole matrices up to WIDTH×WIDTH, with a row in each thread's registers.
//
// A row shifts left by one each step, so that the step's column is always the first and no register
// is indexed at run time. Rows stay with their threads, which only swap their positions. Finished
// elements wait in workgroup memory, which also turns rows into coalesced loads and stores. Several
// thread groups share a workgroup, which is small so that its barriers cost next to nothing.
{% include "panels/whole.wgsl" %}

const WIDTH = {{ width }}u;
// Odd, so that a column lies in different banks.
const PITCH = WIDTH + 1u;

var<workgroup> staged: array<Scalar, THREADS * PITCH>;
// Each thread group's pivot row.
var<workgroup> lead: array<Quad, THREADS / PACK>;
var<workgroup> sizes: array<Real, THREADS>;
// For each thread group and step, the position of the pivot.
var<workgroup> chosen: array<atomic<u32>, THREADS>;
var<workgroup> positions: array<u32, THREADS>;
var<workgroup> statuses: array<atomic<u32>, THREADS / WIDTH>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let thread_group = thread / WIDTH;
    let thread_rank = thread % WIDTH;
    let leader = thread_group * WIDTH;
    let number = unfolded(workgroup, grid) * (THREADS / WIDTH) + thread_group;
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    let matrix = min(number, params.batch - 1u);
    let column = place(params.source, matrix, 0u, min(thread_rank, params.cols - 1u));
{% for i in range(width) %}
    var r{{ i }} = source[column + min({{ i }}u, params.rows - 1u) * params.source.row_stride];
{% endfor %}
{% for i in range(width) %}
    staged[(leader + {{ i }}u) * PITCH + thread_rank] = r{{ i }};
{% endfor %}
    atomicStore(&chosen[thread], WIDTH);
    atomicStore(&statuses[thread_group], 0u);
    workgroupBarrier();
{% for i in range(width) %}
    r{{ i }} = conjugate_if(params.source.format == CONJUGATED, staged[thread * PITCH + {{ i }}u]);
{% endfor %}

    var position = thread_rank;
    var swaps = 0u;
    var status = 0u;
    var step = 0u;
{% for live in range(width, 0, -8) %}
    for (; step < params.rows && step + {{ [live - 8, 0] | max }}u < params.cols; step++) {
        let size = select(Real(-1.0), size_of(r0), position >= step && position < params.rows);
        sizes[thread] = size;
        workgroupBarrier();
        var largest = Real();
{% for i in range(0, width, 4) %}
        largest = max(largest, max(max(sizes[leader + {{ i }}u], sizes[leader + {{ i + 1 }}u]), max(sizes[leader + {{ i + 2 }}u], sizes[leader + {{ i + 3 }}u])));
{% endfor %}
        if size == largest && position >= step && position < params.rows {
            atomicMin(&chosen[leader + step], position);
        }
        workgroupBarrier();
        // Among NaNs, none is chosen.
        let found = atomicLoad(&chosen[leader + step]);
        let pivot_row = select(found, step, found == WIDTH);
        if position == pivot_row {
{% for i in range(0, live, pack) %}
            lead[(leader + {{ i }}u) / PACK] = Quad({% for j in range(i, i + pack) %}r{{ j }}, {% endfor %});
{% endfor %}
        }
        workgroupBarrier();
{% for i in range(0, live, pack) %}
        let u{{ i // pack }} = lead[(leader + {{ i }}u) / PACK];
{% endfor %}
        let pivot = element_of(u0, 0u);
        position = select(select(position, pivot_row, position == step), step, position == pivot_row);
        swaps += u32(pivot_row != step);
        status = max(status, select(0u, failure_at(step), is_zero(pivot)));
        let is_below = position > step && !is_zero(pivot);
        let multiplier = select(Scalar(), element_of(divide_by_scalar(spread(r0), scalar_divisor_of(pivot)), 0u), is_below);
        staged[thread * PITCH + step] = select(r0, multiplier, is_below);
{% for i in range(1, live) %}
        r{{ i - 1 }} = plus_product(r{{ i }}, -multiplier, element_of(u{{ i // pack }}, {{ i % pack }}u));
{% endfor %}
    }
{% endfor %}
    // A wide matrix has columns left.
    if step < params.cols {
{% for i in range(width - 1) %}
        staged[thread * PITCH + min(step + {{ i }}u, WIDTH)] = r{{ i }};
{% endfor %}
    }
    positions[thread] = position;
    workgroupBarrier();

    if number < params.batch {
        let first = place(params.factors, matrix, 0u, 0u);
        for (var row = leader; row < leader + params.rows && thread_rank < params.cols; row++) {
            let value = staged[row * PITCH + thread_rank];
            factors[first + positions[row] * params.factors.row_stride + thread_rank] = value;
            status = select(NOT_FINITE, status, is_finite(spread(value).x) && is_finite(spread(value).y));
        }
        if thread_rank < params.rows {
            extra[place(params.extra, matrix, position, 0u)] = thread_rank;
        }
    }
    if status != 0u {
        atomicMax(&statuses[thread_group], status);
    }
    workgroupBarrier();
    if number < params.batch && thread_rank == 0u {
        info[matrix_start(params.info, matrix)] = atomicLoad(&statuses[thread_group]);
        info[matrix_start(params.info, matrix) + 1u] = swaps & 1u;
    }
}
