//! Each tile of the `mma.sync` GEMM in each layout, forced in turn on a card that would choose it.

use orthant::cuda::internals::{self, Engine, Inputs, Kernel, PipelinedKernel};

use super::assert_launches;
use super::hopper::{product_for, variants};
use super::pipelined::{capability, with_an_epilogue};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_builder_as};

checks! {
    Scope::Only(Backend::Cuda) => [every_f16_tile, every_bf16_tile, every_tf32_tile, every_narrow_f16_tile],
}

/// The first three have no split-K, and end at each place in a stage. The last is one row, whose stride is odd.
fn check_tile(kernel: PipelinedKernel, imposed: u32) {
    let device = internals::with_tile(cuda_builder_as(imposed, 4), kernel.tile).build().unwrap();
    let (height, width) = (kernel.tile.height, kernel.tile.width);
    let sizes = [
        (1, [height + 37, 200, 3 * width + 24]),
        (2, [height - 3, 17, 2 * width - 7]),
        (1, [height + 1, 255, width + 1]),
        (1, [height - 5, 3001, width - 7]),
        (1, [1, 515, 8200]),
    ];
    assert_launches(variants(kernel), || {
        for (turn, (batch, size)) in sizes.into_iter().enumerate() {
            with_an_epilogue(product_for(&kernel, batch, size), turn).check(&device);
        }
    });
}

fn every_tile(inputs: Inputs, imposed: u32) {
    let wanted = Kernel::all().into_iter().filter(|kernel| kernel.runs_on(capability()));
    // Side by side, as each has a compilation of its own.
    std::thread::scope(|scope| {
        for kernel in wanted {
            if let Kernel::Pipelined(kernel @ PipelinedKernel { engine: Engine::Ampere, .. }) = kernel
                && kernel.inputs == inputs
            {
                scope.spawn(move || check_tile(kernel, imposed));
            }
        }
    });
}

fn every_f16_tile(_: &On) {
    every_tile(Inputs::F16, 89);
}

fn every_bf16_tile(_: &On) {
    every_tile(Inputs::Bf16, 89);
}

fn every_tf32_tile(_: &On) {
    every_tile(Inputs::Tf32, 89);
}

fn every_narrow_f16_tile(_: &On) {
    every_tile(Inputs::NarrowF16, 75);
}
