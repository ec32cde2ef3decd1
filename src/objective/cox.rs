//! Cox's partial likelihood, with Breslow's rule for tied times. kernels/cuda/cox.cu holds the same
//! arithmetic, operation for operation.

use std::iter::repeat_n;

use rayon::prelude::*;

use super::sorted_rows::{Derivatives, SortedRows};
use crate::numeric::math::{at_least, exp, log};
use crate::numeric::running_sums::RunningSums;

/// The least log hazard, which keeps the square of a sum of hazards from underflowing.
const MIN_LOG_HAZARD: f64 = -250.0;

/// The fewest rows or times that are worth a task.
const TASK: usize = 1 << 12;

struct Risks<'a> {
    sample: &'a SortedRows,
    times: Vec<[u32; 2]>,
    /// Each row's log hazard, relative to the largest.
    log_hazards: Vec<f64>,
    /// Each row's hazard, times its weight.
    hazards: Vec<f64>,
    /// The sums of `hazards`, from the last row back.
    at_risk: RunningSums,
}

impl<'a> Risks<'a> {
    fn new(sample: &'a SortedRows, scores: &[f64]) -> Self {
        let scores = scores.par_iter().with_min_len(TASK);
        let top = scores.clone().copied().reduce(|| f64::NEG_INFINITY, f64::max);
        let hazard = |(score, weight): (&f64, &f64)| {
            let log_hazard = at_least(score - top, MIN_LOG_HAZARD);
            (log_hazard, weight * exp(log_hazard))
        };
        let (log_hazards, hazards): (_, Vec<f64>) = scores.zip(&sample.weights).map(hazard).unzip();
        let at_risk = RunningSums::of(hazards.par_iter().rev().copied());
        Self { sample, times: times(sample), log_hazards, hazards, at_risk }
    }

    /// The sums of `term(row, its event's weight, the hazards of the rows that last as long)`.
    fn over_events(&self, term: impl Fn(usize, f64, f64) -> f64 + Sync) -> RunningSums {
        RunningSums::of(self.times.par_iter().enumerate().map(|(row, &[first, _])| {
            let at_risk = self.at_risk.through(self.times.len() - 1 - first as usize);
            term(row, event_weight(self.sample, row), at_risk)
        }))
    }
}

/// For each row, the first and the last row that have its time.
pub(crate) fn times(sample: &SortedRows) -> Vec<[u32; 2]> {
    let runs = sample.runs.par_iter().with_min_len(TASK);
    runs.flat_map_iter(|run| repeat_n([run.start as u32, run.end as u32 - 1], run.len())).collect()
}

pub(crate) fn has_event(sample: &SortedRows, row: usize) -> bool {
    sample.uppers[row].is_finite()
}

/// The row's weight if its event was observed, and otherwise 0.
fn event_weight(sample: &SortedRows, row: usize) -> f64 {
    if has_event(sample, row) { sample.weights[row] } else { 0.0 }
}

pub(crate) fn gradients(sample: &SortedRows, scores: &[f64]) -> Vec<Derivatives> {
    let risks = Risks::new(sample, scores);
    let first = risks.over_events(|_, weight, at_risk| weight / at_risk);
    let second = risks.over_events(|_, weight, at_risk| weight / (at_risk * at_risk));
    let of_row = |(row, &hazard): (usize, &f64)| {
        let last = risks.times[row][1] as usize;
        let pull = hazard * first.through(last);
        let h = pull - hazard * hazard * second.through(last);
        (pull - event_weight(sample, row), at_least(h, 0.0))
    };
    risks.hazards.par_iter().enumerate().with_min_len(TASK).map(of_row).collect()
}

/// The negative log likelihood of an event. NaN if there is none.
pub(crate) fn loss(sample: &SortedRows, scores: &[f64]) -> f64 {
    let Some(last) = scores.len().checked_sub(1) else { return f64::NAN };
    let risks = Risks::new(sample, scores);
    let losses =
        risks.over_events(|row, weight, at_risk| weight * (log(at_risk) - risks.log_hazards[row]));
    losses.through(last) / sample.weight_of(|row| has_event(sample, row))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_are_the_derivatives_of_the_loss() {
        let sample = SortedRows {
            labels: vec![1.0, 2.0, 2.0, 2.0, 3.0],
            weights: vec![1.0, 2.0, 0.5, 1.0, 3.0],
            uppers: vec![1.0, 2.0, f64::INFINITY, 2.0, f64::INFINITY],
            runs: vec![0..1, 1..4, 4..5],
        };
        let events = 4.0;
        let at_zero = (7.5_f64.ln() + 3.0 * 6.5_f64.ln()) / events;
        assert!((loss(&sample, &[0.0; 5]) - at_zero).abs() < 1e-12);

        let scores = [0.3, -1.0, 0.8, 0.1, -0.4];
        for (row, (g, h)) in gradients(&sample, &scores).into_iter().enumerate() {
            let [below, at, above] = [-1e-4, 0.0, 1e-4].map(|step| {
                let mut moved = scores;
                moved[row] += step;
                loss(&sample, &moved) * events
            });
            assert!((g - (above - below) / 2e-4).abs() < 1e-6);
            assert!((h - (above + below - 2.0 * at) / 1e-8).abs() < 1e-5);
        }
    }
}
