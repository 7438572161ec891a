//! What the host's memory, or its container's, has room for. Some systems grant any request, and kill the process that uses it.

use crate::Result;
use crate::runtime::error;

/// Smaller requests aren't worth reading files for.
const UNCHECKED_BYTES: usize = 32 << 20;

/// The most that one more allocation could hold.
#[cfg(target_os = "linux")]
fn room() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // It is zero where `/proc` can't be read, and asking for the cgroup would then panic.
    let host = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    Some(room_within(host, system.total_swap(), system.cgroup_limits()))
}

/// A container's limit is shared with what it holds already, but for file caches, which the system gives back.
/// It seldom has the use of the host's swap.
#[cfg(target_os = "linux")]
fn room_within(host: u64, swap: u64, cgroup: Option<sysinfo::CGroupLimits>) -> u64 {
    let limited = cgroup.filter(|limits| limits.total_memory < host);
    limited.map_or(host + swap, |limits| limits.total_memory.saturating_sub(limits.rss))
}

/// Windows and browsers refuse what they can't give, and macOS grows its swap.
#[cfg(not(target_os = "linux"))]
fn room() -> Option<u64> {
    None
}

/// Whether this is known to be more than the process has room for.
pub fn exceeds_host(bytes: usize) -> bool {
    bytes > UNCHECKED_BYTES && room().is_some_and(|room| bytes as u64 > room)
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
    fn a_pebibyte_is_too_much_and_a_few_mebibytes_are_not() {
        assert!(exceeds_host(1 << 50) && !exceeds_host(UNCHECKED_BYTES + 1));
    }

    #[test]
    fn a_container_has_its_limit_less_what_it_holds() {
        let cgroup =
            |total_memory, rss| Some(sysinfo::CGroupLimits { total_memory, rss, ..Default::default() });
        let rooms =
            [None, cgroup(64, 9), cgroup(8, 3), cgroup(8, 9)].map(|cgroup| room_within(64, 16, cgroup));
        assert_eq!(rooms, [80, 80, 5, 0]);
    }
}
