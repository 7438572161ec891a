// Where a view's elements lie in its binding. Places count elements, and wrap for negative strides.

const ABSENT = 0u;
const F16 = 1u;
const BF16 = 2u;
// The format is `Real`.
const FULL = 3u;
const U32 = 4u;
// It is complex, and stands for the conjugates of what is stored.
const CONJUGATED = 5u;

// A division takes a hundred clocks, and these are most often trivial.
fn quotient(value: u32, divisor: u32) -> u32 {
    if divisor == 1u || value < divisor {
        return select(0u, value, divisor == 1u);
    }
    return value / divisor;
}

fn matrix_start(operand: Operand, output: u32) -> u32 {
    return operand.offset + quotient(output + operand.phase, operand.group) * operand.batch_stride;
}

// A stride, which may be negative, that is a multiple of 4.
fn in_quads(stride: u32) -> u32 {
    return u32(i32(stride) >> 2u);
}

// The places of four columns of a row. Those from `count` on repeat the last, to stay in bounds.
fn quad_places(operand: Operand, output: u32, row: u32, col: u32, count: u32) -> vec4<u32> {
    let cols = col + min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u));
    return matrix_start(operand, output) + row * operand.row_stride + cols * operand.col_stride;
}
