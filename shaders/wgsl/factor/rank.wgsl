// QR's test for dependent columns. A workgroup takes 32 columns of a block of one R, and its groups of
// 32 threads take their rows in turn. A column's sum waits in `diagonals` for the blocks below.
{% include "factor/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: RankParams;
@group(0) @binding(1) var<storage, read_write> diagonals: array<Real>;
@group(0) @binding(2) var<storage, read_write> records: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read> r: array<Real>;

const THREADS = {{ threads }}u;

var<workgroup> partial: array<Real, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid);
    let across = (params.cols + 31u) / 32u;
    let matrix = index / across;
    let col = index % across * 32u + thread % 32u;
    let is_spare = matrix >= params.batch || col >= params.cols;
    var ratios = Real();
    if !is_spare {
        let divisor = divisor_of(diagonals[place(params.diagonals, matrix, 0u, col)]);
        let end = min(params.rows, max(params.left + col + 1u, params.top) - params.top);
        for (var first = thread / 32u * 4u; first < end; first += THREADS / 8u) {
            let rows = first + vec4(0u, 1u, 2u, 3u);
            let at = place(params.r, matrix, 0u, col) + min(rows, vec4(end - 1u)) * params.r.row_stride;
            let values = select(Quad(), divide(Quad(r[at.x], r[at.y], r[at.z], r[at.w]), divisor), rows < vec4(end));
            ratios += dot(values, values);
        }
    }
    partial[thread] = ratios;
    workgroupBarrier();
    if thread >= 32u || is_spare {
        return;
    }
    for (var other = thread + 32u; other < THREADS; other += 32u) {
        ratios += partial[other];
    }
    let sum = place(params.diagonals, matrix, 1u, col);
    if params.top > 0u {
        ratios += diagonals[sum];
    }
    diagonals[sum] = ratios;
    if is_dependent(ratios, params.limit) {
        atomicMax(&records[matrix_start(params.records, matrix)], failure_at(params.left + col));
    }
}
