//! The caller's own device, and buffers that both sides use.

use std::sync::atomic::Ordering;

use orthant_core::runtime::error;

use super::adapter::{Adapter, Features, check_limits};
use super::{Buffer, Link, Queue, Request};
use crate::Result;

impl Queue {
    /// Works on the caller's device, within the limits and features that it was opened with.
    pub fn borrow(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let (info, limits) = (device.adapter_info(), device.limits());
        let unavailable = |reason: String| error::unavailable("wgpu", reason);
        if !wgpu::Backends::PRIMARY.contains(info.backend.into()) {
            return Err(unavailable(format!(
                "the device is on {:?}, and not Vulkan, Metal, Direct3D 12 or WebGPU",
                info.backend
            )));
        }
        check_limits(&limits).map_err(unavailable)?;
        // Only an adapter lists the shapes of its cooperative matrices.
        let features = Features::of(&info, device.features(), &[], &limits, &Request::default());
        Self::new(Link::borrow(device.clone()), queue.clone(), Adapter::new(&info, features, &limits, false))
    }

    /// The caller's buffer, which must hold `bytes`.
    pub fn wrap(&self, raw: &wgpu::Buffer, bytes: usize) -> Result<Buffer> {
        let (size, most) = (raw.size(), self.adapter().buffer_bytes);
        let fault = if !self.link().is_borrowed() {
            "the device was not made from the caller's own".into()
        } else if !raw.usage().contains(wgpu::BufferUsages::STORAGE) {
            format!("the buffer's usage is {:?}, but must have STORAGE", raw.usage())
        } else if size < bytes as u64 {
            format!("the shape takes {bytes} bytes, but the buffer has {size}")
        } else if size > most as u64 || size % 4 != 0 {
            format!(
                "the buffer has {size} bytes, but must have a multiple of 4, and at most one binding's {most}"
            )
        } else {
            return Ok(self.holding(raw.clone(), true));
        };
        Err(error::invalid(fault))
    }

    /// Hands `buffer` to the caller, with all the work on it submitted.
    pub fn share(&mut self, buffer: &Buffer) -> Result<wgpu::Buffer> {
        if !self.link().is_borrowed() {
            return Err(error::invalid("the matrix's device was not made from the caller's own"));
        }
        if !buffer.is_shared.swap(true, Ordering::Relaxed) {
            self.submit()?;
        }
        Ok(buffer.raw.clone())
    }
}
