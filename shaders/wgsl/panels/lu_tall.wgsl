// LU with partial pivoting, right-looking, on the panel of `tall.wgsl`.
{% include "panels/tall.wgsl" %}

var<workgroup> pivot_row: array<Quad, 8>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    load(workgroup.x, thread);
    var status = 0u;
    var swaps = 0u;
    for (var step = 0u; step < params.cols; step++) {
        let row = start_step(step, thread).row;
        if group == (row & (groups - 1u)) {
            let own = row >> countTrailingZeros(groups);
            switch own {
{% for i in range(held) %}
                case {{ i }}u: {
                    pivot_row[lane] = held{{ i }};
                    held{{ i }} = head[lane];
                }
{% endfor %}
                default: {}
            }
            if lane == step / 4u {
                column[column_at(own / 4u)][own % 4u] = head[lane].x;
            }
        }
        workgroupBarrier();
        let pivot = pivot_row[step / 4u].x;
        let divisor = divisor_of(select(pivot, 1.0, pivot == 0.0));
        if group == step {
            held0 = pivot_row[lane];
        }
        if thread == 0u {
            extra[place(params.extra, matrix, 0u, step)] = params.first + row;
        }
        status = max(status, select(0u, failure_at(params.first + step), pivot == 0.0));
        swaps ^= u32(row != step);
{{ end_step("pivot_row[lane]", "divide(values, divisor)", "0.0") }}
    }
    store();
    if thread == 0u {
        let own_info = matrix_start(params.info, matrix);
        info[own_info] = max(info[own_info], status);
        info[own_info + 1u] ^= swaps;
    }
}
