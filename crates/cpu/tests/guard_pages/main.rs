//! No kernel reads or writes past either end of an operand. One that does ends the process with a fault.

#[cfg(unix)]
mod checks;
#[cfg(unix)]
mod fence;

#[cfg(unix)]
fn main() {
    use libtest_mimic::{Arguments, Trial};
    use orthant_cpu::{Builder, Device, InstructionSet};

    let checks: [(_, fn(&Device)); 5] = [
        ("products", checks::products),
        ("quantised", checks::quantised),
        ("layers", checks::layers),
        ("solves", checks::solves),
        ("expressions", checks::expressions),
    ];
    let mut trials = Vec::new();
    for set in [InstructionSet::Portable, InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Neon]
    {
        let device = Builder::new().instruction_set(set).threads(3).build();
        for (name, check) in checks {
            for (side, is_end) in [("start", false), ("end", true)] {
                let (is_missing, device) = (device.is_err(), device.clone());
                let trial = Trial::test(format!("{set:?}::{name}::{side}"), move || {
                    fence::place_blocks(is_end);
                    Ok(device.map(|device| check(&device))?)
                });
                trials.push(trial.with_ignored_flag(is_missing));
            }
        }
    }
    // One at a time, since they share the allocator.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit();
}

#[cfg(not(unix))]
fn main() {
    let trial = libtest_mimic::Trial::test("guard_pages", || Err("it needs mmap".into()));
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), vec![trial.with_ignored_flag(true)]).exit();
}
