//! Views, transfers, products and quantised weights.

use orthant::{DType, Error, Gemm, Matrix, QuantFormat, QuantMatrix, Shape, cpu, matmul};

use super::draw::{Draw, LONGEST, STORED, accepted, divides, for_draws};
use crate::placed::{Number, values, with_type};
use crate::quant::blocks;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Defaults => [new_matrices, views_and_reads, splits_and_writes, copies, products, quantised_weights],
}

/// Valid work beyond this is not tried, unless it needs more memory than any device has.
pub const MODEST: u128 = 10_000;
pub const VAST: u128 = 1 << 44;

fn new_matrices(on: &On) {
    for_draws(on, 1000, |draw| {
        let shape = [(); 3].map(|()| draw.len());
        let (len, is_shape) = (draw.places(shape).len(), shape.iter().all(|&len| len <= LONGEST));
        let slice = vec![2.0f32; if draw.0.bool() { len.min(99) as usize } else { draw.0.usize(..3) }];
        let made =
            accepted(Matrix::from_slice(&on.device, shape, &slice), is_shape && len == slice.len() as u128);
        assert!(
            made.as_ref().is_none_or(|made| made.to_vec().unwrap() == slice && made.shape() == shape.into())
        );
        if is_shape && len > VAST {
            assert!(matches!(Matrix::<f32>::zeros(&on.device, shape), Err(Error::OutOfMemory { .. })));
        } else if !is_shape || len < MODEST {
            accepted(Matrix::<f32>::zeros(&on.device, shape), is_shape)
                .inspect(|zeros| drop(format!("{zeros:?}")));
        }
        made.is_some()
    });
}

fn views_and_reads(on: &On) {
    let (whole, stored) = Draw(fastrand::Rng::with_seed(1)).storage::<orthant::f16>(&on.device);
    for_draws(on, 3000, |draw| {
        let shape = [(); 3].map(|()| draw.len());
        let places = draw.places(shape);
        accepted(cpu::view(&stored, places.layout()), places.is_readable());
        accepted(cpu::view_mut(&mut stored.clone(), places.layout()), places.is_writable());
        let Some(view) = accepted(whole.view_as(places.layout()), places.is_readable()) else { return false };
        let [batches, rows, cols] = shape.map(|len| draw.range(len));
        let part = view.t().block(cols.0, rows.0).and_then(|part| part.t().batches(batches.0));
        let Some(part) = accepted(part, batches.1.is_some() && rows.1.is_some() && cols.1.is_some()) else {
            return false;
        };
        let ranges = [batches.1, rows.1, cols.1].map(Option::unwrap);
        let sizes = draw.places(ranges.clone().map(|range| range.len()));
        assert_eq!(part.shape(), sizes.shape.into());
        if sizes.len() < MODEST {
            let place = |index: [usize; 3]| places.at([0, 1, 2].map(|axis| ranges[axis].start + index[axis]));
            assert!(values(part).into_iter().eq(sizes.indices().map(|index| stored[place(index)])));
        } else {
            assert!(sizes.len() < VAST || matches!(part.to_vec(), Err(Error::OutOfMemory { .. })));
            assert!(format!("{part:?}").len() < 2000);
        }
        true
    });
}

fn splits_and_writes(on: &On) {
    for_draws(on, 1000, |draw| {
        let ((mut whole, mut expected), shape) =
            (draw.storage::<orthant::bf16>(&on.device), [(); 3].map(|()| draw.len()));
        let (places, at) = (draw.places(shape), [(); 3].map(|()| draw.len().saturating_sub(2)));
        let corner = accepted(whole.view_as_mut(places.layout()), places.is_writable())
            .and_then(|view| accepted(view.split_batches(at[0]), at[0] <= shape[0]))
            .and_then(|[_, rest]| {
                accepted(rest.t_mut().split_at(at[2], at[1]), at[1] <= shape[1] && at[2] <= shape[2])
            });
        let written = corner.and_then(|[.., corner]| {
            let sizes = draw.places([0, 1, 2].map(|axis| shape[axis] - at[axis]));
            let new: Vec<_> =
                (0..sizes.len() as usize + usize::from(draw.rarely())).map(|at| 9.0 + at as f64).collect();
            let slice: Vec<_> = new.iter().copied().map(Number::of).collect();
            accepted(corner.t_mut().write(&slice), new.len() as u128 == sizes.len())?;
            for (index, value) in sizes.indices().zip(new) {
                expected[places.at([0, 1, 2].map(|axis| at[axis] + index[axis]))] = value;
            }
            Some(())
        });
        assert_eq!(values(&whole), expected);
        written.is_some()
    });
}

fn copies(on: &On) {
    let devices = [on.device.clone(), on.target.backend.open_with_sms(1), cpu::device().unwrap()];
    for_draws(on, 600, |draw| {
        let (shape, source) = ([(); 3].map(|()| draw.len()), &devices[draw.one_of(&[0, 0, 1, 2])]);
        let wanted = [draw.one_of(&[1, 2, shape[0]]), shape[1], shape[2]];
        let from_shape = draw.near(wanted);
        let ((mut whole, mut expected), to, from) =
            (draw.storage::<f32>(&on.device), draw.places(shape), draw.places(from_shape));
        if !(to.is_writable() && from.is_readable()) {
            return false;
        }
        let is_valid = from_shape[1..] == shape[1..] && divides(from_shape[0], shape[0]);
        let (outcome, stored) = with_type!(draw.one_of(&on.dtypes()), T => {
            let (source, stored) = draw.storage::<T>(source);
            (whole.view_as_mut(to.layout()).unwrap().copy_from(source.view_as(from.layout()).unwrap()), stored)
        });
        if accepted(outcome, is_valid).is_some() {
            to.indices().for_each(|index| expected[to.at(index)] = stored[from.broadcast(shape[0], index)]);
        }
        assert_eq!(values(&whole), expected);
        is_valid
    });
}

fn products(on: &On) {
    let other = on.target.backend.open_with_sms(1);
    let mut fixed = Draw(fastrand::Rng::with_seed(2));
    let (near, far) = (fixed.storage::<f32>(&on.device), fixed.storage::<f32>(&other));
    let (narrow, wide) = (
        fixed.storage::<orthant::f16>(&on.device),
        on.device.supports(DType::F64).then(|| fixed.storage::<f64>(&on.device)),
    );
    for_draws(on, 4000, |draw| {
        let ([batch, m, n, k], alpha, beta) = ([(); 4].map(|()| draw.len()), draw.scalar(), draw.scalar());
        let (out, mut is_valid) = (draw.places([batch, m, n]), true);
        let term = [draw.one_of(&[1, m]), draw.one_of(&[1, n])];
        let inputs = [[m, k], [k, n], term].map(|[rows, cols]| {
            let wanted = [draw.one_of(&[1, 2, batch, batch]), rows, cols];
            let (shape, kind) = (draw.near(wanted), draw.0.u8(..32));
            let places = draw.places(shape);
            let (view, stored) = match (kind, &wide) {
                (0, _) => (far.0.view_as(places.layout()).map(Into::into), &far.1),
                (1, Some(wide)) => (wide.0.view_as(places.layout()).map(Into::into), &wide.1),
                (..8, _) => (narrow.0.view_as(places.layout()).map(Into::into), &narrow.1),
                _ => (near.0.view_as(places.layout()).map(Into::into), &near.1),
            };
            is_valid &= divides(shape[0], batch)
                && (kind > 0 || on.target.backend == Backend::Cpu)
                && (kind != 1 || wide.is_none());
            let view: Option<orthant::Operand<'_>> = view.ok();
            Some((view?, places, stored))
        });
        let ([Some(a), Some(b), Some(term)], true) = (inputs, out.is_writable()) else { return false };
        let k = a.1.shape[2];
        is_valid &= (a.1.shape[1], b.1.shape[1], b.1.shape[2]) == (m, k, n)
            && ([1, m].contains(&term.1.shape[1]) && [1, n].contains(&term.1.shape[2]));
        if is_valid && alpha != 0.0 && out.len() * k as u128 > MODEST {
            return false;
        }
        let ((mut whole, mut expected), role) = (draw.storage::<f32>(&on.device), draw.0.usize(..3));
        let gemm = [Gemm::bias, Gemm::gate, Gemm::residual][role](
            Gemm::new(a.0, b.0).alpha(alpha).beta(beta),
            term.0,
        );
        if accepted(gemm.run(whole.view_as_mut(out.layout()).unwrap()), is_valid).is_some() {
            for index @ [matrix, row, col] in out.indices() {
                let product = |step| {
                    a.2[a.1.broadcast(batch, [matrix, row, step])]
                        * b.2[b.1.broadcast(batch, [matrix, step, col])]
                };
                let scaled = |by: f64, value: &dyn Fn() -> f64| {
                    if by == 0.0 { 0.0 } else { f64::from(by as f32) * value() }
                };
                let sum = scaled(if k == 0 { 0.0 } else { alpha }, &|| (0..k).map(product).sum())
                    + scaled(beta, &|| expected[out.at(index)]);
                let term = term.2[term.1.broadcast(batch, index)];
                expected[out.at(index)] = if role == 1 { sum * term } else { sum + term };
            }
        }
        let is_right =
            |(got, expected): (f64, &f64)| got == *expected || !(got.is_finite() || expected.is_finite());
        assert!(values(&whole).into_iter().zip(&expected).all(is_right), "{alpha} {beta} {out:?}");
        is_valid
    });
    let one = near.0.view_as(orthant::Layout::strided([LONGEST, LONGEST, 1], [0; 3], STORED - 1)).unwrap();
    assert!(matches!(matmul(one, one.t()), Err(Error::OutOfMemory { .. })));
}

fn quantised_weights(on: &On) {
    for_draws(on, 600, |draw| {
        let format = draw.one_of(QuantFormat::ALL);
        let cols =
            if draw.rarely() { draw.one_of(&[0, 0, 1, 255, 1 << 30, 1 << 31, usize::MAX]) } else { 256 };
        let shape = [draw.len(), draw.len(), cols];
        let len = draw.places(shape).len();
        let count = if len < MODEST { len as usize / 256 * 256 } else { 0 };
        let mut bytes = blocks::random(format, count, &mut draw.0);
        let decoded = blocks::decode(format, &bytes);
        let is_whole = !(draw.rarely() && bytes.pop().is_some());
        let is_valid = shape.iter().all(|&len| len <= LONGEST)
            && cols.is_multiple_of(256)
            && len == count as u128
            && is_whole;
        if !is_valid && !(MODEST..=VAST).contains(&len) {
            assert!(QuantMatrix::from_reader(&on.device, format, shape, &bytes[..]).is_err());
        }
        let Some(weights) = accepted(QuantMatrix::from_bytes(&on.device, format, shape, &bytes), is_valid)
        else {
            return false;
        };
        let lines = shape[0].saturating_mul(shape[1]);
        let rows: Vec<_> = (0..draw.0.usize(..4)).map(|_| draw.len().saturating_sub(1)).collect();
        let out_shape = draw.near([1, rows.len(), cols]).map(|len| len.min(300));
        let mut out = Matrix::<f32>::zeros(&on.device, out_shape).unwrap();
        let is_valid =
            Shape::from(out_shape) == [rows.len(), cols].into() && rows.iter().all(|&row| row < lines);
        if accepted(weights.decode_rows(&rows, &mut out), is_valid).is_some() {
            let expected = rows.iter().flat_map(|row| &decoded[row * cols..][..cols]);
            assert!(values(&out).iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-4));
        } else {
            assert!(values(&out).iter().all(|&value| value == 0.0));
        }
        let x = Matrix::from_slice(&on.device, [1, 1], &[1.0f32]).unwrap();
        if let Ok(mut sums) = Matrix::<f32>::zeros(&on.device, [shape[0], 1, shape[1]].map(|len| len.min(5)))
        {
            let ones = x.view_as(orthant::Layout::strided([1, cols], [0; 3], 0)).unwrap();
            let is_valid = divides(shape[0], shape[0].min(5)) && shape[1] <= 5;
            if accepted(Gemm::new(ones, weights.t()).run(&mut sums), is_valid).is_some() {
                let sum = |line: usize| decoded[line * cols..][..cols].iter().sum::<f64>();
                assert!(values(&sums).iter().enumerate().all(|(line, got)| (got - sum(line)).abs() < 1e-2));
            }
        }
        is_valid
    });
}
