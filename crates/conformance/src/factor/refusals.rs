//! Factorizations and solves whose arguments don't fit together.

use std::fmt::Debug;

use orthant::{Cholesky, Error, Layout, Lu, Matrix, Qr, Result, Triangular};

use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Defaults => [bad_solves_name_their_fault_and_write_nothing],
}

#[track_caller]
fn refused(outcome: Result<impl Debug>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words), "{error}");
}

fn bad_solves_name_their_fault_and_write_nothing(on: &On) {
    let zeros = |shape: [usize; 3]| Matrix::<f32>::zeros(&on.device, shape).unwrap();
    let (square, tall) =
        (matrix::<f32>(&on.device, [2, 2, 2], [2.0, 0.0, 0.0, 2.0].repeat(2)), zeros([1, 3, 2]));
    let (mut lu, cholesky, qr) =
        (Lu::new(&square).unwrap(), Cholesky::new(&square).unwrap(), Qr::deferred(&tall).unwrap());
    let mut x = matrix::<f32>(&on.device, [3, 2, 1], [9.0; 6]);

    refused(Cholesky::new(&tall), "Cholesky::new: A is [3, 2], but must be square");
    refused(
        Lu::deferred(&tall).unwrap().solve(&zeros([1, 3, 1])),
        "Lu::solve: A is [3, 2], but must be square",
    );
    refused(Lu::deferred(&tall).unwrap().inverse(), "must be square");
    refused(Lu::deferred(&tall).unwrap().det_sign(), "must be square");
    refused(lu.refactor(&tall), "Lu::refactor: A is [3, 2], but the factors are of [2, 2, 2]");
    refused(lu.solve(&zeros([1, 3, 1])), "B is [3, 1]");
    refused(lu.solve(&zeros([3, 2, 1])), "A has a batch of 2, which doesn't divide the result's 3");
    refused(cholesky.solve_into(&zeros([1, 2, 1]), &mut x), "A has a batch of 2");
    refused(cholesky.log_det_into(&mut x), "the output is [3, 2, 1], but must be [2, 1, 1]");
    refused(qr.solve_into(&zeros([2, 3, 1]), &mut x), "B has a batch of 2, which doesn't divide X's 3");
    refused(qr.solve_into(&zeros([1, 3, 2]), &mut x), "A is [3, 2], B is [3, 2] and X is [3, 2, 1]");
    refused(qr.apply_q(&mut x), "they must have the same rows");
    refused(Triangular::upper(&tall).solve_in_place(&mut x), "A is [3, 2] and B is [3, 2, 1]");
    refused(Triangular::lower(&square).solve_in_place(&mut x), "A has a batch of 2");
    assert_eq!(values(&x), [9.0; 6]);
    assert_eq!(values(&lu.inverse().unwrap()), [0.5, 0.0, 0.0, 0.5].repeat(2));

    for shape in [[1, 1 << 22, 1 << 22], [(1 << 31) - 1; 3]] {
        let vast = square.view_as(Layout::strided(shape, [0; 3], 0)).unwrap();
        for error in
            [Lu::new(vast).unwrap_err(), Cholesky::new(vast).unwrap_err(), Qr::new(vast).unwrap_err()]
        {
            assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
        }
    }
}
