//! Complex products, in each layout and with each epilogue.

use fastrand::Rng;
use orthant::{Activation, Gemm, Matrix, Operand, c32, c64, matmul};
use proptest::prelude::*;

use super::host::{Host, Laid};
use super::{Complex, assert_refused, in_each_complex, z};
use crate::placed::{Arrangement, for_all, matrix};
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [any_product_matches_a_plain_loop],
    Scope::Defaults => [a_small_imaginary_part_keeps_its_digits, zero_scales_read_nothing, what_has_no_meaning_is_refused],
}

#[derive(Clone, Debug)]
struct Case {
    /// The batch, m, n and k.
    size: [usize; 4],
    /// Of A, B and the output.
    arrangements: [Arrangement; 3],
    /// Each of these is for A and for B.
    is_conjugated: [bool; 2],
    is_real: [bool; 2],
    is_shared: [bool; 2],
    scales: [c64; 2],
    /// A bias, a gate and a residual.
    has_term: [bool; 3],
}

fn check<T: Complex>(on: &On, case: &Case) {
    let Case {
        size: [batch, m, n, k],
        arrangements,
        is_conjugated,
        is_real,
        is_shared,
        scales: [alpha, beta],
        has_term,
    } = *case;
    let random = &mut Rng::with_seed(3);
    let hosts = [0, 1].map(|side| {
        let host =
            Host::random([if is_shared[side] { 1 } else { batch }, [m, k][side], [k, n][side]], random);
        if is_real[side] { host.map(|value| value.re.into()) } else { host }
    });
    let laid =
        [0, 1].map(|side| Laid::<T>::new(&on.device, &hosts[side], arrangements[side], is_conjugated[side]));
    let reals = hosts
        .each_ref()
        .map(|host| matrix::<T::Real>(&on.device, host.shape, host.values.iter().map(|value| value.re)));
    let [a, b] =
        [0, 1].map(|side| if is_real[side] { Operand::from(&reals[side]) } else { laid[side].view().into() });
    let terms =
        [[1, 1, n], [batch, m, 1], [batch, m, n], [batch, m, n]].map(|shape| Host::random(shape, random));
    let [bias, gate, residual, _] = terms.each_ref().map(|term| term.on::<T>(&on.device));
    let mut out = Laid::<T>::new(&on.device, &terms[3], arrangements[2], false);
    let mut product = Gemm::new(a, b).alpha(alpha).beta(beta);
    product = if has_term[0] { product.bias(&bias) } else { product };
    product = if has_term[1] { product.gate(&gate) } else { product };
    product = if has_term[2] { product.residual(&residual) } else { product };
    product.run(out.view_mut()).unwrap();

    let [sizes_of_a, sizes_of_b] = hosts.each_ref().map(|host| host.map(|value| value.norm().into()));
    let (sums, sizes) = (hosts[0].times(&hosts[1]), sizes_of_a.times(&sizes_of_b));
    let got = out.read_checking_guards();
    Host::from_fn(got.shape, |at| {
        let term =
            |index: usize, absent: f64| if has_term[index] { terms[index].at(at) } else { absent.into() };
        let wanted =
            (alpha * sums.at(at) + beta * terms[3].at(at) + term(0, 0.0)) * term(1, 1.0) + term(2, 0.0);
        let bound =
            ((k + 8) as f64 * alpha.norm() * sizes.at(at).re + 8.0 * (beta.norm() + 2.0)) * T::epsilon();
        assert!(
            (got.at(at) - wanted).norm() <= bound,
            "{} is not {wanted} at {at:?} in {}",
            got.at(at),
            T::DTYPE
        );
        wanted
    });
}

fn any_product_matches_a_plain_loop(on: &On) {
    let length = || prop_oneof![2 => Just(1usize), 2 => 0..6usize, 3 => 6..45usize];
    let flags = |share| [prop::bool::weighted(share), prop::bool::weighted(share)];
    let scales = prop::sample::select(vec![
        [1.0, 0.0].map(c64::from),
        [-2.0, 0.5].map(c64::from),
        [z(0.5, 2.0), z(0.0, -1.0)],
    ]);
    let cases = (
        (1..4usize, length(), length(), prop_oneof![length(), 100..200usize]),
        [Arrangement::any(), Arrangement::any(), Arrangement::any()],
        [flags(0.5), flags(0.15), flags(0.3)],
        scales,
        prop::array::uniform3(prop::bool::weighted(0.2)),
    );
    let cases =
        cases.prop_map(|(size, arrangements, [is_conjugated, is_real, is_shared], scales, has_term)| Case {
            size: size.into(),
            arrangements,
            is_conjugated,
            is_real,
            is_shared,
            scales,
            has_term,
        });
    let count = match on.target.role {
        Role::Tiny => 8,
        _ if on.is_brief() => 30,
        _ => 300,
    };
    for_all(count, cases, |case| in_each_complex!(on, check(on, &case)));
}

fn a_small_imaginary_part_keeps_its_digits(on: &On) {
    let k = 4096;
    for side in if on.is_brief() { [1, 2] } else { [1, 300] } {
        let a = Matrix::from_fn(&on.device, [side, k], |_, _, _| c32::new(1.0, 1e-10)).unwrap();
        let columns = a.t().to_matrix().unwrap();
        for product in [matmul(&a, &columns), matmul(columns.t(), &columns)] {
            for sum in product.unwrap().to_vec().unwrap() {
                let error = (f64::from(sum.im) / (2e-10 * k as f64) - 1.0).abs();
                assert!(sum.re == k as f32 && error <= k as f64 * c32::epsilon(), "{sum}");
            }
        }
    }
}

fn zero_scales_read_nothing(on: &On) {
    let filled = |value| Matrix::from_fn(&on.device, [3, 3], |_, _, _| value).unwrap();
    let (ones, unread) = (filled(c32::I), || filled(c32::new(f32::NAN, f32::INFINITY)));
    for alpha in [c32::ONE, c32::I] {
        let mut out = unread();
        Gemm::new(ones.adjoint(), &ones).alpha(alpha).run(&mut out).unwrap();
        Gemm::new(&unread(), &unread()).alpha(c32::ZERO).beta(c32::I).run(&mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [alpha * c32::new(0.0, 3.0); 9]);
    }
}

fn what_has_no_meaning_is_refused(on: &On) {
    let (x, real) =
        (Matrix::<c32>::identity(&on.device, 2).unwrap(), Matrix::<f32>::identity(&on.device, 2).unwrap());
    let (mut out, mut real_out) = (x.to_matrix().unwrap(), real.to_matrix().unwrap());
    let indices = Matrix::<u32>::zeros(&on.device, [1, 2]).unwrap();
    assert_refused(
        Gemm::new(&x, &x).alpha(2.0).activation(Activation::Relu).run(&mut out),
        "an activation takes real",
    );
    assert_refused(Gemm::new(&x, &x).alpha(2.0).select(&indices).run(&mut out), "must be real");
    assert_refused(Gemm::new(&real, &x).alpha(2.0).run(&mut real_out), "must be complex");
    assert_refused(Gemm::new(&real, &real).residual(&x).run(&mut real_out), "must be complex");
    assert_refused(Gemm::new(&real, &real).alpha(z(2.0, 1.0)).run(&mut real_out), "must be complex");
    assert_refused(Gemm::new(&real, &real).beta(z(1.0, 1.0)).run(&mut real_out), "must be complex");
    assert_eq!((out.to_vec(), real_out.to_vec()), (x.to_vec(), real.to_vec()));
}
