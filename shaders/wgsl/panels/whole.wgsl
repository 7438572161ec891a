// The arguments of the kernels that factor whole small matrices in registers.
{% include "panels/scalars.wgsl" %}

@group(0) @binding(0) var<uniform> params: WholeParams;
@group(0) @binding(1) var<storage, read_write> factors: array<Scalar>;
@group(0) @binding(2) var<storage, read_write> info: array<u32>;
@group(0) @binding(3) var<storage, read_write> extra: array<{{ extra }}>;
@group(0) @binding(4) var<storage, read> source: array<Scalar>;

const THREADS = {{ threads }}u;
