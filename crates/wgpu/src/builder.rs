use orthant_core::runtime;
use orthant_core::runtime::OpenDevices;

use crate::backend::WebGpu;
use crate::driver::{self, Request};
use crate::{Device, Result};

/// Options for a new WebGPU device.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    request: Request,
    sms: Option<usize>,
}

impl Builder {
    /// The options of [`device`](crate::device).
    pub fn new() -> Self {
        Self::default()
    }

    /// Which adapter to use. Discrete GPUs come first, then integrated ones, then software.
    pub fn index(mut self, index: usize) -> Self {
        self.request.index = index;
        self
    }

    /// Keeps to WebGPU's default limits, whatever the adapter allows.
    pub fn default_limits(mut self) -> Self {
        self.request.default_limits = true;
        self
    }

    /// Uses none of the adapter's optional features. Such a device has no `f64`.
    pub fn no_optional_features(mut self) -> Self {
        self.request.refused = wgpu::Features::all();
        self
    }

    /// Uses cooperative matrices for `f16` products on any Vulkan driver that has them, and not only on NVIDIA's.
    /// On Apple's GPUs, it uses their 8×8 matrices for `f32`, `f16` and `bf16`.
    ///
    /// wgpu's code for them lets a Vulkan driver ignore barriers, which would give wrong results with no error, and
    /// the kernel for Apple's has run only in software. Run `orthant-check` on your driver first.
    pub fn untested_cooperative_matrices(mut self) -> Self {
        self.request.trusts_barriers = true;
        self
    }

    /// Lowers the largest buffer binding to this many bytes, at least 1024. Larger matrices span
    /// several buffers.
    pub fn max_binding_size(mut self, bytes: u64) -> Self {
        self.request.max_binding_size = Some(bytes);
        self
    }

    /// Keeps wgpu's bounds and loop checks in the kernels. Every access is bounded without them.
    pub fn runtime_checks(mut self) -> Self {
        self.request.runtime_checks = true;
        self
    }

    /// Opens the device.
    ///
    /// # Errors
    /// There is no such adapter, it can't be opened, or an option is out of range. In a browser it would block.
    pub fn build(self) -> Result<Device> {
        runtime::block_on(self.build_async())
    }

    /// Like [`build`](Self::build), without blocking.
    ///
    /// # Errors
    /// Those of [`build`](Self::build).
    pub async fn build_async(self) -> Result<Device> {
        Ok(runtime::device(self.backend().await?))
    }

    async fn backend(self) -> Result<WebGpu> {
        Ok(WebGpu::new(driver::open(&self.request).await?, self.sms))
    }
}

/// Adapter `index` with the default options, shared with whoever has it open.
pub async fn shared(index: usize, allow_software: bool) -> Result<Device> {
    static HARDWARE: OpenDevices = OpenDevices::new();
    static SOFTWARE: OpenDevices = OpenDevices::new();
    if let Some(device) = HARDWARE.get(index).or_else(|| SOFTWARE.get(index).filter(|_| allow_software)) {
        return Ok(device);
    }
    let queue =
        driver::open(&Request { index, hardware_only: !allow_software, ..Request::default() }).await?;
    let open = if queue.adapter().class == driver::Class::Software { &SOFTWARE } else { &HARDWARE };
    Ok(open.share(index, runtime::device(WebGpu::new(queue, None))))
}

#[cfg(feature = "internals")]
pub mod internals {
    pub use orthant_shaders::Kernel;

    use super::{Builder, Device, Result, runtime};

    /// Makes kernel choice assume this many SMs, so that small tests reach every kernel.
    pub fn with_sms(builder: Builder, sms: usize) -> Builder {
        Builder { sms: Some(sms), ..builder }
    }

    /// Uses cooperative matrices wherever the adapter has any, as lavapipe does without listing their shape.
    pub fn trusting_unlisted_matrices(mut builder: Builder) -> Builder {
        builder.request.trusts_unlisted_matrices = true;
        builder
    }

    /// Has the adapter report this least and greatest width of subgroups.
    pub fn reporting_widths(mut builder: Builder, widths: [u32; 2]) -> Builder {
        builder.request.reported_widths = Some(widths);
        builder
    }

    /// Uses no subgroups, and so no cooperative matrices either.
    pub fn without_subgroups(mut builder: Builder) -> Builder {
        builder.request.refused |= wgpu::Features::SUBGROUP;
        builder
    }

    /// Uses no cooperative matrices.
    pub fn without_cooperative_matrices(mut builder: Builder) -> Builder {
        builder.request.refused |= wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        builder
    }

    /// Uses no `f16` arithmetic, and so only the cooperative matrices that are in `f32`.
    pub fn without_f16(mut builder: Builder) -> Builder {
        builder.request.refused |= wgpu::Features::SHADER_F16;
        builder
    }

    /// The kernels that a device from `builder` can run.
    pub fn kernels(builder: Builder) -> Result<Vec<Kernel>> {
        let adapter = runtime::block_on(builder.backend())?.recorder()?.queue.adapter().clone();
        Ok(Kernel::all().into_iter().filter(|&kernel| adapter.runs(kernel)).collect())
    }

    /// Has a device from `builder` compile the source of each of `kernels`.
    pub fn compile(builder: Builder, kernels: &[Kernel]) -> Result<()> {
        let backend = runtime::block_on(builder.backend())?;
        kernels.iter().try_for_each(|&kernel| backend.recorder()?.queue.validate(kernel))?;
        orthant_core::backend::Backend::finish(&backend)?.wait()
    }

    /// The memory that a wgpu device holds, where wgpu says.
    pub fn reserved_bytes(device: &Device) -> Option<u64> {
        runtime::interop::backend_of::<super::WebGpu>(device, "wgpu").ok()?.link.reserved_bytes()
    }

    /// A device, and a function that destroys it as a driver might.
    pub fn build_destructible(builder: Builder) -> Result<(Device, impl Fn())> {
        let backend = runtime::block_on(builder.backend())?;
        let link = backend.link.clone();
        Ok((runtime::device(backend), move || link.destroy()))
    }
}
