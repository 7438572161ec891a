// Cholesky, right-looking, of a square of up to 128 columns and of the rows below it, in the registers of `cyclic.wgsl`.
//
// Every workgroup of a panel factors the square for itself, from a copy, and may solve 32 of the other rows. A step takes
// four columns: they pass through workgroup memory, where each thread factors their 4×4 and solves one row, and then all update
// what they hold. What that makes of elements above the diagonal, or in finished columns, reaches no other.
{% include "panels/cyclic.wgsl" %}
{% set squares, all = 4, 5 %}

const ORDER = {{ squares }}u * EDGE;
const ROWS = {{ all }}u * EDGE;

var<workgroup> given: array<Quad, ROWS>;
var<workgroup> solved: array<Quad, ROWS + ROWS / 8u>;

// Every fourth row is read at once, so they are spread over the banks.
fn solved_at(own_row: u32) -> u32 {
    return own_row + own_row / 8u;
}

fn is_sound(pivot: Real) -> bool {
    return is_finite(pivot) && pivot > 0.0;
}

// Solves a row of the step's columns, and gives their pivots. From one that isn't sound, all is NaN.
fn solve_row(step: u32, own_row: u32) -> Quad {
    // Column by column, with this row in place of the first, which only the first pivot needs.
    var block = transpose(mat4x4(given[own_row], given[step + 1u], given[step + 2u], given[step + 3u]));
    var own: Quad;
    var pivots: Quad;
{% for col in range(4) %}
    {
        let pivot = {{ "block[" ~ col ~ "][" ~ col ~ "]" if col else "given[step].x" }};
        let estimate = select(not_a_number(), inverseSqrt(pivot), is_sound(pivot));
        // One step of Newton's method takes the root to within rounding, and another each quotient.
        let near = pivot * estimate;
        let root = fma(fma(-near, near, pivot), 0.5 * estimate, near);
        let quotients = block[{{ col }}] * estimate;
        let column = fma(fma(-quotients, Quad(root), block[{{ col }}]), Quad(estimate), quotients);
{% for later in range(col + 1, 4) %}
        block[{{ later }}] = fma(column, Quad(-column[{{ later }}]), block[{{ later }}]);
{% endfor %}
        own[{{ col }}] = select(column.x, root, own_row == step + {{ col }}u);
        pivots[{{ col }}] = pivot;
    }
{% endfor %}
    solved[solved_at(own_row)] = own;
    return pivots;
}

// Four neighbours store each row of the step's columns. Rows are counted within this piece of the panel.
fn store_step(step: u32, thread: u32, is_first: bool, below: u32) {
    let col = step + thread % 4u;
    if col >= params.cols {
        return;
    }
    if thread < 4u * EDGE && below + thread / 4u < params.rows {
        factors[factor_at(below + thread / 4u, col)] = solved[solved_at(ORDER + thread / 4u)][thread % 4u];
    }
    for (var own_row = step + thread / 4u; own_row < params.cols && is_first; own_row += THREADS / 4u) {
        if own_row - params.top < params.rows {
            factors[factor_at(own_row - params.top, col)] = solved[solved_at(own_row)][thread % 4u];
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = unfolded(workgroup, grid);
    if number >= params.batch * params.tiles {
        return;
    }
    join(number / params.tiles, thread);
    // The first workgroup of a matrix stores the square, and has no other rows.
    let is_first = number % params.tiles == 0u;
    let below = select(max(params.cols, params.top) - params.top + (number % params.tiles - 1u) * EDGE, params.rows, is_first);
    let last = params.cols - 1u;
    var status = 0u;
{% for across in range(squares) %}
{% for down in range(across, squares) %}
    var held{{ down }}_{{ across }} = loaded({{ down }}u, {{ across }}u, last, {{ "min(" ~ down ~ "u * EDGE + row, last)" if down == across else "last" }});
{% endfor %}
    var held{{ squares }}_{{ across }} = Quad();
{% endfor %}
    if !is_first {
{% for across in range(squares) %}
        let at{{ across }} = factor_at(min(below + row, params.rows - 1u), 0u) + min(columns_of({{ across }}u), vec4(last));
        held{{ squares }}_{{ across }} = Quad({% for lane in "xyzw" %}factors[at{{ across }}.{{ lane }}], {% endfor %});
{% endfor %}
    }
    // Other threads will store what these have loaded.
    storageBarrier();
    if params.is_whole != 0u {
{% for down in range(squares) %}{% for across in range(down + 1) %}
        status |= finiteness(held{{ down }}_{{ across }});
{% endfor %}{% endfor %}
    }

    // A thread's own pivot, if it has a row of the square.
    var pivot = 1.0;
    // Each column of squares has its own loop, with no branch between the multiply-adds.
{% for first in range(squares) %}
    for (var step = {{ first }}u * EDGE; step < min({{ first + 1 }}u * EDGE, params.cols); step += 4u) {
        if step / 4u % LANES == lane {
{% for down in range(first, all) %}
            given[{{ down }}u * EDGE + row] = held{{ down }}_{{ first }};
{% endfor %}
        }
        workgroupBarrier();
        if thread >= step && thread < ROWS {
            pivot = lane_of(solve_row(step, thread), thread % 4u);
        }
        workgroupBarrier();
{% for down in range(first, all) %}
        let left{{ down }} = -solved[solved_at({{ down }}u * EDGE + row)];
{% endfor %}
{% for across in range(first, squares) %}
        let at{{ across }} = solved_at({{ across }}u * EDGE + 4u * lane);
        let right{{ across }} = transpose(mat4x4({% for i in range(4) %}solved[at{{ across }} + {{ i }}u], {% endfor %}));
{% for down in range(across, all) %}{% set name = "held" ~ down ~ "_" ~ across %}
{% for col in range(4) %}
        {{ name }} = fma(Quad(left{{ down }}[{{ col }}]), right{{ across }}[{{ col }}], {{ name }});
{% endfor %}
{% endfor %}
{% endfor %}
        store_step(step, thread, is_first, below);
    }
{% endfor %}
    if thread < params.cols && !is_sound(pivot) {
        status = max(status, failure_at(params.first + thread) + u32(!is_finite(pivot)));
    }
    status = worst_status(status);
    if thread == 0u && is_first && params.top == 0u {
        let own_info = matrix_start(params.info, matrix);
        info[own_info] = max(status, select(info[own_info], 0u, params.is_whole != 0u));
        info[own_info + 1u] = 0u;
    }
}
