//! Solves a linear system, or a least-squares problem, from Matrix Market files.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use orthant::{DType, c64};
use orthant_demos::solve::{Dense, Method, Options, Output, Reader, solve};

/// Solves A·X = B, or least squares, from Matrix Market files
#[derive(Parser)]
#[command(name = "solve", version)]
struct Arguments {
    /// The matrix
    #[arg(value_name = "A.mtx")]
    a: PathBuf,
    /// The right-hand sides. Without them, it solves for a known answer and prints the error
    #[arg(value_name = "B.mtx")]
    b: Option<PathBuf>,
    /// auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    device: String,
    /// The factorization
    #[arg(long, value_enum, default_value = "auto")]
    method: Method,
    /// The type to compute in, or that of each part if a file is complex
    #[arg(long, value_enum, default_value = "f64")]
    dtype: Real,
    /// Solves even if A is singular to working precision, so that the answer may have no right digit
    #[arg(long)]
    allow_ill_conditioned: bool,
    /// Where to write the answer
    #[arg(long, value_name = "X.mtx")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Real {
    F32,
    F64,
}

fn open(path: &Path) -> Result<Reader<File>> {
    File::open(path).map_err(Into::into).and_then(Reader::new).with_context(|| path.display().to_string())
}

/// Refuses a problem that would exhaust memory, which else shows only when the system kills the program.
fn check_memory([m, n]: [usize; 2], right_hand_sides: usize, element_bytes: usize) -> Result<()> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let available = system.available_memory().min(limit) as f64;
    // An SVD that needs more fails as it allocates.
    let needed = (m as f64 * n as f64 + (m as f64 + n as f64) * (2.0 * right_hand_sides as f64 + 8.0))
        * element_bytes as f64;
    let [needed_gib, available_gib] = [needed, available].map(|bytes| bytes / f64::from(1 << 30));
    ensure!(
        needed <= available || available == 0.0,
        "a {m}×{n} matrix is too large for memory: solving with it takes about {needed_gib:.1} GiB, and {available_gib:.1} GiB are available"
    );
    Ok(())
}

/// All ones, or for a wide A the sum of its conjugated rows, which is then the shortest solution.
fn known_answer(a: &Dense) -> Dense {
    let norm = a.norm().max(f64::MIN_POSITIVE);
    Dense::from_fn(a.cols, 1, a.is_complex, |col, _| {
        if a.rows < a.cols { (0..a.rows).map(|row| a.at(row, col).conj() / norm).sum() } else { c64::ONE }
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = orthant::device(&arguments.device)?;
    let (dtype, dtype_bytes) = if arguments.dtype == Real::F32 { (DType::F32, 4) } else { (DType::F64, 8) };
    ensure!(device.supports(dtype), "{} has no {dtype}; use --dtype f32 or --device cpu", device.name());
    let inputs: Vec<_> = [Some(&*arguments.a), arguments.b.as_deref()].into_iter().flatten().collect();
    let cant_write =
        || format!("can't write {}", arguments.out.as_deref().unwrap_or(Path::new("")).display());
    let output = arguments
        .out
        .as_deref()
        .map(|path| Output::prepare(path, &inputs))
        .transpose()
        .with_context(cant_write)?;

    let readers: Vec<_> = inputs.iter().map(|path| open(path)).collect::<Result<_>>()?;
    let ([m, n], b_shape) = (readers[0].shape(), readers.get(1).map(Reader::shape));
    let [b_rows, right_hand_sides] = b_shape.unwrap_or([m, 1]);
    ensure!(
        b_rows == m,
        "A is {m}×{n} and B is {b_rows}×{right_hand_sides}, but they must have the same rows"
    );
    let is_complex = readers.iter().any(Reader::is_complex);
    let dtype = match dtype {
        DType::F32 if is_complex => DType::C32,
        DType::F64 if is_complex => DType::C64,
        real => real,
    };
    // Each part of an element is held in f64, and up to three times in the dtype.
    check_memory([m, n], right_hand_sides, (8 + 3 * dtype_bytes) * (1 + usize::from(is_complex)))?;
    let read =
        |(reader, path): (Reader<File>, &&Path)| reader.read().with_context(|| path.display().to_string());
    let matrices: Vec<_> = readers.into_iter().zip(&inputs).map(read).collect::<Result<_>>()?;
    let (a, known) = (&matrices[0], b_shape.is_none().then(|| known_answer(&matrices[0])));
    let made_up = known.as_ref().map(|known| a.times(known));

    let options =
        Options { dtype, method: arguments.method, allows_ill_conditioned: arguments.allow_ill_conditioned };
    let solution = solve(&device, options, a, made_up.as_ref().unwrap_or_else(|| &matrices[1]))?;
    output.map_or(Ok(()), |output| output.write(&solution.x)).with_context(cant_write)?;
    let (mut out, method) = (std::io::stdout().lock(), format!("{:?}", solution.method).to_lowercase());
    writeln!(out, "device: {}\nmatrix: {m}×{n} in {dtype}\nmethod: {method}", device.name())?;
    solution.rank.map_or(Ok(()), |rank| writeln!(out, "rank: {rank}"))?;
    writeln!(
        out,
        "time: {:.3} ms\nscaled residual: {:.3e}",
        solution.time.as_secs_f64() * 1e3,
        solution.scaled_residual
    )?;
    if let Some(known) = known {
        writeln!(
            out,
            "relative error: {:.3e}",
            solution.x.minus(&known).norm() / known.norm().max(f64::MIN_POSITIVE)
        )?;
    }
    Ok(())
}

fn main() -> ExitCode {
    orthant_demos::conclude(run(&Arguments::parse()))
}
