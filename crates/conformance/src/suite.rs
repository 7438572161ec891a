//! Pairs each check with each target that it applies to.

use libtest_mimic::Trial;
use orthant::{DType, Device, cuda};
use rayon::prelude::*;

use crate::target::{Backend, Role, TARGETS, Target, is_required};
use crate::{devices, factor, gemm, kernel_log, memory};

/// What a check runs on.
pub struct On {
    pub device: Device,
    pub target: &'static Target,
}

impl On {
    /// Whether it gets the shorter lists: it is not its backend's default device, or is emulated in software.
    pub fn is_brief(&self) -> bool {
        self.target.role != Role::Default
            || ["llvmpipe", "SwiftShader"].iter().any(|name| self.device.name().contains(name))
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
    /// The default device of one backend.
    Only(Backend),
    /// Like `Defaults`, and only if `ORTHANT_TEST_LARGE` is set.
    Large,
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
            Self::Defaults | Self::Large => target.role == Role::Default,
            Self::Only(backend) => target.role == Role::Default && target.backend == backend,
        }
    }
}

/// A device compiles one kernel at a time, which would be most of the suite's time on a GPU.
fn precompile_cuda() {
    let Some(capability) = cuda::internals::capability() else { return };
    if let Some(compile) = cuda::internals::precompiler(capability) {
        cuda::internals::Kernel::all()
            .into_par_iter()
            .filter(|kernel| kernel.runs_on(capability))
            .for_each(&compile);
    }
}

/// Every test of the suite.
pub fn trials() -> Vec<Trial> {
    kernel_log::install();
    precompile_cuda();
    let modules = [
        memory::CHECKS,
        devices::CHECKS,
        gemm::cases::CHECKS,
        gemm::contract::CHECKS,
        gemm::refusals::CHECKS,
        gemm::split::CHECKS,
        gemm::sweeps::CHECKS,
        factor::cases::CHECKS,
        factor::contract::CHECKS,
        factor::refusals::CHECKS,
        factor::sweeps::CHECKS,
    ];
    let runs_large = std::env::var("ORTHANT_TEST_LARGE").is_ok_and(|value| value == "1");
    let mut trials = Vec::new();
    for target in TARGETS {
        let opened = (target.open)();
        let is_missing = opened.as_ref().is_err_and(|reason| {
            eprintln!("{}: {reason}", target.name);
            matches!(reason, orthant::Error::Unavailable { .. }) && !is_required(target.backend.name())
        });
        for check in modules.into_iter().flatten().filter(|check| check.scope.includes(target)) {
            let (opened, name) = (opened.clone(), check.name.trim_start_matches("orthant_conformance::"));
            let trial = Trial::test(format!("{}::{name}", target.name), move || {
                (check.run)(&On { device: opened?, target });
                Ok(())
            });
            trials.push(trial.with_ignored_flag(is_missing || (check.scope == Scope::Large && !runs_large)));
        }
    }
    trials
}
