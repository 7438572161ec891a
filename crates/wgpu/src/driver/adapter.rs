//! What the backend knows of an adapter.

use orthant_core::backend::Real;

use super::{Request, platform};

/// Kernels count places in 32 bits.
const LARGEST_BINDING: u64 = 1 << 31;
pub(super) const SMALLEST_BINDING: u64 = 1024;
/// The widest element that a kernel binds, a quad of `f64`. Our buffers are multiples of it.
pub const BUFFER_UNIT: usize = 32;

const COOPERATIVE_MATRICES: wgpu::Features =
    wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(wgpu::Features::SHADER_F16);
const COOPERATIVE_BYTES: usize = 32 << 10;

/// Kinds of adapter, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Discrete,
    /// Also any that a browser doesn't call software, since it says no more.
    Integrated,
    Software,
}

/// The optional features that kernels may use.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub f64: bool,
    /// Subgroups, of any width.
    pub subgroups: bool,
    /// Products of 16×16 `f16` matrices, with sums in `f32`, by subgroups of one width, at most 32.
    pub cooperative_matrices: bool,
    /// The same of 8×8 `f32` matrices.
    pub small_matrices: bool,
}

/// With cooperative matrices, wgpu's SPIR-V leaves out flags without which a driver may ignore barriers. These are
/// the drivers on which the suite has passed.
fn keeps_barriers(info: &wgpu::AdapterInfo) -> bool {
    ["NVIDIA", "llvmpipe"].contains(&info.driver.as_str())
}

impl Features {
    pub(super) fn of(
        info: &wgpu::AdapterInfo,
        offered: wgpu::Features,
        shapes: &[wgpu::CooperativeMatrixProperties],
        limits: &wgpu::Limits,
        request: &Request,
    ) -> Self {
        let has = |features| (offered - request.refused).contains(features);
        let subgroups = has(wgpu::Features::SUBGROUP) && platform::numbers_subgroups();
        let lists = |edge: u32, inputs: wgpu::CooperativeScalarType| {
            shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [edge; 3]
                    && (shape.ab_type, shape.cr_type) == (inputs, wgpu::CooperativeScalarType::F32)
            })
        };
        // Metal reports a range for every GPU, but Apple's own have 32.
        let has_one_narrow_width = match info.backend {
            wgpu::Backend::Metal => info.name.starts_with("Apple"),
            _ => info.subgroup_min_size == info.subgroup_max_size && info.subgroup_max_size <= 32,
        };
        Self {
            f64: has(wgpu::Features::SHADER_F64),
            subgroups,
            // Only SPIR-V loads a matrix from an array of vectors.
            cooperative_matrices: has(COOPERATIVE_MATRICES)
                && info.backend == wgpu::Backend::Vulkan
                && subgroups
                && has_one_narrow_width
                && limits.max_compute_workgroup_storage_size as usize >= COOPERATIVE_BYTES
                && (lists(16, wgpu::CooperativeScalarType::F16) || request.trusts_unlisted_matrices)
                && (keeps_barriers(info) || request.trusts_barriers),
            // They have run on no real GPU.
            small_matrices: has(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
                && subgroups
                && has_one_narrow_width
                && request.trusts_barriers
                && (lists(8, wgpu::CooperativeScalarType::F32) || request.trusts_unlisted_matrices),
        }
    }

    pub(super) fn required(self) -> wgpu::Features {
        let all = [
            (self.f64, wgpu::Features::SHADER_F64),
            (self.subgroups, wgpu::Features::SUBGROUP),
            (self.cooperative_matrices, COOPERATIVE_MATRICES),
            (self.small_matrices, wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
        ];
        all.into_iter()
            .filter(|(is_used, _)| *is_used)
            .fold(wgpu::Features::empty(), |all, (_, more)| all | more)
    }
}

/// What the rest of the backend knows of the open device.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub name: String,
    pub class: Class,
    pub features: Features,
    /// The largest buffer that can be bound whole: a multiple of `BUFFER_UNIT`.
    pub buffer_bytes: usize,
    pub workgroups_an_axis: usize,
    pub workgroup_bytes: usize,
    pub runtime_checks: bool,
}

impl Adapter {
    pub(super) fn new(
        info: &wgpu::AdapterInfo,
        features: Features,
        limits: &wgpu::Limits,
        runtime_checks: bool,
    ) -> Self {
        let largest =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(LARGEST_BINDING - 1);
        Self {
            name: format!("wgpu ({})", hardware(info)),
            class: class(info),
            features,
            buffer_bytes: largest as usize / BUFFER_UNIT * BUFFER_UNIT,
            workgroups_an_axis: limits.max_compute_workgroups_per_dimension as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            runtime_checks,
        }
    }

    /// The most multiply-adds in a dispatch, and about the most in a submission: a fraction of a
    /// second, so that no watchdog fires.
    pub fn work_at_once(&self, real: Real) -> f64 {
        // Most GPUs have a small fraction of their speed in `f64`.
        let slowness = if real == Real::F64 { 16.0 } else { 1.0 };
        (if self.class == Class::Discrete { 1.5e11 } else { 2e10 }) / slowness
    }

    #[cfg(feature = "internals")]
    pub fn runs(&self, kernel: orthant_shaders::Kernel) -> bool {
        let Features { f64, subgroups, cooperative_matrices, small_matrices } = self.features;
        (f64 || !kernel.needs_f64())
            && (subgroups || !kernel.needs_subgroups())
            && (cooperative_matrices || !kernel.needs_cooperative_matrices())
            && (small_matrices || !kernel.needs_small_matrices())
            && kernel.workgroup_bytes() <= self.workgroup_bytes
    }
}

/// Names the first limit that is too low for the kernels.
pub(super) fn check_limits(limits: &wgpu::Limits) -> Result<(), String> {
    macro_rules! least {
        ($($name:ident: $least:expr),+ $(,)?) => { [$((stringify!($name), limits.$name.into(), $least)),+] };
    }
    let needed: [(&str, u64, u64); _] = least! {
        max_bind_groups: 1,
        max_buffer_size: 32 << 10,
        max_compute_invocations_per_workgroup: 256,
        max_compute_workgroup_size_x: 256,
        max_compute_workgroup_storage_size: 16 << 10,
        max_compute_workgroups_per_dimension: 65535,
        max_dynamic_uniform_buffers_per_pipeline_layout: 1,
        max_storage_buffer_binding_size: SMALLEST_BINDING,
        max_storage_buffers_per_shader_stage: 8,
        max_uniform_buffer_binding_size: 768,
    };
    match needed.into_iter().find(|(_, has, needs)| has < needs) {
        Some((name, has, needs)) => Err(format!("its {name} is {has}, but must be at least {needs}")),
        None => Ok(()),
    }
}

pub(super) fn hardware(info: &wgpu::AdapterInfo) -> String {
    format!("{}, {:?}", if info.name.is_empty() { "an unnamed adapter" } else { &info.name }, info.backend)
}

pub(super) fn class(info: &wgpu::AdapterInfo) -> Class {
    match info.device_type {
        wgpu::DeviceType::DiscreteGpu => Class::Discrete,
        wgpu::DeviceType::Cpu => Class::Software,
        wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => {
            Class::Integrated
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_of_widths_gets_subgroups_but_no_cooperative_matrices() {
        let mut info = wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, wgpu::Backend::Vulkan);
        (info.subgroup_min_size, info.subgroup_max_size) = (8, 32);
        let limits = wgpu::Limits { max_compute_workgroup_storage_size: 48 << 10, ..Default::default() };
        let request = Request { trusts_barriers: true, trusts_unlisted_matrices: true, ..Request::default() };
        let features = Features::of(&info, wgpu::Features::all(), &[], &limits, &request);
        assert!(features.subgroups && !features.cooperative_matrices);
    }

    #[test]
    fn on_metal_small_matrices_need_apples_gpu_and_the_callers_word() {
        let uses_them = |name: &str, trusts_barriers| {
            let mut info = wgpu::AdapterInfo::new(wgpu::DeviceType::IntegratedGpu, wgpu::Backend::Metal);
            (info.name, info.subgroup_min_size, info.subgroup_max_size) = (name.into(), 4, 64);
            let request = Request { trusts_barriers, trusts_unlisted_matrices: true, ..Request::default() };
            Features::of(&info, wgpu::Features::all(), &[], &Default::default(), &request).small_matrices
        };
        assert!(
            uses_them("Apple M2", true) && !uses_them("Apple M2", false) && !uses_them("AMD Radeon", true)
        );
    }

    #[test]
    fn cooperative_matrices_need_a_tested_driver_or_the_callers_word() {
        let uses_them = |driver: &str, trusts_barriers| {
            let mut info = wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, wgpu::Backend::Vulkan);
            (info.driver, info.subgroup_min_size, info.subgroup_max_size) = (driver.into(), 32, 32);
            let limits = wgpu::Limits { max_compute_workgroup_storage_size: 48 << 10, ..Default::default() };
            let request = Request { trusts_barriers, trusts_unlisted_matrices: true, ..Request::default() };
            Features::of(&info, wgpu::Features::all(), &[], &limits, &request).cooperative_matrices
        };
        assert!(uses_them("NVIDIA", false) && !uses_them("NVK", false) && uses_them("NVK", true));
    }
}
