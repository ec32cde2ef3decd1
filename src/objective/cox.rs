//! Cox's partial likelihood, with Breslow's rule for tied times.

use rayon::prelude::*;

use super::sorted_rows::{Derivatives, SortedRows};

/// The least log hazard, which keeps the square of a sum of hazards from underflowing.
const MIN_LOG_HAZARD: f64 = -250.0;

struct Risks {
    /// Each row's log hazard, relative to the largest.
    log_hazards: Vec<f64>,
    /// Each row's hazard, times its weight.
    hazards: Vec<f64>,
    /// By time, the sum of `hazards` over the rows that last that long.
    at_risk: Vec<f64>,
}

impl Risks {
    fn new(sample: &SortedRows, scores: &[f64]) -> Self {
        let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let (log_hazards, hazards): (Vec<f64>, Vec<f64>) = (scores, &sample.weights)
            .into_par_iter()
            .map(|(score, weight)| {
                let log_hazard = (score - top).max(MIN_LOG_HAZARD);
                (log_hazard, weight * libm::exp(log_hazard))
            })
            .unzip();
        let (mut at_risk, mut total) = (vec![0.0; sample.runs.len()], 0.0);
        for (sum, run) in at_risk.iter_mut().zip(&sample.runs).rev() {
            total += hazards[run.clone()].iter().sum::<f64>();
            *sum = total;
        }
        Self { log_hazards, hazards, at_risk }
    }
}

/// The row's weight if its event was observed, and otherwise 0.
fn event_weight(sample: &SortedRows, row: usize) -> f64 {
    if sample.uppers[row].is_finite() { sample.weights[row] } else { 0.0 }
}

pub(crate) fn gradients(sample: &SortedRows, scores: &[f64]) -> Vec<Derivatives> {
    let risks = Risks::new(sample, scores);
    let mut pairs = Vec::with_capacity(scores.len());
    let (mut first, mut second) = (0.0, 0.0);
    for (run, at_risk) in sample.runs.iter().zip(risks.at_risk) {
        let events: f64 = run.clone().map(|row| event_weight(sample, row)).sum();
        first += events / at_risk;
        second += events / (at_risk * at_risk);
        pairs.extend(run.clone().map(|row| {
            let hazard = risks.hazards[row];
            let h = hazard * first - hazard * hazard * second;
            (hazard * first - event_weight(sample, row), h.max(0.0))
        }));
    }
    pairs
}

/// The negative log likelihood of an event. NaN if there is none.
pub(crate) fn loss(sample: &SortedRows, scores: &[f64]) -> f64 {
    let risks = Risks::new(sample, scores);
    let terms = sample.runs.iter().zip(&risks.at_risk).flat_map(|(run, &at_risk)| {
        let (log_risk, log_hazards) = (libm::log(at_risk), &risks.log_hazards);
        run.clone().map(move |row| (log_risk - log_hazards[row], event_weight(sample, row)))
    });
    super::sorted_rows::weighted_mean(terms)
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
