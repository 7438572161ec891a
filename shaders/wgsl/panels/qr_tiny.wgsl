// Householder QR of whole matrices up to 8×8, each in one thread's registers.
//
// A column is two quads, padded with zeros. It is measured in a unit near its largest element, so no
// square overflows or vanishes. Threads share nothing.
{% include "panels/whole.wgsl" %}

const TOP = vec4(0u, 1u, 2u, 3u);
const BOTTOM = vec4(4u, 5u, 6u, 7u);
// More than the square root of the rows.
const HEADROOM = 4.0;

struct Column {
    top: Quad,
    bottom: Quad,
}

fn product(a: Column, b: Column) -> Real {
    return dot(a.top, b.top) + dot(a.bottom, b.bottom);
}

// `chosen` from row `first` on, and `other` above it.
fn from_row(first: u32, chosen: Column, other: Column) -> Column {
    return Column(select(other.top, chosen.top, TOP >= vec4(first)), select(other.bottom, chosen.bottom, BOTTOM >= vec4(first)));
}

fn filled(value: Real) -> Column {
    return Column(Quad(value), Quad(value));
}

fn scaled(column: Column, factor: Real) -> Column {
    return Column(first_product(column.top, Quad(factor)), first_product(column.bottom, Quad(factor)));
}

fn load(matrix: u32, col: u32) -> Column {
    let first = place(params.source, matrix, 0u, min(col, params.cols - 1u));
    let top = first + min(TOP, vec4(params.rows - 1u)) * params.source.row_stride;
    let bottom = first + min(BOTTOM, vec4(params.rows - 1u)) * params.source.row_stride;
    let column = Column(
        Quad(source[top.x], source[top.y], source[top.z], source[top.w]),
        Quad(source[bottom.x], source[bottom.y], source[bottom.z], source[bottom.w]),
    );
    return from_row(params.rows, Column(), column);
}

struct Reflection {
    // With zeros above the diagonal, and a one on it.
    vector: Column,
    inverse_tau: Real,
    // What the column becomes.
    column: Column,
    is_dependent: bool,
}

fn reflection_of(column: Column, step: u32, head: Real) -> Reflection {
    let below = from_row(step, column, Column());
    let sizes = max(abs(below.top), abs(below.bottom));
    let unit = max(min(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), HUGE / HEADROOM) * HEADROOM, TINY);
    let scale = 1.0 / unit;
    let measured = scaled(below, scale);
    let norm = sqrt(product(measured, measured));
    let diagonal = select(-norm, norm, head < 0.0);
    // A column of zeros is reflected as if it were a unit vector.
    let inverse = select(1.0 / (head * scale - diagonal), Real(0.0), norm == 0.0);
    let tail = scaled(measured, inverse);
    let r = from_row(step, filled(diagonal * unit), column);
    let divisor = divisor_of(diagonal * unit);
    let ratios = from_row(step + 1u, Column(), Column(divide(r.top, divisor), divide(r.bottom, divisor)));
    return Reflection(
        from_row(step + 1u, tail, from_row(step, filled(1.0), Column())),
        select(-diagonal * inverse, Real(0.5), norm == 0.0),
        from_row(step + 1u, tail, r),
        is_dependent(product(ratios, ratios), params.rank_limit),
    );
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let matrix = unfolded(workgroup, grid) * THREADS + thread;
    if matrix >= params.batch {
        return;
    }
{% for col in range(8) %}
    var c{{ col }} = load(matrix, {{ col }}u);
{% endfor %}
    var status = 0u;
{% for step in range(8) %}
    if {{ step }}u < min(params.rows, params.cols) {
        let made = reflection_of(c{{ step }}, {{ step }}u, c{{ step }}.{{ "top" if step < 4 else "bottom" }}[{{ step % 4 }}]);
        let line = place(params.extra, matrix, {{ step }}u, 0u);
{% for col in range(step) %}
        extra[line + {{ col }}u] = product(made.vector, from_row({{ step }}u, c{{ col }}, Column()));
{% endfor %}
        extra[line + {{ step }}u] = made.inverse_tau;
        c{{ step }} = made.column;
        status = max(status, select(0u, failure_at({{ step }}u), made.is_dependent));
{% for col in range(step + 1, 8) %}
        let weight{{ col }} = Quad(-product(made.vector, c{{ col }}) / made.inverse_tau);
        c{{ col }} = Column(fma(weight{{ col }}, made.vector.top, c{{ col }}.top), fma(weight{{ col }}, made.vector.bottom, c{{ col }}.bottom));
{% endfor %}
    }
{% endfor %}
{% for row in range(8) %}
    if {{ row }}u < params.rows {
        let line = place(params.factors, matrix, {{ row }}u, 0u);
{% for col in range(8) %}
        if {{ col }}u < params.cols {
            let value = c{{ col }}.{{ "top" if row < 4 else "bottom" }}[{{ row % 4 }}];
            factors[line + {{ col }}u] = value;
            status = select(NOT_FINITE, status, is_finite(value));
        }
{% endfor %}
    }
{% endfor %}
    info[matrix_start(params.info, matrix)] = status;
    info[matrix_start(params.info, matrix) + 1u] = 0u;
}
