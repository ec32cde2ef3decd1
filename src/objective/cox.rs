//! Cox's partial likelihood, with Breslow's rule for tied times. kernels/cuda/cox.cu holds the same
//! arithmetic, operation for operation.

use rayon::prelude::*;

use super::sorted_rows::{Derivatives, SortedRows};
use crate::error::Result;
use crate::memory::{Stored, touched};
use crate::numeric::math::{at_least, exp, log};
use crate::numeric::running_sums::{RunningSums, TILE, total};
use crate::numeric::simd::vectorised;

/// The least log hazard, which keeps the square of a sum of hazards from underflowing.
const MIN_LOG_HAZARD: f64 = -250.0;

struct Risks<'a> {
    sample: &'a SortedRows,
    run_ends: &'a [[u32; 2]],
    scores: &'a [f64],
    /// The largest score, to which the hazards are relative.
    top: f64,
    /// The sums of the weighted hazards, from the last row back.
    at_risk: RunningSums<Stored<f64>>,
}

#[inline(always)]
fn log_hazard(score: f64, top: f64) -> f64 {
    at_least(score - top, MIN_LOG_HAZARD)
}

fn largest(scores: &[f64]) -> f64 {
    touched(size_of_val(scores));
    scores.iter().fold(f64::NEG_INFINITY, |top, &score| at_least(score, top))
}

vectorised!(
    /// The weighted hazards of the first rows.
    fn hazards(scores: &[f64], weights: &[f64], top: f64, out: &mut [f64]) {
        for ((out, &score), weight) in out.iter_mut().zip(scores).zip(weights) {
            *out = weight * exp(log_hazard(score, top));
        }
    }
);

vectorised!(
    /// Replaces the hazards at risk at the first rows' times by the loss of an event there.
    fn event_losses(scores: &[f64], top: f64, at_risk: &mut [f64]) {
        for (at_risk, &score) in at_risk.iter_mut().zip(scores) {
            *at_risk = log(*at_risk) - log_hazard(score, top);
        }
    }
);

impl<'a> Risks<'a> {
    fn new(sample: &'a SortedRows, scores: &'a [f64]) -> Result<Self> {
        let top = scores.par_chunks(TILE).map(largest).reduce(|| f64::NEG_INFINITY, at_least);
        let at_risk = RunningSums::of(sample.memory.zeros(scores.len())?, |from_last, out| {
            touched(size_of_val(out));
            let first = scores.len() - from_last - out.len();
            hazards(&scores[first..], &sample.weights[first..], top, out);
            out.reverse();
        });
        Ok(Self { sample, run_ends: sample.run_ends()?, scores, top, at_risk })
    }

    /// For the rows from `first` on, the hazards of all that last as long.
    fn at_risk(&self, first: usize, out: &mut [f64]) {
        touched(size_of_val(out));
        for (out, &[earliest, _]) in out.iter_mut().zip(&self.run_ends[first..]) {
            *out = self.at_risk.through(self.scores.len() - 1 - earliest as usize);
        }
    }

    /// The sums of each event's weight over `divisor` of the hazards at risk.
    fn over_events(&self, divisor: impl Fn(f64) -> f64 + Sync) -> Result<RunningSums<Stored<f64>>> {
        Ok(RunningSums::of(self.sample.memory.zeros(self.scores.len())?, |first, out| {
            self.at_risk(first, out);
            (first..)
                .zip(out)
                .for_each(|(row, it)| *it = event_weight(self.sample, row) / divisor(*it));
        }))
    }
}

#[inline]
pub(crate) fn has_event(sample: &SortedRows, row: usize) -> bool {
    sample.uppers[row].is_finite()
}

/// The row's weight if its event was observed, and otherwise 0.
#[inline]
fn event_weight(sample: &SortedRows, row: usize) -> f64 {
    sample.weights[row] * f64::from(has_event(sample, row))
}

pub(crate) fn gradients(sample: &SortedRows, scores: &[f64]) -> Result<Stored<Derivatives>> {
    if let Some((all, scores)) = sample.all_rows(scores)? {
        return sample.memory.take(&gradients(&all.rows, &scores)?, &all.own);
    }
    let (risks, ends) = (Risks::new(sample, scores)?, sample.run_ends()?);
    let (first, second) =
        rayon::join(|| risks.over_events(|risk| risk), || risks.over_events(|risk| risk * risk));
    let (first, second) = (first?, second?);
    let mut pairs = sample.memory.zeros::<Derivatives>(scores.len())?;
    pairs.par_chunks_mut(TILE).enumerate().for_each(|(tile, pairs)| {
        touched(4 * size_of_val(pairs));
        let (start, own) = (tile * TILE, &mut [0.0; TILE]);
        hazards(&scores[start..], &sample.weights[start..], risks.top, own);
        for ((row, pair), &mut hazard) in (start..).zip(pairs).zip(own) {
            let last = ends[row][1] as usize;
            let pull = hazard * first.through(last);
            let h = pull - hazard * hazard * second.through(last);
            *pair = (pull - event_weight(sample, row), at_least(h, 0.0));
        }
    });
    Ok(pairs)
}

/// The negative log likelihood of an event. NaN if there is none.
pub(crate) fn loss(sample: &SortedRows, scores: &[f64]) -> Result<f64> {
    if let Some((all, scores)) = sample.all_rows(scores)? {
        return loss(&all.rows, &scores);
    }
    let risks = Risks::new(sample, scores)?;
    let losses = total(scores.len(), |first, out| {
        risks.at_risk(first, out);
        event_losses(&scores[first..], risks.top, out);
        (first..).zip(out).for_each(|(row, loss)| *loss *= event_weight(sample, row));
    });
    Ok(losses / sample.event_weight())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_are_the_derivatives_of_the_loss() {
        let sample = SortedRows {
            labels: vec![1.0, 2.0, 2.0, 2.0, 3.0].into(),
            weights: vec![1.0, 2.0, 0.5, 1.0, 3.0].into(),
            uppers: vec![1.0, 2.0, f64::INFINITY, 2.0, f64::INFINITY].into(),
            runs: vec![0..1, 1..4, 4..5].into(),
            ..SortedRows::default()
        };
        let events = 4.0;
        let at_zero = (7.5_f64.ln() + 3.0 * 6.5_f64.ln()) / events;
        assert!((loss(&sample, &[0.0; 5]).unwrap() - at_zero).abs() < 1e-12);

        let scores = [0.3, -1.0, 0.8, 0.1, -0.4];
        for (row, (g, h)) in gradients(&sample, &scores).unwrap().iter().enumerate() {
            let [below, at, above] = [-1e-4, 0.0, 1e-4].map(|step| {
                let mut moved = scores;
                moved[row] += step;
                loss(&sample, &moved).unwrap() * events
            });
            assert!((g - (above - below) / 2e-4).abs() < 1e-6);
            assert!((h - (above + below - 2.0 * at) / 1e-8).abs() < 1e-5);
        }
    }
}
