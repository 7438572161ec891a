//! Records dispatches into one pass, and submits them in pieces of bounded work.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;

use orthant_core::ops::error;
use orthant_shaders::{Bindings, Kernel};
use wgpu::BufferUsages;

use super::open::{Adapter, BUFFER_UNIT};
use super::pipelines::Pipelines;
use super::{Link, Readback, Submission};
use crate::Result;

/// The room for one dispatch's parameters, which is also the coarsest alignment that WebGPU allows.
const PARAMS_BYTES: usize = 256;
const DISPATCHES_A_SUBMISSION: usize = 64;
/// Multiply-adds after which the GPU should get started, and which no watchdog minds.
const WORK_A_SUBMISSION: f64 = 2e9;
const SUBMISSIONS_IN_FLIGHT: usize = 64;
const UPLOAD_BYTES_A_SUBMISSION: usize = 16 << 20;
const UPLOAD_BYTES_IN_FLIGHT: usize = 96 << 20;
const MOST_BINDINGS: usize = 8;

/// Storage that kernels can bind whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Buffer(wgpu::Buffer);

/// Work that is not yet submitted.
#[derive(Debug, Default)]
struct Batch {
    // The pass is declared first, so that it ends before its encoder is dropped.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    params: Vec<u8>,
    /// They hold their buffers alive, so they are kept no longer than the batch.
    bind_groups: HashMap<(Bindings, [Option<Buffer>; MOST_BINDINGS]), wgpu::BindGroup>,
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
    batch: Batch,
    /// Each with the bytes that it uploads.
    in_flight: VecDeque<(Submission, usize)>,
}

fn create(link: &Link, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
    let size = bytes.max(1).next_multiple_of(BUFFER_UNIT) as u64;
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    let buffer = link.attempt(|device| device.create_buffer(&descriptor));
    link.check()?;
    buffer.map_err(|fault| match fault {
        wgpu::Error::OutOfMemory { .. } => {
            error::out_of_memory(format_args!("a buffer of {bytes} bytes on the device"))
        }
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
            batch: Batch::default(),
            in_flight: VecDeque::new(),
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
        self.create_or_reclaim(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
            .map(Buffer)
    }

    fn create_or_reclaim(&mut self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        create(&self.link, bytes, usage).or_else(|_| {
            // Dropped matrices keep their memory until the work that uses them is done.
            let submission = self.submit()?;
            self.link.wait(&submission)?;
            create(&self.link, bytes, usage)
        })
    }

    /// Compiles `kernel` now, so that a later dispatch of it can't fail for that.
    pub fn prepare(&mut self, kernel: Kernel) -> Result<()> {
        self.pipelines.get(&self.link, kernel).map(drop)
    }

    /// Queues `workgroups` of `kernel`, which do about `work` multiply-adds. The grid may have a few
    /// more. `buffers` follow the kernel's bindings.
    pub fn dispatch(
        &mut self,
        kernel: Kernel,
        params: &[u8],
        buffers: &[Option<&Buffer>],
        workgroups: usize,
        work: f64,
    ) -> Result<()> {
        let pipeline = self.pipelines.get(&self.link, kernel)?;
        let key = (kernel.bindings(), std::array::from_fn(|i| buffers.get(i).copied().flatten().cloned()));
        let Batch { pass, encoder, params: all_params, bind_groups, .. } = &mut self.batch;
        let bind_group = bind_groups.entry(key).or_insert_with(|| {
            let params = wgpu::BufferBinding {
                buffer: &self.params,
                offset: 0,
                size: wgpu::BufferSize::new(PARAMS_BYTES as u64),
            };
            let storage = buffers
                .iter()
                .zip(&self.unused)
                .map(|(buffer, unused)| buffer.map_or(unused, |buffer| &buffer.0).as_entire_binding());
            let entries: Vec<_> = (0..)
                .zip([wgpu::BindingResource::Buffer(params)].into_iter().chain(storage))
                .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                .collect();
            let layout = self.pipelines.layout(&self.link, kernel.bindings());
            self.link.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries: &entries,
            })
        });
        let encoder =
            encoder.get_or_insert_with(|| self.link.device.create_command_encoder(&Default::default()));
        let pass =
            pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
        let offset = all_params.len();
        assert!(params.len() <= PARAMS_BYTES);
        all_params.extend_from_slice(params);
        all_params.resize(offset + PARAMS_BYTES, 0);
        let height = workgroups.div_ceil(self.adapter.workgroups_an_axis);
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &*bind_group, &[offset as u32]);
        pass.dispatch_workgroups(workgroups.div_ceil(height) as u32, height as u32, 1);
        self.batch.work += work;
        if self.batch.work >= WORK_A_SUBMISSION
            || self.batch.params.len() == DISPATCHES_A_SUBMISSION * PARAMS_BYTES
        {
            self.submit()?;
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
        if !words.is_empty() {
            self.queue.write_buffer(&to.0, offset as u64, words);
        }
        if !rest.is_empty() {
            let last: [u8; 4] = std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0));
            self.queue.write_buffer(&to.0, (offset + words.len()) as u64, &last);
        }
        // Each write has a staging buffer of its own, which is never tiny.
        self.batch.upload_bytes += bytes.len().max(64 << 10);
        self.link.check()
    }

    /// Submits everything, with a copy of `bytes` from `offset`, a multiple of 4, on its way to the host.
    pub fn read(&mut self, from: &Buffer, offset: usize, bytes: usize) -> Result<Readback> {
        let buffer = self.create_or_reclaim(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        self.batch.pass = None;
        let encoder = self
            .batch
            .encoder
            .get_or_insert_with(|| self.link.device.create_command_encoder(&Default::default()));
        encoder.copy_buffer_to_buffer(&from.0, offset as u64, &buffer, 0, bytes.next_multiple_of(4) as u64);
        let filled_by = self.submit()?;
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
        Ok(Readback { buffer, filled_by, mapped })
    }

    /// Submits what is queued. It blocks only while too much is in flight.
    pub fn submit(&mut self) -> Result<Submission> {
        let Batch { pass, encoder, params, bind_groups: _, work: _, upload_bytes } =
            std::mem::take(&mut self.batch);
        drop(pass);
        if !params.is_empty() {
            self.queue.write_buffer(&self.params, 0, &params);
        }
        let index = self.queue.submit(encoder.map(wgpu::CommandEncoder::finish));
        let submission = Submission(index.ok_or_else(|| self.link.fail("the queue refused a submission"))?);
        self.in_flight.push_back((submission.clone(), upload_bytes));
        while self.in_flight.len() > SUBMISSIONS_IN_FLIGHT
            || self.in_flight.iter().map(|(_, bytes)| bytes).sum::<usize>() > UPLOAD_BYTES_IN_FLIGHT
        {
            self.in_flight.pop_front().map_or(Ok(()), |(oldest, _)| self.link.wait(&oldest))?;
        }
        self.link.check().map(|()| submission)
    }
}
