//! What can be opened, and why the rest can't.

use std::fmt;

use crate::{Error, Result};

/// A device that can be opened, or one that can't, with the reason.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    name: String,
    hardware: Result<String>,
}

impl DeviceInfo {
    /// What to give to [`device`](crate::device), such as `"cuda:1"`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The hardware, for people to read.
    ///
    /// # Errors
    /// Why it can't be opened, and what to install.
    pub fn hardware(&self) -> Result<&str> {
        self.hardware.as_deref().map_err(Error::clone)
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hardware {
            Ok(hardware) => write!(f, "{}: {hardware}", self.name),
            Err(Error::Unavailable { reason, .. }) => write!(f, "{}: unavailable: {reason}", self.name),
            Err(other) => write!(f, "{}: {other}", self.name),
        }
    }
}

/// Every device of each backend, and one entry with the reason for a backend that has none. Nothing is opened.
///
/// In a browser, looking for an adapter would block, and its entry says so: use [`devices_async`].
///
/// ```
/// let all = orthant::devices();
/// all.iter().for_each(|info| println!("{info}"));
/// assert!(all.iter().any(|info| info.name() == "cpu" && info.hardware().is_ok()));
/// ```
pub fn devices() -> Vec<DeviceInfo> {
    named(
        orthant_core::runtime::block_on(async { Ok(adapters().await) })
            .unwrap_or_else(|error| vec![Err(error)]),
    )
}

/// Like [`devices`], without blocking.
pub async fn devices_async() -> Vec<DeviceInfo> {
    named(adapters().await)
}

/// Evaluates `$list` if the feature is on.
macro_rules! if_built_with {
    ($feature:literal, $list:expr) => {{
        #[cfg(feature = $feature)]
        let list = $list;
        #[cfg(not(feature = $feature))]
        let list = vec![Err(crate::choice::missing_feature($feature))];
        list
    }};
}

async fn adapters() -> Vec<Result<String>> {
    if_built_with!("wgpu", orthant_wgpu::by_name::list().await)
}

fn named(adapters: Vec<Result<String>>) -> Vec<DeviceInfo> {
    let backends = [
        ("cpu", if_built_with!("cpu", vec![orthant_cpu::device().map(|device| device.name().into())])),
        ("cuda", if_built_with!("cuda", orthant_cuda::by_name::list())),
        ("wgpu", adapters),
    ];
    let entries = backends.into_iter().flat_map(|(backend, list)| {
        list.into_iter().enumerate().map(move |(index, hardware)| DeviceInfo {
            name: if index == 0 { backend.into() } else { format!("{backend}:{index}") },
            hardware,
        })
    });
    entries.collect()
}
