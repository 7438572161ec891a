//! What the backend knows of a GPU.

use std::ffi::CStr;

use cudarc::driver::sys::CUdevice_attribute as Attribute;

use super::api::{self, Driver, opening};
use crate::gemm::tiles::Tile;

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub name: String,
    /// Such as 90, for 9.0.
    pub capability: u32,
    pub sms: usize,
    pub memory_bytes: usize,
    /// The most shared memory that a block can ask for.
    pub shared_bytes: usize,
    /// Set by tests: the one tile that the `Hopper` and `Ampere` engines may have.
    pub only_tile: Option<Tile>,
    /// Set by tests: the percentage of an SM's shared memory that kernels may use.
    pub carve_out: Option<usize>,
}

impl Card {
    /// Whether its `f64` runs at half the rate of `f32`, and not at a 64th.
    pub fn has_fast_f64(&self) -> bool {
        [80, 90, 100].contains(&self.capability)
    }

    /// The most blocks of a cluster. A card with over 120 SMs has 16 in at least one of its eight groups of them.
    pub fn largest_cluster(&self) -> usize {
        match self.sms {
            _ if self.capability != 90 => 1,
            121.. => 16,
            sms => sms.min(8),
        }
    }

    /// Takes on the limits of an `older` capability.
    pub fn impose(&mut self, older: u32) {
        let (own, limits) = (Limits::of(self.capability), Limits::of(older));
        self.carve_out = Some((100 * limits.sm_bytes / own.sm_bytes).min(100));
        (self.capability, self.shared_bytes) = (older, self.shared_bytes.min(limits.block_bytes));
    }
}

/// The shared memory of the cards of one compute capability.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For all the blocks of an SM.
    pub sm_bytes: usize,
    /// For one block. The card keeps the rest of `sm_bytes`, and as much again for each further block.
    pub block_bytes: usize,
}

impl Limits {
    /// For a capability such as 90.
    pub fn of(capability: u32) -> Self {
        let (sm, block) = match capability {
            ..80 => (64, 64),
            80 | 87 => (164, 163),
            90..120 => (228, 227),
            _ => (100, 99),
        };
        Self { sm_bytes: sm << 10, block_bytes: block << 10 }
    }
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
        opening(unsafe { api::cuDeviceGet(&mut device, index as i32) })?;
        Self::describe(driver, device)
    }

    pub(super) fn describe(driver: &'static Driver, device: i32) -> Result<Self, String> {
        let (mut name, mut memory_bytes) = ([0u8; 256], 0);
        // SAFETY: the driver is started, and writes no more than it is told there is room for.
        unsafe {
            opening(api::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            opening(api::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
        }
        let attribute = |attribute: Attribute| {
            let mut value = 0;
            // SAFETY: the driver writes one integer.
            opening(unsafe { api::cuDeviceGetAttribute(&mut value, attribute, device) })
                .map(|()| value as usize)
        };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let card = Card {
            only_tile: None,
            carve_out: None,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            capability: (10 * major + minor) as u32,
            sms: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory_bytes,
            shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        };
        if card.capability < 75 {
            return Err(format!(
                "{} is sm_{}, and the oldest supported is sm_75",
                card.name, card.capability
            ));
        }
        let has_pools = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
        Ok(Self { driver, card, device, has_pools })
    }
}
