// LU with partial pivoting, right-looking, of a whole matrix of up to 128×128, in the registers of `cyclic.wgsl`.
//
// Rows stay with their threads, which only swap their positions. A finished column keeps what it held, and is divided by its
// pivot as it is stored.
{% include "panels/cyclic.wgsl" %}
{% set squares = range(4) %}

const ORDER = 4u * EDGE;
const NO_ROW = 0xffffffffu;

// For each step, the bits of its largest magnitude, the first position that has it, and its value.
var<workgroup> largest: array<atomic<u32>, ORDER>;
var<workgroup> chosen: array<atomic<u32>, ORDER>;
var<workgroup> pivots: array<Real, ORDER>;
// The step's column, with a thread's rows in each quad.
var<workgroup> column: array<Quad, EDGE>;
var<workgroup> pivot_row: array<Quad, ORDER / 4u>;

{% for down in squares %}{% for across in squares %}
var<private> held{{ down }}_{{ across }}: Quad;
{% endfor %}{% endfor %}

// This thread's rows of one of its columns.
fn own_column(col: u32) -> Quad {
    var values: Quad;
{% for across in squares %}
    if col / EDGE == {{ across }}u {
        values = Quad({% for down in squares %}lane_of(held{{ down }}_{{ across }}, col % 4u), {% endfor %});
    }
{% endfor %}
    return values;
}

fn multipliers_of(values: Quad, pivot: Real) -> Quad {
    return divide(values, divisor_of(select(pivot, 1.0, pivot == 0.0)));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if unfolded(workgroup, grid) >= params.batch {
        return;
    }
    join(unfolded(workgroup, grid), thread);
{% for down in squares %}{% for across in squares %}
    held{{ down }}_{{ across }} = loaded({{ down }}u, {{ across }}u, params.rows - 1u, params.cols - 1u);
{% endfor %}{% endfor %}
    if thread < ORDER {
        atomicStore(&largest[thread], 0u);
        atomicStore(&chosen[thread], NO_ROW);
    }
    workgroupBarrier();

    let origins = row + EDGE * vec4(0u, 1u, 2u, 3u);
    let steps = min(params.rows, params.cols);
    var positions = origins;
    var status = 0u;
    var swaps = 0u;
    for (var step = 0u; step < steps; step++) {
        let has_column = lane == step / 4u % LANES;
        let are_candidates = (positions >= vec4(step)) & (origins < vec4(params.rows));
        var values: Quad;
        var sizes: vec4<u32>;
        if has_column {
            values = own_column(step);
            sizes = select(vec4(0u), bitcast<vec4<u32>>(values) & vec4(0x7fffffffu), are_candidates);
            atomicMax(&largest[step], max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
        }
        workgroupBarrier();
        if has_column {
            column[row] = values;
            let are_best = are_candidates & (sizes == vec4(atomicLoad(&largest[step])));
            if any(are_best) {
                let best = select(vec4(NO_ROW), positions, are_best);
                atomicMin(&chosen[step], min(min(best.x, best.y), min(best.z, best.w)));
            }
        }
        workgroupBarrier();
        let other = atomicLoad(&chosen[step]);
{% for down in squares %}
        if positions[{{ down }}] == other {
{% for across in squares %}
            pivot_row[{{ across }}u * LANES + lane] = held{{ down }}_{{ across }};
{% endfor %}
        }
{% endfor %}
        positions = select(select(positions, vec4(other), positions == vec4(step)), vec4(step), positions == vec4(other));
        swaps ^= u32(other != step);
        workgroupBarrier();
        let pivot = pivot_row[step / 4u][step % 4u];
        if thread == 0u {
            pivots[step] = pivot;
            status = max(status, select(0u, failure_at(step), pivot == 0.0));
        }
        let multipliers = select(Quad(), -multipliers_of(column[row], pivot), positions > vec4(step));
{% for across in squares %}
        if step < {{ across + 1 }}u * EDGE && {{ across }}u * EDGE < params.cols {
            let weights = select(Quad(), pivot_row[{{ across }}u * LANES + lane], columns_of({{ across }}u) > vec4(step));
{% for down in squares %}
            held{{ down }}_{{ across }} = fma(Quad(multipliers[{{ down }}]), weights, held{{ down }}_{{ across }});
{% endfor %}
        }
{% endfor %}
    }
    workgroupBarrier();

    for (var own = 0u; own < 16u; own++) {
        let col = own / 4u * EDGE + 4u * lane + own % 4u;
        if col < params.cols {
            let kept = own_column(col);
            let values = select(kept, multipliers_of(kept, pivots[min(col, steps - 1u)]), positions > vec4(col));
            status = max(status, finiteness(select(Quad(), values, origins < vec4(params.rows))));
{% for down in squares %}
            if origins[{{ down }}] < params.rows {
                factors[factor_at(positions[{{ down }}], col)] = values[{{ down }}];
            }
{% endfor %}
        }
    }
{% for down in squares %}
    if lane == 0u && origins[{{ down }}] < params.rows {
        extra[place(params.extra, matrix, positions[{{ down }}], 0u)] = origins[{{ down }}];
    }
{% endfor %}
    status = worst_status(status);
    if thread == 0u {
        info[matrix_start(params.info, matrix)] = status;
        info[matrix_start(params.info, matrix) + 1u] = swaps;
    }
}
