//! Expressions, reductions and gathers.

pub mod contract;
pub mod functions;
pub mod gathers;
pub mod maps;
pub mod reductions;

use orthant::{DType, Expr, Result, bf16, f16};

use crate::placed::{Placed, with_type};

const GUARD: f64 = 77.0;

impl Placed {
    fn expr(&self) -> Expr<'_> {
        with_type!(self.dtype, T => self.view::<T>().expr())
    }

    fn assign(&mut self, value: Expr<'_>) -> Result<()> {
        with_type!(self.dtype, T => self.view_mut::<T>().assign(value))
    }
}

/// The dtypes that go with `first`.
fn kin(first: DType) -> &'static [DType] {
    if first == DType::F64 { &[DType::F64] } else { &[DType::F32, DType::F16, DType::Bf16] }
}

/// What a result of `dtype`'s arithmetic is stored as. `half` rounds an `f64` from only its upper bits.
fn stored(dtype: DType, value: f64) -> f64 {
    match dtype {
        DType::F16 => f16::from_f32(value as f32).into(),
        DType::Bf16 => bf16::from_f32(value as f32).into(),
        DType::F32 => (value as f32).into(),
        _ => value,
    }
}

fn indices([batch, rows, cols]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..batch * rows * cols).map(move |at| [at / (rows * cols), at / cols % rows, at % cols])
}

#[track_caller]
fn assert_same(got: &[f64], expected: &[f64], what: impl std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{what:?}");
    let differs = |&at: &usize| got[at] != expected[at] && !(got[at].is_nan() && expected[at].is_nan());
    if let Some(at) = (0..got.len()).find(differs) {
        panic!("element {at} is {:e}, and not {:e}: {what:?}", got[at], expected[at]);
    }
}
