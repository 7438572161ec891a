// A workgroup with a whole, tall panel in registers: what `lu_tall.wgsl` and `qr_tall.wgsl` share. Its steps need no
// dispatch each, as those of `mailbox.wgsl` do.
//
// `lanes` neighbouring threads make a group, and share a row, a quad each. The groups take the rows in turn, up to HELD of
// them. The panel's rows are 1 to 8 whole, aligned quads, so a thread's first row is the only one that can be on or above the
// diagonal. Each step turns every quad by one place, which keeps its column in `x` with no register indexed.
{% include "panels/numbers.wgsl" %}
{% set fours = range(held // 4) %}

@group(0) @binding(0) var<uniform> params: TallParams;
@group(0) @binding(1) var<storage, read_write> factors: array<Quad>;
@group(0) @binding(2) var<storage, read_write> extra: array<{{ extra }}>;
@group(0) @binding(3) var<storage, read_write> info: array<u32>;

const THREADS = {{ threads }}u;
const HELD = {{ held }}u;
const MOST_GROUPS = THREADS / 2u;
const FAN = 8u;

// A magnitude, and its row.
struct Candidate {
    size: Real,
    row: u32,
}

// The step's column, with four of a group's rows in each quad.
var<workgroup> column: array<Quad, HELD / 4u * MOST_GROUPS>;
// The diagonal's row, as it was when the step started.
var<workgroup> head: array<Quad, 8>;
var<workgroup> candidates: array<Candidate, MOST_GROUPS + FAN>;

var<private> matrix: u32;
var<private> lane: u32;
var<private> group: u32;
var<private> groups: u32;
{% for i in range(held) %}
var<private> held{{ i }}: Quad;
{% endfor %}

fn column_at(four: u32) -> u32 {
    return four * MOST_GROUPS + group;
}

// The columns that this thread's quads hold during `step`.
fn columns_of(step: u32) -> vec4<u32> {
    return 4u * lane + (vec4(0u, 1u, 2u, 3u) + step) % 4u;
}

// Whatever is outside the panel is zeros.
fn load(workgroup: u32, thread: u32) {
    matrix = workgroup;
    lane = thread & (params.lanes - 1u);
    group = thread >> countTrailingZeros(params.lanes);
    groups = THREADS >> countTrailingZeros(params.lanes);
    let first = place(params.factors, matrix, 0u, min(4u * lane, params.cols - 4u)) / 4u;
    let rows = select(0u, params.rows, 4u * lane < params.cols);
{% for i in range(held) %}
    held{{ i }} = select(Quad(), factors[first + min(group + {{ i }}u * groups, params.rows - 1u) * in_quads(params.factors.row_stride)], group + {{ i }}u * groups < rows);
{% endfor %}
}

fn store() {
    let first = place(params.factors, matrix, group, 4u * lane) / 4u;
    let rows = select(0u, params.rows, 4u * lane < params.cols);
{% for i in range(held) %}
    if group + {{ i }}u * groups < rows {
        factors[first + {{ i }}u * groups * in_quads(params.factors.row_stride)] = held{{ i }};
    }
{% endfor %}
}

// Of equal ones, the first is the better. A NaN never wins.
fn better(a: Candidate, b: Candidate) -> Candidate {
    let wins = b.size > a.size || (b.size == a.size && b.row < a.row);
    return Candidate(select(a.size, b.size, wins), select(a.row, b.row, wins));
}

// Fills `column` and `head`, and gives the column's largest element from the diagonal down.
fn start_step(step: u32, thread: u32) -> Candidate {
    workgroupBarrier();
    if group == step {
        head[lane] = held0;
    }
    if lane == step / 4u {
        var best = Candidate(select(0.0, abs(held0.x), group == step && abs(held0.x) > 0.0), step);
{% for four in fours %}
        {
            let values = Quad({{ "select(0.0, held0.x, group > step)" if four == 0 else "held" ~ 4 * four ~ ".x" }}{% for i in range(1, 4) %}, held{{ 4 * four + i }}.x{% endfor %});
            column[column_at({{ four }}u)] = values;
{% for i in range(4) %}
            best.row = select(best.row, group + {{ 4 * four + i }}u * groups, abs(values[{{ i }}]) > best.size);
            best.size = select(best.size, abs(values[{{ i }}]), abs(values[{{ i }}]) > best.size);
{% endfor %}
        }
{% endfor %}
        candidates[group] = best;
    }
    workgroupBarrier();
    if thread < FAN {
        var best = candidates[thread];
        for (var other = thread + FAN; other < groups; other += FAN) {
            best = better(best, candidates[other]);
        }
        candidates[MOST_GROUPS + thread] = best;
    }
    workgroupBarrier();
    var best = candidates[MOST_GROUPS];
{% for other in range(1, 8) %}
    best = better(best, candidates[MOST_GROUPS + {{ other }}u]);
{% endfor %}
    return Candidate(best.size, min(best.row, params.rows - 1u));
}

{# Subtracts each row's multiplier times `weights` from the columns past the step, and keeps the multipliers in the step's #}
{# own. `multipliers` makes four of them from `values`, a quad of `column`. On the diagonal's row it is `on_diagonal`. #}
{% macro end_step(weights, multipliers, on_diagonal) %}
    let later = select(Quad(), {{ weights }}, columns_of(step) > vec4(step));
{% for four in range(held // 4) %}
    {
        let values = column[column_at({{ four }}u)];
        var own = {{ multipliers }};
{% if four == 0 %}
        own.x = select(own.x, select(0.0, {{ on_diagonal }}, group == step), group <= step);
{% endif %}
{% for i in range(4) %}{% set name = "held" ~ (4 * four + i) %}
        {{ name }} = fma(Quad(-own[{{ i }}]), later.yzwx, {{ name }}.yzwx);
        {{ name }}.w = select({{ name }}.w, own[{{ i }}], lane == step / 4u{{ " && group > step" if name == "held0" else "" }});
{% endfor %}
    }
{% endfor %}
{% endmacro %}
