// A thread's 16 elements: four quads, as `gpu/elementwise.rs` lays them out.
//
// An aligned variant loads two words at a time. Any other loads single words, so that it takes any layout. For those
// to coalesce, its quad's columns are a whole row of threads apart, singly or in pairs of 16 bits.

alias Quads = mat4x4<Real>;

// Where a thread's first quad is.
struct Place {
    matrix: u32,
    row: u32,
    cols: vec4<u32>,
}

// In the workgroup's first patch.
fn place_of(workgroup: u32, thread: u32) -> Place {
    let logs = params.work.threads;
    let upper = quotient(workgroup, params.work.grid.z);
    let outer = quotient(upper, params.work.grid.y);
    let corner = vec3(outer, upper - outer * params.work.grid.y, workgroup - upper * params.work.grid.z) * params.work.extent.xyz;
    let lanes = 1u << logs.z;
    let lane = thread & (lanes - 1u);
{% if aligned %}
    let cols = 4u * lane + vec4(0u, 1u, 2u, 3u);
{% else %}
    let cols = select(lane + vec4(0u, 1u, 2u, 3u) * lanes, 2u * lane + vec4(0u, 1u, 2u * lanes, 2u * lanes + 1u), params.has_pairs != 0u);
{% endif %}
    return Place(corner.x + (thread >> (logs.z + logs.y)), corner.y + ((thread >> logs.z) & ((1u << logs.y) - 1u)), corner.z + cols);
}

fn quad_of(at: Place, k: u32) -> Place {
    return Place(at.matrix + k * params.work.apart.x, at.row + k * params.work.apart.y, at.cols + k * params.work.apart.z);
}

fn exists(at: Place) -> vec4<bool> {
    return (at.cols < params.work.shape.zzzz) & vec4(at.matrix < params.work.shape.x && at.row < params.work.shape.y);
}

{% if aligned %}
fn quads_exist(at: Place) -> vec4<bool> {
    return vec4({% for k in range(4) %}exists(quad_of(at, {{ k }}u)).x, {% endfor %});
}

// The first places of the `quads` with these numbers.
fn quad_starts(operand: Operand, at: Place, quads: vec4<u32>) -> vec4<u32> {
    let apart = dot(params.work.apart.xyz, vec3(operand.batch_stride, operand.row_stride, operand.col_stride));
    return matrix_start(operand, at.matrix) + at.row * operand.row_stride + at.cols.x * operand.col_stride + quads * apart;
}

// Each quad of 16 bits is in its first two words.
fn decoded({% for k in range(4) %}bits{{ k }}: vec4<u32>, {% endfor %}format: u32) -> Quads {
    if format == FULL {
        return Quads({% for k in range(4) %}bitcast<Quad>(bits{{ k }}), {% endfor %});
    }
    if format == BF16 {
        return Quads({% for k in range(4) %}bitcast<Quad>(vec4(bits{{ k }}.x << 16u, bits{{ k }}.x & 0xffff0000u, bits{{ k }}.y << 16u, bits{{ k }}.y & 0xffff0000u)), {% endfor %});
    }
    return Quads({% for k in range(4) %}Quad(unpack2x16float(bits{{ k }}.x), unpack2x16float(bits{{ k }}.y)), {% endfor %});
}
{% endif %}
