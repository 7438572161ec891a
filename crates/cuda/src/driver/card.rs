//! What the backend knows of a GPU.

use std::ffi::CStr;

use super::Driver;
use crate::gemm::tiles::Tile;

// `CUdevice_attribute`s.
const SMS: u32 = 16;
const MAJOR: u32 = 75;
const MINOR: u32 = 76;
const MOST_SHARED_BYTES: u32 = 97;
const HAS_POOLS: u32 = 115;

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub name: String,
    /// Such as 90, for 9.0.
    pub capability: u32,
    pub sms: usize,
    pub memory_bytes: usize,
    /// The most shared memory that a block can ask for.
    pub shared_bytes: usize,
    /// Set by tests: the one tile that Hopper's GEMM may have.
    pub only_tile: Option<Tile>,
}

/// A GPU that is new enough.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub driver: &'static Driver,
    pub card: Card,
    pub(super) device: i32,
    pub(super) has_pools: bool,
}

impl Gpu {
    /// GPU `index`, or the reason why it can't be used.
    pub fn find(index: usize) -> Result<Self, String> {
        let (driver, mut device) = (Driver::get()?, 0);
        if index >= driver.gpus {
            return Err(format!("the driver found {} GPUs, numbered from 0", driver.gpus));
        }
        // SAFETY: the driver is started, and the index is in range.
        driver.api.opening(unsafe { (driver.api.cuDeviceGet)(&mut device, index as i32) })?;
        Self::describe(driver, device)
    }

    pub(super) fn describe(driver: &'static Driver, device: i32) -> Result<Self, String> {
        let (api, mut name, mut memory_bytes) = (&driver.api, [0u8; 256], 0);
        // SAFETY: the driver is started, and writes no more than it is told there is room for.
        unsafe {
            api.opening((api.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            api.opening((api.cuDeviceTotalMem_v2)(&mut memory_bytes, device))?;
        }
        let attribute = |attribute: u32| {
            let mut value = 0;
            // SAFETY: the driver writes one integer.
            api.opening(unsafe { (api.cuDeviceGetAttribute)(&mut value, attribute, device) })
                .map(|()| value as usize)
        };
        let card = Card {
            only_tile: None,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            capability: (10 * attribute(MAJOR)? + attribute(MINOR)?) as u32,
            sms: attribute(SMS)?,
            memory_bytes,
            shared_bytes: attribute(MOST_SHARED_BYTES)?,
        };
        if card.capability < 75 {
            return Err(format!(
                "{} is sm_{}, and the oldest supported is sm_75",
                card.name, card.capability
            ));
        }
        Ok(Self { driver, card, device, has_pools: attribute(HAS_POOLS)? != 0 })
    }
}
