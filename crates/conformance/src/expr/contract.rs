//! What expressions promise besides their values, `u32` matrices, and the conveniences.

use orthant::{Along, DType, Error, Gemm, Matrix, Result, Status, cpu, f16};

use crate::logging::logged_by;
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::All => [indices_keep_every_bit],
    Scope::Defaults => [bad_arguments_are_named_and_write_nothing, an_expression_is_one_pass_of_one_kernel, the_conveniences],
}

fn indices_keep_every_bit(on: &On) {
    let all = [0, 1, (1 << 24) + 1, 0x7fc0_0001, u32::MAX - 1, u32::MAX];
    let indices = Matrix::from_slice(&on.device, [2, 3], &all).unwrap();
    assert_eq!(indices.t().to_matrix().unwrap().t().to_vec().unwrap(), all);
    assert_eq!(indices.expr().to_matrix::<u32>().unwrap().to_vec().unwrap(), all);
    let (order, mut gathered) =
        (Matrix::from_slice(&on.device, [1, 2], &[1u32, 2]).unwrap(), indices.to_matrix().unwrap());
    gathered.gather_rows(&indices, &order).unwrap();
    assert_eq!(gathered.to_vec().unwrap(), [&all[3..], &[u32::MAX; 3]].concat());

    let reals = [2.5, 3.5, -0.25, -1.0, f64::NAN, 5e9];
    let rounded = [2, 4, 0, u32::MAX, u32::MAX, u32::MAX];
    gathered.copy_from(&matrix::<f32>(&on.device, [2, 3], reals)).unwrap();
    assert_eq!(gathered.to_vec().unwrap(), rounded);
    assert_eq!(
        values(&(indices.expr() * 2.0).to_matrix::<f32>().unwrap()),
        all.map(|index| 2.0 * f64::from(index as f32))
    );
    if on.device.supports(DType::F64) {
        let mut wide = matrix::<f64>(&on.device, [2, 3], reals);
        assert_eq!(wide.expr().to_matrix::<u32>().unwrap().to_vec().unwrap(), rounded);
        wide.copy_from(&indices).unwrap();
        assert_eq!(values(&wide), all.map(f64::from));
    }
}

fn bad_arguments_are_named_and_write_nothing(on: &On) {
    let zeros = |shape: [usize; 3]| Matrix::<f32>::zeros(&on.device, shape).unwrap();
    let whole = |shape: [usize; 2]| Matrix::<u32>::zeros(&on.device, shape).unwrap();
    let (mut out, x) = (matrix::<f32>(&on.device, [2, 2, 3], [7.0; 12]), zeros([2, 2, 3]));
    let mut refusals: Vec<(Result<()>, &str)> = vec![
        (out.assign(&x + &zeros([1, 3, 2])), "the shapes [2, 2, 3] and [3, 2] don't broadcast"),
        (out.assign(&zeros([3, 2, 3])), "is [3, 2, 3], which doesn't broadcast to the output's [2, 2, 3]"),
        (out.block_mut(..1, ..).unwrap().assign(x.expr().sum(Along::Rows)), "Along::Cols for each column"),
        (out.gather_rows(&zeros([1, 5, 4]), &whole([1, 2])), "the same columns"),
        (out.gather_rows(&x, &whole([1, 3])), "one row or one column of 2"),
        (out.gather_rows(&whole([4, 3]), &whole([1, 2])), "u32 with u32"),
        (out.scatter_add_rows(&x, &whole([2, 2])), "one row or one column of 2"),
        (out.top_k(&zeros([2, 2, 2]), &mut Matrix::zeros(&on.device, [2, 2, 3]).unwrap()), "from k = 3"),
        (out.top_k(&x, &mut whole([2, 3])), "must have one shape"),
        (Gemm::new(&whole([2, 2]), &x).run(&mut out), "a product takes only floats"),
        (Gemm::new(&whole([2, 2]), &whole([2, 2])).run(&mut whole([2, 2])), "a product takes only floats"),
        (orthant::Expr::from(1.0).to_matrix::<f32>().map(drop), "no matrix"),
        (orthant::solve(&x, &x).map(drop), "must be square"),
    ];
    if on.device.supports(DType::F64) {
        let wide = Matrix::<f64>::zeros(&on.device, [1, 1]).unwrap();
        refusals.push((out.assign(&x * &wide), "f64 goes with f64 only"));
        refusals
            .push(((&x * &wide).argmax(Along::Both).to_matrix::<u32>().map(drop), "f64 goes with f64 only"));
    }
    if on.target.backend != Backend::Cpu {
        refusals.push((
            out.assign(&x + &x.to_device(&cpu::device().unwrap()).unwrap()),
            "move it with copy_from",
        ));
    }
    for (outcome, words) in refusals {
        let error = outcome.expect_err(words);
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(values(&out), [7.0; 12]);
}

fn an_expression_is_one_pass_of_one_kernel(on: &On) {
    let all: Vec<_> = (0..6).map(|_| matrix::<f16>(&on.device, [4, 8], [1.0; 32])).collect();
    let [a, b, c, d, e, f] = [0, 1, 2, 3, 4, 5].map(|index| all[index].expr());
    let mut out = Matrix::<f32>::zeros(&on.device, [4, 8]).unwrap();
    let mut launches = |expr| {
        let lines = logged_by(|| out.assign(expr).unwrap());
        lines
            .into_iter()
            .filter(|line| !line.starts_with("submitting") && !line.starts_with("compil"))
            .collect::<Vec<_>>()
    };
    let (short, long) =
        (launches(&a + 1.0), launches(((&a - b) / (c.sqrt() + 1e-5) * d + e).tanh().max(f.exp() * a)));
    assert_eq!([short.len(), long.len()], [1, 1], "{short:?} {long:?}");
    if on.target.backend != Backend::Cpu {
        assert_eq!(short[0].split_once(" in ").unwrap().0, long[0].split_once(" in ").unwrap().0);
    }
}

fn the_conveniences(on: &On) {
    let a = Matrix::from_fn(&on.device, [2, 3, 3], |batch, row, col| {
        ((1 + batch) * usize::from(row <= col)) as f32
    })
    .unwrap();
    assert_eq!(values(a.diagonal()), [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
    let (identity, inverse) =
        (Matrix::<f32>::identity(&on.device, 3).unwrap(), orthant::inverse(&a).unwrap());
    assert_eq!(values(&orthant::matmul(&a, &inverse).unwrap()), values(&identity).repeat(2));
    assert_eq!(values(&orthant::solve(&a, &identity).unwrap()), values(&inverse));
    let there_and_back = a.t().to_device(&cpu::device().unwrap()).unwrap().to_device(&on.device).unwrap();
    assert_eq!((there_and_back.device(), values(&there_and_back)), (&on.device, values(a.t())));
    let singular = orthant::inverse(&Matrix::<f32>::zeros(&on.device, [2, 2]).unwrap());
    assert!(matches!(singular, Err(Error::Numerical { status: Status::Singular { .. }, .. })));
    assert_eq!(Matrix::<f32>::identity(&on.device, 0).unwrap().shape(), [0, 0].into());
}
