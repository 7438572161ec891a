//! Memory runs out, or a kernel fails to compile, at each point of an operation in turn.

use orthant::{
    Activation, Along, Cholesky, Device, Element, Error, Gemm, Lu, Matrix, Qr, QuantFormat, QuantMatrix,
    Result, Triangular, bf16, c32, cpu,
};
use orthant_core::runtime::Fault;

use crate::placed::values;
use crate::quant::blocks;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Threads => [running_out_of_memory_writes_nothing_and_the_device_goes_on],
    Scope::Gpus => [a_failed_compilation_writes_nothing_and_the_device_goes_on],
}

/// The output's shape, and what makes a call that writes it.
type Operation<T = f32> = ([usize; 3], fn(&Device) -> Call<T>);
type Call<T> = Box<dyn FnMut(&mut Matrix<T>) -> Result<()> + Send>;

/// The type of an output.
trait Output: Element {
    fn from_parts(re: f32, im: f32) -> Self;
    fn parts(matrix: &Matrix<Self>) -> Vec<f64>;
}

impl Output for f32 {
    fn from_parts(re: f32, _: f32) -> Self {
        re
    }

    fn parts(matrix: &Matrix<Self>) -> Vec<f64> {
        values(matrix)
    }
}

impl Output for c32 {
    fn from_parts(re: f32, im: f32) -> Self {
        Self::new(re, im)
    }

    fn parts(matrix: &Matrix<Self>) -> Vec<f64> {
        matrix.to_vec().unwrap().into_iter().flat_map(|own| [own.re.into(), own.im.into()]).collect()
    }
}

/// With a heavy diagonal, so that any square one is well conditioned, and its lower half is positive definite.
fn random_of<T: Output>(device: &Device, shape: [usize; 3]) -> Matrix<T> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut small = || (random.f32() - 0.5) / 30.0;
    Matrix::from_fn(device, shape, |_, row, col| T::from_parts(f32::from(row == col) + small(), small()))
        .unwrap()
}

fn random(device: &Device, shape: [usize; 3]) -> Matrix<f32> {
    random_of(device, shape)
}

const OPERATIONS: [Operation; 16] = [
    ([1, 50, 2], |device| {
        let a = random(device, [1, 60, 50]);
        Box::new(move |out| orthant::Svd::new(&a)?.solve_into(a.block(.., ..2)?, out))
    }),
    ([1, 300, 170], |device| {
        let x = random(device, [1, 170, 300]);
        Box::new(move |out| {
            out.update(|own| (&own - own.clone().mean(Along::Cols)) / x.t().expr().norm(Along::Both))
        })
    }),
    ([1, 1, 9], |device| {
        let x = random(device, [1, 30_000, 9]);
        Box::new(move |out| out.assign(x.expr().sum(Along::Cols)))
    }),
    ([1, 200, 150], |device| {
        let table = random(device, [1, 300, 150]).expr().to_matrix::<bf16>().unwrap();
        let indices = Matrix::from_fn(device, [1, 200], |_, _, at| at as u32 * 7 % 300).unwrap();
        Box::new(move |out| out.gather_rows(&table, &indices))
    }),
    ([1, 200, 150], |device| {
        let rows = random(device, [1, 300, 150]).expr().to_matrix::<bf16>().unwrap();
        let indices = Matrix::from_fn(device, [1, 300], |_, _, at| at as u32 * 7 % 200).unwrap();
        Box::new(move |out| out.scatter_add_rows(&rows, &indices))
    }),
    ([1, 40, 150], |device| {
        let (a, b) = (random(device, [1, 3000, 40]), random(device, [1, 150, 3000]));
        Box::new(move |out| Gemm::new(a.t(), b.t()).beta(1.0).activation(Activation::Tanh).run(out))
    }),
    ([1, 40, 300], |device| {
        let bytes = blocks::random(QuantFormat::Q4K, 300 * 512, &mut fastrand::Rng::with_seed(4));
        let (x, weights) = (
            random(device, [1, 40, 512]),
            QuantMatrix::from_bytes(device, QuantFormat::Q4K, [300, 512], &bytes).unwrap(),
        );
        Box::new(move |out| Gemm::new(&x, weights.t()).beta(1.0).run(out))
    }),
    ([4, 90, 70], |device| {
        let from = random(device, [2, 70, 90]);
        Box::new(move |out| out.copy_from(from.t()))
    }),
    ([1, 200, 170], |_| Box::new(|out| out.t_mut().write(&[2.0; 200 * 170]))),
    ([1, 300, 20], |device| {
        let a = random(device, [1, 300, 300]);
        Box::new(move |out| Triangular::upper(a.t()).solve_in_place(out))
    }),
    ([2, 200, 9], |device| {
        let (lu, b) = (Lu::new(&random(device, [2, 200, 200])).unwrap(), random(device, [1, 200, 9]));
        Box::new(move |out| lu.solve_into(&b, out))
    }),
    ([1, 5000, 7], |device| {
        let qr = Qr::new(&random(device, [1, 5000, 10])).unwrap();
        Box::new(move |out| qr.apply_qt(out.view_mut()).and_then(|()| qr.apply_q(out)))
    }),
    ([1, 150, 30], |device| {
        let (qr, b) = (Qr::new(&random(device, [1, 330, 150])).unwrap(), random(device, [1, 330, 30]));
        Box::new(move |out| qr.solve_into(&b, out))
    }),
    ([1, 200, 200], |device| {
        let a = random(device, [1, 200, 200]);
        Box::new(move |out| out.copy_from(&Cholesky::new(&a)?.inverse()?))
    }),
    ([1, 200, 2], |device| {
        let a = random(device, [1, 200, 200]);
        Box::new(move |out| out.copy_from(&Qr::new(&a)?.solve(a.block(.., ..2)?)?))
    }),
    ([1, 200, 3], |device| {
        let a = random(device, [1, 200, 200]);
        let mut lu = Lu::new(&a).unwrap();
        // Half-made factors must not solve.
        Box::new(move |out| {
            let (refactored, solved) = (lu.refactor(a.t()), lu.solve_into(a.block(.., ..3)?, out));
            assert!(refactored.is_ok() || solved.is_err());
            solved
        })
    }),
];

const COMPLEX_OPERATIONS: [Operation<c32>; 5] = [
    ([1, 40, 70], |device| {
        let (a, b) = (random_of::<c32>(device, [1, 40, 900]), random_of::<c32>(device, [1, 70, 900]));
        Box::new(move |out| Gemm::new(&a, b.adjoint()).beta(1.0).run(out))
    }),
    ([1, 3, 70], |device| {
        let (a, b) = (random_of::<c32>(device, [1, 900, 3]), random_of::<c32>(device, [1, 900, 70]));
        Box::new(move |out| Gemm::new(a.adjoint(), &b).alpha(c32::I).beta(c32::I).run(out))
    }),
    ([1, 150, 3], |device| {
        let a = random_of::<c32>(device, [1, 150, 150]);
        Box::new(move |out| Lu::new(&a)?.solve_into(a.block(.., ..3)?, out))
    }),
    ([1, 130, 120], |device| {
        let x = random_of::<c32>(device, [1, 120, 130]);
        Box::new(move |out| out.update(|own| own * x.adjoint() / x.t().expr().norm(Along::Both)))
    }),
    ([1, 50, 2], |device| {
        let a = random_of::<c32>(device, [1, 50, 50]);
        Box::new(move |out| orthant::Svd::new(&a)?.solve_into(a.block(.., ..2)?, out))
    }),
];

/// A new device that has no workspace yet, and needs much.
fn cramped(backend: Backend) -> Device {
    match backend {
        Backend::Cpu => cpu::Builder::new().threads(1).build().unwrap(),
        #[cfg(feature = "cuda")]
        Backend::Cuda => backend.open_with_sms(usize::MAX),
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => {
            orthant::wgpu::internals::with_sms(orthant::wgpu::Builder::new().max_binding_size(100 << 10), 8)
                .build()
                .unwrap()
        }
    }
}

/// Gives how often the operation failed before it had all that it needs.
fn failures<T: Output>(backend: Backend, fault: Fault, (shape, prepare): Operation<T>) -> usize {
    let (host, device) = (cpu::Builder::new().threads(1).build().unwrap(), cramped(backend));
    let (mut call, mut out) = (prepare(&device), random_of(&device, shape));
    let before = T::parts(&out);
    // What a try took may be kept, so one success each time moves the failure along.
    let budgets = [0].into_iter().chain([1; 12]).chain(2..200);
    let fail = |successes| {
        let error = fault.after(successes, || call(&mut out)).err()?;
        match fault {
            Fault::Allocation => assert!(matches!(error, Error::OutOfMemory { .. }), "{error}"),
            _ => assert!(error.to_string().contains("did not compile"), "{error}"),
        }
        assert!(T::parts(&out) == before, "{shape:?} was written before: {error}");
        Some(())
    };
    // The CPU's workspace stays with its thread.
    let failures =
        std::thread::scope(|scope| scope.spawn(|| budgets.map_while(fail).count()).join().unwrap());
    let mut expected = random_of(&host, shape);
    prepare(&host)(&mut expected).unwrap();
    let is_near = |(got, expected): (f64, f64)| (got - expected).abs() < 1e-3 * (1.0 + expected.abs());
    assert!(
        T::parts(&out).into_iter().zip(T::parts(&expected)).all(is_near),
        "{shape:?} after {failures} failures"
    );
    failures
}

fn fail_each(on: &On, fault: Fault) {
    fail_each_of(on, fault, on.thinned(4, OPERATIONS));
    fail_each_of(on, fault, on.thinned(2, COMPLEX_OPERATIONS));
}

fn fail_each_of<T: Output>(on: &On, fault: Fault, operations: impl Iterator<Item = Operation<T>>) {
    let counts: Vec<_> = operations.map(|operation| failures(on.target.backend, fault, operation)).collect();
    assert!(3 * counts.iter().filter(|&&count| count > 0).count() > counts.len(), "{counts:?}");
}

fn running_out_of_memory_writes_nothing_and_the_device_goes_on(on: &On) {
    fail_each(on, Fault::Allocation);
}

fn a_failed_compilation_writes_nothing_and_the_device_goes_on(on: &On) {
    fail_each(on, Fault::Compilation);
}
