//! Checks of `Lu`, `Cholesky`, `Qr` and `Triangular`.

pub mod cases;
pub mod conditioning;
pub mod contract;
pub mod host;
pub mod mixed;
pub mod rcond;
pub mod refusals;
pub mod residuals;
pub mod sweeps;
pub mod symmetry;

/// Calls a function that is generic over `f32` and `f64`, in each that the device has.
macro_rules! in_each_real {
    ($on:expr, $function:ident($($argument:expr),*)) => {{
        $function::<f32>($($argument),*);
        if $on.device.supports(orthant::DType::F64) {
            $function::<f64>($($argument),*);
        }
    }};
}
pub(crate) use in_each_real;

/// `f32` or `f64`.
pub trait Real: crate::placed::Number + orthant::Field<Real = Self> {}
impl Real for f32 {}
impl Real for f64 {}
