//! Finds an adapter and opens it.

use orthant_core::runtime::error;

use super::adapter::{Adapter, Class, Features, SMALLEST_BINDING, check_limits, class, hardware};
use super::{Link, Queue, platform};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub index: usize,
    pub hardware_only: bool,
    pub default_limits: bool,
    pub refused: wgpu::Features,
    pub max_binding_size: Option<u64>,
    pub runtime_checks: bool,
    /// Whether to use cooperative matrices on a driver that was never tested.
    pub trusts_barriers: bool,
    /// lavapipe computes matrices of any shape and type, but lists few.
    pub trusts_unlisted_matrices: bool,
    /// Set by tests: the least and the greatest width of subgroups, in place of the adapter's own.
    pub reported_widths: Option<[u32; 2]>,
}

async fn adapters() -> Vec<wgpu::Adapter> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Vec::new();
    }
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    // Left to itself, wgpu falls back on FXC, which is unmaintained and for which no shader was checked.
    descriptor.backend_options.dx12.shader_compiler = wgpu::Dx12Compiler::default_dynamic_dxc();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = platform::adapters(&instance).await;
    adapters.sort_by_key(|adapter| class(&adapter.get_info()));
    adapters
}

fn unavailable(index: usize, reason: impl std::fmt::Display) -> Error {
    error::unavailable(if index == 0 { "wgpu".into() } else { format!("wgpu:{index}") }, reason)
}

fn describe(index: usize, adapter: &wgpu::Adapter) -> Result<String> {
    let name = hardware(&adapter.get_info());
    check_limits(&adapter.limits()).map_err(|reason| unavailable(index, format_args!("{name}: {reason}")))?;
    Ok(name)
}

/// The name of each adapter, or why it can't be opened. There is at least one entry.
pub async fn list() -> Vec<Result<String>> {
    let all: Vec<_> = (0..).zip(&adapters().await).map(|(index, adapter)| describe(index, adapter)).collect();
    if all.is_empty() { vec![Err(unavailable(0, platform::NO_ADAPTER))] } else { all }
}

pub async fn open(request: &Request) -> Result<Queue> {
    let Request {
        index,
        hardware_only,
        default_limits,
        refused: _,
        max_binding_size,
        runtime_checks,
        trusts_barriers: _,
        trusts_unlisted_matrices: _,
        reported_widths,
    } = *request;
    if let Some(bytes) = max_binding_size.filter(|&bytes| bytes < SMALLEST_BINDING) {
        return Err(error::invalid(format_args!(
            "a binding of {bytes} bytes is under the least, {SMALLEST_BINDING}"
        )));
    }
    let unavailable = |reason: String| unavailable(index, reason);
    let adapters = adapters().await;
    let adapter = adapters.get(index).ok_or_else(|| match adapters.len() {
        0 => unavailable(platform::NO_ADAPTER.into()),
        count => unavailable(format!("the last adapter is wgpu:{}", count - 1)),
    })?;
    let (name, mut info) = (describe(index, adapter)?, adapter.get_info());
    if let Some(widths) = reported_widths {
        [info.subgroup_min_size, info.subgroup_max_size] = widths;
    }
    if hardware_only && class(&info) == Class::Software {
        return Err(unavailable(format!("{name} is a software adapter")));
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
    let features =
        Features::of(&info, adapter.features(), &adapter.cooperative_matrix_properties(), &limits, request);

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
        .map_err(|cause| unavailable(format!("{name} can't be opened: {cause}")))?;
    Queue::new(Link::new(device), queue, Adapter::new(&info, features, &limits, runtime_checks))
}
