//! Pairs each check with each target that it applies to.

use orthant::{DType, Device};

use crate::target::{Backend, Role, TARGETS, Target};
use crate::{
    arguments, complex, devices, expr, factor, faults, gemm, layers, logging, memory, printing, quant,
    spectral,
};

/// What a check runs on.
pub struct On {
    pub device: Device,
    pub target: &'static Target,
}

impl On {
    /// Whether it gets the shorter lists: it is not its backend's default device, or is emulated in software.
    pub fn is_brief(&self) -> bool {
        self.target.role != Role::Default || self.is_crawling() || self.is_software()
    }

    /// Whether it is a WebGPU adapter that runs on the CPU.
    pub fn is_software(&self) -> bool {
        ["llvmpipe", "SwiftShader"].iter().any(|name| self.device.name().contains(name))
    }

    /// Whether it gets the shortest lists: it is SwiftShader, a browser's adapter or an emulated processor.
    pub fn is_crawling(&self) -> bool {
        self.device.name().contains("SwiftShader")
            || (cfg!(target_family = "wasm") && self.target.backend != Backend::Cpu)
            || std::env::var_os("ORTHANT_TEST_BRIEF").is_some()
    }

    /// Every `n`th of `all` if it is crawling, or else all.
    pub fn thinned<T>(&self, n: usize, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().step_by(if self.is_crawling() { n } else { 1 })
    }

    /// The dtypes that the device can store.
    pub fn dtypes(&self) -> Vec<DType> {
        [DType::F32, DType::F16, DType::Bf16, DType::F64]
            .into_iter()
            .filter(|&dtype| self.device.supports(dtype))
            .collect()
    }
}

/// The targets that a check is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    All,
    /// All but the one with tiny buffers.
    Roomy,
    /// Each backend's default device.
    Defaults,
    /// The same, where there are threads.
    Threads,
    /// Those of them that are not the CPU.
    Gpus,
    /// Like `Defaults`, in a process of its own, and not under an emulator.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Alone,
    /// The default device of one backend.
    Only(Backend),
    /// Like `Defaults`, and only if `ORTHANT_TEST_LARGE` is set.
    Large,
    /// Both of those.
    #[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code))]
    LargeOnly(Backend),
}

pub struct Check {
    pub name: &'static str,
    pub scope: Scope,
    pub run: fn(&On),
}

/// Declares a module's `CHECKS`.
macro_rules! checks {
    ($($scope:expr => [$($check:ident),+ $(,)?]),+ $(,)?) => {
        pub const CHECKS: &[$crate::suite::Check] = &[$($(
            $crate::suite::Check { name: concat!(module_path!(), "::", stringify!($check)), scope: $scope, run: $check }
        ),+),+];
    };
}
pub(crate) use checks;

impl Scope {
    fn includes(self, target: &Target) -> bool {
        match self {
            Self::All => true,
            Self::Roomy => target.role > Role::Tiny,
            Self::Defaults | Self::Threads | Self::Alone | Self::Large => target.role == Role::Default,
            Self::Gpus => Self::Threads.includes(target) && target.backend != Backend::Cpu,
            Self::Only(backend) | Self::LargeOnly(backend) => {
                target.role == Role::Default && target.backend == backend
            }
        }
    }

    pub fn is_large(self) -> bool {
        matches!(self, Self::Large | Self::LargeOnly(_))
    }
}

/// A check on a target.
#[derive(Clone, Copy)]
pub struct Case {
    pub target: &'static Target,
    pub check: &'static Check,
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}::{}", self.target.name, self.check.name.trim_start_matches("orthant_conformance::"))
    }
}

const MODULES: &[&[Check]] = &[
    #[cfg(target_family = "wasm")]
    crate::browser::CHECKS,
    memory::CHECKS,
    devices::CHECKS,
    printing::CHECKS,
    logging::CHECKS,
    arguments::calls::CHECKS,
    arguments::solves::CHECKS,
    faults::CHECKS,
    #[cfg(target_os = "linux")]
    crate::endurance::CHECKS,
    gemm::cases::CHECKS,
    gemm::contract::CHECKS,
    gemm::refusals::CHECKS,
    gemm::select::CHECKS,
    gemm::split::CHECKS,
    gemm::sweeps::CHECKS,
    quant::encoding::CHECKS,
    quant::products::CHECKS,
    expr::contract::CHECKS,
    expr::functions::CHECKS,
    expr::gathers::CHECKS,
    expr::maps::CHECKS,
    expr::reductions::CHECKS,
    factor::cases::CHECKS,
    factor::conditioning::CHECKS,
    factor::contract::CHECKS,
    factor::mixed::CHECKS,
    factor::rcond::CHECKS,
    factor::refusals::CHECKS,
    factor::sweeps::CHECKS,
    factor::symmetry::CHECKS,
    complex::elements::CHECKS,
    complex::factors::CHECKS,
    complex::products::CHECKS,
    complex::spectral::CHECKS,
    layers::attention::CHECKS,
    layers::rows::CHECKS,
    spectral::cases::CHECKS,
    spectral::least_squares::CHECKS,
    spectral::sweeps::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::ampere::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::cuda::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::hopper::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::ozaki::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::pipelined::CHECKS,
    #[cfg(feature = "cuda")]
    crate::kernels::unaligned::CHECKS,
    #[cfg(feature = "cuda")]
    crate::interop::cuda::CHECKS,
    #[cfg(feature = "cuda")]
    crate::interop::cudarc_slices::CHECKS,
    #[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
    crate::interop::webgpu::CHECKS,
    #[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
    crate::kernels::wgsl::CHECKS,
    #[cfg(feature = "wgpu")]
    crate::webgpu::CHECKS,
];

/// The whole suite.
pub fn cases() -> impl Iterator<Item = Case> {
    // A browser's device has the default limits already, and compiles its kernels slowly.
    TARGETS
        .iter()
        .filter(|target| cfg!(not(target_family = "wasm")) || target.role == Role::Default)
        .flat_map(|target| {
            let checks = MODULES.iter().copied().flatten().filter(|check| check.scope.includes(target));
            checks.map(move |check| Case { target, check })
        })
}
