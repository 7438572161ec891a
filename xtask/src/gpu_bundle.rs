//! Gathers the tests, benchmarks and demos, with a script that runs them on a host that has no Rust.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{cargo, root, succeed};

const LIMIT_BYTES: u64 = 50 << 20;

/// The targets to take: the suite, the demo's tests, the benchmarks and the demos.
const TARGETS: &[(&str, &str)] = &[
    ("--test", "conformance"),
    ("--test", "models"),
    ("--bench", "operations"),
    ("--bin", "compare"),
    ("--bin", "gpt2"),
    ("--bin", "llama"),
    ("--bin", "solve"),
    ("--example", "own_cuda_stream"),
    ("--example", "own_wgpu_device"),
];

/// Builds the targets, and gives each one's name and executable.
fn build() -> Result<Vec<(String, String)>> {
    let mut command =
        cargo(&["build", "--release", "--workspace", "--message-format=json-render-diagnostics"]);
    let output = command
        .args(TARGETS.iter().flat_map(|&(kind, name)| [kind, name]))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the build failed");
    let executable = |message: Value| {
        Some((message["target"]["name"].as_str()?.to_owned(), message["executable"].as_str()?.to_owned()))
    };
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    Ok(messages
        .filter_map(executable)
        .filter(|(name, _)| TARGETS.iter().any(|target| target.1 == name))
        .collect())
}

pub fn run() -> Result<()> {
    let executables = build()?;
    let folder = root().join("target/gpu-bundle");
    let unpacked = root().join("target/gpu-bundle-files");
    for stale in [&folder, &unpacked] {
        if stale.exists() {
            fs::remove_dir_all(stale)?;
        }
        fs::create_dir_all(stale)?;
    }
    for (name, executable) in &executables {
        succeed(Command::new("strip").arg(executable).arg("-o").arg(unpacked.join(name)))?;
    }
    let archive = folder.join("programs.tar.gz");
    succeed(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(&unpacked).arg("."))?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("bundle/run.sh");
    fs::copy(&script, folder.join("run.sh")).with_context(|| format!("can't copy {}", script.display()))?;
    let bytes = archive.metadata()?.len();
    ensure!(bytes < LIMIT_BYTES, "the bundle is {bytes} bytes, over its limit of {LIMIT_BYTES}");
    println!(
        "{} holds {} programs in {} MiB; run its run.sh on the GPU host",
        folder.display(),
        executables.len(),
        bytes >> 20
    );
    Ok(())
}
