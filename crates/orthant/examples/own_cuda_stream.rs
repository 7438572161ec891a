//! Captures a step of power iteration in a CUDA graph, on cudarc's stream and in cudarc's memory, and replays it.

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use orthant::cuda::interop::cudarc_0_19 as interop;
use orthant::{Gemm, Matrix};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // cudarc panics where there is no driver, and Orthant says what is missing.
    orthant::cuda::device()?;
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let mut memory = stream.clone_htod(&[1.0f32, 0.0])?;

    let device = interop::device(&stream)?;
    let mut x = interop::view_mut(&device, memory.as_view_mut(), [2, 1])?;
    let fibonacci = Matrix::from_slice(&device, [2, 2], &[1.0f32, 1.0, 1.0, 0.0])?;
    let mut next = Matrix::<f32>::zeros(&device, [2, 1])?;
    let mut step = || Gemm::new(&fibonacci, &x).run(&mut next).and_then(|()| x.view_mut().copy_from(&next));

    // The first run compiles the kernels and takes the workspace.
    step()?;
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    step()?;
    let graph =
        stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    let graph = graph.ok_or("nothing was captured")?;
    (0..19).try_for_each(|_| graph.launch())?;

    // Dropping the view gives the slice back to cudarc.
    drop(x);
    let numbers = stream.clone_dtoh(&memory)?;
    println!("the 21st and 20th Fibonacci numbers: {numbers:?}");
    assert_eq!(numbers, [10946.0, 6765.0]);
    Ok(())
}
