//! What the backend knows of an adapter.

use super::Request;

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
    /// Subgroups that are all of one width, so that threads can be numbered by them.
    pub subgroups: bool,
    /// Products of 16×16 `f16` matrices, with sums in `f32`, by subgroups of at most 32.
    pub cooperative_matrices: bool,
}

impl Features {
    pub(super) fn of(adapter: &wgpu::Adapter, limits: &wgpu::Limits, request: &Request) -> Self {
        let (info, has) =
            (adapter.get_info(), |features| (adapter.features() - request.refused).contains(features));
        // Browsers want another spelling than naga does, and not all of them number their subgroups.
        let subgroups = has(wgpu::Features::SUBGROUP)
            && info.backend != wgpu::Backend::BrowserWebGpu
            && info.subgroup_min_size == info.subgroup_max_size;
        let lists_shape = adapter.cooperative_matrix_properties().iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [16; 3]
                && (shape.ab_type, shape.cr_type)
                    == (wgpu::CooperativeScalarType::F16, wgpu::CooperativeScalarType::F32)
        });
        Self {
            f64: has(wgpu::Features::SHADER_F64),
            subgroups,
            // Only SPIR-V loads a matrix from an array of vectors.
            cooperative_matrices: has(COOPERATIVE_MATRICES)
                && info.backend == wgpu::Backend::Vulkan
                && subgroups
                && info.subgroup_max_size <= 32
                && limits.max_compute_workgroup_storage_size as usize >= COOPERATIVE_BYTES
                && (lists_shape || request.trusts_unlisted_matrices),
        }
    }

    pub(super) fn required(self) -> wgpu::Features {
        let all = [
            (self.f64, wgpu::Features::SHADER_F64),
            (self.subgroups, wgpu::Features::SUBGROUP),
            (self.cooperative_matrices, COOPERATIVE_MATRICES),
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
    /// The most multiply-adds in a dispatch, and about the most in a submission: a fraction of a
    /// second, so that no watchdog fires.
    pub fn work_at_once(&self) -> f64 {
        if self.class == Class::Discrete { 1.5e11 } else { 2e10 }
    }

    #[cfg(feature = "internals")]
    pub fn runs(&self, kernel: orthant_shaders::Kernel) -> bool {
        let Features { f64, subgroups, cooperative_matrices } = self.features;
        (f64 || !kernel.needs_f64())
            && (subgroups || !kernel.needs_subgroups())
            && (cooperative_matrices || !kernel.needs_cooperative_matrices())
            && kernel.workgroup_bytes() <= self.workgroup_bytes
    }
}

pub(super) fn class(adapter: &wgpu::Adapter) -> Class {
    match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => Class::Discrete,
        wgpu::DeviceType::Cpu => Class::Software,
        wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => {
            Class::Integrated
        }
    }
}
