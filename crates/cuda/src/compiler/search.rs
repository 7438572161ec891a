//! Finds an NVRTC that is installed, but is not on the loader's path.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Where NVIDIA's installers, conda and pip put libraries.
fn folders() -> Vec<PathBuf> {
    let named = |names: [&str; 2]| names.map(env::var_os).into_iter().flatten().map(PathBuf::from);
    let mut roots: Vec<_> = named(["CUDA_PATH", "CUDA_HOME"]).collect();
    if roots.is_empty() && cfg!(unix) {
        roots.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    }
    for prefix in named(["VIRTUAL_ENV", "CONDA_PREFIX"]) {
        let pythons = entries(&prefix.join("lib")).into_iter().chain([prefix.join("Lib")]);
        roots.extend(pythons.flat_map(|python| entries(&python.join("site-packages/nvidia"))));
        roots.extend([prefix.join("Library"), prefix]);
    }
    let within: &[_] = if cfg!(windows) { &["bin", "bin/x64", "bin/x86_64"] } else { &["lib64", "lib"] };
    // An empty variable must not make the working folder a source of code.
    roots.retain(|root| root.is_absolute());
    roots.iter().flat_map(|root| within.iter().map(|folder| root.join(folder))).collect()
}

/// Loads a library for good, so that its name alone finds it from then on.
fn load(path: &Path) -> bool {
    // SAFETY: loading runs only the library's initialisers.
    unsafe { libloading::Library::new(path) }.map(std::mem::forget).is_ok()
}

/// Loads the newest that a driver for CUDA `newest` can use, and says whether there was one.
pub fn load_installed(newest: i32) -> bool {
    let folders = folders();
    (12..=newest.min(13)).rev().any(|major| {
        let (name, builtins) = match cfg!(windows) {
            true => (format!("nvrtc64_{major}0_0.dll"), format!("nvrtc-builtins64_{major}")),
            false => (format!("libnvrtc.so.{major}"), format!("libnvrtc-builtins.so.{major}")),
        };
        let Some(folder) = folders.iter().find(|folder| load(&folder.join(&name))) else { return false };
        log::debug!("found NVRTC in {}", folder.display());
        // NVRTC loads these by name.
        let is_builtins = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&builtins))
        };
        entries(folder).iter().filter(is_builtins).for_each(|path| _ = load(path));
        true
    })
}
