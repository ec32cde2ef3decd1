//! The metrics of ranked groups: NDCG, average precision and precision.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::objective::ranking::{RankMetric, RankedGroup, discount, relative_gains, running_sums};
use crate::objective::sorted_rows::{SortedRows, weighted_mean};

impl RankMetric {
    /// The metric's weighted mean over the groups, on their first `top` rows.
    pub fn mean(self, sample: &SortedRows, scores: &[f64], top: Option<usize>) -> Result<f64> {
        let of_group = |run| {
            let RankedGroup { labels, scores, .. } = RankedGroup::new(sample, scores, run);
            [self.of(&labels, &scores, top.unwrap_or(usize::MAX)), sample.run_weight(run)]
        };
        let all = sample.of_all_groups(sample.runs.par_iter().map(of_group).collect())?;
        Ok(weighted_mean(all.into_iter().map(Into::into)))
    }

    /// The metric of one group. A group with no relevant row cannot be ordered badly, so its NDCG and
    /// average precision are 1. Rows with equal `scores` share their ranks, as in scikit-learn.
    pub fn of(self, labels: &[f64], scores: &[f64], top: usize) -> f64 {
        // The sum over the first ranks of `worth(rank, its ties)`, times the ties' mean of `values`.
        let sum = |values: &[f64], worth: &dyn Fn(usize, &Range<usize>) -> f64| {
            let (mut ties, mut total) = (0..0, 0.0);
            for tied in scores.chunk_by(|a, b| a == b) {
                ties = ties.end..ties.end + tied.len();
                let mean = values[ties.clone()].iter().sum::<f64>() / tied.len() as f64;
                let ranks = ties.start..ties.end.min(top);
                total += ranks.map(|rank| mean * worth(rank, &ties)).sum::<f64>();
            }
            total
        };
        match self {
            Self::Ndcg { exponential_gain } => relative_gains(labels, exponential_gain, top)
                .map_or(1.0, |gains| sum(&gains, &|rank, _| discount(rank))),
            Self::AveragePrecision => {
                let hits = running_sums(labels.iter().copied());
                let reachable = hits[labels.len() - 1].min(top as f64);
                let sum = sum(labels, &|_, ties| hits[ties.end - 1] / ties.end as f64);
                if reachable > 0.0 { sum / reachable } else { 1.0 }
            }
            Self::Precision => sum(labels, &|_, _| 1.0) / top.min(labels.len()) as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NDCG: RankMetric = RankMetric::Ndcg { exponential_gain: true };

    #[test]
    fn tied_rows_share_their_ranks() {
        let orders = [[2.0, 1.0, 0.0], [2.0, 0.0, 1.0]];
        let mean = orders.iter().map(|labels| NDCG.untied(labels, 2)).sum::<f64>() / 2.0;
        for labels in orders {
            assert!((NDCG.of(&labels, &[5.0, 3.0, 3.0], 2) - mean).abs() < 1e-12);
        }
        for labels in [[1.0, 0.0], [0.0, 1.0]] {
            assert_eq!(RankMetric::AveragePrecision.of(&labels, &[3.0, 3.0], 9), 0.5);
            assert_eq!(RankMetric::Precision.of(&labels, &[3.0, 3.0], 1), 0.5);
        }
    }

    #[test]
    fn qualities_of_small_groups() {
        let third = 1.0 / 3_f64.log2();
        let ndcg = NDCG.untied(&[1.0, 2.0, 0.0], usize::MAX);
        assert!((ndcg - (1.0 + 3.0 * third) / (3.0 + third)).abs() < 1e-12);
        assert_eq!(NDCG.untied(&[1.0, 2.0, 0.0], 1), 1.0 / 3.0);
        assert_eq!(RankMetric::AveragePrecision.untied(&[0.0, 1.0, 0.0, 1.0], 9), 0.5);
        assert_eq!(RankMetric::AveragePrecision.untied(&[0.0, 0.0], 9), 1.0);
        assert_eq!(RankMetric::Precision.untied(&[0.0, 1.0, 1.0], 2), 0.5);
    }
}
