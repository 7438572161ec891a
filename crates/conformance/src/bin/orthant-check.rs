//! Checks and times each device of this machine, and prints a report that is fit to paste in a bug.

use std::process::ExitCode;

fn main() -> ExitCode {
    orthant_conformance::report::main()
}
