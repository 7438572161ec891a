//! Products whose arguments don't fit together.

use orthant::{DType, Error, Gemm, Matrix, matmul};

use crate::suite::{On, Scope, checks};

checks! {
    Scope::Defaults => [bad_products_name_their_fault_and_write_nothing],
}

fn bad_products_name_their_fault_and_write_nothing(on: &On) {
    let zeros = |shape: [usize; 3]| Matrix::<f32>::zeros(&on.device, shape).unwrap();
    let (a, b) = (zeros([1, 2, 3]), zeros([1, 3, 4]));
    let mut out = Matrix::from_slice(&on.device, [4, 2, 4], &[9.0f32; 32]).unwrap();
    let mut refused = |gemm: Gemm<'_>, words: &str| {
        let error = gemm.run(&mut out).unwrap_err();
        let text = error.to_string();
        assert!(
            matches!(error, Error::InvalidArgument { .. })
                && text.starts_with("Gemm::run: ")
                && text.contains(words),
            "{text}"
        );
    };
    refused(Gemm::new(&a, b.t()), "A is [2, 3], B is [4, 3] and the output is [4, 2, 4]");
    refused(Gemm::new(&zeros([1, 5, 3]), &b).alpha(0.0), "A is [5, 3]");
    refused(Gemm::new(&zeros([3, 2, 3]), &b), "A has a batch of 3, which doesn't divide the output's 4");
    refused(Gemm::new(&a, &zeros([0, 3, 4])), "B has a batch of 0");
    refused(Gemm::new(&a, &b).bias(&zeros([1, 1, 2])), "the bias is [1, 2]");
    refused(Gemm::new(&a, &b).gate(&zeros([8, 2, 4])), "the gate has a batch of 8");
    refused(Gemm::new(&a, &b).residual(&zeros([1, 0, 4])), "the residual is [0, 4]");
    if on.device.supports(DType::F64) {
        refused(
            Gemm::new(&a, &Matrix::<f64>::zeros(&on.device, [3, 4]).unwrap()),
            "B is f64 and the output is f32",
        );
    }
    assert_eq!(out.to_vec().unwrap(), [9.0; 32]);

    let error = matmul(&zeros([1, 1 << 30, 0]), &zeros([1, 1, 1 << 10])).unwrap_err();
    assert!(matches!(error, Error::InvalidArgument { operation: "matmul", .. }), "{error}");
}
