//! A device made from the caller's wgpu device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orthant::wgpu::interop::wgpu_31 as interop;
use orthant::{Device, Error, Gemm, Matrix, f16, matmul};
use orthant_core::runtime::block_on;
use wgpu::BufferUsages as Usages;
use wgpu::util::DeviceExt;

use super::check_wrapped;
use crate::placed::Number;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Wgpu) => [
        buffers_of_any_size_work_as_matrices,
        their_submissions_and_ours_keep_the_order_of_the_calls,
        what_cannot_be_shared_is_refused,
        faults_and_a_loss_are_errors_and_their_handlers_are_left_alone,
    ],
}

struct Theirs {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Theirs {
    fn open(required_limits: wgpu::Limits) -> Self {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let opening = async {
            let adapter = instance.request_adapter(&Default::default()).await.unwrap();
            Ok(adapter
                .request_device(&wgpu::DeviceDescriptor { required_limits, ..Default::default() })
                .await
                .unwrap())
        };
        let (device, queue) = block_on(opening).unwrap();
        Self { device, queue }
    }

    fn with_ours() -> (Self, Device) {
        let theirs = Self::open(wgpu::Limits::defaults());
        let ours = interop::device(&theirs.device, &theirs.queue).unwrap();
        (theirs, ours)
    }

    fn buffer(&self, contents: &[u8], usage: Usages) -> wgpu::Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    fn copy(&self, from: &wgpu::Buffer, to: &wgpu::Buffer) {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(from, 0, to, 0, 4);
        self.queue.submit([encoder.finish()]);
    }
}

fn buffers_of_any_size_work_as_matrices(_: &On) {
    fn check<T: Number + bytemuck::Pod>(theirs: &Theirs, ours: &Device) {
        check_wrapped::<T>(|values| {
            interop::matrix(
                ours,
                &theirs.buffer(bytemuck::cast_slice(values), Usages::STORAGE),
                [1, values.len()],
            )
            .unwrap()
        });
    }
    let (theirs, ours) = Theirs::with_ours();
    check::<f32>(&theirs, &ours);
    check::<f16>(&theirs, &ours);
}

fn their_submissions_and_ours_keep_the_order_of_the_calls(_: &On) {
    let (theirs, ours) = Theirs::with_ours();
    let buffer = theirs.buffer(&2f32.to_le_bytes(), Usages::STORAGE | Usages::COPY_DST | Usages::COPY_SRC);
    let (wrapped, two) = (
        interop::matrix::<f32>(&ours, &buffer, [1, 1]).unwrap(),
        Matrix::from_slice(&ours, [1, 1], &[2f32]).unwrap(),
    );
    // This product is still waiting to be submitted when its buffer is handed out.
    let mut product = matmul(&two, &two).unwrap();
    let handed = interop::buffer(&product).unwrap();
    for _ in 0..3 {
        theirs.copy(&handed, &buffer);
        Gemm::new(&wrapped, &two).run(&mut product).unwrap();
        theirs.queue.write_buffer(&buffer, 0, &7f32.to_le_bytes());
    }
    assert_eq!([product.to_vec().unwrap(), wrapped.to_vec().unwrap()], [[32.0], [7.0]]);
    drop(product);
    ours.finish().wait().unwrap();
    theirs.copy(&handed, &buffer);
    assert_eq!(wrapped.to_vec().unwrap(), [32.0]);
}

fn what_cannot_be_shared_is_refused(on: &On) {
    let theirs =
        Theirs::open(wgpu::Limits { max_storage_buffer_binding_size: 4096, ..wgpu::Limits::defaults() });
    let (ours, meagre) = (
        interop::device(&theirs.device, &theirs.queue).unwrap(),
        wgpu::Limits { max_compute_workgroups_per_dimension: 9, ..wgpu::Limits::defaults() },
    );
    let wrap = |on, bytes: usize, usage| {
        interop::matrix::<f32>(on, &theirs.buffer(&vec![0; bytes], usage), [2, 2]).unwrap_err()
    };
    let hand_out = |on, cols| interop::buffer(&Matrix::<f32>::zeros(on, [1, cols]).unwrap()).unwrap_err();
    let host = orthant::cpu::device().unwrap();
    let mut refusals = vec![
        (wrap(&ours, 12, Usages::STORAGE), "takes 16 bytes, but the buffer has 12"),
        (wrap(&ours, 16, Usages::UNIFORM), "must have STORAGE"),
        (wrap(&ours, 5000, Usages::STORAGE), "at most one binding's"),
        (wrap(&on.device, 16, Usages::STORAGE), "not made from the caller's own"),
        (wrap(&host, 16, Usages::STORAGE), "is no wgpu device"),
        (hand_out(&ours, 1025), "lies in 2 buffers"),
        (hand_out(&on.device, 1), "not made from the caller's own"),
    ];
    let Theirs { device, queue } = Theirs::open(meagre);
    refusals
        .push((interop::device(&device, &queue).unwrap_err(), "max_compute_workgroups_per_dimension is 9"));
    for (error, words) in refusals {
        assert!(error.to_string().contains(words), "{error}");
    }
}

fn faults_and_a_loss_are_errors_and_their_handlers_are_left_alone(_: &On) {
    let (theirs, errors) = (Theirs::open(wgpu::Limits::defaults()), Arc::new(AtomicUsize::new(0)));
    let (on_error, on_loss) = (errors.clone(), errors.clone());
    theirs.device.on_uncaptured_error(Arc::new(move |_| _ = on_error.fetch_add(1, Ordering::SeqCst)));
    theirs.device.set_device_lost_callback(move |_, _| _ = on_loss.fetch_add(100, Ordering::SeqCst));
    let [first, second, third] = [(); 3].map(|()| interop::device(&theirs.device, &theirs.queue).unwrap());
    let buffer = theirs.buffer(&[0; 16], Usages::STORAGE);
    let wrapped = interop::matrix::<f32>(&first, &buffer, [2, 2]).unwrap();
    buffer.destroy();
    assert!(matmul(&wrapped, &wrapped).and_then(|product| product.to_vec()).is_err());
    assert_eq!(errors.load(Ordering::SeqCst), 0);
    // A buffer with no usage is their own mistake.
    theirs.buffer(&[], Usages::empty());
    assert_eq!(errors.load(Ordering::SeqCst), 1);

    let ones = Matrix::from_slice(&second, [1, 1], &[1f32]).unwrap();
    let product = matmul(&ones, &ones).unwrap();
    theirs.device.destroy();
    for error in [product.to_vec().unwrap_err(), third.finish().wait().unwrap_err()] {
        assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
    }
    drop(theirs.device.poll(wgpu::PollType::wait_indefinitely()));
    assert_eq!(errors.load(Ordering::SeqCst), 101);
}
