//! Copies, printing, gathers and expressions.

use fastrand::Rng;
use orthant::{Activation, Along, Expr, Matrix, Softmax, c32, c64, cpu, f16};
use proptest::prelude::*;

use super::host::{Host, Laid};
use super::{Complex, assert_refused, in_each_complex, z};
use crate::placed::{Arrangement, for_all};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [copies_and_gathers_in_any_layout, expressions_match_plain_loops],
    Scope::Defaults => [conversions_and_printing, nothing_overflows_on_the_way, what_needs_real_values_is_refused],
}

fn copies_and_gathers_in_any_layout(on: &On) {
    fn check<T: Complex>(on: &On) {
        let cases =
            ([1..3usize, 1..30usize, 1..40usize], [Arrangement::any(), Arrangement::any()], any::<bool>());
        for_all(if on.is_brief() { 10 } else { 40 }, cases, |(shape, [own, other], is_conjugated)| {
            let random = &mut Rng::with_seed(1);
            let (host, old) = (Host::random(shape, random), Host::random(shape, random));
            let (from, mut to) = (
                Laid::<T>::new(&on.device, &host, own, is_conjugated),
                Laid::<T>::new(&on.device, &old, other, false),
            );
            assert_eq!(Host::read(from.view().adjoint()), host.adjoint());
            to.view_mut().copy_from(from.view()).unwrap();
            assert_eq!(to.read_checking_guards(), host);
            to.view_mut().write(&old.on::<T>(&on.device).to_vec().unwrap()).unwrap();
            assert_eq!(to.read_checking_guards(), old);
            let rows = shape[1];
            let indices = Matrix::from_fn(&on.device, [1, rows], |_, _, at| (at * 7 % rows) as u32).unwrap();
            to.view_mut().gather_rows(from.view(), &indices).unwrap();
            let gathered = Host::from_fn(shape, |[matrix, row, col]| host.at([matrix, row * 7, col]));
            assert_eq!(to.read_checking_guards(), gathered);
        });
    }
    in_each_complex!(on, check(on));
}

fn conversions_and_printing(on: &On) {
    let values = [z(1.5, -2.0), z(0.1, 1e-30)];
    let wide = Matrix::from_slice(&cpu::device().unwrap(), [1, 2], &values).unwrap();
    let mut narrow = Matrix::<c32>::zeros(&on.device, [2, 1, 2]).unwrap();
    narrow.copy_from(wide.conj()).unwrap();
    assert_eq!(narrow.to_vec().unwrap(), [c32::new(1.5, 2.0), c32::new(0.1, -1e-30)].repeat(2));
    assert_eq!(narrow.conj().batches(..1).unwrap().to_string(), "[[1.5-2.0i, 0.1+1e-30i]]");
    assert_eq!(format!("{wide:.2}"), "[[1.50-2.00i, 0.10+0.00i]]");
    for device in [&on.device, wide.device()] {
        narrow.assign(c32::I).unwrap();
        narrow
            .copy_from(&Matrix::from_slice(device, [1, 2], &[3.0, -4.0].map(f16::from_f32)).unwrap())
            .unwrap();
        assert_eq!(narrow.to_vec().unwrap(), [c32::new(3.0, 0.0), c32::new(-4.0, 0.0)].repeat(2));
    }
    if on.device.supports(orthant::DType::C64) {
        narrow.copy_from(wide.to_device(&on.device).unwrap().conj()).unwrap();
        assert_eq!(narrow.to_vec().unwrap()[..2], [c32::new(1.5, 2.0), c32::new(0.1, -1e-30)]);
    }
    assert_eq!(Host::read(&Matrix::<c32>::identity(&on.device, 3).unwrap()), Host::identity(3));
}

/// An expression, and the same on the host.
type Formula = (for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>, fn(c64, c64) -> c64);

/// Each is of a matrix and of a column that is broadcast along it.
const FORMULAS: [Formula; 12] = [
    (|a, b| (&a + &a) * b.re() - a, |a, b| (a + a) * b.re - a),
    (|a, b| a.clone().re() * a / b.abs(), |a, b| a.re * a / b.norm()),
    (|a, b| a * b, |a, b| a * b),
    (|a, b| a.conj() / b, |a, b| a.conj() / b),
    (|a, b| 2.0f64 / a - b * z(0.5, -3.0), |a, b| 2.0 / a - b * z(0.5, -3.0)),
    (|a, b| -(&a * &a * &b * a * b), |a, b| -(a * a * b * a * b)),
    (|a, b| a.abs() + b, |a, b| a.norm() + b),
    (|a, b| Expr::complex(a.im(), b.re()), |a, b| z(a.im, b.re)),
    (|a, b| (a.re() - b).im(), |_, b| (-b.im).into()),
    (|a, b| a.sqrt() * b.exp(), |a, b| a.sqrt() * b.exp()),
    (|a, b| a.clone().re().lt(0.0).select(a, b.im()), |a, b| if a.re < 0.0 { a } else { b.im.into() }),
    (|a, b| a.clone().eq(a.clone().conj()) + (&a * 0.0).select(&b, a.ne(&b)), |_, _| c64::ONE),
];

fn expressions_match_plain_loops(on: &On) {
    fn check<T: Complex>(on: &On) {
        let (random, shape @ [batch, rows, cols]) = (&mut Rng::with_seed(2), [2, 5, 23]);
        let (a, b) = (Host::random(shape, random), Host::random([1, rows, 1], random));
        let column = Laid::<T>::new(&on.device, &b, Arrangement::ROWS.misaligned(), true);
        let layouts = [
            (a.clone(), Arrangement::ROWS.aligned()),
            (a.clone(), Arrangement::COLUMNS),
            (a.columns(1), Arrangement::ROWS),
        ];
        let cases = FORMULAS
            .into_iter()
            .enumerate()
            .flat_map(|formula| layouts.clone().map(|layout| (formula, layout)));
        for ((index, (formula, plain)), (a, arrangement)) in cases.step_by(if on.is_brief() { 4 } else { 1 })
        {
            let mut own = Laid::<T>::new(&on.device, &a, arrangement, false);
            own.view_mut().update(|own| formula(own, column.view().expr())).unwrap();
            for (got, wanted) in own.read_checking_guards().values.into_iter().zip(a.zip(&b, plain).values) {
                assert!(
                    (got - wanted).norm() <= 16.0 * T::epsilon() * wanted.norm().max(1.0),
                    "{index}: {got}, {wanted}"
                );
            }
        }
        // The imaginary part is one column, so it must be broadcast before it is reduced.
        let (x, values) = (a.on::<T>(&on.device), a.zip(&b, |a, b| a.re + 1.0 + b));
        let terms = || x.expr().re() + 1.0 + column.view();
        for (along, reduced) in
            [(Along::Rows, [1, cols]), (Along::Cols, [rows, 1]), (Along::Both, [rows, cols])]
        {
            let count = reduced[0] * reduced[1];
            let check = |reduction: Expr<'_>, plain: &dyn Fn(Vec<c64>) -> c64| {
                let wanted =
                    Host::from_fn([batch, rows / reduced[0], cols / reduced[1]], |[matrix, row, col]| {
                        plain(
                            (0..count)
                                .map(|at| values.at([matrix, row + at / reduced[1], col + at % reduced[1]]))
                                .collect(),
                        )
                    });
                Host::read(&reduction.to_matrix::<T>().unwrap()).assert_near::<T>(
                    &wanted,
                    count,
                    &[&wanted],
                    "a reduction",
                );
            };
            check(terms().sum(along), &|all| all.iter().sum());
            check(terms().mean(along), &|all| all.iter().sum::<c64>() / count as f64);
            check(terms().product(along), &|all| all.iter().product());
            check(terms().norm(along), &|all| all.iter().map(c64::norm_sqr).sum::<f64>().sqrt().into());
        }
        let nothing = x.block(.., ..0).unwrap().expr();
        let of_nothing = nothing.clone().product(Along::Both) + nothing.sum(Along::Both);
        assert_eq!(Host::read(&of_nothing.to_matrix::<T>().unwrap()).values, [c64::ONE; 2]);
    }
    in_each_complex!(on, check(on));
}

fn nothing_overflows_on_the_way(on: &On) {
    fn check<T: Complex>(on: &On) {
        for size in [T::FAR, 1.0 / T::FAR] {
            let x = Host::of_rows(&[[z(3.0, -4.0) * size, z(-5.0, 12.0) * size]]).on::<T>(&on.device);
            let check = |expr: Expr<'_>, wanted: &[c64]| {
                for (got, wanted) in
                    Host::read(&expr.to_matrix::<T>().unwrap()).values.into_iter().zip(wanted)
                {
                    assert!(
                        (got - wanted).norm() <= 4.0 * T::epsilon() * wanted.norm(),
                        "{got} is not {wanted}"
                    );
                }
            };
            check(x.expr().abs(), &[(5.0 * size).into(), (13.0 * size).into()]);
            check(x.expr().norm(Along::Both), &[(194f64.sqrt() * size).into()]);
            check(x.expr().conj() / &x, &[z(-7.0, 24.0) / 25.0, z(-119.0, 120.0) / 169.0]);
            check(x.expr().sqrt(), &[z(2.0, -1.0) * size.sqrt(), z(2.0, 3.0) * size.sqrt()]);
            check((&x * 0.0).abs() + (&x * 0.0).sqrt(), &[c64::ZERO; 2]);
        }
    }
    in_each_complex!(on, check(on));
}

fn what_needs_real_values_is_refused(on: &On) {
    let x = Matrix::from_slice(&on.device, [1, 2], &[c32::I; 2]).unwrap();
    let (mut out, mut real) =
        (x.to_matrix().unwrap(), Matrix::from_slice(&on.device, [1, 2], &[7.0f32; 2]).unwrap());
    let mut indices = Matrix::<u32>::zeros(&on.device, [1, 2]).unwrap();
    assert_refused(out.assign(x.expr().activation(Activation::Relu)), "an activation");
    assert_refused(out.assign(x.expr().ln()), "ln takes real values");
    assert_refused(out.assign(x.expr().max(Along::Rows)), "a comparison");
    assert_refused(out.assign(Expr::from(1.0).lt(&x)), "a comparison");
    assert_refused(out.assign(Expr::complex(&x, 0.0)), "Expr::complex");
    assert_refused(real.assign(real.to_matrix().unwrap().expr() * c32::I), "take its re()");
    assert_refused(real.copy_from(&x), "can't copy c32 into f32");
    assert_refused(real.gather_rows(&x, indices.block(.., ..1).unwrap()), "c32");
    assert_refused(out.gather_rows(&indices, indices.block(.., ..1).unwrap()), "c32");
    assert_refused(out.top_k(&real, &mut indices), "real floats");
    assert_refused(Softmax::new(&x).run(&mut real), "complex");
    assert_refused(Softmax::new(&real).run(&mut out), "floats");
    if on.device.supports(orthant::DType::C64) {
        assert_refused(out.assign(&Matrix::<c64>::zeros(&on.device, [1, 2]).unwrap()), "c64 meets c32");
    }
    assert_eq!((out.to_vec().unwrap(), real.to_vec().unwrap()), (vec![c32::I; 2], vec![7.0; 2]));
}
