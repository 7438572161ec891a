//! Memory stays flat over long runs. It is the whole process's, so each check runs in a process of its own.

use orthant::{Device, Gemm, Layout, Lu, Matrix, Qr, matmul};

use crate::placed::values;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Alone => [a_hundred_thousand_calls_with_changing_shapes, a_hundred_thousand_calls_with_no_read],
    Scope::Large => [ten_times_the_size_takes_no_more_than_ten_times_the_memory],
}

const MIB: u64 = 1 << 20;

/// The bytes that the process holds on the host, and that `device` holds.
fn held(backend: Backend, device: &Device) -> [u64; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident =
        status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<u64>().ok());
    device.finish().wait().unwrap();
    let on_device = match backend {
        Backend::Cpu => 0,
        #[cfg(feature = "cuda")]
        Backend::Cuda => orthant::cuda::internals::reserved_bytes(device).unwrap(),
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => orthant::wgpu::internals::reserved_bytes(device).unwrap(),
    };
    [resident.unwrap() << 10, on_device]
}

/// A leak of 200 bytes a call would show.
fn assert_flat(on: &On, rounds: usize, mut round: impl FnMut(usize)) {
    // A driver keeps memory for as much work as was ever in flight. Long products fill the queue to its
    // bound from the start, as another process on the GPU might do only later.
    let side = if on.is_brief() || on.target.backend == Backend::Cpu { 64 } else { 3072 };
    let [ballast, mut product] = [(); 2].map(|()| Matrix::<f32>::zeros(&on.device, [side, side]).unwrap());
    // The first wait takes a block of memory to read through.
    on.device.finish().wait().unwrap();
    for index in 0..rounds / 10 {
        if index % (rounds / 2000) == 0 {
            Gemm::new(&ballast, &ballast).run(&mut product).unwrap();
        }
        round(index);
    }
    let early = held(on.target.backend, &on.device);
    (rounds / 10..rounds).for_each(round);
    let late = held(on.target.backend, &on.device);
    assert!(late[0] < early[0] + 16 * MIB && late[1] <= early[1], "{early:?} grew to {late:?}");
}

fn a_hundred_thousand_calls_with_changing_shapes(on: &On) {
    let (mut random, ones) = (fastrand::Rng::with_seed(5), [1.0f32; 1600]);
    // An upload, two products, a copy and a read.
    assert_flat(on, 20_000, |round| {
        let [m, k] = [(); 2].map(|()| random.usize(1..=40));
        let mut a = Matrix::from_slice(&on.device, [m, k], &ones[..m * k]).unwrap();
        let sums = matmul(&matmul(&a, a.t()).unwrap(), &a).unwrap();
        a.copy_from(&sums).unwrap();
        let read = a.read();
        if round % 8 == 0 {
            assert_eq!(read.wait().unwrap(), vec![(m * k) as f32; m * k]);
        }
    });
}

fn a_hundred_thousand_calls_with_no_read(on: &On) {
    let (mut one, mut count) = (
        Matrix::<f32>::zeros(&on.device, [1, 1]).unwrap(),
        Matrix::<f32>::zeros(&on.device, [1, 1]).unwrap(),
    );
    assert_flat(on, 100_000, |round| {
        if round % 50 == 0 {
            one.write(&[1.0]).unwrap();
        }
        Gemm::new(&one, &one).beta(1.0).run(&mut count).unwrap();
    });
    assert_eq!(values(&count), [100_000.0]);
}

fn ten_times_the_size_takes_no_more_than_ten_times_the_memory(on: &On) {
    let taken = |scale: usize| {
        let device = on.target.backend.open_with_sms(128);
        let seed = Matrix::from_slice(
            &device,
            [8, 8],
            &std::array::from_fn::<f32, 64, _>(|at| f32::from(at % 9 == 0)),
        )
        .unwrap();
        let identities = seed.view_as(Layout::strided([100_000 * scale, 8, 8], [0, 8, 1], 0)).unwrap();
        let mut tall = Matrix::<f32>::zeros(&device, identities.shape()).unwrap();
        tall.copy_from(identities).unwrap();
        let (lu, rows) =
            (Lu::new(&tall).unwrap(), tall.view_as(Layout::row_major([800_000 * scale, 8])).unwrap());
        let (qr, gram) = (Qr::new(rows).unwrap(), matmul(rows.t(), rows).unwrap());
        assert_eq!(values(gram.block(..1, ..2).unwrap()), [1e5 * scale as f64, 0.0]);
        assert!((values(&qr.r().unwrap())[0].powi(2) / (1e5 * scale as f64) - 1.0).abs() < 1e-4);
        assert!(lu.status().wait().unwrap().iter().all(orthant::Status::is_ok));
        held(on.target.backend, &device)[usize::from(on.target.backend != Backend::Cpu)]
    };
    let (usual, tenfold) = (taken(1), taken(10));
    // A, LU's copy, and QR's with its tree.
    assert!(tenfold < 10 * usual && tenfold < 8 * 256 * MIB, "{usual} grew to {tenfold}");
}
