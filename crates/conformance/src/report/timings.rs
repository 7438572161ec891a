//! A few rates of one device. Sizes double until a call is long, so that a slow device takes no longer than a fast one.

use std::time::{Duration, Instant};

use orthant::{Device, Element, Gemm, Lu, Matrix, Precision, QuantFormat, QuantMatrix, Result, f16};

fn random(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..len).map(|_| random.f32() - 0.5).collect()
}

struct Clock<'a> {
    device: &'a Device,
    /// About what one row may take.
    time: Duration,
}

type Call<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

impl<'a> Clock<'a> {
    fn seconds(&self, call: &mut Call<'_>, repeats: usize) -> Result<f64> {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| call())?;
        self.device.finish().wait().map(|()| start.elapsed().as_secs_f64() / repeats as f64)
    }

    /// `prepare` gives the work of one size, and its amount in units.
    fn row(
        &self,
        [name, unit]: [&str; 2],
        most: usize,
        prepare: impl Fn(usize) -> Result<(Call<'a>, f64)>,
    ) -> Result<()> {
        let (mut n, time) = (256, self.time.as_secs_f64());
        loop {
            let (mut call, amount) = prepare(n)?;
            // The first call compiles.
            let once = self.seconds(&mut call, 1).and_then(|_| self.seconds(&mut call, 1))?;
            if n == most || 32.0 * once > time {
                let repeats = ((time / 8.0 / once) as usize).clamp(1, 200);
                let times: Vec<_> =
                    (0..3).map(|_| self.seconds(&mut call, repeats)).collect::<Result<_>>()?;
                println!(
                    "| {name} | {n} | {:.1} {unit} |",
                    amount / times.into_iter().fold(f64::MAX, f64::min) / 1e9
                );
                return Ok(());
            }
            n *= 2;
        }
    }

    /// `rows` by n, times n by n as a layer's weights are stored.
    fn product<T: Element>(&self, rows: usize, n: usize, of: fn(f32) -> T) -> Result<Call<'a>> {
        let row: Vec<_> = random(n + 256).into_iter().map(of).collect();
        let values: Vec<_> = (0..n).flat_map(|index| &row[index % 256..][..n]).copied().collect();
        let a = Matrix::from_slice(self.device, [rows, n], &values[..rows * n])?;
        let (b, mut out) =
            (Matrix::from_slice(self.device, [n, n], &values)?, Matrix::<T>::zeros(self.device, [rows, n])?);
        Ok(Box::new(move || Gemm::new(&a, b.t()).run(&mut out)))
    }

    fn quantised(&self, n: usize) -> Result<(Call<'a>, f64)> {
        let (format, row) = (QuantFormat::Q4K, random(n));
        let blocks = format.quantize(&row)?.repeat(n);
        let weights = QuantMatrix::from_bytes(self.device, format, [n, n], &blocks)?;
        let (a, mut out) =
            (Matrix::from_slice(self.device, [1, n], &row)?, Matrix::<f32>::zeros(self.device, [1, n])?);
        let call = move || Gemm::new(&a, weights.t()).precision(Precision::Fast).run(&mut out);
        Ok((Box::new(call), blocks.len() as f64))
    }

    fn lu(&self, n: usize) -> Result<Call<'a>> {
        let a = Matrix::from_slice(self.device, [n, n], &random(n * n))?;
        let mut lu = Lu::deferred(&a)?;
        Ok(Box::new(move || lu.refactor(&a)))
    }
}

/// Prints a table, each row of which takes about `time`.
pub fn print(device: &Device, time: Duration) -> Result<()> {
    let (clock, cube) = (Clock { device, time }, |n: usize| (n as f64).powi(3));
    println!("| Work on n×n | n | Rate |\n|---|---|---|");
    clock.row(["GEMM, `f32`", "GFLOP/s"], 4096, |n| Ok((clock.product(n, n, |x| x)?, 2.0 * cube(n))))?;
    clock.row(["GEMM, `f16`", "GFLOP/s"], 4096, |n| {
        Ok((clock.product(n, n, f16::from_f32)?, 2.0 * cube(n)))
    })?;
    clock.row(["GEMV, `f32`", "GB/s"], 8192, |n| Ok((clock.product(1, n, |x| x)?, (4 * n * n) as f64)))?;
    clock.row(["GEMV, Q4_K, `Fast`", "GB/s"], 16384, |n| clock.quantised(n))?;
    clock.row(["LU, `f32`", "GFLOP/s"], 4096, |n| Ok((clock.lu(n)?, 2.0 / 3.0 * cube(n))))
}
