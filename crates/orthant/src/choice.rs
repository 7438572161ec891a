//! Devices by name.

use orthant_core::runtime::error;

use crate::{Device, Error, Result};

const VARIABLE: &str = "ORTHANT_DEVICE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    Auto,
    Cpu,
    Cuda(usize),
    Wgpu { index: usize, allow_software: bool },
}

/// Opens a device by name: `"cpu"`, `"cuda"`, `"cuda:1"`, `"wgpu"`, `"wgpu:1"` or `"auto"`.
///
/// `"auto"` is the device that `ORTHANT_DEVICE` names, if that is set. Otherwise it is the first that
/// opens of CUDA, a hardware WebGPU adapter and the CPU. `"wgpu"` by name accepts a software adapter too.
///
/// A name gives the same device again for as long as that is alive and not lost.
///
/// ```
/// assert_eq!(orthant::device("cpu")?, orthant::device("cpu")?);
/// assert!(orthant::device("tpu").is_err());
/// # Ok::<(), orthant::Error>(())
/// ```
///
/// # Errors
/// The name is unknown, its feature is off, or the device is unavailable. In a browser, opening a GPU
/// would block: use [`device_async`].
pub fn device(name: &str) -> Result<Device> {
    orthant_core::runtime::block_on(device_async(name))
}

/// Like [`device`], without blocking on a WebGPU adapter.
///
/// # Errors
/// Those of [`device`].
pub async fn device_async(name: &str) -> Result<Device> {
    let mut choice = parse(name, "the name")?;
    if choice == Choice::Auto
        && let Some(chosen) = std::env::var_os(VARIABLE).filter(|chosen| !chosen.is_empty())
    {
        choice = parse(&chosen.to_string_lossy(), VARIABLE)?;
    }
    if choice != Choice::Auto {
        return open(choice).await;
    }
    let mut reasons = Vec::new();
    for choice in [Choice::Cuda(0), Choice::Wgpu { index: 0, allow_software: false }, Choice::Cpu] {
        match open(choice).await {
            Ok(device) => return Ok(device),
            Err(reason) => {
                log::debug!("{reason}");
                reasons.push(reason.to_string());
            }
        }
    }
    Err(error::unavailable("auto", reasons.join("; ")))
}

fn parse(name: &str, source: &str) -> Result<Choice> {
    let (backend, index) = match name.split_once(':') {
        None => (name, Some(0)),
        Some((backend, digits)) => (backend, digits.parse().ok().filter(|_| !digits.starts_with('+'))),
    };
    match (backend, index) {
        _ if name == "auto" => Ok(Choice::Auto),
        _ if name == "cpu" => Ok(Choice::Cpu),
        ("cuda", Some(index)) => Ok(Choice::Cuda(index)),
        ("wgpu", Some(index)) => Ok(Choice::Wgpu { index, allow_software: true }),
        _ => Err(error::invalid(format_args!(
            "{source} is {name:?}, but must be auto, cpu, cuda, cuda:N, wgpu or wgpu:N"
        ))),
    }
}

async fn open(choice: Choice) -> Result<Device> {
    let feature = match choice {
        #[cfg(feature = "cpu")]
        Choice::Cpu => return orthant_cpu::device(),
        #[cfg(feature = "cuda")]
        Choice::Cuda(index) => return orthant_cuda::by_name::shared(index),
        #[cfg(feature = "wgpu")]
        Choice::Wgpu { index, allow_software } => {
            return orthant_wgpu::by_name::shared(index, allow_software).await;
        }
        _ => choice.feature(),
    };
    Err(missing_feature(feature))
}

pub fn missing_feature(feature: &str) -> Error {
    error::unavailable(feature, format_args!("this program was built without orthant's `{feature}` feature"))
}

impl Choice {
    fn feature(self) -> &'static str {
        match self {
            Self::Auto | Self::Cpu => "cpu",
            Self::Cuda(_) => "cuda",
            Self::Wgpu { .. } => "wgpu",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_exact() {
        assert_eq!(parse("cuda:12", ""), Ok(Choice::Cuda(12)));
        assert_eq!(parse("wgpu", ""), Ok(Choice::Wgpu { index: 0, allow_software: true }));
        for name in [
            "",
            "gpu",
            "cpu:0",
            "auto:1",
            "cuda:",
            "cuda:-1",
            "cuda:+1",
            "wgpu:1:2",
            "wgpu:99999999999999999999",
        ] {
            assert!(parse(name, "").unwrap_err().to_string().contains(&format!("{name:?}")));
        }
    }
}
