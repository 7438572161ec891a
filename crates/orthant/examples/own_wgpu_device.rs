//! Runs a shader of our own between two of Orthant's products, on our own wgpu device, with no copy through the host.

use orthant::wgpu::interop::wgpu_31 as interop;
use orthant::{Gemm, Matrix};
use wgpu::util::DeviceExt;

const SQUARE: &str = "
@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    values[id.x] *= values[id.x];
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(SQUARE.into()),
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let input = gpu.create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(&[1.0f32, 2.0, 3.0, 4.0]),
        usage: wgpu::BufferUsages::STORAGE,
    });

    // Our buffer goes in as a matrix, and the product comes out as a buffer.
    let device = interop::device(&gpu, &queue)?;
    let a = interop::matrix::<f32>(&device, &input, [2, 2])?;
    let hidden = orthant::matmul(&a, &a)?;
    let hidden_buffer = interop::buffer(&hidden)?;

    let bindings = gpu.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: hidden_buffer.as_entire_binding() }],
    });
    let mut encoder = gpu.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bindings, &[]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);

    let mut out = Matrix::<f32>::zeros(&device, [2, 2])?;
    Gemm::new(&hidden, &a).run(&mut out)?;
    println!("{out:?}");
    assert_eq!(out.to_vec()?, [349.0, 498.0, 1677.0, 2386.0]);
    Ok(())
}
