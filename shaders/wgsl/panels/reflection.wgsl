// The scalars of a real Householder step, as `qr.wgsl` describes it, for the kernels that work in registers.

fn unit_for(largest: u32) -> Real {
    return max(min(bitcast<f32>(largest), HUGE / params.headroom) * params.headroom, TINY);
}

struct Reflection {
    diagonal: Real,
    // What turns the measured column into the reflector's tail.
    inverse: Real,
    inverse_tau: Real,
}

// `below` is the sum of the measured column's squares, below its `head`.
fn reflection_of(head: Real, unit: Real, below: Real) -> Reflection {
    let scaled_head = fma(head, 1.0 / unit, minus_zero());
    let norm = sqrt(fma(scaled_head, scaled_head, below));
    let diagonal = select(-norm, norm, scaled_head < 0.0);
    // A column of zeros is reflected as if it were a unit vector.
    let inverse = select(1.0 / (scaled_head - diagonal), 0.0, norm == 0.0);
    return Reflection(diagonal * unit, inverse, select(-diagonal * inverse, 0.5, norm == 0.0));
}
