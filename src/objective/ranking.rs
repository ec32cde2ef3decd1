//! LambdaMART's gradients. kernels/cuda/ranking.cu holds them too, with every sum in the same order.

use std::f64::consts::LOG2_E;
use std::ops::Range;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::names::named;
use super::sorted_rows::{Derivatives, SortedRows};
use crate::data::sketch::ordered_key;
use crate::error::Result;
use crate::memory::Stored;
use crate::numeric::math::{at_least, decay, log};
use crate::numeric::random::derive;
use crate::numeric::simd::vectorised;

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
    let key = |(&value, at): (&f64, u128)| u128::from(!ordered_key(value)) << 64 | at;
    let mut keys: Vec<u128> = values.iter().zip(0..).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as usize).collect()
}

pub(crate) fn discount(rank: usize) -> f64 {
    const OF_RANK: fn(usize) -> f64 = |rank| 1.0 / libm::log2(rank as f64 + 2.0);
    static FIRST: LazyLock<[f64; 1024]> = LazyLock::new(|| std::array::from_fn(OF_RANK));
    FIRST.get(rank).copied().unwrap_or_else(|| OF_RANK(rank))
}

/// Each label's gain, as a share of the best discounted gain of `top` rows. `None` if that is 0.
pub(crate) fn relative_gains(labels: &[f64], exponential: bool, top: usize) -> Option<Vec<f64>> {
    let gain = |&label: &f64| if exponential { libm::exp2(label) - 1.0 } else { label };
    let gains: Vec<f64> = labels.iter().map(gain).collect();
    let mut best = gains.clone();
    best.sort_unstable_by(|a, b| b.total_cmp(a));
    let ideal: f64 =
        best.iter().take(top).enumerate().map(|(rank, gain)| gain * discount(rank)).sum();
    (ideal > 0.0).then(|| gains.iter().map(|gain| gain / ideal).collect())
}

/// The [relative gain](relative_gains) of each row, or `otherwise` in a group that has none.
pub(crate) fn row_gains(
    sample: &SortedRows,
    exponential: bool,
    top: usize,
    otherwise: f64,
) -> Result<Stored<f64>> {
    let of_group = |run: &Range<usize>| {
        relative_gains(&sample.labels[run.clone()], exponential, top)
            .unwrap_or_else(|| vec![otherwise; run.len()])
    };
    sample.by_group(|_, run, out| out.copy_from_slice(&of_group(run)))
}

/// Each group's weight, over the mean of them all.
pub(crate) fn group_weights(sample: &SortedRows) -> Vec<f64> {
    let mean = sample.mean_run_weight();
    sample.run_weights().iter().map(|weight| weight / mean).collect()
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

    /// The effects of swapping `upper` with each rank from `first` on, which is below it.
    #[inline(always)]
    fn changes(&self, labels: &[f64], upper: usize, first: usize, out: &mut [f64]) {
        match self {
            Self::Equal => out.fill(1.0),
            Self::Ndcg { gains, discounts } => {
                let (gain, discount) = (gains[upper], discounts[upper]);
                for (out, lower) in
                    out.iter_mut().zip(gains[first..].iter().zip(&discounts[first..]))
                {
                    *out = ((gain - lower.0) * (discount - lower.1)).abs();
                }
            }
            Self::AveragePrecision { hits, reciprocal_ranks } => {
                // The relevant row's precision at either rank, and what the hits between them gain.
                let lowers =
                    labels[first..].iter().zip(&hits[first..]).zip(&reciprocal_ranks[first - 1..]);
                let (above, all) = (hits[upper], hits[hits.len() - 1]);
                let earlier = reciprocal_ranks[upper];
                for (at, (out, ((label, through), before))) in
                    out.iter_mut().zip(lowers).enumerate()
                {
                    let at_upper = (above + label) / (upper + 1) as f64;
                    let at_lower = through / f64::from((first + at + 1) as i32);
                    *out = (at_upper - at_lower + (before - earlier)).abs() / all;
                }
            }
        }
    }
}

/// The gradients and hessians of a group's ranks, and the room to take those of some pairs.
struct PairSums {
    g: Vec<f32>,
    h: Vec<f32>,
    effects: Vec<f64>,
    /// For each pair, the gradient of its lower rank, and the hessian of both.
    of_pairs: [Vec<f32>; 2],
}

vectorised!(
    /// Adds the pairs of `upper` with each of `lowers`, and gives the sum of their gradients' sizes.
    fn add_pairs(
        group: &RankedGroup,
        swaps: &SwapEffects,
        upper: usize,
        lowers: Range<usize>,
        sums: &mut PairSums,
    ) -> f32 {
        let (RankedGroup { labels, scores, .. }, count) = (group, lowers.len());
        let (label, score, scores_differ) =
            (labels[upper], scores[upper], scores.first() != scores.last());
        let (effects, [pulls, curves]) = (&mut sums.effects[..count], &mut sums.of_pairs);
        swaps.changes(labels, upper, lowers.start, effects);
        let (labels, scores) = (&labels[lowers.clone()], &scores[lowers.clone()]);
        let (pulls, curves) = (&mut pulls[..count], &mut curves[..count]);
        for at in 0..count {
            let sign = if label > labels[at] { 1.0 } else { -1.0 };
            let lead = sign * (score - scores[at]) as f32;
            let effect = if label == labels[at] { 0.0 } else { effects[at] as f32 };
            let stake = effect / if scores_differ { lead.abs() + 0.01 } else { 1.0 };
            let odds = decay(lead.abs());
            let likelier = 1.0 / (1.0 + odds);
            let wrong = if lead > 0.0 { odds * likelier } else { likelier };
            pulls[at] = sign * (wrong * stake);
            curves[at] = 2.0 * at_least(odds * likelier * likelier, 1e-16) * stake;
        }
        for (sums, terms) in [(&mut sums.g, &*pulls), (&mut sums.h, &*curves)] {
            sums[lowers.clone()].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let (mut g, mut h, mut sizes) = (sums.g[upper], sums.h[upper], 0.0);
        for (pull, curve) in pulls.iter().zip(&*curves) {
            (g, h, sizes) = (g - pull, h + curve, sizes + pull.abs());
        }
        (sums.g[upper], sums.h[upper]) = (g, h);
        sizes
    }
);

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
    pub fn gradients(
        self,
        sample: &SortedRows,
        scores: &[f64],
        round: usize,
    ) -> Result<Stored<Derivatives>> {
        let key = self.key(round);
        let draw = |row: usize, n: usize| derive(derive(key, row as u64), n as u64);
        let weights = group_weights(sample);
        sample.by_group(|group, run, out| {
            let ranked = RankedGroup::new(sample, scores, run);
            let first = sample.first_row(group);
            self.group_gradients(&ranked, weights[group], |rank, n| draw(first + rank, n), out)
        })
    }

    fn group_gradients(
        self,
        ranked: &RankedGroup,
        weight: f64,
        draw: impl Fn(usize, usize) -> u64,
        out: &mut [Derivatives],
    ) {
        let RankedGroup { rows, labels, .. } = ranked;
        let swaps = SwapEffects::new(self.quality, labels, self.top().unwrap_or(usize::MAX));
        let [g, h, pulls, curves] = [(); 4].map(|()| vec![0.0; rows.len()]);
        let mut sums = PairSums { g, h, effects: vec![0.0; rows.len()], of_pairs: [pulls, curves] };
        let mut total_pull = 0.0;
        self.each_pair(labels, draw, |upper, lowers| {
            total_pull += 2.0 * f64::from(add_pairs(ranked, &swaps, upper, lowers, &mut sums));
        });
        let scale = match self.method {
            PairMethod::Mean => 1.0 / self.pairs as f64,
            PairMethod::Topk if total_pull > 0.0 => log(1.0 + total_pull) * LOG2_E / total_pull,
            PairMethod::Topk => 1.0,
        };
        let scaled = |sum| f64::from(sum) * scale * weight;
        for (rank, &row) in rows.iter().enumerate() {
            out[row] = (scaled(sums.g[rank]), scaled(sums.h[rank]));
        }
    }

    /// Visits a rank with some that are below it. A pair of equal labels has no gradient.
    fn each_pair(
        self,
        labels: &[f64],
        draw: impl Fn(usize, usize) -> u64,
        mut visit: impl FnMut(usize, Range<usize>),
    ) {
        if self.method == PairMethod::Topk {
            let uppers = 0..self.pairs.min(labels.len() - 1);
            return uppers.for_each(|upper| visit(upper, upper + 1..labels.len()));
        }
        let by_label = descending(labels);
        for (rank, &label) in labels.iter().enumerate() {
            let start = by_label.partition_point(|&other| labels[other] > label);
            let same = by_label[start..].partition_point(|&other| labels[other] == label);
            let others = (labels.len() - same) as u64;
            for n in (0..self.pairs).filter(|_| others > 0) {
                let drawn = (draw(rank, n) % others) as usize;
                let other = by_label[if drawn < start { drawn } else { drawn + same }];
                visit(rank.min(other), rank.max(other)..rank.max(other) + 1);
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
                let objective = LambdaRank { quality: None, method, pairs: 5, seed: 0 };
                objective.each_pair(&labels, draw, |upper, lowers| {
                    let mut changes = vec![0.0; lowers.len()];
                    swaps.changes(&labels, upper, lowers.start, &mut changes);
                    let differs = |pair: &(usize, f64)| labels[pair.0] != labels[upper];
                    for (lower, predicted) in lowers.zip(changes).filter(differs) {
                        assert!(upper < lower);
                        let mut swapped = labels.clone();
                        swapped.swap(upper, lower);
                        let change = quality.untied(&swapped, usize::MAX)
                            - quality.untied(&labels, usize::MAX);
                        assert!((predicted - change.abs()).abs() < 1e-12);
                        visits += 1;
                    }
                });
                assert!(visits > 10);
            }
        }
    }
}
