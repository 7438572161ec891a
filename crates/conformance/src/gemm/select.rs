//! Products in which each row chooses its matrix.

use orthant::{Activation, DType, Device, Error, Gemm, Matrix, Precision, QuantFormat, QuantMatrix};

use crate::placed::{Arrangement, Placed, epsilon, matrix, values, with_type};
use crate::quant::blocks;
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [each_row_gets_its_own_matrix],
    Scope::Defaults => [large_experts, misfits_are_refused],
}

#[derive(Clone, Copy, Debug)]
struct Case {
    dtype: DType,
    format: Option<QuantFormat>,
    experts: usize,
    /// m, k and n.
    size: [usize; 3],
    weights: Arrangement,
    /// Every row's index, if they are all the same.
    favourite: Option<u32>,
    is_fused: bool,
}

impl Case {
    fn new(dtype: DType, experts: usize, size: [usize; 3]) -> Self {
        Self {
            dtype,
            format: None,
            experts,
            size,
            weights: Arrangement::ROWS,
            favourite: None,
            is_fused: false,
        }
    }

    fn check(&self, device: &Device) {
        let (Self { dtype, experts, size: [m, k, n], .. }, mut random) = (*self, fastrand::Rng::with_seed(9));
        // The first expert is idle, and every seventh index is out of range.
        let index = |row: usize| {
            if row % 7 == 2 {
                [experts as u32, u32::MAX][row % 2]
            } else {
                random.u32(u32::from(experts > 1)..experts as u32)
            }
        };
        let chosen = self.favourite.map_or(Vec::from_iter((0..m).map(index)), |index| vec![index; m]);
        let bytes = self.format.map(|format| (format, blocks::random(format, experts * n * k, &mut random)));
        let mut new = |shape, arrangement| {
            Placed::new(device, dtype, shape, arrangement, 77.0, || 2.0 * random.f64() - 1.0)
        };
        let (x, dense) = (
            new([1, m, k], Arrangement::ROWS),
            new([experts, if bytes.is_some() { 0 } else { n }, k], self.weights),
        );
        let [mut out, bias, gate] = [m, 1, m].map(|rows| new([1, rows, n], Arrangement::ROWS.aligned()));
        let quantised = bytes
            .as_ref()
            .map(|(format, bytes)| QuantMatrix::from_bytes(device, *format, [experts, n, k], bytes).unwrap());
        let weights = bytes.map_or(dense.values.clone(), |(format, bytes)| blocks::decode(format, &bytes));
        let indices =
            Matrix::from_slice(device, [m, 2], &Vec::from_iter(chosen.iter().flat_map(|&index| [0, index])))
                .unwrap();

        let mut gemm =
            Gemm::new(x.operand(false), quantised.as_ref().map_or(dense.operand(true), QuantMatrix::t));
        if self.is_fused {
            gemm = gemm
                .beta(2.0)
                .bias(bias.operand(false))
                .activation(Activation::Relu)
                .gate(gate.operand(false))
                .residual(gate.operand(false));
        }
        with_type!(dtype, T => gemm.alpha(0.5).select(indices.block(.., 1..).unwrap()).run(out.view_mut::<T>()).unwrap());
        let real = epsilon(if dtype == DType::F64 { dtype } else { DType::F32 });
        for (at, got) in out.read_checking_guards().into_iter().enumerate() {
            let (row, col, expert) = (at / n, at % n, chosen[at / n] as usize);
            if expert >= experts {
                assert!(got.is_nan(), "row {row} of {self:?} is {got}");
                continue;
            }
            let terms = x.values[row * k..][..k]
                .iter()
                .zip(&weights[(expert * n + col) * k..])
                .map(|(x, weight)| 0.5 * x * weight);
            let mut expected = terms.clone().sum::<f64>();
            if self.is_fused {
                expected =
                    ((expected + 2.0 * out.values[at] + bias.values[col]).max(0.0) + 1.0) * gate.values[at];
            }
            let bound = epsilon(dtype) * expected.abs()
                + (k + 2) as f64 * real * (terms.map(f64::abs).sum::<f64>() + 4.0);
            assert!((got - expected).abs() <= bound, "({row}, {col}) of {self:?} is {got}, not {expected}");
        }
    }
}

pub fn each_row_gets_its_own_matrix(on: &On) {
    let (plain, format) = (|rows| Case::new(DType::F32, 5, [rows, 64, 19]), Some(QuantFormat::Q4_0));
    let cases = [
        Case { is_fused: true, ..plain(4) },
        Case { is_fused: true, weights: Arrangement::COLUMNS, ..plain(23) },
        Case { dtype: DType::F16, ..plain(150) },
        Case { favourite: Some(4), ..plain(40) },
        Case { format, is_fused: true, ..plain(3) },
        Case { format, ..plain(60) },
        Case { dtype: DType::F64, weights: Arrangement::ROWS.misaligned(), ..plain(12) },
        Case { is_fused: true, ..Case::new(DType::F32, 3, [9, 0, 4]) },
        Case::new(DType::F32, 1, [10, 5, 3]),
        plain(1),
        plain(0),
    ];
    on.thinned(2, cases)
        .filter(|case| on.device.supports(case.dtype))
        .for_each(|case| case.check(&on.device));
}

/// Large enough for split-K, and for each engine on tensor cores.
fn large_experts(on: &On) {
    let all = on
        .dtypes()
        .into_iter()
        .flat_map(|dtype| [3, 30, 280].map(|rows| Case::new(dtype, 4, [rows, 1024, 520])));
    for (number, case) in all.enumerate().take(if on.is_brief() { 2 } else { usize::MAX }) {
        let weights =
            [Arrangement::ROWS, Arrangement::COLUMNS, Arrangement::ROWS, Arrangement::ROWS.misaligned()]
                [number % 4];
        Case { weights, ..case }.check(&on.device);
    }
}

fn misfits_are_refused(on: &On) {
    let [x, experts, none, mut batch] = [[1, 2, 32], [3, 32, 2], [0, 32, 2], [3, 2, 2]]
        .map(|shape| Matrix::<f32>::zeros(&on.device, shape).unwrap());
    let [two, three] = [2, 3].map(|len| Matrix::<u32>::zeros(&on.device, [1, len]).unwrap());
    let mut out = matrix::<f32>(&on.device, [2, 2], [9.0; 4]);
    for (outcome, words) in [
        (Gemm::new(&x, &experts).select(&three).run(&mut out), "one row or one column of 2"),
        (Gemm::new(&x, &none).select(&two).run(&mut out), "their batches are 1 and 0"),
        (Gemm::new(&x, &experts).select(&two).run(&mut batch), "their batches are 3 and 3"),
    ] {
        let error = outcome.unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    let left = QuantMatrix::from_bytes(&on.device, QuantFormat::Q4_0, [2, 32], &[0; 36]).unwrap();
    let outcome = Gemm::new(&left, &experts).precision(Precision::Fast).select(&two).run(&mut out);
    assert!(matches!(outcome, Err(Error::Unsupported { .. })) && values(&out) == [9.0; 4]);
}
