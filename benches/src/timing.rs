//! The clock. Everyone is timed alike: by the host, from the first call until the device is idle.

use std::time::{Duration, Instant};

use anyhow::Result;

const SAMPLE: Duration = Duration::from_millis(15);
const SAMPLES_A_ROUND: usize = 3;
/// Contenders take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 3;
/// A sample this long needs no warming up, and no others in its round.
const LONG_SAMPLE: Duration = Duration::from_millis(200);
/// A peer that is this many times slower than another gets no more rounds.
const HOPELESS: f64 = 1.6;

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
    /// One whose work is this one's and then `next`'s.
    pub fn followed_by(mut self, mut next: Self) -> Self {
        Self { run: Box::new(move |repeats| Ok((self.run)(repeats)? + (next.run)(repeats)?)), ..self }
    }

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

    /// Warms up, finds how many repeats fill a sample if that isn't known, and adds a round's seconds a call.
    fn sample(&mut self, repeats: &mut usize, samples: &mut Vec<f64>) -> Result<()> {
        let mut time = (self.run)(*repeats)?;
        if *repeats == 1 && time >= LONG_SAMPLE {
            samples.push(time.as_secs_f64());
            return Ok(());
        }
        while samples.is_empty() {
            time = time.min((self.run)(*repeats)?);
            if time >= SAMPLE {
                break;
            }
            *repeats = (*repeats as f64 * (1.2 * SAMPLE.as_secs_f64() / time.as_secs_f64()).min(100.0)).ceil()
                as usize;
            time = (self.run)(*repeats)?;
        }
        for _ in 0..SAMPLES_A_ROUND {
            samples.push((self.run)(*repeats)?.as_secs_f64() / *repeats as f64);
        }
        Ok(())
    }
}

fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Each contender's median seconds a call. `rest` lets the threads of one stop spinning before the next.
pub fn medians(contenders: &mut [Contender<'_>], rest: Duration) -> Result<Vec<f64>> {
    let (mut repeats, mut samples) = (vec![1; contenders.len()], vec![Vec::new(); contenders.len()]);
    let mut best_peer = f64::INFINITY;
    std::thread::sleep(rest);
    for _ in 0..ROUNDS {
        for ((contender, repeats), samples) in contenders.iter_mut().zip(&mut repeats).zip(&mut samples) {
            if contender.is_ours
                || samples.is_empty()
                || samples.iter().any(|&time| time < HOPELESS * best_peer)
            {
                contender.sample(repeats, samples)?;
                best_peer = if contender.is_ours { best_peer } else { best_peer.min(median(samples)) };
                std::thread::sleep(rest);
            }
        }
    }
    Ok(samples.iter_mut().map(|samples| median(samples)).collect())
}
