//! Each operation on each backend that this machine has. `compare` times them beside the peers.

use criterion::{Criterion, criterion_group, criterion_main};
use orthant_benches::work::Work;
use orthant_benches::{factor, gemm, with_kind, with_real};

const WORK: &[&str] = &[
    "gemm:f32:NN:4x4x4",
    "gemm:f32:NN:512x512x512",
    "gemm:f32:NT:512x512x512",
    "gemm:f64:NN:512x512x512",
    "gemm:bf16:NT:512x512x512",
    "fused:f32:NT:512x512x512",
    "gemm:f32:NN:1000x16x16x16",
    "gemm:f32:NT:1x2048x2048",
    "gemm:f32:NN:1x2048x2048",
    "gemm:f16:NT:8x2048x2048",
    "lu:f32:256x256",
    "cholesky:f64:256x256",
    "qr:f32:256x256",
    "qr:f32:8192x16",
    "lu:f32:1000x8x8",
    "cholesky:f32:1000x8x8",
    "qr:f64:1000x8x8",
    "lu:f32:solve1:256x256",
    "cholesky:f32:solve64:256x256",
    "qr:f32:solve1:8192x16",
];

fn operations(criterion: &mut Criterion) {
    for backend in ["cpu", "cuda", "wgpu"] {
        let Ok(device) = orthant::device(backend).inspect_err(|reason| eprintln!("skipped: {reason}")) else {
            continue;
        };
        let mut group = criterion.benchmark_group(backend);
        for text in WORK.iter().filter(|text| !text.contains("f64") || device.supports(orthant::DType::F64)) {
            // Made only if the filter lets this bench run.
            let mut contender = None;
            let prepare = || match text.parse().unwrap() {
                Work::Gemm { product, fused } => {
                    with_kind!(product.kind, T => gemm::Inputs::<T>::new(product, fused).on_device(&device))
                }
                Work::Factor { factoring, cols } => {
                    with_real!(factoring.kind, T => factor::Inputs::<T>::new(factoring, cols).on_device(&device))
                }
                Work::Checks(_)
                | Work::WholeSolve(_)
                | Work::Spectral(_)
                | Work::Truncated(..)
                | Work::Quant(..)
                | Work::Expressions(..)
                | Work::Layers(..) => {
                    unreachable!("`compare` times these")
                }
            };
            group.bench_function(*text, |bencher| {
                let contender = contender.get_or_insert_with(|| prepare().unwrap());
                bencher.iter_custom(|repeats| (contender.run)(repeats as usize).unwrap());
            });
        }
    }
}

criterion_group!(benches, operations);
criterion_main!(benches);
