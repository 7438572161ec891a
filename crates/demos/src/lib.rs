//! The parts of Orthant's demo programs.

pub mod gpt2;
pub mod llama;
pub mod model;
pub mod solve;

use std::process::ExitCode;

/// Ends a program: an error becomes one line on stderr, and a failing exit code.
pub fn conclude(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader that has gone away, like `head`, has all that it wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", format!("{error:#}").replace('\n', " "));
    ExitCode::FAILURE
}
