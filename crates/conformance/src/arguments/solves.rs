//! Factorizations and solves.

use orthant::{Cholesky, Error, Lu, MatMut, MatRef, Qr, Result, Status, Triangular};

use super::calls::{MODEST, VAST};
use super::draw::{Places, accepted, divides, for_draws};
use crate::placed::values;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Defaults => [factorizations],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Lu,
    Cholesky,
    Qr,
    Lower,
}

/// Calls all that a factorization has, and solves into `x`. It gives the statuses.
fn solve(
    method: Method,
    a: MatRef<'_, f32>,
    b: MatRef<'_, f32>,
    mut x: MatMut<'_, f32>,
) -> Result<Vec<Status>> {
    let (shape, fits) =
        (a.shape(), |made: Result<orthant::Matrix<f32>>| drop(made.map(|made| made.to_vec().unwrap())));
    match method {
        Method::Lu => {
            let mut lu = Lu::deferred(a)?;
            accepted(
                lu.refactor(b),
                b.shape() == shape && (b.device() == a.device() || a.device().name().starts_with("cpu")),
            );
            lu.refactor(a).unwrap();
            assert_eq!(lu.permutation().wait().unwrap().len(), shape.batch() * shape.rows());
            [lu.l(), lu.u(), lu.rcond(), lu.inverse(), lu.log_abs_det(), lu.det_sign()]
                .into_iter()
                .for_each(fits);
            lu.solve_into(b, x).and_then(|()| lu.status().wait())
        }
        Method::Cholesky => {
            let cholesky = Cholesky::deferred_from_lower(a)?;
            [cholesky.l(), cholesky.rcond(), cholesky.inverse(), cholesky.log_det()]
                .into_iter()
                .for_each(fits);
            cholesky.solve_into(b, x).and_then(|()| cholesky.status().wait())
        }
        Method::Qr => {
            let qr = Qr::deferred(a)?;
            [qr.r(), qr.rcond(), qr.thin_q()].into_iter().for_each(fits);
            qr.solve_into(b, x).and_then(|()| qr.status().wait())
        }
        Method::Lower => Triangular::lower(a)
            .unit_diagonal()
            .solve_in_place(&mut x)
            .map(|()| vec![Status::Ok; shape.batch()]),
    }
}

/// Whether no result lies between a modest size and one that is refused at once.
fn is_quick(Places { shape: [batch, m, n], .. }: Places) -> bool {
    let [batch, m, n] = [batch, m, n].map(|len| len as u128);
    batch * (m + 1) * (n + 1) < MODEST || batch * m * n > VAST
}

fn factorizations(on: &On) {
    let other = on.target.backend.open_with_sms(1);
    for_draws(on, 2000, |draw| {
        let method = draw.one_of(&[Method::Lu, Method::Cholesky, Method::Qr, Method::Lower]);
        let ([batch, m, cols], is_near) = ([(); 3].map(|()| draw.len()), !draw.rarely());
        let n = if method == Method::Qr || draw.rarely() { draw.len() } else { m };
        let wanted =
            [[draw.one_of(&[1, 2, batch]), m, n], [draw.one_of(&[1, batch]), m, cols], [batch, n, cols]];
        let [a, b, x] = wanted.map(|shape| draw.near(shape)).map(|shape| draw.places(shape));
        if !(a.is_readable() && b.is_readable() && x.is_writable() && is_quick(a)) {
            return false;
        }
        let ((a_whole, a_stored), (b_whole, b_stored)) =
            (draw.storage::<f32>(&on.device), draw.storage::<f32>(if is_near { &on.device } else { &other }));
        let (mut x_whole, before) = draw.storage::<f32>(&on.device);
        let views = (a_whole.view_as(a.layout()).unwrap(), b_whole.view_as(b.layout()).unwrap());
        let outcome = solve(method, views.0, views.1, x_whole.view_as_mut(x.layout()).unwrap());
        let ([_, m, n], [batch, _, cols], after) = (a.shape, x.shape, values(&x_whole));
        let takes_b = b.shape[1..] == [m, cols]
            && divides(b.shape[0], batch)
            && (is_near || on.target.backend == Backend::Cpu);
        let is_valid = (m == n || method == Method::Qr)
            && x.shape[1] == n
            && divides(a.shape[0], batch)
            && (takes_b || method == Method::Lower);
        let is_too_large = a.len() > VAST && matches!(outcome, Err(Error::OutOfMemory { .. }));
        let Some(statuses) = (!is_too_large).then(|| accepted(outcome, is_valid)).flatten() else {
            assert_eq!(after, before);
            return false;
        };
        let mut untouched = after.clone();
        for index @ [matrix, row, col] in x.indices() {
            untouched[x.at(index)] = before[x.at(index)];
            if !statuses[matrix / (batch / a.shape[0])].is_ok() {
                assert!(after[x.at(index)].is_nan());
                continue;
            }
            let element = |row: usize, col: usize| match method {
                Method::Lower if col >= row => f64::from(col == row),
                Method::Cholesky => a_stored[a.broadcast(batch, [matrix, row.max(col), row.min(col)])],
                _ => a_stored[a.broadcast(batch, [matrix, row, col])],
            };
            let residual = |row: usize| {
                let wanted = if method == Method::Lower {
                    before[x.at([matrix, row, col])]
                } else {
                    b_stored[b.broadcast(batch, [matrix, row, col])]
                };
                (0..n).map(|step| element(row, step) * after[x.at([matrix, step, col])]).sum::<f64>() - wanted
            };
            // The normal equations hold for every kind of solution.
            let gradient: f64 = (0..m).map(|other| element(other, row) * residual(other)).sum();
            let size: f64 = (0..n).map(|step| after[x.at([matrix, step, col])].abs()).sum();
            assert!(gradient.abs() < 1e-4 * (1.0 + size), "{method:?} {a:?} {b:?} {x:?}");
        }
        assert_eq!(untouched, before);
        true
    });
}
