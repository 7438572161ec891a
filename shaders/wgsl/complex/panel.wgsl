// Right-looking LU, Cholesky or QR of a complex panel. A workgroup takes one panel. It has at least one thread for each of up
// to MOST_COLUMNS columns, and each takes every THREADS-th row. A short panel of `c32` is held in workgroup memory. Any other
// is worked on where it lies, and should have contiguous columns if it is tall.
{% include "complex/numbers.wgsl" %}

{% set is_held = threads == most_columns and real == "f32" %}
@group(0) @binding(0) var<uniform> params: ComplexPanelParams;
@group(0) @binding(1) var<storage, read_write> {{ "stored" if is_held else "panel" }}: array<Complex>;
@group(0) @binding(2) var<storage, read_write> extra: array<{{ "u32" if method == "Lu" else "Complex" }}>;
@group(0) @binding(3) var<storage, read_write> info: array<u32>;

const THREADS = {{ threads }}u;
const MOST_COLUMNS = {{ most_columns }}u;

// What each column loses, for each unit of the step's own column.
var<workgroup> shares: array<Complex, MOST_COLUMNS>;
// What each thread brings to a reduction.
var<workgroup> partials: array<Complex, THREADS>;
var<workgroup> partial_rows: array<u32, THREADS>;

var<private> matrix: u32;
var<private> start: u32;
var<private> thread: u32;

fn stored_at(row: u32, col: u32) -> u32 {
    return start + row * params.panel.row_stride + col * params.panel.col_stride;
}

{% if is_held %}
// An odd pitch puts the elements of a row in different banks.
const PITCH = MOST_COLUMNS + 1u;
var<workgroup> panel: array<Complex, MOST_COLUMNS * PITCH>;

{% endif %}
fn at(row: u32, col: u32) -> u32 {
    return {{ "col * PITCH + row" if is_held else "stored_at(row, col)" }};
}

// This thread's first row from `top` down. A row always has the same thread.
fn first_row(top: u32) -> u32 {
    return top + (thread - top) % THREADS;
}

fn meet() {
{% if not is_held %}
    storageBarrier();
{% endif %}
    workgroupBarrier();
}

// Takes `multiplier` times the shares from the columns `first..end` of a row.
fn subtract(row: u32, first: u32, end: u32, multiplier: Complex) {
    for (var col = first; col < end; col++) {
        panel[at(row, col)] = plus_product(panel[at(row, col)], -multiplier, shares[col]);
    }
}

fn add_failure(step: u32, was_finite: bool) {
    if thread == 0u {
        let status = place(params.info, matrix, 0u, 0u);
        info[status] = max(info[status], failure_at(params.first + step) + u32(!was_finite));
    }
}

// Leaves the largest of the sizes in `partials[0].x`, and the first row that has it in `partial_rows[0]`.
fn agree_on_largest(size: Real, row: u32) {
    partials[thread].x = size;
    partial_rows[thread] = row;
    for (var apart = THREADS / 2u; apart > 0u; apart /= 2u) {
        meet();
        if thread < apart {
            let other = partials[thread + apart].x;
            let other_row = partial_rows[thread + apart];
            if other > partials[thread].x || (other == partials[thread].x && other_row < partial_rows[thread]) {
                partials[thread].x = other;
                partial_rows[thread] = other_row;
            }
        }
    }
    meet();
}

// The sum over each group of `lanes` neighbours, which is a power of two.
fn sum_over(lanes: u32, own: Complex) -> Complex {
    meet();
    partials[thread] = own;
    for (var apart = lanes / 2u; apart > 0u; apart /= 2u) {
        workgroupBarrier();
        if thread % lanes < apart {
            partials[thread] += partials[thread + apart];
        }
    }
    workgroupBarrier();
    return partials[thread - thread % lanes];
}

{% if method == "Lu" %}
fn take_step(step: u32) {
    var best = Real(0.0);
    var best_row = step;
    for (var row = first_row(step); row < params.rows; row += THREADS) {
        // The sum of the halves can't overflow, but that of the least numbers would be zero.
        let parts = abs(panel[at(row, step)]);
        let halves = fma(parts.x, Real(0.5), parts.y * 0.5);
        let size = select(halves, parts.x + parts.y, halves == 0.0);
        if size > best {
            best = size;
            best_row = row;
        }
    }
    agree_on_largest(best, best_row);
    let pivot_row = partial_rows[0];
    if thread < params.cols {
        let chosen = panel[at(pivot_row, thread)];
        panel[at(pivot_row, thread)] = panel[at(step, thread)];
        panel[at(step, thread)] = chosen;
        shares[thread] = chosen;
    }
    if thread == 0u {
        extra[place(params.extra, matrix, 0u, step)] = params.first + pivot_row;
        info[place(params.info, matrix, 0u, 1u)] ^= u32(pivot_row != step);
    }
    meet();
    if all(shares[step] == Complex()) {
        add_failure(step, true);
    } else {
        let pivot = complex_divisor_of(shares[step]);
        for (var row = first_row(step + 1u); row < params.rows; row += THREADS) {
            let multiplier = divide_complex(panel[at(row, step)], pivot);
            panel[at(row, step)] = multiplier;
            subtract(row, step + 1u, params.cols, multiplier);
        }
    }
}
{% elif method == "Cholesky" %}
// The panel is square, so a thread has one row at most.
fn take_step(step: u32) {
    let pivot = panel[at(step, step)].x;
    var root = not_a_number();
    if is_finite(pivot) && pivot > 0.0 {
        // Scaling keeps the root of a subnormal number accurate.
        let scale = select(Real(1.0), Real(0x1p32), pivot < 0x1p-100);
        root = root_of(pivot * (scale * scale)) / scale;
    } else {
        add_failure(step, is_finite(pivot));
    }
    let is_below = thread > step && thread < params.rows;
    var multiplier = Complex(root, 0.0);
    if is_below {
        multiplier = over(panel[at(thread, step)], divisor_of(root));
        shares[thread] = conjugate(multiplier);
    }
    meet();
    if is_below || thread == step {
        panel[at(thread, step)] = multiplier;
        subtract(thread, step + 1u, thread + 1u, multiplier);
    }
    meet();
}
{% else %}
// The column is measured in units of its largest part.
fn take_step(step: u32) {
    var largest = Real(0.0);
    for (var row = first_row(step); row < params.rows; row += THREADS) {
        let parts = abs(panel[at(row, step)]);
        largest = max(largest, max(parts.x, parts.y));
    }
    agree_on_largest(largest, step);
    let unit = select(Real(1.0), partials[0].x, partials[0].x > 0.0);
    let by_unit = divisor_of(unit);
    let alpha = over(panel[at(step, step)], by_unit);
    var squares = Complex();
    for (var row = first_row(step); row < params.rows; row += THREADS) {
        let scaled = over(panel[at(row, step)], by_unit);
        squares = fma(scaled, scaled, squares);
    }
    squares = sum_over(THREADS, squares);
    let norm = root_of(squares.x + squares.y);
    let signed_norm = select(norm, -norm, alpha.x < 0.0);
    let is_zero = is_finite(norm) && norm == 0.0;
    let tau = Complex(1.0, 0.0) + select(over(alpha, divisor_of(signed_norm)), Complex(1.0, 0.0), is_zero);
    let inverse = over(conjugate(tau), divisor_of(tau.x * tau.x + tau.y * tau.y));
    let factor = select(over(inverse, divisor_of(signed_norm)), Complex(), is_zero);
    for (var row = first_row(step); row < params.rows; row += THREADS) {
        panel[at(row, step)] = select(product(over(panel[at(row, step)], by_unit), factor), Complex(1.0, 0.0), row == step);
    }
    meet();

    // A group of neighbours takes each column's product with the reflector.
    let lanes = THREADS >> (32u - countLeadingZeros(params.cols - 1u));
    let col = thread / lanes;
    var sum = Complex();
    if col < params.cols && col != step {
        for (var row = step + thread % lanes; row < params.rows; row += lanes) {
            sum = plus_product(sum, conjugate(panel[at(row, step)]), panel[at(row, col)]);
        }
    }
    sum = sum_over(lanes, sum);
    if col < params.cols && thread % lanes == 0u {
        shares[col] = product(conjugate(tau), sum);
        if col <= step {
            extra[place(params.extra, matrix, step, col)] = select(sum, conjugate(inverse), col == step);
        }
    }
    meet();
    for (var row = first_row(step); row < params.rows; row += THREADS) {
        subtract(row, step + 1u, params.cols, panel[at(row, step)]);
        if row == step {
            panel[at(step, step)] = Complex(-signed_norm * unit, 0.0);
        }
    }
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) index: u32,
) {
    let own = unfolded(workgroup, grid);
    if own >= params.batch {
        return;
    }
    matrix = own;
    start = matrix_start(params.panel, own);
    thread = index;
{% if is_held %}
    for (var row = 0u; row < params.rows && thread < params.cols; row++) {
        panel[at(row, thread)] = stored[stored_at(row, thread)];
    }
    workgroupBarrier();
{% endif %}
    for (var step = 0u; step < params.cols; step++) {
        take_step(step);
    }
{% if is_held %}
    workgroupBarrier();
    for (var row = 0u; row < params.rows && thread < params.cols; row++) {
        stored[stored_at(row, thread)] = panel[at(row, thread)];
    }
{% endif %}
}
