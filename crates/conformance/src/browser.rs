//! Runs the checks in a browser, one at a time, for `browser/runner.js`.
//!
//! The checks block, which a browser allows only by suspending the whole WebAssembly stack (JSPI). A wait
//! then polls the same future that users await. One check turns that off, and sees that nothing else blocks.

use std::sync::Arc;
use std::task::{Wake, Waker};

use orthant::{Error, Lu, Matrix, Status, cpu, matmul, wgpu};
use orthant_core::runtime::{SUSPENSION, block_on};
use wasm_bindgen::prelude::*;

use crate::suite::{On, Scope, cases, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Wgpu) => [only_awaiting_gets_a_result_from_the_gpu, every_shader_compiles],
}

#[link(wasm_import_module = "./host.js")]
unsafe extern "C" {
    safe fn sleep();
    safe fn wake();
}

#[wasm_bindgen(raw_module = "./host.js")]
extern "C" {
    fn explain(panic: &str);
}

struct Sleeper;

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        wake();
    }
}

/// The name of each case.
#[wasm_bindgen]
pub fn names() -> Vec<String> {
    cases().map(|case| case.name()).collect()
}

/// Runs a case, and gives whether it was ignored. A failure is a trap.
#[unsafe(no_mangle)]
pub extern "C" fn run_case(index: usize) -> bool {
    std::panic::set_hook(Box::new(|panic| explain(&panic.to_string())));
    SUSPENSION.set(Some((Waker::from(Arc::new(Sleeper)), || sleep())));
    let case = cases().nth(index).unwrap();
    let is_ignored = case.check.scope.is_large() || matches!(case.check.scope, Scope::Threads | Scope::Gpus);
    if !is_ignored {
        let device = (case.target.open)().unwrap();
        // So that the next case gets the same device, with its compiled kernels.
        std::mem::forget(device.clone());
        (case.check.run)(&On { device, target: case.target });
    }
    is_ignored
}

fn only_awaiting_gets_a_result_from_the_gpu(on: &On) {
    let suspension = SUSPENSION.take();
    let a = Matrix::from_slice(&on.device, [2, 2], &[2.0f32, 0.0, 1.0, 4.0]).unwrap();
    let mut on_host = Matrix::<f32>::zeros(&cpu::device().unwrap(), [2, 2]).unwrap();
    let refusals = [
        a.to_vec().err(),
        on.device.finish().wait().err(),
        Lu::new(&a).err(),
        on_host.copy_from(&a).err(),
        wgpu::Builder::new().build().err(),
    ];
    assert!(refusals.iter().all(|error| *error == Some(Error::WouldBlock)), "{refusals:?}");
    assert_eq!(matmul(&on_host, &on_host).unwrap().to_vec().unwrap(), [0.0; 4]);

    // More uploads, submissions and pieces of a read than a native device lets be in flight.
    let mut large = Matrix::<f32>::zeros(&on.device, [5000, 5000]).unwrap();
    large.write(&vec![3.0; 5000 * 5000]).unwrap();
    let lu = Lu::deferred(&a).unwrap();
    let solutions: Vec<_> = (0..100).map(|_| lu.solve(&a).unwrap().read()).collect();
    let (status, whole, finished) = (lu.status(), large.read(), on.device.finish());
    SUSPENSION.set(suspension);
    assert_eq!(block_on(status), Ok(vec![Status::Ok]));
    assert!(solutions.into_iter().all(|solution| block_on(solution) == Ok(vec![1.0, 0.0, 0.0, 1.0])));
    assert!(block_on(whole).unwrap().iter().all(|&value| value == 3.0));
    block_on(finished).unwrap();
}

fn every_shader_compiles(_: &On) {
    let kernels = wgpu::internals::kernels(wgpu::Builder::new()).unwrap();
    assert!(kernels.len() > 100 && kernels.iter().any(|kernel| kernel.needs_subgroups()));
    wgpu::internals::compile(wgpu::Builder::new(), &kernels).unwrap();
    // No browser has f64, so this shows that a refusal would be seen.
    let with_f64 = wgpu::internals::Kernel::all().into_iter().find(|kernel| kernel.needs_f64());
    assert!(wgpu::internals::compile(wgpu::Builder::new(), with_f64.as_slice()).is_err());
}
