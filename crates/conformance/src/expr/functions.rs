//! Each function over the whole range of its type, against the host's library.

use orthant::{Activation, DType, Expr, Gemm, Matrix};

use super::assert_same;
use crate::placed::{Number, epsilon, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Roomy => [functions_are_right_to_a_few_places, special_values_give_their_limits, activations_match_the_products],
}

type Function = (&'static str, fn(Expr<'_>) -> Expr<'_>, fn(f64) -> f64);

const FUNCTIONS: [Function; 8] = [
    ("sqrt", |x| x.sqrt(), f64::sqrt),
    ("exp", |x| x.exp(), f64::exp),
    ("ln", |x| x.ln(), f64::ln),
    ("sin", |x| x.sin(), f64::sin),
    ("cos", |x| x.cos(), f64::cos),
    ("tanh", |x| x.tanh(), f64::tanh),
    ("3/x", |x| 3.0 / x, |x| 3.0 / x),
    ("x/7", |x| x / 7.0, |x| x / 7.0),
];

fn reals(on: &On) -> impl Iterator<Item = DType> {
    on.dtypes().into_iter().filter(|dtype| [DType::F32, DType::F64].contains(dtype))
}

/// The arguments as they were stored, and the results.
fn apply(on: &On, dtype: DType, function: fn(Expr<'_>) -> Expr<'_>, arguments: &[f64]) -> [Vec<f64>; 2] {
    with_type!(dtype, T => {
        let x: Matrix<T> = matrix(&on.device, [1, arguments.len()], arguments.iter().copied());
        [values(&x), values(&function(x.expr()).to_matrix::<T>().unwrap())]
    })
}

fn functions_are_right_to_a_few_places(on: &On) {
    let mut random = fastrand::Rng::with_seed(5);
    for dtype in reals(on) {
        let (most, least) =
            if dtype == DType::F32 { (127, f32::MIN_POSITIVE.into()) } else { (1023, f64::MIN_POSITIVE) };
        let mut arguments = Vec::new();
        for step in 0..1500 {
            let sign = if random.bool() { 1.0 } else { -1.0 };
            arguments.extend([
                sign * (1.0 + 0.99 * random.f64()) * 2f64.powi(random.i32(1 - most..=most)),
                sign * random.f64() * f64::from(most) * 0.72,
                1.0 + sign * random.f64() * 2f64.powi(-random.i32(0..22)),
                f64::from(step * step % 9001) * std::f64::consts::FRAC_PI_2,
            ]);
        }
        for (name, ours, host) in FUNCTIONS {
            let [stored, results] = apply(on, dtype, ours, &arguments);
            for (x, got) in stored.into_iter().zip(results) {
                let expected = with_type!(dtype, T => T::of(host(x)).get());
                // A GPU may flush a subnormal result. The activation's formula for tanh cancels a little.
                let places = if name == "tanh" { 16.0 } else { 4.0 };
                let is_near = (got - expected).abs() <= places * epsilon(dtype) * expected.abs() + least;
                let is_same = got == expected || (got.is_nan() && expected.is_nan());
                assert!(
                    is_same || (is_near && expected.is_finite()),
                    "{dtype}: {name} of {x:e} is {got:e}, not {expected:e}"
                );
            }
        }
    }
}

fn special_values_give_their_limits(on: &On) {
    for (dtype, (name, ours, host)) in reals(on).flat_map(|dtype| FUNCTIONS.map(|function| (dtype, function)))
    {
        let special = [0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        assert_same(&apply(on, dtype, ours, &special)[1], &special.map(host), (dtype, name));
    }
    for dtype in reals(on) {
        let whole: Vec<_> = (1..2000).map(f64::from).collect();
        assert_same(&apply(on, dtype, |x| (&x * &x).sqrt(), &whole)[1], &whole, "the root of a square");
        assert_same(&apply(on, dtype, |x| &x * 49.0 / x, &whole)[1], &[49.0; 1999], "an exact quotient");
    }
}

fn activations_match_the_products(on: &On) {
    use Activation::{Gelu, GeluTanh, Relu, Sigmoid, Silu, Tanh};
    let x: Matrix<f32> = matrix(&on.device, [1, 81], (-40..=40).map(|at| f64::from(at) / 7.0));
    let (one, mut fused) = (Matrix::<f32>::identity(&on.device, 1).unwrap(), x.to_matrix().unwrap());
    for activation in [Relu, Gelu, GeluTanh, Silu, Sigmoid, Tanh] {
        Gemm::new(&one, &x).activation(activation).run(&mut fused).unwrap();
        let got = values(&x.expr().activation(activation).to_matrix::<f32>().unwrap());
        assert!(
            got.iter().zip(values(&fused)).all(|(got, fused)| (got - fused).abs() < 1e-6),
            "{activation:?}"
        );
    }
}
