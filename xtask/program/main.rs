//! What `check-packages` builds. It puts in the arguments.

use orthant::{Error, Lu, Matrix, matmul};

fn main() -> Result<(), Error> {
    let device = match orthant::device(ARGUMENTS) {
        Err(Error::Unavailable { device, reason, .. }) if device == "cuda" => {
            println!("  {reason}");
            assert!(reason.contains("install") || reason.contains("no NVIDIA GPU"));
            return Ok(());
        }
        opened => opened?,
    };
    const N: usize = 100;
    let values: Vec<_> = (0..N * N).map(|at| if at % (N + 1) == 0 { 200.0f32 } else { (at % 3) as f32 }).collect();
    let (a, x) = (Matrix::from_slice(&device, [N, N], &values)?, Matrix::from_slice(&device, [N, 1], &[1.0; N])?);
    let b = matmul(&a, &x)?;
    assert_eq!(b.to_vec()?[0], values[..N].iter().sum::<f32>());
    assert!(Lu::new(&a)?.solve(&b)?.to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-4));
    // This build has no optimisation, so the CPU's products take their assembly, with whole and ragged tiles.
    let product = matmul(&a, a.block(.., 3..)?)?.to_vec()?;
    let sum = |at: usize| (0..N).map(|k| values[at / (N - 3) * N + k] * values[k * N + 3 + at % (N - 3)]).sum::<f32>();
    assert!(product.into_iter().eq((0..N * (N - 3)).map(sum)));
    println!("  multiplied and solved on {}", device.name());
    Ok(())
}
