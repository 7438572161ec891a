//! Runs the checks as native tests.

use std::env;
use std::process::Command;

use libtest_mimic::{Failed, Trial};

use crate::suite::{On, Scope, cases};
use crate::target::{Role, TARGETS, is_required};

/// Names the one test that this process was started for.
const ALONE: &str = "ORTHANT_TEST_ALONE";

/// The modules whose tests compile the most shaders.
const MANY_SHADERS: [&str; 3] = ["::kernels::", "::quant::products::", "::complex::"];

/// A device compiles one kernel at a time, which would be most of the suite's time on a GPU.
#[cfg(feature = "cuda")]
fn precompile_cuda() {
    use orthant::cuda::internals::{Kernel, capability, precompiler};
    use rayon::prelude::*;

    let Some(capability) = capability() else { return };
    if let Some(compile) = precompiler(capability) {
        Kernel::all().into_par_iter().filter(|kernel| kernel.runs_on(capability)).for_each(&compile);
    }
}

/// Runs the test `name` in a new process.
fn run_alone(name: &str) -> Result<(), Failed> {
    let mut program = Command::new(env::current_exe()?);
    let output = program.args([name, "--exact", "--include-ignored"]).env(ALONE, name).output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() && text.contains("1 passed") {
        return Ok(());
    }
    // At once, like any other test's panic, so that a run that is cut short still shows why.
    eprintln!("{name} failed:\n{text}");
    Err(format!("its process ended with {}; its output is above", output.status).into())
}

/// Every test of the suite.
pub fn trials() -> Vec<Trial> {
    let (alone, is_set) = (env::var(ALONE).ok(), |name| env::var(name).is_ok_and(|value| value == "1"));
    #[cfg(feature = "cuda")]
    if alone.is_none() && !is_set("ORTHANT_TEST_LAZY") {
        precompile_cuda();
    }
    let mut trials = Vec::new();
    for target in TARGETS
        .iter()
        .filter(|target| alone.as_ref().is_none_or(|name| name.starts_with(&format!("{}::", target.name))))
    {
        let opened = (target.open)();
        let is_missing = opened.as_ref().is_err_and(|reason| {
            eprintln!("{}: {reason}", target.name);
            matches!(reason, orthant::Error::Unavailable { .. }) && !is_required(target.backend.name())
        });
        let is_software =
            opened.as_ref().is_ok_and(|device| On { device: device.clone(), target }.is_software());
        for case in cases().filter(|case| case.target.name == target.name) {
            let (opened, scope) = (opened.clone(), case.check.scope);
            // Large checks have a process each too, so that their memory is their own.
            let leaves = (scope == Scope::Alone || scope.is_large()) && alone.is_none();
            let trial = Trial::test(case.name(), move || {
                let device = opened?;
                if leaves {
                    return run_alone(&case.name());
                }
                (case.check.run)(&On { device, target });
                Ok(())
            });
            let is_too_long = (scope.is_large() && !is_set("ORTHANT_TEST_LARGE"))
                || (leaves && is_set("ORTHANT_TEST_BRIEF"));
            // A software adapter takes minutes to compile those, or every shader again for other options.
            let is_slow = is_software
                && (target.role != Role::Default
                    || MANY_SHADERS.iter().any(|module| trial.name().contains(module)));
            let trial = if is_slow && !is_too_long { trial.with_kind("slow") } else { trial };
            trials.push(trial.with_ignored_flag(is_missing || is_too_long || is_slow));
        }
    }
    // Neighbours in the list share a device and wait for each other's compilations, so they are scattered.
    fastrand::Rng::with_seed(0).shuffle(&mut trials);
    // The longest start first, so that none is left to run alone at the end.
    trials.sort_by_key(|trial| {
        !["::kernels::", "::endurance::"].iter().any(|long| trial.name().contains(long))
    });
    trials
}
