//! The devices that the suite runs on.

use orthant::cpu::InstructionSet;
#[cfg(feature = "cuda")]
use orthant::cuda;
#[cfg(feature = "wgpu")]
use orthant::wgpu;
use orthant::{Device, Result, cpu};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda,
    #[cfg(feature = "wgpu")]
    Wgpu,
}

/// How much of the suite a target is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Its buffers are so small that only small matrices are practical.
    Tiny,
    /// Other options for a backend.
    Variant,
    /// The device that users get by this name.
    Default,
}

#[derive(Debug)]
pub struct Target {
    pub name: &'static str,
    pub backend: Backend,
    pub role: Role,
    pub open: fn() -> Result<Device>,
}

fn cpu_with(set: InstructionSet, threads: usize) -> Result<Device> {
    cpu::Builder::new().instruction_set(set).threads(threads).build()
}

/// For a device with the limits of at most this capability, whose kernel choice assumes this many SMs.
#[cfg(feature = "cuda")]
pub fn cuda_builder_as(capability: u32, sms: usize) -> cuda::Builder {
    use cuda::internals::{with_capability, with_ptx, with_sms};

    // NVRTC 13 knows no card before `sm_75`.
    let uses_ptx = capability >= 75 && std::env::var("ORTHANT_TEST_PTX").is_ok_and(|value| value == "1");
    with_ptx(with_capability(with_sms(cuda::Builder::new(), sms), capability), uses_ptx)
}

#[cfg(feature = "cuda")]
pub fn cuda_as(capability: u32, sms: usize) -> Result<Device> {
    cuda_builder_as(capability, sms).build()
}

const fn target(name: &'static str, backend: Backend, role: Role, open: fn() -> Result<Device>) -> Target {
    Target { name, backend, role, open }
}

pub const TARGETS: &[Target] = &[
    target("cpu", Backend::Cpu, Role::Default, cpu::device),
    target("cpu-portable", Backend::Cpu, Role::Variant, || cpu_with(InstructionSet::Portable, 1)),
    #[cfg(target_arch = "x86_64")]
    target("cpu-avx2", Backend::Cpu, Role::Variant, || cpu_with(InstructionSet::Avx2, 3)),
    #[cfg(target_arch = "x86_64")]
    target("cpu-avx512", Backend::Cpu, Role::Variant, || cpu_with(InstructionSet::Avx512, 5)),
    #[cfg(feature = "wgpu")]
    target("wgpu", Backend::Wgpu, Role::Default, wgpu::device),
    #[cfg(feature = "wgpu")]
    target("wgpu-minimal", Backend::Wgpu, Role::Variant, || {
        let builder = wgpu::Builder::new().default_limits().no_optional_features().runtime_checks();
        wgpu::internals::with_sms(builder, 64).build()
    }),
    #[cfg(feature = "wgpu")]
    target("wgpu-4100-bytes", Backend::Wgpu, Role::Tiny, || {
        wgpu::Builder::new().max_binding_size(4100).build()
    }),
    #[cfg(feature = "cuda")]
    target("cuda", Backend::Cuda, Role::Default, cuda::device),
    #[cfg(feature = "cuda")]
    target("cuda-as-sm_89", Backend::Cuda, Role::Variant, || cuda_as(89, 58)),
    #[cfg(feature = "cuda")]
    target("cuda-as-sm_80", Backend::Cuda, Role::Variant, || cuda_as(80, 108)),
    #[cfg(feature = "cuda")]
    target("cuda-as-sm_75", Backend::Cuda, Role::Variant, || cuda_as(75, 40)),
];

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            #[cfg(feature = "cuda")]
            Self::Cuda => "cuda",
            #[cfg(feature = "wgpu")]
            Self::Wgpu => "wgpu",
        }
    }

    /// A new device whose kernel choice, on a GPU, assumes this many SMs.
    #[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(unused_variables))]
    pub fn open_with_sms(self, sms: usize) -> Device {
        match self {
            Self::Cpu => cpu::Builder::new().build(),
            #[cfg(feature = "cuda")]
            Self::Cuda => cuda::internals::with_sms(cuda::Builder::new(), sms).build(),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => wgpu::internals::with_sms(wgpu::Builder::new(), sms).build(),
        }
        .unwrap()
    }
}

/// Whether `ORTHANT_TEST_REQUIRE` names this backend, so that its absence is a failure.
#[cfg(not(target_family = "wasm"))]
pub fn is_required(backend: &str) -> bool {
    std::env::var("ORTHANT_TEST_REQUIRE").is_ok_and(|list| list.split(',').any(|name| name == backend))
}
