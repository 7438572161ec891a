//! Bind groups, which take longer to make than a small dispatch takes to run, and so are kept.

use std::collections::HashMap;

use orthant_shaders::Bindings;

use crate::Result;

pub const MOST_BINDINGS: usize = 8;
/// Enough for a step of a large model, and few enough to look through whenever a buffer is dropped.
const MOST_KEPT: usize = 2048;

/// In the order of a kernel's bindings.
pub type Buffers = [Option<wgpu::Buffer>; MOST_BINDINGS];

#[derive(Debug, Default)]
pub struct BindGroups(HashMap<(Bindings, Buffers), wgpu::BindGroup>);

impl BindGroups {
    pub fn get(
        &mut self,
        key: (Bindings, Buffers),
        make: impl FnOnce(&Buffers) -> Result<wgpu::BindGroup>,
    ) -> Result<wgpu::BindGroup> {
        if let Some(kept) = self.0.get(&key) {
            return Ok(kept.clone());
        }
        if self.0.len() == MOST_KEPT {
            self.0.clear();
        }
        let made = make(&key.1)?;
        Ok(self.0.entry(key).or_insert(made).clone())
    }

    /// Lets go of those that would keep `buffer` alive.
    pub fn forget(&mut self, buffer: &wgpu::Buffer) {
        self.0.retain(|(_, buffers), _| buffers.iter().flatten().all(|bound| bound != buffer));
    }
}
