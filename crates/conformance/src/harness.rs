//! Runs the checks as native tests.

use libtest_mimic::Trial;

use crate::suite::{On, cases};
use crate::target::{TARGETS, is_required};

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

/// Every test of the suite.
pub fn trials() -> Vec<Trial> {
    #[cfg(feature = "cuda")]
    precompile_cuda();
    let runs_large = std::env::var("ORTHANT_TEST_LARGE").is_ok_and(|value| value == "1");
    let mut trials = Vec::new();
    for target in TARGETS {
        let opened = (target.open)();
        let is_missing = opened.as_ref().is_err_and(|reason| {
            eprintln!("{}: {reason}", target.name);
            matches!(reason, orthant::Error::Unavailable { .. }) && !is_required(target.backend.name())
        });
        for case in cases().filter(|case| case.target.name == target.name) {
            let opened = opened.clone();
            let trial = Trial::test(case.name(), move || {
                (case.check.run)(&On { device: opened?, target });
                Ok(())
            });
            trials.push(trial.with_ignored_flag(is_missing || (case.check.scope.is_large() && !runs_large)));
        }
    }
    trials
}
