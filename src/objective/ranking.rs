//! LambdaMART's gradients. kernels/cuda/ranking.cu holds them too, with every sum in the same order.

use std::f64::consts::LOG2_E;
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::names::named;
use super::sorted_rows::{Derivatives, SortedRows, weighted_mean};
use crate::numeric::math::{at_least, log, sigmoid};
use crate::numeric::random::derive;

/// Keeps the draws of pairs apart from those of the trees.
const PAIR_STREAM: u64 = 0x7261_6e6b_7061_6972;

/// Which pairs of a group's rows a ranking objective compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PairMethod {
    /// Each of the best-scored rows with every row below it.
    #[default]
    Topk,
    /// Each row with others drawn at random.
    Mean,
}

named!(PairMethod, "lambdarank_pair_method", "topk" => Topk, "mean" => Mean);

/// How good an order of one group is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RankMetric {
    Ndcg { exponential_gain: bool },
    AveragePrecision,
    Precision,
}

/// A group, best score first. Equal scores keep the sample's order.
pub(crate) struct RankedGroup {
    /// The rows' positions within the group, by rank.
    rows: Vec<usize>,
    pub labels: Vec<f64>,
    pub scores: Vec<f64>,
}

impl RankedGroup {
    pub fn new(sample: &SortedRows, scores: &[f64], run: &Range<usize>) -> Self {
        let (labels, scores) = (&sample.labels[run.clone()], &scores[run.clone()]);
        let rows = descending(scores);
        let in_order = |values: &[f64]| rows.iter().map(|&row| values[row]).collect();
        Self { labels: in_order(labels), scores: in_order(scores), rows }
    }
}

fn descending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| (values[b] + 0.0).total_cmp(&(values[a] + 0.0)));
    order
}

pub(crate) fn discount(rank: usize) -> f64 {
    1.0 / libm::log2(rank as f64 + 2.0)
}

/// Each label's gain, as a share of the best discounted gain of `top` rows. `None` if that is 0.
pub(crate) fn relative_gains(labels: &[f64], exponential: bool, top: usize) -> Option<Vec<f64>> {
    let gain = |&label: &f64| if exponential { libm::exp2(label) - 1.0 } else { label };
    let gains: Vec<f64> = labels.iter().map(gain).collect();
    let best = descending(&gains).into_iter().take(top).enumerate();
    let ideal: f64 = best.map(|(rank, row)| gains[row] * discount(rank)).sum();
    (ideal > 0.0).then(|| gains.iter().map(|gain| gain / ideal).collect())
}

/// The [relative gain](relative_gains) of each row, or `otherwise` in a group that has none.
pub(crate) fn row_gains(
    sample: &SortedRows,
    exponential: bool,
    top: usize,
    otherwise: f64,
) -> Vec<f64> {
    let of_group = |run: &Range<usize>| {
        relative_gains(&sample.labels[run.clone()], exponential, top)
            .unwrap_or_else(|| vec![otherwise; run.len()])
    };
    sample.runs.par_iter().flat_map_iter(of_group).collect()
}

/// Each group's weight, over the mean of them all.
pub(crate) fn group_weights(sample: &SortedRows) -> Vec<f64> {
    let mean = weighted_mean(sample.runs.iter().map(|run| (sample.run_weight(run), 1.0)));
    sample.runs.iter().map(|run| sample.run_weight(run) / mean).collect()
}

/// The sums of the first 1, 2, ... terms.
pub(crate) fn running_sums(terms: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, term| {
        *sum += term;
        Some(*sum)
    };
    terms.scan(0.0, add).collect()
}

/// By how much a group's quality changes when two ranks with different labels are swapped.
enum SwapEffects {
    Equal,
    Ndcg { gains: Vec<f64>, discounts: Vec<f64> },
    AveragePrecision { hits: Vec<f64>, reciprocal_ranks: Vec<f64> },
}

impl SwapEffects {
    fn new(quality: Option<RankMetric>, labels: &[f64], top: usize) -> Self {
        match quality {
            Some(RankMetric::Ndcg { exponential_gain }) => Self::Ndcg {
                gains: relative_gains(labels, exponential_gain, top)
                    .unwrap_or_else(|| vec![0.0; labels.len()]),
                discounts: (0..labels.len()).map(discount).collect(),
            },
            Some(RankMetric::AveragePrecision) => Self::AveragePrecision {
                hits: running_sums(labels.iter().copied()),
                reciprocal_ranks: running_sums(
                    labels.iter().zip(1..).map(|(y, n)| y / f64::from(n)),
                ),
            },
            Some(RankMetric::Precision) | None => Self::Equal,
        }
    }

    fn change(&self, labels: &[f64], upper: usize, lower: usize) -> f64 {
        match self {
            Self::Equal => 1.0,
            Self::Ndcg { gains, discounts } => {
                ((gains[upper] - gains[lower]) * (discounts[upper] - discounts[lower])).abs()
            }
            Self::AveragePrecision { hits, reciprocal_ranks } => {
                // The relevant row's precision at either rank, and what the hits between them gain.
                let at_upper = (hits[upper] + labels[lower]) / (upper + 1) as f64;
                let at_lower = hits[lower] / (lower + 1) as f64;
                let between = reciprocal_ranks[lower - 1] - reciprocal_ranks[upper];
                (at_upper - at_lower + between).abs() / hits[hits.len() - 1]
            }
        }
    }
}

/// A ranking objective.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LambdaRank {
    /// The metric whose change weighs a pair. Without it, all pairs count the same.
    pub quality: Option<RankMetric>,
    pub method: PairMethod,
    /// The ranks that are paired, or the pairs drawn for each row.
    pub pairs: usize,
    pub seed: u64,
}

impl LambdaRank {
    /// How many rows of a group the objective looks at, if not all.
    pub fn top(self) -> Option<usize> {
        (self.method == PairMethod::Topk).then_some(self.pairs)
    }

    /// The key of the pairs that are drawn in `round`.
    pub fn key(self, round: usize) -> u64 {
        derive(derive(PAIR_STREAM, self.seed), round as u64)
    }

    /// Each row's derivatives.
    pub fn gradients(self, sample: &SortedRows, scores: &[f64], round: usize) -> Vec<Derivatives> {
        let key = self.key(round);
        let draw = |row: usize, n: usize| derive(derive(key, row as u64), n as u64);
        let of_group = |(run, weight): (&Range<usize>, f64)| {
            let ranked = RankedGroup::new(sample, scores, run);
            self.group_gradients(&ranked, weight, |rank, n| draw(run.start + rank, n))
        };
        sample.runs.par_iter().zip(group_weights(sample)).flat_map_iter(of_group).collect()
    }

    fn group_gradients(
        self,
        ranked: &RankedGroup,
        weight: f64,
        draw: impl Fn(usize, usize) -> u64,
    ) -> Vec<Derivatives> {
        let RankedGroup { rows, labels, scores } = ranked;
        let swaps = SwapEffects::new(self.quality, labels, self.top().unwrap_or(usize::MAX));
        let scores_differ = scores.first() != scores.last();
        let (mut pairs, mut pulls) = (vec![(0.0, 0.0); rows.len()], vec![0.0; rows.len()]);
        self.each_pair(labels, draw, |upper, lower| {
            let (better, worse) =
                if labels[upper] > labels[lower] { (upper, lower) } else { (lower, upper) };
            let lead = scores[better] - scores[worse];
            let damping = if scores_differ { lead.abs() + 0.01 } else { 1.0 };
            let stake = swaps.change(labels, upper, lower) / damping;
            let wrong = sigmoid(-lead);
            let (pull, h) = (wrong * stake, 2.0 * at_least(wrong * (1.0 - wrong), 1e-16) * stake);
            for (rank, g) in [(better, -pull), (worse, pull)] {
                let pair = &mut pairs[rows[rank]];
                *pair = (pair.0 + g, pair.1 + h);
            }
            pulls[upper] += 2.0 * pull;
        });
        let total_pull: f64 = pulls.iter().sum();
        let scale = match self.method {
            PairMethod::Mean => 1.0 / self.pairs as f64,
            PairMethod::Topk if total_pull > 0.0 => log(1.0 + total_pull) * LOG2_E / total_pull,
            PairMethod::Topk => 1.0,
        };
        pairs.into_iter().map(|(g, h)| (g * scale * weight, h * scale * weight)).collect()
    }

    /// Visits pairs of ranks whose labels differ, the smaller rank first.
    fn each_pair(
        self,
        labels: &[f64],
        draw: impl Fn(usize, usize) -> u64,
        mut visit: impl FnMut(usize, usize),
    ) {
        if self.method == PairMethod::Topk {
            for upper in 0..self.pairs.min(labels.len()) {
                let others =
                    (upper + 1..labels.len()).filter(|&rank| labels[rank] != labels[upper]);
                others.for_each(|lower| visit(upper, lower));
            }
            return;
        }
        let by_label = descending(labels);
        for (rank, &label) in labels.iter().enumerate() {
            let start = by_label.partition_point(|&other| labels[other] > label);
            let same = by_label[start..].partition_point(|&other| labels[other] == label);
            let others = (labels.len() - same) as u64;
            for n in (0..self.pairs).filter(|_| others > 0) {
                let drawn = (draw(rank, n) % others) as usize;
                let other = by_label[if drawn < start { drawn } else { drawn + same }];
                visit(rank.min(other), rank.max(other));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NDCG: RankMetric = RankMetric::Ndcg { exponential_gain: true };

    impl RankMetric {
        pub fn untied(self, labels: &[f64], top: usize) -> f64 {
            let scores: Vec<f64> = (0..labels.len()).map(|rank| -(rank as f64)).collect();
            self.of(labels, &scores, top)
        }
    }

    #[test]
    fn a_swap_changes_the_quality_by_what_is_predicted() {
        let mut random = fastrand::Rng::with_seed(5);
        for (quality, grades) in [(NDCG, 4), (RankMetric::AveragePrecision, 2)] {
            let labels: Vec<f64> = (0..12).map(|_| random.u8(..grades).into()).collect();
            let swaps = SwapEffects::new(Some(quality), &labels, usize::MAX);
            for method in [PairMethod::Topk, PairMethod::Mean] {
                let mut visits = 0;
                let draw = |rank, n| (rank * 7 + n * 3) as u64;
                LambdaRank { quality: None, method, pairs: 5, seed: 0 }.each_pair(
                    &labels,
                    draw,
                    |upper, lower| {
                        assert!(upper < lower && labels[upper] != labels[lower]);
                        let mut swapped = labels.clone();
                        swapped.swap(upper, lower);
                        let change = quality.untied(&swapped, usize::MAX)
                            - quality.untied(&labels, usize::MAX);
                        assert!((swaps.change(&labels, upper, lower) - change.abs()).abs() < 1e-12);
                        visits += 1;
                    },
                );
                assert!(visits > 10);
            }
        }
    }
}
