// Forward substitution with a complex triangle of up to MOST_COLUMNS rows, in any strides. A thread takes one right-hand side.
{% include "complex/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: SubstituteParams;
@group(0) @binding(1) var<storage, read_write> x: array<Complex>;
@group(0) @binding(2) var<storage, read> lower: array<Complex>;

const THREADS = {{ threads }}u;
const MOST_COLUMNS = {{ most_columns }}u;

fn factor(at: u32) -> Complex {
    var stored: Complex;
    if params.shares_buffer != 0u {
        stored = x[at];
    } else {
        stored = lower[at];
    }
    return select(stored, conjugate(stored), params.is_conjugated != 0u);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid) * THREADS + thread;
    let matrix = index / params.cols;
    if matrix >= params.batch {
        return;
    }
    let top = place(params.x, matrix, 0u, index % params.cols);
    var solved: array<Complex, MOST_COLUMNS>;
    for (var row = 0u; row < params.rows; row++) {
        let start = place(params.lower, matrix, row, 0u);
        var rest = x[top + row * params.x.row_stride];
        for (var col = 0u; col < row; col++) {
            rest = plus_product(rest, solved[col], -factor(start + col * params.lower.col_stride));
        }
        if params.is_unit == 0u {
            rest = divide_complex(rest, complex_divisor_of(factor(start + row * params.lower.col_stride)));
        }
        solved[row] = rest;
        x[top + row * params.x.row_stride] = rest;
    }
}
