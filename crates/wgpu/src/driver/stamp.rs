//! Proof that each submission ran to its end.
//!
//! Metal can abort one, as after a timeout, and wgpu doesn't notice. So the last dispatch of each submission adds 1
//! to a word on the device, and every read fetches that word too.

use std::ops::Range;

use super::Link;
use crate::Result;

/// What a read adds to its buffer.
pub const STAMP_BYTES: usize = 4;

const SOURCE: &str = "@group(0) @binding(0) var<storage, read_write> stamp: u32;
@compute @workgroup_size(1) fn main() { stamp += 1u; }";

#[derive(Debug)]
pub struct Stamp {
    pub buffer: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    /// What the word will hold after all the work so far.
    pub count: u32,
}

impl Stamp {
    /// `buffer` is storage that holds zeros, and can be copied from.
    pub fn new(link: &Link, buffer: wgpu::Buffer) -> Result<Self> {
        link.commit(|| {
            let source = wgpu::ShaderSource::Wgsl(SOURCE.into());
            let pipeline = link.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some("Stamp"),
                layout: None,
                module: &link
                    .device
                    .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let bind_group = link.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
            });
            Self { buffer, pipeline, bind_group, count: 0 }
        })
    }

    /// Ends `pass`. Metal runs a pass's dispatches one after another, so this one follows all the work.
    pub fn add(&mut self, mut pass: wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.count = self.count.wrapping_add(1);
    }
}

/// One piece of a read, in a buffer that holds the stamp and then the values.
#[derive(Debug)]
pub struct Staged {
    pub buffer: wgpu::Buffer,
    /// What the stamp must be.
    pub stamp: u32,
    /// Where the values belong.
    pub bytes: Range<usize>,
}

impl Staged {
    /// The buffer must be mapped. A wrong stamp ends the device.
    pub fn copy_into(&self, link: &Link, all: &mut [u8]) -> Result<()> {
        let mapped = self.buffer.get_mapped_range(..).map_err(|cause| link.fail(cause))?;
        let (stamp, values) = mapped.split_at(STAMP_BYTES);
        if stamp != self.stamp.to_le_bytes() {
            return Err(link.fail("the system aborted some of its work, perhaps after a timeout"));
        }
        all[self.bytes.clone()].copy_from_slice(&values[..self.bytes.len()]);
        link.check()
    }
}
