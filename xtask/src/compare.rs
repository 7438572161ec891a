//! Builds and runs `compare`, from `benches/`.

use anyhow::Result;

use crate::cargo::{cargo, succeed};

#[derive(clap::Args)]
pub struct Options {
    /// Passed on; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    succeed(cargo(&["run", "--release", "--bin", "compare", "--"]).args(&options.arguments))
}
