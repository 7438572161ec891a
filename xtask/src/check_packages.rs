//! Builds and runs programs outside the checkout, as users would: from the packages, and from a git URL.
//!
//! They share one target folder, so that other crates are compiled once.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{cargo, root, succeed};

const PUBLISHED: [&str; 6] =
    ["orthant-core", "orthant-shaders", "orthant-cpu", "orthant-cuda", "orthant-wgpu", "orthant"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A program's one dependency, that crate's features, and the arguments of its `device`.
const PROGRAMS: [(&str, &str, &str); 9] = [
    ("orthant", r#""default""#, r#""auto""#),
    ("orthant", r#""cuda""#, r#""cuda""#),
    ("orthant", r#""cudarc_0_19""#, r#""cuda""#),
    ("orthant", r#""wgpu""#, r#""wgpu""#),
    ("orthant", r#""wgpu_31""#, r#""wgpu""#),
    ("orthant", r#""faer_0_24", "nalgebra_0_35", "ndarray_0_17""#, r#""cpu""#),
    ("orthant-cpu", "", ""),
    ("orthant-cuda", "", ""),
    ("orthant-wgpu", "", ""),
];

/// Packages every published crate and unpacks it in `folder`. It gives the manifest's lines that stand in for a registry.
fn unpack(folder: &Path, target: &Path) -> Result<String> {
    // Cargo 1.94 writes over an old archive without truncating it, which leaves the tail of a longer one.
    let archives = target.join("package");
    if archives.exists() {
        fs::remove_dir_all(archives)?;
    }
    // Building the programs is what verifies them.
    let mut package = cargo(&["package", "--quiet", "--allow-dirty", "--no-verify"]);
    succeed(package.args(PUBLISHED.iter().flat_map(|name| ["-p", name])).arg("--target-dir").arg(target))?;
    let mut patches = String::from("[patch.crates-io]\n");
    for name in PUBLISHED {
        let (archive, unpacked) =
            (format!("package/{name}-{VERSION}.crate"), folder.join(format!("{name}-{VERSION}")));
        succeed(Command::new("tar").arg("-xmzf").arg(target.join(archive)).arg("-C").arg(folder))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(unpacked.join(file).is_file(), "the package of {name} lacks {file}");
        }
        patches += &format!("{name} = {{ path = {unpacked:?} }}\n");
    }
    Ok(patches)
}

/// Makes `folder` a repository with the working tree as its one commit.
fn commit(folder: &Path) -> Result<()> {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(folder).arg("--work-tree").arg(root()).current_dir(root());
        succeed(
            git.args(["-c", "user.name=xtask", "-c", "user.email=", "-c", "commit.gpgsign=false"])
                .args(arguments),
        )
    };
    succeed(Command::new("git").args(["init", "--quiet", "--bare"]).arg(folder))?;
    git(&["add", "Cargo.toml", "README.md", "LICENSE-*", "benches", "crates", "shaders", "xtask"])?;
    git(&["commit", "--quiet", "--message", "The working tree"])
}

pub fn run() -> Result<()> {
    let (outside, target) = (tempfile::tempdir()?, root().join("target/packages"));
    let (repository, program) = (outside.path().join("orthant.git"), outside.path().join("program"));
    commit(&repository)?;
    let sources = [
        ("its package", format!("version = \"{VERSION}\""), unpack(outside.path(), &target)?),
        ("git", format!("git = \"file://{}\"", repository.display()), String::new()),
    ];
    fs::create_dir_all(program.join("src"))?;
    let in_program = |arguments: &[&str]| {
        let mut command = cargo(arguments);
        command.current_dir(&program).env("CARGO_TARGET_DIR", &target).env_remove("ORTHANT_DEVICE");
        // This workspace sets it, and a dependent's doesn't.
        command.env_remove("CUDARC_CUDA_VERSION");
        command
    };
    for (origin, source, patches) in sources {
        for (name, features, arguments) in PROGRAMS {
            println!("{name} [{features}] from {origin}");
            let dependency = format!(
                "{{ package = \"{name}\", {source}, default-features = false, features = [{features}] }}"
            );
            let manifest = include_str!("../program/manifest.toml");
            fs::write(program.join("Cargo.toml"), format!("{manifest}orthant = {dependency}\n\n{patches}"))?;
            fs::write(
                program.join("src/main.rs"),
                include_str!("../program/main.rs").replace("ARGUMENTS", arguments),
            )?;
            fs::copy(root().join("Cargo.lock"), program.join("Cargo.lock"))?;
            succeed(&mut in_program(&["run", "--quiet"]))?;
            if features.contains("default") {
                let tree = String::from_utf8(in_program(&["tree", "--quiet"]).output()?.stdout)?;
                let has = |word: &str| tree.contains(word);
                ensure!(
                    has("orthant-cpu") && !["wgpu", "naga", "cuda"].into_iter().any(has),
                    "the default feature has a GPU crate:\n{tree}"
                );
            }
        }
    }
    Ok(())
}
