//! A device on a stream of cudarc's, and views of its slices.

use cudarc::driver::CudaContext;
use orthant::cuda::interop::cudarc_0_19::{device, view, view_mut};
use orthant::{Error, Gemm, matmul};

use super::cuda::capture;
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Cuda) => [
        a_product_reads_and_writes_parts_of_slices,
        views_are_ordered_with_the_work_of_other_streams,
        a_device_outlives_the_callers_stream_and_context,
        a_graph_uses_views_that_were_made_before_its_capture,
    ],
}

fn a_product_reads_and_writes_parts_of_slices(_: &On) {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let on = device(&stream).unwrap();
    let mut memory = stream.clone_htod(&[9.0f32, 1.0, 2.0, 3.0, 4.0, 9.0, 9.0, 9.0, 9.0, 9.0]).unwrap();
    {
        let (inputs, outputs) = memory.split_at_mut(5);
        let a = view(&on, inputs.slice(1..), [2, 2]).unwrap();
        Gemm::new(&a, a.t()).run(&mut view_mut(&on, outputs, [2, 2]).unwrap()).unwrap();
    }
    assert_eq!(stream.clone_dtoh(&memory).unwrap(), [9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 11.0, 11.0, 25.0, 9.0]);
}

/// Each stream is kept busy before its turn, so that the other would overtake it if it didn't wait.
fn views_are_ordered_with_the_work_of_other_streams(_: &On) {
    const N: usize = 2048;
    let context = CudaContext::new(0).unwrap();
    let [ours, theirs] = [(); 2].map(|()| context.new_stream().unwrap());
    let [on, beside] = [&ours, &theirs].map(|stream| device(stream).unwrap());
    let mut ballast = [&on, &beside].map(|on| [(); 2].map(|()| matrix::<f64>(on, [N, N], vec![0.0; N * N])));
    let mut delay = |stream: usize| {
        let [a, out] = &mut ballast[stream];
        (0..20).for_each(|_| Gemm::new(&*a, &*a).run(&mut *out).unwrap());
    };
    let mut input = theirs.alloc_zeros::<f32>(N * N).unwrap();
    let mut output = ours.alloc_zeros::<f32>(N * N).unwrap();
    // The first round compiles kernels, which waits.
    for value in [1.0, 2.0] {
        let source = theirs.clone_htod(&vec![value; N * N]).unwrap();
        delay(1);
        theirs.memcpy_dtod(&source, &mut input).unwrap();
        {
            let a = view(&on, input.as_view(), [N, N]).unwrap();
            let early = a.block(..1, ..1).unwrap().read();
            delay(0);
            Gemm::new(&a, &a).run(&mut view_mut(&on, output.as_view_mut(), [N, N]).unwrap()).unwrap();
            drop(a);
            theirs.memset_zeros(&mut input).unwrap();
            let sums = theirs.clone_dtoh(&output).unwrap();
            assert_eq!(early.wait().unwrap(), [value]);
            assert!(sums.iter().all(|&sum| sum == value * value * N as f32));
        }
    }
}

fn a_device_outlives_the_callers_stream_and_context(_: &On) {
    let on = device(&CudaContext::new(0).unwrap().new_stream().unwrap()).unwrap();
    let three = matrix::<f32>(&on, [1, 1], [3.0]);
    drop(on);
    assert_eq!(values(&matmul(&three, &three).unwrap()), [9.0]);
}

fn a_graph_uses_views_that_were_made_before_its_capture(_: &On) {
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    let on = device(&stream).unwrap();
    let [ones, mut counts] = [(); 2].map(|()| stream.clone_htod(&[1.0f32]).unwrap());
    let one = view(&on, ones.as_view(), [1, 1]).unwrap();
    let mut count = view_mut(&on, counts.as_view_mut(), [1, 1]).unwrap();
    let mut step = || Gemm::new(&one, &one).beta(1.0).run(&mut count).unwrap();
    step();
    let graph = capture(&stream, || {
        assert!(matches!(view(&on, ones.as_view(), [1, 1]), Err(Error::Unsupported { .. })));
        step();
    });
    (0..5).for_each(|_| graph.launch().unwrap());
    drop(count);
    assert_eq!(stream.clone_dtoh(&counts).unwrap(), [7.0]);
}
