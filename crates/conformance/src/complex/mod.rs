//! Checks of `c32` and `c64`, against plain loops in `c64`.

pub mod elements;
pub mod factors;
mod host;
pub mod products;
pub mod spectral;

use orthant::{Error, Field, Result, c32, c64};

use crate::factor::Real;
use crate::placed::epsilon;

/// Calls a function that is generic over `c32` and `c64`, in each that the device has.
macro_rules! in_each_complex {
    ($on:expr, $function:ident($($argument:expr),*)) => {{
        $function::<orthant::c32>($($argument),*);
        if $on.device.supports(orthant::DType::C64) {
            $function::<orthant::c64>($($argument),*);
        }
    }};
}
use in_each_complex;

/// `c32` or `c64`.
trait Complex: Field<Real: Real> {
    /// A power of two whose square overflows, and whose inverse's square underflows.
    const FAR: f64;

    fn of(value: c64) -> Self;
    fn get(self) -> c64;

    fn epsilon() -> f64 {
        epsilon(<Self::Real as orthant::Element>::DTYPE)
    }
}

impl Complex for c32 {
    const FAR: f64 = (1u128 << 100) as f64;

    fn of(value: c64) -> Self {
        Self::new(value.re as f32, value.im as f32)
    }

    fn get(self) -> c64 {
        c64::new(self.re.into(), self.im.into())
    }
}

impl Complex for c64 {
    const FAR: f64 = f64::from_bits((1023 + 900) << 52);

    fn of(value: c64) -> Self {
        value
    }

    fn get(self) -> c64 {
        self
    }
}

const fn z(re: f64, im: f64) -> c64 {
    c64::new(re, im)
}

/// Fails unless the call was refused for its arguments, with `words` in the reason.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let is_refusal =
        |error: &Error| matches!(error, Error::InvalidArgument { .. } | Error::Unsupported { .. });
    assert!(
        outcome.as_ref().is_err_and(|error| is_refusal(error) && error.to_string().contains(words)),
        "{outcome:?}"
    );
}
