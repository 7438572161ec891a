//! The clock. Everyone is timed alike: by the host, from the first call until the device is idle.

use std::time::{Duration, Instant};

use anyhow::Result;

const SAMPLE: Duration = Duration::from_millis(15);
const SAMPLES_A_ROUND: usize = 3;
/// Contenders take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 3;

/// One implementation of the work, whose result has been checked.
pub struct Contender<'a> {
    /// For the table.
    pub name: String,
    /// Whether it is Orthant.
    pub is_ours: bool,
    /// Does the work this many times, and gives the time that counts.
    pub run: Box<dyn FnMut(usize) -> Result<Duration> + 'a>,
}

impl std::fmt::Debug for Contender<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl<'a> Contender<'a> {
    /// One that queues the work with `call`, which is told how many calls came before, and waits with `finish`.
    pub fn queued(
        name: String,
        is_ours: bool,
        mut call: impl FnMut(usize) -> Result<()> + 'a,
        finish: impl Fn() -> Result<()> + 'a,
    ) -> Self {
        let mut calls = 0;
        let run = move |repeats: usize| {
            let start = Instant::now();
            (calls..calls + repeats).try_for_each(&mut call)?;
            calls += repeats;
            finish().map(|()| start.elapsed())
        };
        Self { name, is_ours, run: Box::new(run) }
    }

    /// Warms up, and finds how many repeats fill a sample.
    fn calibrate(&mut self) -> Result<usize> {
        let mut repeats = 1;
        loop {
            let time = (self.run)(repeats)?.min((self.run)(repeats)?);
            if time >= SAMPLE {
                return Ok(repeats);
            }
            repeats = (repeats as f64 * (1.2 * SAMPLE.as_secs_f64() / time.as_secs_f64()).min(100.0)).ceil()
                as usize;
        }
    }
}

/// Each contender's median seconds a call. `rest` lets the threads of one stop spinning before the next.
pub fn medians(contenders: &mut [Contender<'_>], rest: Duration) -> Result<Vec<f64>> {
    let mut repeats = vec![None; contenders.len()];
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((contender, repeats), samples) in contenders.iter_mut().zip(&mut repeats).zip(&mut samples) {
            let count = match *repeats {
                Some(count) => (contender.run)(count).map(|_| count)?,
                None => *repeats.insert(contender.calibrate()?),
            };
            for _ in 0..SAMPLES_A_ROUND {
                samples.push((contender.run)(count)?.as_secs_f64() / count as f64);
            }
            std::thread::sleep(rest);
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    };
    Ok(samples.into_iter().map(median).collect())
}
