//! Faults of the driver, of NVRTC and of the kernel cache, against a mock of both libraries.
//!
//! Each case runs `program` in a new process, which finds the mock before any real library.

#![cfg(target_os = "linux")]

#[cfg(feature = "cudarc_0_19")]
mod interop;
#[expect(dead_code, reason = "it is here to be linted; the tests load it as a library")]
mod library;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use orthant_cuda::{Device, Error, Matrix, Result, matmul};
use tempfile::TempDir;

const LIBRARIES: [&str; 5] =
    ["libcuda.so.1", "libcuda.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];

fn round(device: &Device) -> Result<()> {
    let a = Matrix::from_slice(device, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
    matmul(&a, &a)?;
    assert_eq!(a.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    device.finish().wait()
}

#[test]
#[ignore = "the other tests run it"]
fn program() {
    // As with `panic = "abort"`, nothing can catch a panic.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort()
    }));
    let outcome = orthant_cuda::device().and_then(|device| {
        let (first, second) = (round(&device), round(&device));
        match &first {
            Err(Error::DeviceLost { .. }) => assert!(second.is_err() && orthant_cuda::device() != Ok(device)),
            Err(Error::OutOfMemory { .. }) => second.clone().unwrap(),
            _ => {}
        }
        first.and(second)
    });
    eprintln!("outcome: {}", outcome.map_or_else(|error| error.to_string(), |()| "fine".into()));
}

fn compile(source: &str, name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (file, library) = (folder.join(format!("{name}.rs")), folder.join(format!("lib{name}.so")));
    fs::write(&file, source).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    assert!(
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "-o"])
            .args([&library, &file])
            .args(name.ends_with("nvrtc").then_some("-Clink-arg=-Wl,-soname,libnvrtc.so.13"))
            .status()
            .unwrap()
            .success()
    );
    library
}

static MOCK: LazyLock<PathBuf> = LazyLock::new(|| compile(include_str!("library.rs"), "mock_cuda"));

/// A folder that holds the mock under every name, and the kernel cache.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("", &MOCK)
    }

    /// Puts `file` in the place of each library whose name has `part`.
    fn with(self, part: &str, file: &Path) -> Self {
        for name in LIBRARIES.iter().filter(|name| name.contains(part)) {
            _ = fs::remove_file(self.0.path().join(name));
            std::os::unix::fs::symlink(file, self.0.path().join(name)).unwrap();
        }
        self
    }

    fn cache(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    /// Runs `program` after the shell commands `setup`, and gives its report.
    fn run(&self, setup: &str) -> String {
        self.run_test("program", setup)
    }

    fn run_test(&self, test: &str, setup: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}\nexec \"$0\" {test} --exact --ignored --nocapture")]);
        shell.arg(std::env::current_exe().unwrap()).env("LD_LIBRARY_PATH", self.0.path());
        shell.env("CUDA_PATH", self.0.path()).env_remove("CUDA_HOME");
        shell.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX");
        let output = shell.env("ORTHANT_CACHE_DIR", self.cache()).output().unwrap();
        let report = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{setup}: {report}");
        report
    }

    #[track_caller]
    fn expect(&self, setup: &str, words: &str) -> String {
        let report = self.run(setup);
        assert!(report.split_once("outcome: ").unwrap().1.contains(words), "{setup}: {report}");
        report
    }
}

fn count(report: &str, function: &str) -> usize {
    report.lines().filter(|line| line.strip_prefix("called ") == Some(function)).count()
}

#[test]
fn nvrtc_is_found_where_installers_and_pip_put_it() {
    let (nothing, nvrtc) = (
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")),
        compile(include_str!("library.rs"), "mock_nvrtc"),
    );
    for (variable, folder) in
        [("CUDA_PATH", "lib64"), ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib")]
    {
        let machine = Machine::new().with("nvrtc", nothing);
        let root = machine.0.path().join("root");
        fs::create_dir_all(root.join(folder)).unwrap();
        fs::copy(&nvrtc, root.join(folder).join("libnvrtc.so.13")).unwrap();
        machine.expect(&format!("export {variable}='{}'", root.display()), "fine");
    }
}

#[test]
fn a_missing_or_unfit_library_is_named_with_what_to_install() {
    // The loader gives up on a name once it meets a file that is no library.
    let (nothing, empty) =
        (Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")), compile("", "empty"));
    Machine::new().with("libcuda", nothing).expect("", "driver was not found; install NVIDIA's driver");
    Machine::new().with("libcuda", &empty).expect("", "driver lacks cuCtxGetDevice; install NVIDIA's driver");
    Machine::new().with("nvrtc", nothing).expect("", "NVRTC was not found; install the latest NVRTC 13");
    Machine::new().with("nvrtc", &empty).expect("", "lacks nvrtcCompileProgram; install");
    // A driver with no toolkit, and PyPI's NVRTC 12, have only these names.
    let bare = Machine::new().with("", nothing).with("libcuda.so.1", &MOCK).with("libnvrtc.so.12", &MOCK);
    bare.expect("export MOCK_DRIVER=12 MOCK_NVRTC=12", "fine");
    for (setup, words) in [
        ("export MOCK_FAULT=cuInit:34", "only the toolkit's stub; install NVIDIA's driver"),
        ("export MOCK_FAULT=cuInit:100", "found no NVIDIA GPU"),
        ("export MOCK_FAULT=cuInit:12345", "the driver gave error 12345"),
        ("export MOCK_CARD=70", "Mock is sm_70, and the oldest supported is sm_75"),
        ("export MOCK_CARD=150", "NVRTC 13.0 can't compile for this card, sm_150; install the latest"),
        ("export MOCK_NVRTC=11", "NVRTC 11.0 is too old"),
        ("export MOCK_DRIVER=12", "too new for this driver, which runs CUDA 12; install the latest NVRTC 12"),
        ("export MOCK_DRIVER=12 MOCK_NVRTC=12", "fine"),
    ] {
        Machine::new().expect(setup, words);
    }
}

#[test]
fn a_failed_compilation_launch_or_kernel_is_named() {
    for (fault, words) in [
        ("nvrtcCompileProgram:6", "did not compile: NVRTC gave error 6\nthe log"),
        (
            "cuLaunchKernelEx:719",
            "matmul: the device was lost: cuLaunchKernelEx gave CUDA_ERROR_LAUNCH_FAILED",
        ),
        (
            "cuEventSynchronize:719",
            "read: the device was lost: cuEventSynchronize gave CUDA_ERROR_LAUNCH_FAILED",
        ),
    ] {
        Machine::new().expect(&format!("export MOCK_FAULT={fault}"), words);
    }
}

#[test]
fn any_call_of_the_driver_may_fail_and_nothing_leaks() {
    let machine = Machine::new();
    let calls = machine
        .expect("", "fine")
        .lines()
        .filter(|line| line.starts_with("called cu") && !line.contains("Current"))
        .count();
    assert!(calls > 40);
    for (call, code) in (0..calls).flat_map(|call| [(call, 2), (call, 719)]) {
        let report = machine.run(&format!("export MOCK_FAULT={call}:{code}"));
        assert!(report.contains("failed cu"), "{report}");
        // What a failed call was asked to free counts as freed.
        let asked = |function| count(&report.replace("failed ", "called "), function);
        for (make, free) in [
            ("cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2"),
            ("cuEventCreate", "cuEventDestroy_v2"),
            ("cuMemAllocFromPoolAsync", "cuMemFreeAsync"),
            ("cuMemHostAlloc", "cuMemFreeHost"),
            ("cuMemPoolCreate", "cuMemPoolDestroy"),
            ("cuModuleLoadData", "cuModuleUnload"),
            ("cuStreamCreateWithPriority", "cuStreamDestroy_v2"),
        ] {
            assert_eq!(count(&report, make), asked(free), "{make} in {report}");
        }
    }
}

#[test]
fn eight_processes_fill_one_cache_and_a_damaged_one_is_mended() {
    let machine = Machine::new();
    let compilations = || count(&machine.expect("", "fine"), "nvrtcCompileProgram");
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(compilations))));
    assert_eq!(compilations(), 0);
    let files: Vec<_> = fs::read_dir(machine.cache()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.iter().all(|file| file.extension().is_some_and(|extension| extension == "cubin")));
    files.iter().for_each(|file| fs::write(file, &fs::read(file).unwrap()[..1000]).unwrap());
    assert_eq!([compilations(), compilations()], [files.len(), 0]);
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let machine = Machine::new();
    // Writes fail part way, as on a full disk.
    machine.expect("trap '' XFSZ; ulimit -f 1", "fine");
    assert_eq!(fs::read_dir(machine.cache()).unwrap().count(), 0);
    // Not even root can make a folder or a file here.
    for folder in ["/proc/self/orthant", "/proc/self"] {
        assert!(
            count(
                &machine.expect(&format!("export ORTHANT_CACHE_DIR={folder}"), "fine"),
                "nvrtcCompileProgram"
            ) > 0
        );
    }
    let loud =
        machine.expect("unset ORTHANT_CACHE_DIR; export XDG_CACHE_HOME=/proc/self HOME=/proc/self", "fine");
    assert!(count(&loud, "nvrtcCompileProgram") > 0);
}
