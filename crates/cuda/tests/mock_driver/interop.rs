//! What a device on cudarc's stream, and views of its slices, ask of the driver.

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUstreamCaptureMode;
use orthant_cuda::interop::cudarc_0_19::{device, view, view_mut};
use orthant_cuda::{Error, matmul};

use super::{Machine, count};

/// Marks what `work` calls in the report.
fn step<T>(name: &str, work: impl FnOnce() -> T) -> T {
    eprintln!("<{name}>");
    (work(), eprintln!("<{name}>")).0
}

#[test]
#[ignore = "the other test runs it"]
fn program() {
    let context = CudaContext::new(0).unwrap();
    let [stream, other] = [(); 2].map(|()| context.new_stream().unwrap());
    let [mut ours, mut theirs] = [&stream, &other].map(|stream| stream.alloc_zeros::<f32>(5).unwrap());
    let on = device(&stream).unwrap();

    let mut written = step("view_mut", || view_mut(&on, ours.as_view_mut(), [2, 2]).unwrap());
    written.view_mut().write(&[1.0, 2.0, 3.0, 4.0]).unwrap();
    step("release", || drop(written));
    let tail = step("view", || view(&on, ours.slice(1..), [2, 2]).unwrap());
    assert_eq!(tail.to_vec().unwrap(), [2.0, 3.0, 4.0, 0.0]);
    matmul(&tail, &view(&on, theirs.as_view(), [2, 2]).unwrap()).unwrap();

    let foreign = CudaContext::new(0).unwrap().default_stream().alloc_zeros::<f32>(1).unwrap();
    for (refusal, words) in [
        (view(&on, ours.as_view(), [2, 3]).err(), "a slice of 5 is too short"),
        (view(&on, foreign.as_view(), [1, 1]).err(), "another context"),
        (view(&orthant_cuda::device().unwrap(), ours.as_view(), [1, 1]).err(), "not made from a stream"),
        (view_mut(&on, theirs.as_view_mut(), [1, 1]).err(), "allocated on the device's stream"),
        (device(&context.per_thread_stream()).err(), "per-thread"),
    ] {
        assert!(refusal.expect(words).to_string().contains(words), "{words}");
    }

    let orphan = step("orphan", || device(&context.new_stream().unwrap()).unwrap());
    step("last owner", || drop(orphan));

    drop(tail);
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    step("capture", || {
        assert!(matches!(view(&on, ours.as_view(), [1, 1]), Err(Error::Unsupported { .. })));
        drop(on);
    });
}

#[test]
fn views_keep_to_cudarcs_events_and_a_device_keeps_its_stream() {
    let report = Machine::new().run_test("interop::program", "");
    let calls = |step: &str| report.split(&format!("<{step}>")).nth(1).unwrap();
    for (step, function, times) in [
        ("view_mut", "cuStreamWaitEvent", 2),
        ("view_mut", "cuEventRecord", 0),
        ("release", "cuEventRecord", 1),
        ("release", "cuMemFreeAsync", 0),
        ("view", "cuStreamWaitEvent", 1),
        ("orphan", "cuStreamDestroy_v2", 0),
        ("last owner", "cuStreamDestroy_v2", 1),
    ] {
        assert_eq!(count(calls(step), function), times, "{function} in {step}");
    }
    let is_harmless = |line: &str| line.contains("Current") || line.contains("IsCapturing");
    assert!(calls("capture").trim().lines().all(is_harmless), "{}", calls("capture"));
}
