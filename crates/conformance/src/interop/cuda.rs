//! A device made from a context and a stream, through their raw handles.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaGraph, CudaStream, DevicePtr, sys};
use orthant::cuda::interop;
use orthant::{
    Cholesky, Device, Error, Gemm, Lu, Matrix, Precision, Qr, QuantFormat, QuantMatrix, f16, matmul,
};

use super::check_wrapped;
use crate::placed::{Number, matrix, values};
use crate::quant::blocks;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Cuda) => [
        memory_at_any_address_works_as_a_matrix,
        their_work_and_ours_keep_the_order_of_the_stream,
        a_graph_replays_on_new_data_after_the_workspace_has_grown,
        what_a_graph_cannot_hold_is_refused_and_leaves_the_capture_whole,
    ],
}

/// The device must be dropped first.
fn open() -> (Arc<CudaStream>, Device) {
    let context = CudaContext::new(0).unwrap();
    let stream = context.new_stream().unwrap();
    // SAFETY: the stream keeps its context, and is dropped after the device.
    let device = unsafe { interop::device(context.cu_ctx().cast(), stream.cu_stream().cast()) }.unwrap();
    (stream, device)
}

pub(super) fn capture(stream: &Arc<CudaStream>, work: impl FnOnce()) -> CudaGraph {
    // Other tests go on, on other threads.
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    work();
    stream
        .end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap()
}

fn memory_at_any_address_works_as_a_matrix(on: &On) {
    fn check<T: Number + bytemuck::Pod>(skipped: usize) {
        let ((stream, device), mut kept) = (open(), Vec::new());
        check_wrapped::<T>(|values| {
            let memory = stream
                .clone_htod(&[&vec![0; skipped][..], bytemuck::cast_slice(values)].concat::<u8>())
                .unwrap();
            let address = memory.device_ptr(&stream).0 + skipped as u64;
            kept.push(memory);
            // SAFETY: the memory is kept until the end, and only this matrix uses it.
            unsafe { interop::matrix(&device, address, [1, values.len()]) }.unwrap()
        });
    }
    for skipped in [0, 1, 2] {
        check::<f16>(2 * skipped);
        check::<f32>(4 * skipped);
        check::<f64>(8 * skipped);
    }
    // SAFETY: each is refused before it is used.
    unsafe {
        assert!(
            interop::matrix::<f32>(&on.device, 0, [1, 1]).is_err()
                && interop::matrix::<f32>(&on.device, 258, [1, 1]).is_err()
        );
        assert!(interop::device(std::ptr::null_mut(), std::ptr::null_mut()).is_err());
    }
}

fn their_work_and_ours_keep_the_order_of_the_stream(_: &On) {
    let (stream, device) = open();
    let ones = matrix::<f32>(&device, [2048, 2048], vec![1.0; 2048 * 2048]);
    let product = matmul(&ones, &ones).unwrap();
    let (from, to) = (interop::address(&product).unwrap(), interop::address(&ones).unwrap());
    // SAFETY: both matrices are alive, and have that many bytes.
    unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, 4 * 2048 * 2048, stream.cu_stream()) }.result().unwrap();
    assert!(values(&matmul(&ones, &ones).unwrap()).iter().all(|&sum| sum == 2048f64.powi(3)));
}

fn a_graph_replays_on_new_data_after_the_workspace_has_grown(_: &On) {
    const N: usize = 1500;
    let ((stream, device), mut random) = (open(), fastrand::Rng::with_seed(7));
    let mut new_values =
        || (0..N * N).map(|at| random.f32() - 0.5 + f32::from(at % (N + 1) == 0) * 50.0).collect::<Vec<_>>();
    let mut a = Matrix::from_slice(&device, [N, N], &new_values()).unwrap();
    let bytes = blocks::random(QuantFormat::Q4K, 64 * 1024, &mut fastrand::Rng::with_seed(8));
    let weights = QuantMatrix::from_bytes(&device, QuantFormat::Q4K, [64, 1024], &bytes).unwrap();
    let (mut lu, mut cholesky, mut qr) =
        (Lu::new(&a).unwrap(), Cholesky::new(&a).unwrap(), Qr::new(&a).unwrap());
    let mut results = [[N, N], [N, 1], [N, 40], [N, 2], [N, 64], [2, 64]]
        .map(|shape| Matrix::<f32>::zeros(&device, shape).unwrap());
    let mut step =
        |a: &Matrix<f32>, [square, x, y, z, prompt, rows]: &mut [Matrix<f32>; 6]| -> orthant::Result<()> {
            Gemm::new(a, a.t()).run(&mut *square)?;
            lu.refactor(a).and_then(|()| lu.solve_into(square.block(.., ..1)?, x))?;
            cholesky.refactor(&*square).and_then(|()| cholesky.solve_into(a.block(.., ..40)?, y))?;
            qr.refactor(a).and_then(|()| qr.solve_into(square.block(.., ..2)?, z))?;
            Gemm::new(a.block(.., ..1024)?, weights.t()).precision(Precision::Fast).run(prompt)?;
            Gemm::new(a.block(..2, ..1024)?, weights.t()).run(rows)
        };
    step(&a, &mut results).unwrap();
    let graph = capture(&stream, || step(&a, &mut results).unwrap());
    // Larger work replaces the workspace, and NaN goes wherever the pool thinks that there is room.
    let large = Matrix::<f32>::zeros(&device, [4 * N, 2 * N]).unwrap();
    matmul(&large, large.t()).unwrap();
    let litter: Vec<_> = (8..24)
        .flat_map(|power| [1usize << power; 2])
        .map(|len| matrix::<f32>(&device, [1, len], vec![f64::NAN; len]))
        .collect();
    for _ in 0..2 {
        a.write(&new_values()).unwrap();
        graph.launch().unwrap();
        a.write(&new_values()).unwrap();
        graph.launch().unwrap();
        let replayed = results.each_ref().map(values);
        step(&a, &mut results).unwrap();
        assert!(replayed == results.each_ref().map(values));
    }
    assert!(litter.iter().all(|matrix| matrix.to_vec().unwrap().iter().all(|value| value.is_nan())));
}

fn what_a_graph_cannot_hold_is_refused_and_leaves_the_capture_whole(_: &On) {
    let (stream, device) = open();
    let [one, mut count, spare] = [(); 3].map(|()| matrix::<f32>(&device, [1, 1], [1.0]));
    Gemm::new(&one, &one).beta(1.0).run(&mut count).unwrap();
    let graph = capture(&stream, || {
        drop(spare);
        let refusals = [
            count.write(&[0.0]),
            one.to_vec().map(drop),
            device.finish().wait(),
            matmul(&one, &one).map(drop),
        ];
        assert!(
            refusals.iter().all(|outcome| matches!(outcome, Err(Error::Unsupported { .. }))),
            "{refusals:?}"
        );
        Gemm::new(&one, &one).beta(1.0).run(&mut count).unwrap();
    });
    (0..5).for_each(|_| graph.launch().unwrap());
    assert_eq!(values(&count), [7.0]);
}
