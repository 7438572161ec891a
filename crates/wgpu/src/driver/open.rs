//! Finds an adapter and opens it.

use orthant_core::ops::error;

use super::adapter::{Adapter, Class, Features, class};
use super::{Link, Queue, platform};
use crate::Result;

/// Kernels count places in 32 bits.
const LARGEST_BINDING: u64 = 1 << 31;
const SMALLEST_BINDING: u64 = 1024;
/// The widest element that a kernel binds, a quad of `f64`. Buffers are multiples of it.
pub const BUFFER_UNIT: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub index: usize,
    pub hardware_only: bool,
    pub default_limits: bool,
    pub refused: wgpu::Features,
    pub max_binding_size: Option<u64>,
    pub runtime_checks: bool,
    /// lavapipe computes 16×16 matrices, but doesn't list them.
    pub trusts_unlisted_matrices: bool,
}

async fn adapters() -> Vec<wgpu::Adapter> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Vec::new();
    }
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    // Past its budget a driver may page or fail later; this makes the allocation itself fail.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(99);
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = platform::adapters(&instance).await;
    adapters.sort_by_key(class);
    adapters
}

pub async fn open(request: &Request) -> Result<Queue> {
    let Request {
        index,
        hardware_only,
        default_limits,
        refused: _,
        max_binding_size,
        runtime_checks,
        trusts_unlisted_matrices: _,
    } = *request;
    if let Some(bytes) = max_binding_size.filter(|&bytes| bytes < SMALLEST_BINDING) {
        return Err(error::invalid(format_args!(
            "a binding of {bytes} bytes is under the least, {SMALLEST_BINDING}"
        )));
    }
    let unavailable = |reason: String| {
        error::unavailable(if index == 0 { "wgpu".into() } else { format!("wgpu:{index}") }, reason)
    };
    let adapters = adapters().await;
    let adapter = adapters.get(index).ok_or_else(|| match adapters.len() {
        0 => unavailable(platform::NO_ADAPTER.into()),
        count => unavailable(format!("the last adapter is wgpu:{}", count - 1)),
    })?;
    let mut info = adapter.get_info();
    if info.name.is_empty() {
        info.name = "an unnamed adapter".into();
    }
    if hardware_only && class(adapter) == Class::Software {
        return Err(unavailable(format!("{} is a software adapter", info.name)));
    }

    let mut limits = wgpu::Limits::downlevel_defaults().or_worse_values_from(&adapter.limits());
    let allowed = if default_limits {
        wgpu::Limits::defaults().or_worse_values_from(&adapter.limits())
    } else {
        adapter.limits()
    };
    limits.max_storage_buffers_per_shader_stage =
        wgpu::Limits::defaults().max_storage_buffers_per_shader_stage;
    limits.max_compute_invocations_per_workgroup = 256;
    limits.max_compute_workgroup_size_x = 256;
    limits.max_compute_workgroup_storage_size = allowed.max_compute_workgroup_storage_size.max(16 << 10);
    limits.max_buffer_size = allowed.max_buffer_size;
    limits.max_storage_buffer_binding_size =
        allowed.max_storage_buffer_binding_size.min(max_binding_size.unwrap_or(u64::MAX));
    let features = Features::of(adapter, &limits, request);

    let descriptor = wgpu::DeviceDescriptor {
        label: Some("orthant"),
        required_features: features.required(),
        // SAFETY: the only experimental feature is cooperative matrices, whose shape the adapter lists,
        // and whose loads and stores are within workgroup arrays of fixed size.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        required_limits: limits.clone(),
        ..Default::default()
    };
    let (device, queue) = adapter
        .request_device(&descriptor)
        .await
        .map_err(|cause| unavailable(format!("{} can't be opened: {cause}", info.name)))?;
    let largest = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(LARGEST_BINDING - 1);
    let adapter = Adapter {
        name: format!("wgpu ({}, {:?})", info.name, info.backend),
        class: class(adapter),
        features,
        buffer_bytes: largest as usize / BUFFER_UNIT * BUFFER_UNIT,
        workgroups_an_axis: limits.max_compute_workgroups_per_dimension as usize,
        workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        runtime_checks,
    };
    Queue::new(Link::new(device), queue, adapter)
}
