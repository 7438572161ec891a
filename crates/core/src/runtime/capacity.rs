//! What the host's memory could ever hold. Some systems grant any request, and kill the process that uses it.

use crate::Result;
use crate::runtime::error;

/// Smaller requests aren't worth reading a file for.
const UNCHECKED_BYTES: usize = 1 << 30;

/// The memory and swap that the text of Linux's `/proc/meminfo` lists.
fn total_bytes(meminfo: &str) -> Option<u64> {
    let kibibytes = |name: &str| -> Option<u64> {
        meminfo.lines().find_map(|line| line.strip_prefix(name))?.trim().strip_suffix(" kB")?.parse().ok()
    };
    kibibytes("MemTotal:")?.checked_add(kibibytes("SwapTotal:")?)?.checked_mul(1024)
}

/// Whether this is known to be more than the host's memory and swap together. Only Linux says.
pub fn exceeds_host(bytes: usize) -> bool {
    let total = || total_bytes(&std::fs::read_to_string("/proc/meminfo").ok()?);
    cfg!(target_os = "linux") && bytes > UNCHECKED_BYTES && total().is_some_and(|total| bytes as u64 > total)
}

/// Zeros on the host, or an error.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let zeros = if exceeds_host(bytes) { Err(()) } else { bytemuck::try_zeroed_vec(len) };
    zeros.map_err(|()| error::out_of_memory(format_args!("{bytes} bytes on the host")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swap_counts_and_a_strange_list_sets_no_limit() {
        assert_eq!(total_bytes("MemTotal:    3 kB\nMemFree: 1 kB\nSwapTotal:  2 kB\n"), Some(5 << 10));
        for strange in ["", "MemTotal: 3 kB\n", "MemTotal: 3 MB\nSwapTotal: 0 kB\n"] {
            assert_eq!(total_bytes(strange), None);
        }
    }
}
