//! The `orthant-check` command: a sample of the suite, and a few timings, on each device.
//!
//! Each device has a process of its own, so that a driver that crashes or hangs costs only its part of the report.

mod timings;

use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use orthant::{Device, Result};
use orthant_core::runtime::lock;

use crate::suite::{Check, On, Scope, cases};
use crate::target::{Role, TARGETS, Target};

const USAGE: &str = "\
Checks and times each device, and prints a report in Markdown.

Usage: orthant-check [--seconds N] [DEVICE]...

  --seconds N  No check starts after this long on one device. The default is 60
  DEVICE       Such as cpu, cuda:1 or wgpu; the default is all. wgpu+matrices is wgpu with the
               cooperative matrices that are off until they have been tested on such an adapter";

/// Is set in the process of one device.
const CHILD: &str = "ORTHANT_CHECK_CHILD";
const WITH_MATRICES: &str = "+matrices";
/// A check that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(600);

fn open(name: &str) -> Result<Device> {
    #[cfg(feature = "wgpu")]
    if name.strip_suffix(WITH_MATRICES) == Some("wgpu") {
        return orthant::wgpu::Builder::new().untested_cooperative_matrices().build();
    }
    orthant::device(name)
}

/// Whether that option gives the first adapter more kernels.
fn has_untested_matrices() -> bool {
    #[cfg(feature = "wgpu")]
    {
        use orthant::wgpu::{Builder, internals::kernels};
        let count = |builder| kernels(builder).map_or(0, |kernels| kernels.len());
        count(Builder::new().untested_cooperative_matrices()) > count(Builder::new())
    }
    #[cfg(not(feature = "wgpu"))]
    false
}

/// The checks of kernels that need nothing but the device. Modules take turns, so that a short run has some of each.
fn sample(default: &Target) -> Vec<&'static Check> {
    let checks = cases().filter(|case| case.target.name == default.name).map(|case| case.check);
    let is_of_host = |check: &Check| {
        ["::arguments::", "::printing::", "::logging::"].iter().any(|module| check.name.contains(module))
    };
    let checks: Vec<_> = checks
        .filter(|check| matches!(check.scope, Scope::All | Scope::Roomy) && !is_of_host(check))
        .collect();
    let module = |check: &Check| check.name.rsplit_once("::").map(|(module, _)| module);
    let turns =
        checks.chunk_by(|a, b| module(a) == module(b)).flat_map(|own| own.iter().copied().enumerate());
    let mut turns: Vec<_> = turns.collect();
    turns.sort_by_key(|&(turn, _)| turn);
    turns.into_iter().map(|(_, check)| check).collect()
}

/// Prints each failure and a count, and says whether all passed. `start` is told of each check.
fn run_checks(on: &On, checks: &[&Check], time: Duration, start: impl Fn(&'static str)) -> bool {
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let (started, usual_hook, mut passed, mut failed) = (Instant::now(), panic::take_hook(), 0, 0);
    panic::set_hook(Box::new(|panic| *lock(&PANIC) = panic.to_string()));
    for check in checks {
        let name = check.name.trim_start_matches("orthant_conformance::");
        start(name);
        if panic::catch_unwind(AssertUnwindSafe(|| (check.run)(on))).is_ok() {
            passed += 1;
        } else {
            failed += 1;
            println!("`{name}` FAILED:\n```\n{:.600}\n```", lock(&PANIC));
        }
        if started.elapsed() >= time {
            break;
        }
    }
    panic::set_hook(usual_hook);
    let (left, seconds) = (checks.len() - passed - failed, started.elapsed().as_secs());
    println!("In {seconds} s, {passed} checks passed and {failed} failed. There was no time for {left}.\n");
    failed == 0
}

fn check_device(name: &str, time: Duration, start: impl Fn(&'static str)) -> Result<bool> {
    let device = open(name)?;
    println!("{}\n", device.name());
    let is_its_backend =
        |target: &&Target| target.role == Role::Default && device.name().starts_with(target.name);
    let default = TARGETS.iter().find(is_its_backend).expect("each backend has a target");
    // A variant gets the shorter lists.
    let on = On { device, target: Box::leak(Box::new(Target { role: Role::Variant, ..*default })) };
    let passed = run_checks(&on, &sample(default), time, &start);
    start("the timings");
    timings::print(&on.device, time / 60).map(|()| passed)
}

fn watch_device(name: String, time: Duration) -> bool {
    let (starts, started) = mpsc::channel();
    let worker = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        check_device(&name, time, |step| _ = starts.send(step))
            .inspect_err(|error| println!("FAILED: {error}"))
    });
    let mut step = "opening the device";
    loop {
        match started.recv_timeout(PATIENCE) {
            Ok(next) => step = next,
            Err(RecvTimeoutError::Timeout) => break println!("FAILED: `{step}` never ended"),
            Err(RecvTimeoutError::Disconnected) => {
                return worker.is_ok_and(|worker| matches!(worker.join(), Ok(Ok(true))));
            }
        }
    }
    false
}

fn report(mut names: Vec<String>, seconds: u64) -> bool {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { ", in a debug build, whose timings mean little" } else { "" };
    let (version, os, arch) = (env!("CARGO_PKG_VERSION"), env::consts::OS, env::consts::ARCH);
    println!("# Orthant {version}\n\nOn {os}, {arch}, with {threads} threads{build}.\n");
    let devices = orthant::devices();
    devices.iter().for_each(|info| println!("- {info}"));
    if names.is_empty() {
        names.extend(devices.iter().filter(|info| info.hardware().is_ok()).map(|info| info.name().into()));
        names.extend(has_untested_matrices().then(|| format!("wgpu{WITH_MATRICES}")));
    }
    let fails = |name: &&String| {
        println!("\n## {name}\n");
        let status = env::current_exe().and_then(|program| {
            Command::new(program).args(["--seconds", &seconds.to_string(), name]).env(CHILD, "1").status()
        });
        match &status {
            // It has said why itself.
            Ok(status) if matches!(status.code(), Some(0 | 1)) => {}
            Ok(status) => println!("FAILED: its process ended with {status}"),
            Err(cause) => println!("FAILED: its process did not start: {cause}"),
        }
        !status.is_ok_and(|status| status.success())
    };
    let failed: Vec<_> = names.iter().filter(fails).map(String::as_str).collect();
    match failed[..] {
        [] => println!("\nEvery device passed."),
        _ => println!("\nThese devices FAILED: {}.", failed.join(", ")),
    }
    failed.is_empty()
}

/// Runs the command on this process's arguments.
pub fn main() -> ExitCode {
    let (mut arguments, mut names, mut seconds) = (env::args_os().skip(1), Vec::new(), 60);
    let mut next = || arguments.next().map(|argument| argument.to_string_lossy().into_owned());
    while let Some(argument) = next() {
        match argument.as_str() {
            "-h" | "--help" => {
                println!("{USAGE}");
                return ExitCode::SUCCESS;
            }
            name if !name.starts_with('-') => names.push(argument),
            option => match next().and_then(|value| value.parse().ok()).filter(|_| option == "--seconds") {
                Some(value) => seconds = value,
                None => {
                    eprintln!("{option} is unknown, or lacks its number.\n\n{USAGE}");
                    return ExitCode::from(2);
                }
            },
        }
    }
    let passed = match env::var_os(CHILD).and(names.first()) {
        Some(name) => watch_device(name.clone(), Duration::from_secs(seconds)),
        None => report(names, seconds),
    };
    ExitCode::from(u8::from(!passed))
}
