//! Orthant on the caller's own wgpu device and buffers. Each module is behind the feature of its name: `wgpu_31`.

#[cfg(feature = "wgpu_31")]
pub mod wgpu_31;
