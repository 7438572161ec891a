//! What the processor has: instruction sets and cache.

use std::sync::OnceLock;

/// A family of CPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// Plain Rust, which runs anywhere.
    Portable,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// x86-64 with AVX-512 F, DQ, BW and VL.
    Avx512,
    /// 64-bit Arm.
    Neon,
    /// WebAssembly's 128-bit vectors.
    Simd128,
}

/// An instruction set that this processor has. Holding one is the licence to run its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Isa(InstructionSet);

impl Isa {
    pub fn detect(set: InstructionSet) -> Option<Self> {
        macro_rules! x86 {
            ($($feature:tt),+) => {{
                #[cfg(target_arch = "x86_64")]
                let present = $(is_x86_feature_detected!($feature))&&+;
                #[cfg(not(target_arch = "x86_64"))]
                let present = false;
                present
            }};
        }
        let present = match set {
            InstructionSet::Portable => true,
            InstructionSet::Neon => cfg!(all(target_arch = "aarch64", target_feature = "neon")),
            // An engine without them refuses the whole module.
            InstructionSet::Simd128 => cfg!(target_arch = "wasm32"),
            InstructionSet::Avx2 => x86!("avx2", "fma", "f16c"),
            InstructionSet::Avx512 => {
                x86!("avx2", "fma", "f16c", "avx512f", "avx512dq", "avx512bw", "avx512vl")
            }
        };
        present.then_some(Self(set))
    }

    pub fn best() -> Self {
        [InstructionSet::Avx512, InstructionSet::Avx2, InstructionSet::Neon, InstructionSet::Simd128]
            .into_iter()
            .find_map(Self::detect)
            .unwrap_or(Self(InstructionSet::Portable))
    }

    /// Whether AVX-512 has its dot product instructions.
    #[cfg(target_arch = "x86_64")]
    pub fn has_vnni(self) -> bool {
        is_x86_feature_detected!("avx512vnni")
    }

    /// Whether NEON has its dot product instructions.
    #[cfg(target_arch = "aarch64")]
    pub fn has_sdot(self) -> bool {
        std::arch::is_aarch64_feature_detected!("dotprod")
    }

    /// Whether this is NEON, with those and its products of 2×8 bytes.
    #[cfg(target_arch = "aarch64")]
    pub fn has_i8mm(self) -> bool {
        self.0 == InstructionSet::Neon && self.has_sdot() && std::arch::is_aarch64_feature_detected!("i8mm")
    }

    pub fn set(self) -> InstructionSet {
        self.0
    }
}

/// Whether some cores are much slower than others.
pub fn has_slow_cores() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    *FOUND.get_or_init(reports_slow_cores)
}

#[cfg(target_arch = "x86_64")]
fn reports_slow_cores() -> bool {
    const HYBRID: u32 = 1 << 15;
    raw_cpuid::CpuId::new().get_extended_feature_info().is_some() && raw_cpuid::cpuid!(7, 0).edx & HYBRID != 0
}

#[cfg(not(target_arch = "x86_64"))]
fn reports_slow_cores() -> bool {
    if cfg!(any(target_os = "linux", target_os = "android")) {
        let capacity = |core| std::fs::read(format!("/sys/devices/system/cpu/cpu{core}/cpu_capacity")).ok();
        let first = capacity(0);
        (1..).map_while(capacity).any(|other| Some(other) != first)
    } else {
        // All of Apple's chips have them.
        cfg!(target_vendor = "apple")
    }
}

/// Whether the third-level cache can feed the GEMM's microkernel as fast as it multiplies: on Zen 3 and Zen 4.
#[cfg(target_arch = "x86_64")]
pub fn has_fast_level_3() -> bool {
    let id = raw_cpuid::CpuId::new();
    id.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD")
        && id.get_feature_info().is_some_and(|features| features.family_id() == 0x19)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn has_fast_level_3() -> bool {
    false
}

/// The size of one core's second-level cache, or a typical one where the processor doesn't say.
pub fn level_2_bytes() -> usize {
    reported_level_2_bytes().unwrap_or(512 << 10).clamp(256 << 10, 2 << 20)
}

#[cfg(target_arch = "x86_64")]
fn reported_level_2_bytes() -> Option<usize> {
    let cache = raw_cpuid::CpuId::new().get_cache_parameters()?.find(|cache| cache.level() == 2)?;
    Some(
        cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size() * cache.sets(),
    )
}

#[cfg(not(target_arch = "x86_64"))]
fn reported_level_2_bytes() -> Option<usize> {
    None
}
