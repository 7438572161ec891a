//! Devices: their identity, and their use from several threads.

use orthant::{Device, Error, Gemm, Matrix, Pending, matmul};

use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Defaults => [a_name_gives_the_same_device_and_a_builder_a_new_one, a_result_outlives_its_matrix_and_its_device],
    Scope::Threads => [eight_threads_each_get_their_own_answers, a_device_made_on_one_thread_is_used_and_dropped_on_another],
}

const _: () = {
    const fn shared<T: Send + Sync + std::fmt::Debug>() {}
    const fn future<T: Send + Unpin + std::fmt::Debug + Future>() {}
    shared::<(Device, Error, Matrix<f32>, orthant::MatRef<'_, f32>, orthant::MatMut<'_, f64>, Gemm<'_>)>();
    future::<Pending<Vec<f32>>>();
};

pub fn squared(device: &Device, value: f32) -> Matrix<f32> {
    let a = Matrix::from_slice(device, [20, 20], &[value; 400]).unwrap();
    matmul(&a, &a).unwrap()
}

fn a_name_gives_the_same_device_and_a_builder_a_new_one(on: &On) {
    let (backend, name) = (on.target.backend, on.target.backend.name());
    assert_eq!(orthant::device(name).unwrap(), on.device);
    assert!(on.device.name().starts_with(name));
    assert!(orthant::device(&format!("{name}:4000000000")).is_err());

    let other = backend.open_with_sms(1);
    assert_ne!(other, on.device);
    let (here, there) = (squared(&on.device, 1.0), squared(&other, 1.0));
    match matmul(&here, &there) {
        Ok(product) => assert!(backend == Backend::Cpu && product.device() == &on.device),
        Err(error) => assert!(
            backend != Backend::Cpu && error.to_string().contains("B is on a separately opened"),
            "{error}"
        ),
    }
    let mut moved = Matrix::<f32>::zeros(&on.device, [20, 20]).unwrap();
    moved.copy_from(&there).unwrap();
    assert_eq!(moved.to_vec().unwrap(), [20.0; 400]);
}

fn eight_threads_each_get_their_own_answers(on: &On) {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for round in 0..200 {
                    let value = (thread * 50 + round % 50) as f32;
                    assert_eq!(squared(&on.device, value).to_vec().unwrap(), [20.0 * value * value; 400]);
                }
            });
        }
    });
}

fn a_device_made_on_one_thread_is_used_and_dropped_on_another(on: &On) {
    let backend = on.target.backend;
    let made = std::thread::spawn(move || squared(&backend.open_with_sms(1), 1.0)).join().unwrap();
    let used = std::thread::spawn(move || matmul(&made, &made).unwrap().to_vec().unwrap()).join().unwrap();
    assert_eq!(used, [8000.0; 400]);
}

fn a_result_outlives_its_matrix_and_its_device(on: &On) {
    let read = squared(&on.target.backend.open_with_sms(1), 2.0).read();
    drop(squared(&on.target.backend.open_with_sms(1), 3.0));
    assert_eq!(read.wait().unwrap(), [80.0; 400]);
}
