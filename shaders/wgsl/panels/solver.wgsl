// The stages of a solve with small factors: Qᵀ, two substitutions and Q. The kernel declares `entries`, to read them.
// A transpose stands for an adjoint.
//
// A thread keeps one row of one quad of right-hand sides in registers. Each step of a substitution, one row is
// finished and passed to the rest through workgroup memory. The factors are read in place, through any strides, a few
// steps ahead of their use.
{% include "panels/scalars.wgsl" %}

const THREADS = {{ threads }}u;
const STORED = 1u;
const TRANSPOSED = 2u;
const UNIT = 4u;

var<workgroup> passed: array<Quad, THREADS>;

var<private> matrix: u32;
var<private> row: u32;
// Where this thread's quad of the first row is passed.
var<private> first_passed: u32;

fn passed_at(index: u32) -> u32 {
    return first_passed + index * params.quads;
}

// Solves the first n rows, and leaves them in workgroup memory too, in the order of the steps.
fn substitute(given: Quad, are_t_factors: bool, code: u32, is_lower: bool) -> Quad {
    var triangle = params.factors;
    if are_t_factors {
        triangle = params.t_factors;
    }
    let n = params.n;
    let position = select(n - 1u - row, row, is_lower);
    let down = select(triangle.row_stride, triangle.col_stride, (code & TRANSPOSED) != 0u);
    let along = select(triangle.col_stride, triangle.row_stride, (code & TRANSPOSED) != 0u);
    let start = matrix_start(triangle, matrix) + row * down + select((n - 1u) * along, 0u, is_lower);
    let stride = select(0u - along, along, is_lower);
    // The steps whose rows this one subtracts.
    let earlier = select(0u, position, row < n);
    let conjugates = (triangle.format == CONJUGATED) != ((code & TRANSPOSED) != 0u);
    var divisor = ScalarDivisor();
    if row < n && (code & UNIT) == 0u {
        divisor = scalar_divisor_of(conjugate_if(conjugates, element_of(entries(vec4(start + position * stride), are_t_factors), 0u)));
    }
    var values = given;
    var next = Quad();
    // The first round only fetches.
    for (var ahead = 0u; ahead < n + PACK; ahead += PACK) {
        let weights = -conjugates_if(conjugates, next);
        if ahead < earlier {
            next = entries(start + min(ahead + OF_LANES, vec4(earlier - 1u)) * stride, are_t_factors);
        }
{% for i in range(pack) %}
        if ahead - {{ pack - i }}u < n {
            let step = ahead - {{ pack - i }}u;
            if position == step {
                values = select(divide_by_scalar(values, divisor), values, (code & UNIT) != 0u);
                passed[passed_at(step)] = values;
            }
            workgroupBarrier();
            if step < earlier {
                values = plus_times(values, passed[passed_at(step)], element_of(weights, {{ i }}u));
            }
        }
{% endfor %}
    }
    return values;
}

// `Vᵀ·given`, in the first n rows.
fn project(given: Quad) -> Quad {
    passed[passed_at(row)] = given;
    workgroupBarrier();
    var sums = given;
    let start = place(params.factors, matrix, 0u, row);
    // Neighbouring threads read neighbouring columns of one row.
    for (var first = row & ~31u; first < params.m && row < params.n; first += PACK) {
        let rows = min(first + OF_LANES, vec4(params.m - 1u));
        let weights = conjugates_if(params.factors.format != CONJUGATED, entries(start + rows * params.factors.row_stride, false));
{% for i in range(pack) %}
        if first + {{ i }}u > row && first + {{ i }}u < params.m {
            sums = plus_times(sums, passed[passed_at(first + {{ i }}u)], element_of(weights, {{ i }}u));
        }
{% endfor %}
    }
    workgroupBarrier();
    return sums;
}

// Subtracts V times what a substitution left in workgroup memory.
fn subtract_reflected(given: Quad, is_lower: bool) -> Quad {
    var values = given;
    let start = place(params.factors, matrix, row, 0u);
    let reaching = select(0u, min(row + 1u, params.n), row < params.m);
    for (var first = 0u; first < reaching; first += PACK) {
        let cols = min(first + OF_LANES, vec4(reaching - 1u));
        let weights = select(as_viewed(params.factors, entries(start + cols, false)), spread(scalar(1.0)), cols == vec4(row));
{% for i in range(pack) %}
        if first + {{ i }}u < reaching {
            let col = first + {{ i }}u;
            values = plus_times(values, passed[passed_at(select(params.n - 1u - col, col, is_lower))], -element_of(weights, {{ i }}u));
        }
{% endfor %}
    }
    return values;
}

fn solved_in_stages(given: Quad, stage_codes: vec4<u32>) -> Quad {
    var values = given;
    // A loop, so that the substitution is compiled once. Qᵀ solves with the T factor, and Q with its transpose.
    let codes = stage_codes * vec4(1u, 1u, 1u, STORED + TRANSPOSED);
    for (var stage = 0u; stage < 4u; stage++) {
        if codes[stage] == 0u {
            continue;
        }
        let reflects = stage == 0u || stage == 3u;
        var solved = values;
        if reflects {
            solved = project(values);
        }
        solved = substitute(solved, reflects, codes[stage], stage < 2u);
        if reflects {
            solved = subtract_reflected(values, stage < 2u);
        }
        values = solved;
        workgroupBarrier();
    }
    return values;
}
