// Rotary position embedding, in any strides and formats. A thread takes four columns, and reads their partners too.
{% from "common/access.wgsl" import gather, scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: RopeParams;
{{ scattered_output(real) }}
{% for name in ["x", "cosines", "sines"] %}
@group(0) @binding({{ 1 + loop.index }}) var<storage, read> {{ name }}: array<u32>;
{{ gather(name, real) }}

fn {{ name }}_at(matrix: u32, row: u32, cols: vec4<u32>) -> Quad {
    let operand = params.{{ name }};
    return gather_{{ name }}(matrix_start(operand, matrix) + row * operand.row_stride + cols * operand.col_stride, operand.format);
}
{% endfor %}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid) * THREADS + thread;
    let quads = (params.cols + 3u) / 4u;
    let col = index % quads * 4u;
    let row = index / quads % params.rows;
    let matrix = index / quads / params.rows;
    if matrix >= params.batch {
        return;
    }
    let count = min(4u, params.cols - col);
    let cols = min(col + vec4(0u, 1u, 2u, 3u), vec4(params.cols - 1u));
    let paired = min(cols, vec4(2u * params.pairs - 1u));
    let is_interleaved = params.is_interleaved != 0u;
    let is_second = select(paired >= vec4(params.pairs), paired % 2u == vec4(1u), is_interleaved);
    let apart = select(params.pairs, 1u, is_interleaved);
    let pairs = select(paired - vec4<u32>(is_second) * params.pairs, paired / 2u, is_interleaved);
    let own = x_at(matrix, row, cols);
    let partners = x_at(matrix, row, select(paired + apart, paired - apart, is_second));
    let turned = own * cosines_at(matrix, row, pairs) + select(-partners, partners, is_second) * sines_at(matrix, row, pairs);
    scatter(quad_places(params.out, matrix, row, col, count), count, encode(select(own, turned, cols == paired), params.out.format), params.out.format);
}
