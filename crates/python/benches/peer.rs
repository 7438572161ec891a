//! Times one of the calls of `targets.py` from Rust: `python-peer DEVICE CALL BATCH N` prints its median seconds.

use std::error::Error;
use std::time::Instant;

use orthant::{Matrix, Svd, SymmetricEigen, matmul, solve};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [device, call, batch, n] = &arguments[..] else { return Err("give DEVICE CALL BATCH N".into()) };
    let (device, batch, n): (_, usize, usize) = (orthant::device(device)?, batch.parse()?, n.parse()?);
    let mut random = fastrand::Rng::with_seed(1);
    let b = Matrix::from_fn(&device, [batch, n, n], |_, _, _| random.f32() - 0.5)?;
    let a: Matrix<f32> = (&b + b.t() + Matrix::<f32>::identity(&device, n)?.expr() * n as f64).to_matrix()?;
    let run = || {
        match call.as_str() {
            "matmul" => drop(matmul(&a, &b)?),
            "solve" => drop(solve(&a, &b)?),
            "eigh" => drop(SymmetricEigen::new(&a)?),
            "svd" => drop(Svd::new(&b)?),
            _ => return Err(format!("there is no call {call:?}").into()),
        }
        Ok::<_, Box<dyn Error>>(device.finish().wait()?)
    };
    run()?;
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || started.elapsed().as_secs() < 1 {
        let before = Instant::now();
        run()?;
        times.push(before.elapsed());
    }
    times.sort();
    println!("{}", times[times.len() / 2].as_secs_f64());
    Ok(())
}
