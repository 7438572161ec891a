//! What the host's memory could ever hold. Some systems grant any request, and kill the process that uses it.

use crate::Result;
use crate::runtime::error;

/// Smaller requests aren't worth reading a file for.
const UNCHECKED_BYTES: usize = 1 << 30;

/// The memory that the host or its container allows, and the swap.
#[cfg(target_os = "linux")]
fn total_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // It is zero where `/proc` can't be read, and asking for the cgroup would then panic.
    let host = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    Some(system.cgroup_limits().map_or(host, |limits| limits.total_memory) + system.total_swap())
}

/// Windows and browsers refuse what they can't give, and macOS grows its swap.
#[cfg(not(target_os = "linux"))]
fn total_bytes() -> Option<u64> {
    None
}

/// Whether this is known to be more than the process could ever hold.
pub fn exceeds_host(bytes: usize) -> bool {
    bytes > UNCHECKED_BYTES && total_bytes().is_some_and(|total| bytes as u64 > total)
}

/// Zeros on the host, or an error.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let zeros = if exceeds_host(bytes) { Err(()) } else { bytemuck::try_zeroed_vec(len) };
    zeros.map_err(|()| error::out_of_memory(format_args!("{bytes} bytes on the host")))
}

#[cfg(all(test, target_os = "linux", target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn a_pebibyte_is_too_much_and_a_little_over_a_gibibyte_is_not() {
        assert!(exceeds_host(1 << 50) && !exceeds_host(UNCHECKED_BYTES + 1));
    }
}
