//! Development tasks, one to a file: `cargo xtask --help`.

mod cargo;
mod check_kernels;
mod check_packages;
mod check_shaders;
mod compare;
mod gpu_bundle;
mod saved;
mod site;
mod test_web;
mod web;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Validates every WGSL variant, and translates it to SPIR-V, MSL and HLSL. Needs no GPU
    CheckShaders(check_shaders::Options),
    /// Compiles every CUDA variant with NVRTC, and reports registers and spills. Needs no GPU
    CheckKernels(check_kernels::Options),
    /// Builds and runs programs outside the checkout, from the packages and from git. Needs a WebGPU adapter
    CheckPackages,
    /// Gathers the tests, benchmarks and demos for a GPU host that has no Rust
    GpuBundle,
    /// Runs the suite in headless Chromium. Needs the wasm32-unknown-unknown target, and no GPU
    TestWeb(test_web::Options),
    /// Serves the web page on this machine. Needs the wasm32-unknown-unknown target
    Web(web::Options),
    /// Times Orthant beside its peers, and prints a table of ratios
    #[command(disable_help_flag = true)]
    Compare(compare::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::CheckShaders(options) => check_shaders::run(&options),
        Task::CheckKernels(options) => check_kernels::run(&options),
        Task::CheckPackages => check_packages::run(),
        Task::GpuBundle => gpu_bundle::run(),
        Task::TestWeb(options) => test_web::run(&options),
        Task::Web(options) => web::run(&options),
        Task::Compare(options) => compare::run(&options),
    }
}
