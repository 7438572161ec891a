//! What only WebGPU has: limits, optional features, and devices that get lost.

use orthant::{DType, Error, Gemm, Layout, Lu, Matrix, Precision, QuantFormat, Triangular, matmul, wgpu};
use orthant_core::runtime::{Fault, block_on};

use crate::devices::squared;
use crate::factor::sweeps::{check_in, each_method};
use crate::gemm::cases::exact_product;
use crate::gemm::oracle::Product;
use crate::logging::logged_by;
use crate::placed::{Arrangement, matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Wgpu) => [
        a_lost_device_gives_errors_and_never_zeros,
        aborted_work_is_an_error_and_never_older_values,
        f64_is_refused_without_support,
        factors_that_span_buffers,
        only_the_output_is_large,
        subgroups_of_any_width,
    ],
    Scope::LargeOnly(Backend::Wgpu) => [an_output_layer_of_2_gb_under_the_default_limits, f64_work_is_submitted_in_smaller_pieces, long_work_is_submitted_in_bounded_pieces],
}

/// With the range that Metal reports. Thread groups are narrower than a subgroup in some, and wider in others.
fn subgroups_of_any_width(_: &On) {
    let builder = wgpu::internals::reporting_widths(wgpu::Builder::new(), [4, 64]);
    let has_subgroups =
        wgpu::internals::kernels(builder.clone()).unwrap().iter().any(|kernel| kernel.needs_subgroups());
    let (device, rows) = (builder.build().unwrap(), Arrangement::ROWS.aligned());
    for size @ [_, k, n] in [[1, 32, 300], [1, 288, 33], [1, 4128, 7]] {
        let dense =
            [rows, Arrangement::COLUMNS.aligned()].map(|b| Product::plain(DType::F32, size, [rows, b, rows]));
        let quantised = crate::quant::products::product(QuantFormat::Q4_0, DType::F32, size, Precision::Fast);
        for product in dense.into_iter().chain([quantised]) {
            let lines = logged_by(|| product.check(&device));
            let shuffles =
                |line: &String| line.contains("Some(Subgroups)") || line.contains("subgroups: true");
            assert_eq!(lines.iter().any(shuffles), has_subgroups, "{k}×{n}: {lines:#?}");
        }
    }
}

fn a_lost_device_gives_errors_and_never_zeros(_: &On) {
    let (device, destroy) = wgpu::internals::build_destructible(wgpu::Builder::new()).unwrap();
    let product = squared(&device, 1.0);
    let early = product.read();
    let later = matmul(&product, &product).unwrap();
    destroy();
    for error in [
        later.to_vec().unwrap_err(),
        device.finish().wait().unwrap_err(),
        matmul(&later, &later).unwrap_err(),
    ] {
        assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
    }
    assert!(block_on(early).ok().is_none_or(|values| values == [20.0; 400]));
}

fn aborted_work_is_an_error_and_never_older_values(_: &On) {
    // The submission that is dropped is the read's own, or an earlier one.
    for is_earlier in [false, true] {
        let device = wgpu::Builder::new().build().unwrap();
        let mut x = matrix::<f32>(&device, [1, 1], [1.0]);
        assert_eq!(values(&x), [1.0]);
        x.update(|x| x + 1.0).unwrap();
        let read = match is_earlier {
            true => Fault::Submission
                .after(0, || Matrix::from_slice(&device, [1, 1], &[0.0f32]))
                .map(|_| x.read()),
            false => Ok(Fault::Submission.after(0, || x.read())),
        };
        for error in [read.unwrap().wait().unwrap_err(), device.finish().wait().unwrap_err()] {
            assert!(
                matches!(error, Error::DeviceLost { .. }) && error.to_string().contains("aborted"),
                "{error}"
            );
        }
    }
}

fn f64_is_refused_without_support(_: &On) {
    let device = wgpu::Builder::new().no_optional_features().build().unwrap();
    assert!(!device.supports(DType::F64) && device.supports(DType::F16) && device.supports(DType::Bf16));
    assert!(matches!(Matrix::<f64>::zeros(&device, [1, 1]), Err(Error::Unsupported { .. })));
}

/// The buffers are just large enough for the widest panels and the longest links of a solve.
fn factors_that_span_buffers(_: &On) {
    let builder = wgpu::Builder::new().max_binding_size(270_000);
    let device = wgpu::internals::with_sms(builder, 64).build().unwrap();
    each_method([[1, 301, 301], [5, 130, 130]]).for_each(|problem| check_in(&device, false, problem));
}

fn only_the_output_is_large(_: &On) {
    exact_product(&wgpu::Builder::new().default_limits().build().unwrap(), 1, [6000, 1, 6000]);
}

fn an_output_layer_of_2_gb_under_the_default_limits(_: &On) {
    let (device, [n, k]) = (wgpu::Builder::new().default_limits().build().unwrap(), [152_064, 3584]);
    // Row `i` of the weights is the stretch of this that starts at `i`.
    let pattern = |at: usize| (at * 31 % 1009 % 7) as f64;
    let stretches = matrix::<f32>(&device, [1, n + k], (0..n + k).map(pattern));
    let mut weights = Matrix::<f32>::zeros(&device, [n, k]).unwrap();
    weights.copy_from(stretches.view_as(Layout::strided([n, k], [0, 1, 1], 0)).unwrap()).unwrap();
    for m in [1, 20] {
        let x = matrix::<f32>(&device, [m, k], (0..m * k).map(|at| f64::from(at % k % 500 == at / k)));
        let mut out = Matrix::<f32>::zeros(&device, [m, n]).unwrap();
        Gemm::new(&x, weights.t()).bias(stretches.block(.., ..n).unwrap()).run(&mut out).unwrap();
        let sum = |at: usize| (at / n..k).step_by(500).map(|step| pattern(at % n + step)).sum::<f64>();
        assert!(values(&out).into_iter().eq((0..m * n).map(|at| sum(at) + pattern(at % n))));
    }
}

fn f64_work_is_submitted_in_smaller_pieces(on: &On) {
    let [a, mut out] = [(); 2].map(|()| Matrix::<f64>::zeros(&on.device, [4096, 4096]).unwrap());
    let lines =
        logged_by(|| Gemm::new(&a, &a).run(&mut out).and_then(|()| on.device.finish().wait()).unwrap());
    assert!(lines.iter().filter(|line| line.starts_with("submitting")).count() >= 4, "{lines:?}");
}

fn long_work_is_submitted_in_bounded_pieces(on: &On) {
    let [a, mut out] = [(); 2].map(|()| Matrix::<f32>::zeros(&on.device, [2048, 2048]).unwrap());
    let mut wide = Matrix::<f32>::zeros(&on.device, [64, 7 << 20]).unwrap();
    let lines = logged_by(|| {
        (0..100).for_each(|_| Gemm::new(&a, &a).run(&mut out).unwrap());
        Lu::deferred(a.view_as(Layout::strided([100_000, 64, 64], [0, 64, 1], 0)).unwrap()).unwrap();
        Triangular::lower(a.block(..64, ..64).unwrap()).solve_in_place(&mut wide).unwrap();
        on.device.finish().wait().unwrap();
    });
    let work: Vec<f64> = lines
        .iter()
        .filter_map(|line| line.strip_prefix("submitting ")?.split(' ').next()?.parse().ok())
        .collect();
    // One dispatch of the longest may follow nearly as much.
    assert!(
        work.iter().sum::<f64>() > 100.0 * 2048f64.powi(3) && work.iter().all(|&work| work <= 3e11),
        "{work:?}"
    );
}
