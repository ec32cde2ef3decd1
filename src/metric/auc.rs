//! The areas under the ROC and the precision-recall curves.

use rayon::prelude::*;

use crate::objective::Link;
use crate::objective::sorted_rows::{SortedRows, weighted_mean};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AreaUnderCurve {
    Roc,
    /// The area under the precision-recall curve, interpolated between thresholds as XGBoost's is.
    PrecisionRecall,
    /// The area under the precision-recall curve taken as steps, as scikit-learn's is.
    AveragePrecision,
}

/// A row's score, and its weight as a positive and as a negative.
pub(crate) type ScoreWeights = (f64, f64, f64);

fn point(sample: &SortedRows, row: usize, score: f64, positive: f64) -> ScoreWeights {
    (score, sample.weights[row] * positive, sample.weights[row] * (1.0 - positive))
}

/// The rows of `class` against the rest. `probabilities` has each row's outputs adjacent.
pub(crate) fn class_points(
    sample: &SortedRows,
    probabilities: &[f64],
    output: usize,
    class: usize,
) -> Vec<ScoreWeights> {
    let scores = probabilities[output..].iter().step_by(probabilities.len() / sample.labels.len());
    let rows = scores.zip(&sample.labels).enumerate();
    rows.map(|(row, (&score, &label))| point(sample, row, score, (label == class as f64).into()))
        .collect()
}

/// A point for each distinct score, the highest first, with the weights of all that have it.
pub(crate) fn steps(points: &mut [ScoreWeights]) -> impl Iterator<Item = ScoreWeights> {
    points.par_sort_by(|a, b| b.0.total_cmp(&a.0));
    points.chunk_by(|a, b| a.0 == b.0).map(|tied| {
        let sum = |weight: fn(&ScoreWeights) -> f64| tied.iter().map(weight).sum();
        (tied[0].0, sum(|point| point.1), sum(|point| point.2))
    })
}

impl AreaUnderCurve {
    /// The area for `scores`. With groups, it is the mean over those that have both classes. With
    /// several outputs, the mean of each class against the rest; for ROC, weighted by the classes'
    /// sizes. NaN without two classes.
    pub fn of(self, sample: &SortedRows, scores: &[f64], outputs: usize) -> f64 {
        let areas: Vec<_> = if outputs == 1 {
            let areas = sample.runs.par_iter().filter_map(|run| {
                let points =
                    run.clone().map(|row| point(sample, row, scores[row], sample.labels[row]));
                Some((self.under(points.collect())?.0, sample.run_weight(run)))
            });
            areas.collect()
        } else {
            let mut probabilities = scores.to_vec();
            probabilities.par_chunks_mut(outputs).for_each(|row| Link::Softmax.apply(row));
            let areas = (0..outputs).filter_map(|class| {
                let (area, size) =
                    self.under(class_points(sample, &probabilities, class, class))?;
                Some((area, if self == Self::Roc { size } else { 1.0 }))
            });
            areas.collect()
        };
        weighted_mean(areas)
    }

    /// The area under the curve of `points`, and the weight of the positives.
    pub fn under(self, mut points: Vec<ScoreWeights>) -> Option<(f64, f64)> {
        let (mut area, mut hits, mut misses) = (0.0, 0.0, 0.0);
        for (_, more_hits, more_misses) in steps(&mut points) {
            area += match self {
                Self::Roc => more_misses * (hits + more_hits / 2.0),
                Self::PrecisionRecall => precision_integral(hits, misses, more_hits, more_misses),
                Self::AveragePrecision => {
                    more_hits * (hits + more_hits) / (hits + more_hits + misses + more_misses)
                }
            };
            (hits, misses) = (hits + more_hits, misses + more_misses);
        }
        let whole = if self == Self::Roc { hits * misses } else { hits };
        (hits > 0.0 && misses > 0.0).then(|| (area / whole, hits))
    }
}

/// The integral of the precision over the further hits, among which the further misses are spread evenly.
fn precision_integral(hits: f64, misses: f64, more_hits: f64, more_misses: f64) -> f64 {
    let (before, added) = (hits + misses, more_hits + more_misses);
    if more_hits == 0.0 {
        return 0.0;
    }
    let rate = more_hits / added;
    let lag = if before > 0.0 { (hits - rate * before) * libm::log1p(added / before) } else { 0.0 };
    rate * (more_hits + lag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roc_area_is_the_share_of_pairs_in_order() {
        let mut random = fastrand::Rng::with_seed(4);
        let points: Vec<ScoreWeights> = (0..60)
            .map(|_| (random.u8(..8).into(), random.f64(), random.bool()))
            .map(|(score, w, positive)| if positive { (score, w, 0.0) } else { (score, 0.0, w) })
            .collect();
        let pairs = points.iter().flat_map(|a| {
            let credit = |b: &ScoreWeights| f64::from(a.0 > b.0) + f64::from(a.0 == b.0) / 2.0;
            points.iter().map(move |b| (credit(b), a.1 * b.2))
        });
        let expected = weighted_mean(pairs);
        assert!((AreaUnderCurve::Roc.under(points).unwrap().0 - expected).abs() < 1e-12);
    }

    #[test]
    fn precision_recall_area_of_small_cases() {
        let area = |points: &[ScoreWeights]| {
            AreaUnderCurve::PrecisionRecall.under(points.to_vec()).map(|a| a.0)
        };
        assert_eq!(area(&[(2.0, 1.0, 0.0), (1.0, 0.0, 1.0)]), Some(1.0));
        assert_eq!(area(&[(1.0, 1.0, 0.0), (1.0, 0.0, 3.0)]), Some(0.25));
        let reversed = area(&[(1.0, 1.0, 0.0), (2.0, 0.0, 1.0)]).unwrap();
        assert!((reversed - (1.0 - std::f64::consts::LN_2)).abs() < 1e-12);
        assert_eq!(area(&[(1.0, 1.0, 0.0)]), None);
    }
}
