//! Runs every check on every target. See the crate's documentation for the settings.

fn main() {
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), orthant_conformance::trials()).exit();
}
