// Adds up the sums of the split-K slices, in order, and finishes them. A thread takes four columns.
// The sums are bound as A, with slice `s` of output `i` as its matrix `i * split_k + s`, and with rows
// aligned to quads.
{% include "gemm/epilogue.wgsl" %}

@group(0) @binding(2) var<storage, read> a: array<Quad>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid) * THREADS + thread;
    let quads = (params.n + 3u) / 4u;
    let col = index % quads * 4u;
    let row = index / quads % params.m;
    let output = index / quads / params.m;
    if output >= params.batch {
        return;
    }
    var sums = Quad();
    for (var slice = 0u; slice < params.split_k; slice++) {
        sums += a[(matrix_start(params.a, output * params.split_k + slice) + row * params.a.row_stride + col) / 4u];
    }
    finish(output, row, col, sums);
}
