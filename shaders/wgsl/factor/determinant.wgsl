// A determinant's logarithm or sign from a piece of the diagonal of its factors. 32 threads take one
// matrix. They multiply, keeping the power of two apart, and take one logarithm at the end: Vulkan has
// none for f64, and its f32 one is coarse near 1.
{% include "factor/numbers.wgsl" %}

const LOG_ABS = 1u;
const SIGN = 2u;
const LOG_OF_SQUARE = 3u;

@group(0) @binding(0) var<uniform> params: DeterminantParams;
@group(0) @binding(1) var<storage, read_write> out: array<Real>;
@group(0) @binding(2) var<storage, read> diagonals: array<Real>;
@group(0) @binding(3) var<storage, read> records: array<u32>;

const THREADS = {{ threads }}u;

// `fraction·2^power`, with the fraction's size from 1/2 to 2.
struct Split {
    fraction: Real,
    power: i32,
}

var<workgroup> partial: array<Split, THREADS>;

fn split(value: Real, power: i32) -> Split {
    var parts = Split(value, power);
{% for bits in ([512, 512, 256, 128] if real == "f64" else [64]) + [64, 32, 16, 8, 4, 2, 1] %}
    if abs(parts.fraction) >= 0x1p{{ bits }} {
        parts = Split(parts.fraction * 0x1p-{{ bits }}, parts.power + {{ bits }});
    } else if abs(parts.fraction) < 0x1p-{{ bits }} {
        parts = Split(parts.fraction * 0x1p{{ bits }}, parts.power - {{ bits }});
    }
{% endfor %}
    return parts;
}

fn times(a: Split, b: Split) -> Split {
    return split(a.fraction * b.fraction, a.power + b.power);
}

// By the series of `2·atanh((x − 1)/(x + 1))`.
fn logarithm(x: Split) -> Real {
    let z = (abs(x.fraction) - 1.0) / (abs(x.fraction) + 1.0);
    var series = Real();
    for (var odd = 35; odd > 0; odd -= 2) {
        series = series * z * z + 1.0 / Real(odd);
    }
    return 2.0 * z * series + Real(x.power) * 0.6931471805599453;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let matrix = unfolded(workgroup, grid) * (THREADS / 32u) + thread / 32u;
    var product = Split(1.0, 0);
    for (var col = thread % 32u; col < params.n && matrix < params.batch; col += 32u) {
        product = times(product, split(diagonals[place(params.diagonals, matrix, 0u, col)], 0));
    }
    partial[thread] = product;
    workgroupBarrier();
    if thread % 32u > 0u || matrix >= params.batch {
        return;
    }
    for (var other = 1u; other < min(32u, params.n); other++) {
        product = times(product, partial[thread + other]);
    }
    let record = matrix_start(params.records, matrix);
    let at = matrix_start(params.out, matrix);
    var result: Real;
    if records[record] % 2u == 1u || (records[record] != 0u && params.what == LOG_OF_SQUARE) {
        result = not_a_number();
    } else if records[record] != 0u {
        result = from_bits(select(0xff800000u, 0u, params.what == SIGN));
    } else if params.what == SIGN {
        let earlier = select(1.0 - 2.0 * Real(records[record + 1u]), out[at], params.continues != 0u);
        result = select(earlier, -earlier, product.fraction < 0.0);
    } else {
        result = logarithm(product) * select(Real(1.0), Real(2.0), params.what == LOG_OF_SQUARE) + select(Real(), out[at], params.continues != 0u);
    }
    out[at] = result;
}
