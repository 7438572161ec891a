//! Records dispatches into one pass, and submits them in pieces of bounded work.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use orthant_core::backend::Real;
use orthant_core::runtime::{Fault, error, lock};
use orthant_shaders::Kernel;
use wgpu::BufferUsages;

use super::Link;
use super::adapter::{Adapter, BUFFER_UNIT};
use super::bind_groups::{Buffers, MOST_BINDINGS};
use super::buffer::{Buffer, Holders};
use super::pipelines::Pipelines;
use super::platform::{InFlight, Reading, Submission};
use super::stamp::{STAMP_BYTES, Staged, Stamp};
use crate::Result;

/// The room for one dispatch's parameters: a multiple of the coarsest alignment that WebGPU allows.
const PARAMS_BYTES: usize = 768;
const DISPATCHES_A_SUBMISSION: usize = 64;
/// Multiply-adds after which an idle GPU should get started. Each submission costs it a pause, so later
/// ones are twice as long as the last, up to the adapter's `work_at_once`.
const FIRST_SUBMISSION_WORK: f64 = 2e9;
const UPLOAD_BYTES_A_SUBMISSION: usize = 16 << 20;

/// A dispatch that has all that it needs, and is not yet queued.
#[derive(Debug)]
pub struct Dispatch {
    kernel: Kernel,
    pipeline: wgpu::ComputePipeline,
    params: Vec<u8>,
    buffers: Buffers,
    has_shared_buffer: bool,
    workgroups: usize,
    work: f64,
}

/// Work that is not yet submitted.
#[derive(Debug, Default)]
struct Batch {
    // The pass is declared first, so that it ends before its encoder is dropped.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    params: Vec<u8>,
    work: f64,
    upload_bytes: usize,
}

#[derive(Debug)]
pub struct Queue {
    link: Link,
    queue: wgpu::Queue,
    adapter: Adapter,
    pipelines: Pipelines,
    params: wgpu::Buffer,
    /// One for each binding that a dispatch may leave out, since a written buffer can't be bound twice.
    unused: Vec<wgpu::Buffer>,
    stamp: Stamp,
    batch: Batch,
    work_a_submission: f64,
    in_flight: InFlight,
    holders: Arc<Mutex<Holders>>,
}

fn create(link: &Link, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
    let size = bytes.max(1).next_multiple_of(BUFFER_UNIT) as u64;
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    let no_memory = || error::out_of_memory(format_args!("a buffer of {bytes} bytes on the device"));
    if Fault::Allocation.strikes() {
        return Err(no_memory());
    }
    let buffer = link.attempt(|device| device.create_buffer(&descriptor));
    link.check()?;
    buffer.map_err(|fault| match fault {
        wgpu::Error::OutOfMemory { .. } => no_memory(),
        wgpu::Error::Validation { .. } | wgpu::Error::Internal { .. } => error::backend(fault),
    })
}

impl Queue {
    pub(super) fn new(link: Link, queue: wgpu::Queue, adapter: Adapter) -> Result<Self> {
        Ok(Self {
            params: create(
                &link,
                DISPATCHES_A_SUBMISSION * PARAMS_BYTES,
                BufferUsages::UNIFORM | BufferUsages::COPY_DST,
            )?,
            unused: (0..MOST_BINDINGS)
                .map(|_| create(&link, BUFFER_UNIT, BufferUsages::STORAGE))
                .collect::<Result<_>>()?,
            pipelines: Pipelines::new(adapter.runtime_checks),
            stamp: Stamp::new(
                &link,
                create(&link, STAMP_BYTES, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?,
            )?,
            batch: Batch::default(),
            work_a_submission: FIRST_SUBMISSION_WORK,
            in_flight: Default::default(),
            holders: Arc::default(),
            link,
            queue,
            adapter,
        })
    }

    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// A buffer of zeros, of at most the adapter's `buffer_bytes`.
    pub fn buffer(&mut self, bytes: usize) -> Result<Buffer> {
        let raw = self.create_or_reclaim(
            bytes,
            BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        )?;
        Ok(self.holding(raw, false))
    }

    pub(super) fn holding(&self, raw: wgpu::Buffer, is_shared: bool) -> Buffer {
        Buffer { raw, is_shared: is_shared.into(), holders: Arc::downgrade(&self.holders) }
    }

    fn create_or_reclaim(&mut self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        create(&self.link, bytes, usage).or_else(|_| {
            // Dropped matrices keep their memory until the work that uses them is done.
            let submission = self.submit()?;
            self.link.wait(&submission)?;
            create(&self.link, bytes, usage)
        })
    }

    #[cfg(feature = "internals")]
    pub fn validate(&self, kernel: Kernel) -> Result<()> {
        self.pipelines.validate(&self.link, kernel)
    }

    /// `workgroups` of `kernel`, which do about `work` multiply-adds. The grid may have a few more. `buffers`
    /// follow the kernel's bindings. The kernel is compiled now, so that queueing it can't fail for that.
    pub fn prepare(
        &mut self,
        kernel: Kernel,
        params: &[u8],
        buffers: &[Option<&Buffer>],
        workgroups: usize,
        work: f64,
    ) -> Result<Dispatch> {
        assert!(params.len() <= PARAMS_BYTES);
        Ok(Dispatch {
            kernel,
            pipeline: self.pipelines.get(&self.link, kernel)?,
            params: params.to_vec(),
            buffers: std::array::from_fn(|i| Some(buffers.get(i).copied()??.raw.clone())),
            has_shared_buffer: buffers.iter().flatten().any(|buffer| buffer.is_shared()),
            workgroups,
            work,
        })
    }

    pub fn dispatch(&mut self, dispatch: Dispatch) -> Result<()> {
        let Dispatch { kernel, pipeline, params, buffers, has_shared_buffer, workgroups, work } = dispatch;
        log::debug!("{kernel:?} in {workgroups} workgroups");
        let bindings = kernel.bindings();
        let Batch { pass, encoder, params: all_params, .. } = &mut self.batch;
        let bind_group = lock(&self.holders).bind_groups.get((bindings, buffers), |buffers| {
            self.link.handled(|| {
                let size = wgpu::BufferSize::new(PARAMS_BYTES as u64);
                let params = wgpu::BufferBinding { buffer: &self.params, offset: 0, size };
                let storage = (buffers.iter().zip(&self.unused).take(bindings.written + bindings.read))
                    .map(|(buffer, unused)| buffer.as_ref().unwrap_or(unused).as_entire_binding());
                let entries: Vec<_> = (0..)
                    .zip([wgpu::BindingResource::Buffer(params)].into_iter().chain(storage))
                    .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                    .collect();
                let layout = self.pipelines.layout(&self.link, bindings);
                self.link.device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout,
                    entries: &entries,
                })
            })
        })?;
        let encoder =
            encoder.get_or_insert_with(|| self.link.device.create_command_encoder(&Default::default()));
        let pass =
            pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
        let offset = all_params.len();
        all_params.extend_from_slice(&params);
        all_params.resize(offset + PARAMS_BYTES, 0);
        let height = workgroups.div_ceil(self.adapter.workgroups_an_axis);
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bind_group, &[offset as u32]);
        pass.dispatch_workgroups(workgroups.div_ceil(height) as u32, height as u32, 1);
        // A submission's work is counted in `f32`.
        self.batch.work += work * kernel.scalar().multiply_adds() * self.adapter.work_at_once(Real::F32)
            / self.adapter.work_at_once(kernel.real());
        if self.batch.work >= self.work_a_submission
            || self.batch.params.len() == DISPATCHES_A_SUBMISSION * PARAMS_BYTES
            // The caller's next submission must follow this dispatch.
            || has_shared_buffer
        {
            let longer = self.adapter.work_at_once(Real::F32).min(2.0 * self.work_a_submission);
            self.submit()?;
            self.work_a_submission = longer;
        }
        Ok(())
    }

    /// Queues a write at `offset`, a multiple of 4. It is padded with zeros to such a multiple.
    pub fn write(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        // wgpu runs a write before all the dispatches of its submission.
        if self.batch.encoder.is_some() || self.batch.upload_bytes >= UPLOAD_BYTES_A_SUBMISSION {
            self.submit()?;
        }
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        self.link.commit(|| {
            if !words.is_empty() {
                self.queue.write_buffer(&to.raw, offset as u64, words);
            }
            if !rest.is_empty() {
                let last: [u8; 4] = std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0));
                self.queue.write_buffer(&to.raw, (offset + words.len()) as u64, &last);
            }
        })?;
        // Each write has a staging buffer of its own, which is never tiny.
        self.batch.upload_bytes += bytes.len().max(64 << 10);
        self.link.check()
    }

    /// Submits everything, with a copy from `offset`, a multiple of 4, on its way to `bytes` of `into`.
    pub fn read(
        &mut self,
        from: &Buffer,
        offset: usize,
        into: &mut Reading,
        bytes: Range<usize>,
    ) -> Result<()> {
        let words = bytes.len().next_multiple_of(4);
        let buffer =
            self.create_or_reclaim(STAMP_BYTES + words, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let submission = self.submit_with(|encoder, stamp| {
            encoder.copy_buffer_to_buffer(
                &from.raw,
                offset as u64,
                &buffer,
                STAMP_BYTES as u64,
                words as u64,
            );
            encoder.copy_buffer_to_buffer(stamp, 0, &buffer, 0, STAMP_BYTES as u64);
        })?;
        into.add(Staged { buffer, stamp: self.stamp.count, bytes }, submission)
    }

    pub(super) fn submit(&mut self) -> Result<Submission> {
        self.submit_with(|_, _| {})
    }

    /// `copy` is given the encoder after the stamp, and the stamp's buffer.
    fn submit_with(
        &mut self,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Result<Submission> {
        let Batch { pass, encoder, params, work, upload_bytes } = std::mem::take(&mut self.batch);
        log::debug!("submitting {work} multiply-adds");
        self.work_a_submission = FIRST_SUBMISSION_WORK;
        let index = self.link.commit(|| {
            let mut encoder =
                encoder.unwrap_or_else(|| self.link.device.create_command_encoder(&Default::default()));
            self.stamp.add(
                pass.unwrap_or_else(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime()),
            );
            copy(&mut encoder, &self.stamp.buffer);
            if !params.is_empty() {
                self.queue.write_buffer(&self.params, 0, &params);
            }
            self.queue.submit(Some(encoder.finish()).filter(|_| !Fault::Submission.strikes()))
        })?;
        lock(&self.holders).dropped.drain(..).for_each(|buffer| buffer.destroy());
        let submission = self.in_flight.push(&self.link, index, upload_bytes)?;
        self.link.check().map(|()| submission)
    }
}
