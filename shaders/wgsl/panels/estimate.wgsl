// The condition estimates of `algorithms/estimate.rs`, for small factors, in one dispatch.
//
// A thread group takes one matrix, with a thread for each row, whose quad holds the four probes. Round 0 is the
// normwise estimate, and a workgroup goes on to the other two only if one of its matrices needs them. Complex probes
// are two, whose four parts do as well as four real ones.
{% from "common/access.wgsl" import pack_at %}
{% include "panels/solver.wgsl" %}

@group(0) @binding(0) var<uniform> params: EstimateParams;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@group(0) @binding(2) var<storage, read> factors: array<Scalar>;
@group(0) @binding(3) var<storage, read> t_factors: array<Scalar>;
@group(0) @binding(4) var<storage, read> info: array<u32>;

const LU = 0u;
const CHOLESKY = 1u;
const QR = 2u;
const INSTABILITY = Real({{ instability }});
const LEAST_UNKNOWN = Real({{ least_unknown }});
const CONDITION_LIMIT = Real({{ condition_limit }});
const NORMWISE_LIMIT = Real({{ normwise_limit }});

var<workgroup> doubts: atomic<u32>;
var<workgroup> any_doubt: u32;

fn entries(at: vec4<u32>, are_t_factors: bool) -> Quad {
    if are_t_factors {
        return {{ pack_at("t_factors", pack) }};
    }
    return {{ pack_at("factors", pack) }};
}

// Numbers with no pattern, of mean 0 and variance 1.
fn probes_of_row() -> Quad {
    var bits = (4u * row + vec4(1u, 2u, 3u, 4u)) * 0x2c1b3c6du;
    bits = (bits ^ (bits >> vec4(15u))) * 0x2c1b3c6du;
    return Quad(vec4<f32>(bitcast<vec4<i32>>((bits ^ (bits >> vec4(15u))) * 0x297a2d39u)) * 0x1.bb67aep-31f);
}

// A driver may assume that floats are finite, so an overflow or a NaN becomes a number before it is compared.
fn bounded(value: Real) -> Real {
    return select(HUGE, min(value, HUGE), is_finite(value));
}

// The sum of the terms and the largest of the values, over the rows of the triangle.
fn totals(term: Real, value: Real) -> vec2<Real> {
    var all = select(vec2<Real>(0.0), vec2(term, bounded(value)), row < params.n);
    for (var apart = 1u; apart < params.group_threads; apart *= 8u) {
        passed[passed_at(row)] = Quad(all, all);
        workgroupBarrier();
        all = vec2<Real>(0.0);
        for (var other = 0u; other < min(8u * apart, params.group_threads); other += apart) {
            let theirs = passed[passed_at((row & ~(8u * apart - 1u)) + other)];
            all = vec2(all.x + theirs.x, max(all.y, theirs.y));
        }
        workgroupBarrier();
    }
    return all;
}

// This thread's row of a triangle, with each column times that thread's `weight`: its norm, or else its sum.
// Squares are measured against the diagonal's, so only those of a hopeless row overflow.
fn reduce_row(is_norm: bool, code: u32, is_lower: bool, weight: Scalar) -> Scalar {
    passed[passed_at(row)] = spread(weight);
    workgroupBarrier();
    var total = Scalar();
    if row < params.n {
        let along = select(1u, params.factors.row_stride, (code & TRANSPOSED) != 0u);
        let start = matrix_start(params.factors, matrix) + row * select(params.factors.row_stride, 1u, (code & TRANSPOSED) != 0u);
        let diagonal = multiplied(select(factors[start + row * along], scalar(1.0), (code & UNIT) != 0u), weight);
        let unit = max(about_modulus(diagonal), TINY);
        let inverse = 1.0 / min(unit, HUGE);
        for (var col = select(row + 1u, 0u, is_lower); col < select(params.n, row, is_lower); col++) {
            let term = multiplied(factors[start + col * along], element_of(passed[passed_at(col)], 0u));
            total += select(term, scalar(plus_square(0.0, scaled_by(term, inverse))), is_norm);
        }
        total = select(total + diagonal, scalar(unit * sqrt(1.0 + real_part(total))), is_norm);
    }
    workgroupBarrier();
    return total;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    // A spare thread group repeats the last matrix, for the barriers' sake, and writes nothing.
    let thread_group = unfolded(workgroup, grid) * (THREADS / params.group_threads) + thread / params.group_threads;
    matrix = min(thread_group, params.batch - 1u);
    row = thread % params.group_threads;
    first_passed = thread - row;
    if thread == 0u {
        atomicStore(&doubts, 0u);
    }
    let status = info[matrix_start(params.info, matrix)];
    let probes = probes_of_row();
    let is_cholesky = params.method == CHOLESKY;

    // Of L's rows for Cholesky, and otherwise of U's columns.
    let norm = real_part(reduce_row(true, select(TRANSPOSED, STORED, is_cholesky), true, scalar(1.0)));
    var pivot = Real(1.0);
    if !is_cholesky {
        let last = min(row, params.n - 1u);
        pivot = max(totals(0.0, about_modulus(factors[place(params.factors, matrix, last, last)])).y, TINY);
    }
    let unknown = clamp(1.0 / pivot, LEAST_UNKNOWN, Real(1.0));
    let known = (probes.x * 0.25 + 1.5) * unknown;
    var weight = scalar(select(pivot * unknown, norm, is_cholesky));
    var normwise = HUGE;
    var condition = Real();
    var typical = Real();
    for (var round = 0u; round < 3u; round++) {
        // QR's known solution goes through Q in round 1, and comes back in round 2 beside three typical ones.
        let applies_q = params.method == QR && round == 1u;
        let applies_qt = params.method == QR && round == 2u;
        var x = Quad();
        if row < select(params.n, params.m, applies_qt) {
            x = times(select(probes, spread(scalar(1.0)), (OF_LANES == vec4(0u)) & vec4(applies_q || applies_qt)), weight);
        }
        x = solved_in_stages(x, vec4(u32(applies_qt), params.forward, select(params.backward, 0u, applies_q), u32(applies_q)));
        // About the root mean square, with no square to overflow.
        let rest = abs(x.y) + abs(x.z) + abs(x.w);
        let size = bounded(select((rest + abs(x.x)) * 0.3, {{ "(abs(x.z) + abs(x.w)) * 0.6" if is_complex else "rest * 0.4" }}, applies_qt));
        if round == 0u {
            if !is_cholesky {
                let relative = norm * (1.0 / pivot);
                let all = totals(relative * relative, size);
                normwise = bounded(sqrt(all.x) * all.y / unknown);
                if status == 0u && normwise >= NORMWISE_LIMIT {
                    atomicStore(&doubts, 1u);
                }
                workgroupBarrier();
                if thread == 0u {
                    any_doubt = atomicLoad(&doubts);
                }
                if workgroupUniformLoad(&any_doubt) == 0u {
                    break;
                }
            }
            if params.method != LU {
                let term = size * norm / (pivot * unknown);
                condition = bounded(sqrt(totals(term * term, 0.0).x));
                if params.t_factors.format == ABSENT {
                    break;
                }
            }
        } else if round == 2u {
            let tallness = Real(sqrt(f32(params.m) / f32(params.n)));
            let ratio = select(size / typical, about_modulus(element_of(x, 0u) - scalar(known)) / max(size * tallness, unknown) / EPSILON, applies_qt);
            let fading = select(min(16.0 * unknown / totals(0.0, typical).y, 1.0), Real(1.0), applies_qt);
            condition = max(condition, totals(0.0, select(ratio * max(INSTABILITY * fading, 1.0), HUGE, size == HUGE)).y);
            break;
        }
        if applies_q {
            weight = element_of(x, 0u);
        } else {
            typical = max(size, unknown);
            weight = reduce_row(round == 1u, STORED, false, scalar(select(known, typical, round == 1u)));
            if params.method == LU {
                weight = reduce_row(round == 1u, UNIT, true, weight);
            }
        }
    }
    if row == 0u && thread_group < params.batch {
        let refusal = min(u32(16.0 * log2(f32(clamp(condition, Real(1.0), Real(0x1p127))))), MOST_ILL_CONDITIONED);
        out[matrix_start(params.out, matrix)] = max(status, select(refusal, 0u, condition < CONDITION_LIMIT || normwise < NORMWISE_LIMIT));
    }
}
