//! Compiles each kernel when it is first needed, and keeps it.

use std::collections::HashMap;

use orthant_core::runtime::{Fault, error};
use orthant_shaders::{Bindings, Composer, Kernel, TemplateError};

use super::{Link, platform};
use crate::Result;

#[derive(Debug)]
pub struct Pipelines {
    composer: Composer,
    runtime_checks: bool,
    layouts: HashMap<Bindings, wgpu::BindGroupLayout>,
    compiled: HashMap<Kernel, wgpu::ComputePipeline>,
}

impl Pipelines {
    pub fn new(runtime_checks: bool) -> Self {
        Self {
            composer: Composer::default(),
            runtime_checks,
            layouts: HashMap::new(),
            compiled: HashMap::new(),
        }
    }

    pub fn layout(&mut self, link: &Link, bindings: Bindings) -> &wgpu::BindGroupLayout {
        self.layouts.entry(bindings).or_insert_with(|| {
            let entry = |index: usize| wgpu::BindGroupLayoutEntry {
                binding: index as u32,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: match index {
                        0 => wgpu::BufferBindingType::Uniform,
                        _ => wgpu::BufferBindingType::Storage { read_only: index > bindings.written },
                    },
                    has_dynamic_offset: index == 0,
                    min_binding_size: None,
                },
                count: None,
            };
            let entries: Vec<_> = (0..=bindings.written + bindings.read).map(entry).collect();
            link.device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
        })
    }

    pub fn get(&mut self, link: &Link, kernel: Kernel) -> Result<wgpu::ComputePipeline> {
        if let Some(pipeline) = self.compiled.get(&kernel) {
            return Ok(pipeline.clone());
        }
        let pipeline = self.compile(link, kernel)?;
        self.compiled.insert(kernel, pipeline.clone());
        Ok(pipeline)
    }

    fn source(&self, kernel: Kernel) -> Result<String, TemplateError> {
        let directive = if kernel.needs_subgroups() { platform::ENABLE_SUBGROUPS } else { "" };
        Ok(directive.to_owned() + &self.composer.compose(kernel)?.source)
    }

    /// Has the device check the source of `kernel`. A fault ends the device.
    #[cfg(feature = "internals")]
    pub fn validate(&self, link: &Link, kernel: Kernel) -> Result<()> {
        let source = wgpu::ShaderSource::Wgsl(self.source(kernel).map_err(error::backend)?.into());
        link.commit(|| {
            drop(link.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }))
        })
    }

    fn compile(&mut self, link: &Link, kernel: Kernel) -> Result<wgpu::ComputePipeline> {
        let name = format!("{kernel:?}");
        let failed =
            |cause: &dyn std::fmt::Display| error::backend(format_args!("{name} did not compile: {cause}"));
        let mut source = self.source(kernel).map_err(|cause| failed(&cause))?;
        let checks = if self.runtime_checks {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        if Fault::Compilation.strikes() {
            source.push_str("a mistake that the test suite asked for");
        }
        let pipeline = link.attempt(|device| {
            let bindings = self.layout(link, kernel.bindings());
            let descriptor = wgpu::ShaderModuleDescriptor {
                label: Some(&name),
                source: wgpu::ShaderSource::Wgsl(source.into()),
            };
            // SAFETY: every kernel clamps its accesses to views that the host has checked against
            // their buffers, never divides by zero, and loops only up to its parameters.
            let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(bindings)],
                immediate_size: 0,
            });
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&name),
                layout: Some(&layout),
                module: &module,
                entry_point: Some("main"),
                // Kernels write workgroup memory before they read it.
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        });
        link.check()?;
        pipeline.map_err(|cause| failed(&cause))
    }
}
