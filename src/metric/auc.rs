//! The areas under the ROC and the precision-recall curves. Weights and areas are summed as whole
//! numbers, so the order of the rows does not matter. kernels/cuda/auc.cuh holds the same arithmetic.

use std::ops::{Add, Range};

use bytemuck::{NoUninit, Pod, Zeroable};
use rayon::prelude::*;

use super::sharded_curve;
use crate::data::sketch::ordered_key;
use crate::error::Result;
use crate::memory::{Memory, touched};
use crate::numeric::math::{at_least, exp, log, log1p};
use crate::numeric::simd::vectorised;
use crate::objective::sorted_rows::{SortedRows, weighted_mean};
use crate::parallel::vectors::TASK_ITEMS;
use crate::sort::Dealt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(u32)]
pub(crate) enum AreaUnderCurve {
    Roc,
    /// The area under the precision-recall curve, interpolated between thresholds as XGBoost's is.
    PrecisionRecall,
    /// The area under the precision-recall curve taken as steps, as scikit-learn's is.
    AveragePrecision,
}

/// The weights of some rows as positives and as negatives.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hits {
    pub hits: f64,
    pub misses: f64,
}

/// A row's score and weights.
pub(crate) type Point = (f64, Hits);

/// A curve's area, and the weights of its rows, each in whole units.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CurveSums {
    pub area: u64,
    pub all: Hits,
}

impl Hits {
    /// The weights of a row that is `positive` with this probability, in whole units.
    pub fn of_row(weight: f64, positive: f64, per_unit: f64) -> Self {
        // `ceil` is a call on processors that may lack its instruction.
        let units = |share: f64| {
            let exact = weight * share * per_unit;
            let whole = exact as i64;
            (whole + i64::from((whole as f64) < exact)) as f64
        };
        Self { hits: units(positive), misses: units(1.0 - positive) }
    }
}

impl Add for Hits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { hits: self.hits + other.hits, misses: self.misses + other.misses }
    }
}

/// The units in a weight of 1: as many as leave exact every sum over the curves of so many `outputs`.
pub(crate) fn per_unit(sample: &SortedRows, outputs: usize) -> f64 {
    let total = sample.weight() * outputs as f64;
    libm::scalbn(1.0, 51 - libm::ilogb(total.max(1e-200)))
}

/// The points of each curve: a group's rows or, with several outputs, all rows for each class.
pub(crate) fn curves(sample: &SortedRows, outputs: usize) -> Vec<Range<usize>> {
    let rows = sample.labels.len();
    match outputs {
        1 => sample.runs.to_vec(),
        _ => (0..outputs).map(|class| class * rows..(class + 1) * rows).collect(),
    }
}

/// Whether some curve has both positives and negatives.
pub(crate) fn has_two_classes(sample: &SortedRows, outputs: usize) -> Result<bool> {
    let (shards, labels) = (sample.communicator(), &sample.labels[..]);
    let has_positive = |labels: &[f64]| labels.iter().any(|&label| label > 0.0);
    let has_negative = |labels: &[f64]| labels.iter().any(|&label| label < 1.0);
    if outputs > 1 {
        let firsts = shards.all_gather_values(&labels[..labels.len().min(1)])?.concat();
        return shards.any(labels.iter().any(|&label| label != firsts[0]));
    }
    if sample.is_part_of_one_run() {
        return Ok(shards.any(has_positive(labels))? && shards.any(has_negative(labels))?);
    }
    let mut groups = sample.runs.iter().map(|run| &labels[run.clone()]);
    shards.any(groups.any(|labels| has_positive(labels) && has_negative(labels)))
}

/// A point for each distinct score of `points`, which are sorted, with the weights of all that have it.
pub(crate) fn steps<S: Copy + PartialEq>(points: &[(S, Hits)]) -> impl Iterator<Item = (S, Hits)> {
    points.chunk_by(|a, b| a.0 == b.0).map(|tied| (tied[0].0, total(tied)))
}

fn total<S>(points: &[(S, Hits)]) -> Hits {
    points.iter().fold(Hits::default(), |sum, point| sum + point.1)
}

/// Rows as keys, which ascend as their scores fall, with their weights.
pub(super) type Points = Dealt<(u64, Hits)>;

fn points(
    rows: Range<usize>,
    score: impl Fn(usize) -> f64 + Sync,
    hits: impl Fn(usize) -> Hits + Sync,
    memory: &Memory,
) -> Result<Points> {
    let key = |at| !ordered_key(score(rows.start + at));
    Dealt::new(rows.len(), key, |at| (key(at), hits(rows.start + at)), memory)
}

/// The weights of each range of `points`.
pub(super) fn range_totals(points: &mut Points) -> Vec<Hits> {
    let of_range = |points: &&mut [(u64, Hits)]| {
        let parts = points.chunks(TASK_ITEMS).inspect(|part| touched(size_of_val(*part)));
        parts.fold(Hits::default(), |sum, part| sum + total(part))
    };
    points.ranges().par_iter().map(of_range).collect()
}

vectorised!(
    /// For each row, the largest of its `scores`, and the logarithm of the sum of the exponentials of
    /// their distances from it.
    fn softmax_terms(scores: &[f64], terms: &mut [(f64, f64)]) {
        let (outputs, mut odds) = (scores.len() / terms.len(), scores.to_vec());
        for (row, (top, _)) in odds.chunks_exact_mut(outputs).zip(&mut *terms) {
            *top = row.iter().fold(row[0], |top, &score| at_least(score, top));
            row.iter_mut().for_each(|score| *score -= *top);
        }
        for distance in &mut odds {
            *distance = exp(*distance);
        }
        for (row, (_, total)) in odds.chunks_exact(outputs).zip(&mut *terms) {
            *total = row.iter().fold(0.0, |total, odds| total + odds);
        }
        for (_, total) in terms {
            *total = log(*total);
        }
    }
);

impl AreaUnderCurve {
    /// The area for `scores`, which have a row's outputs adjacent and are compared once `rounded`. With
    /// groups, it is the mean over those that have both classes. With several outputs, the mean of each
    /// class against the rest; for ROC, weighted by the classes' sizes. NaN without two classes.
    pub fn of(
        self,
        sample: &SortedRows,
        scores: &[f64],
        rounded: impl Fn(f64) -> f64 + Sync,
    ) -> Result<f64> {
        let (outputs, sums) = (sample.outputs(scores), self.curve_sums(sample, scores, rounded)?);
        if outputs > 1 || sample.is_part_of_one_run() {
            return Ok(self.mean(&sums, std::iter::repeat(sample.labels.len()), outputs));
        }
        let rows = sample.of_all_groups(sample.runs.iter().map(Range::len).collect())?;
        Ok(self.mean(&sample.of_all_groups(sums)?, rows, outputs))
    }

    /// The area of each of several classes against the rest. NaN for one that has none or all of the rows.
    pub fn of_classes(self, sample: &SortedRows, scores: &[f64]) -> Result<Vec<f64>> {
        let sums = self.curve_sums(sample, scores, |score| score)?;
        Ok(sums.iter().map(|sums| self.value(sums).unwrap_or(f64::NAN)).collect())
    }

    /// [`Self::of`], from the `sums` of the [`curves`], and the number of `rows` of each.
    pub fn mean(
        self,
        sums: &[CurveSums],
        rows: impl IntoIterator<Item = usize>,
        outputs: usize,
    ) -> f64 {
        let weight = |Hits { hits, misses }, rows: usize| match (outputs, self) {
            _ if sums.len() == 1 => 1.0,
            (1, _) => (hits + misses) / rows as f64,
            (_, Self::Roc) => hits,
            _ => 1.0,
        };
        let weighted =
            |(sums, rows): (&CurveSums, usize)| Some((self.value(sums)?, weight(sums.all, rows)));
        weighted_mean(sums.iter().zip(rows).filter_map(weighted))
    }

    /// The sums of each of this shard's groups, or else of each class or of the one curve in all shards.
    fn curve_sums(
        self,
        sample: &SortedRows,
        scores: &[f64],
        rounded: impl Fn(f64) -> f64 + Sync,
    ) -> Result<Vec<CurveSums>> {
        let (SortedRows { labels, weights, memory, .. }, rows) = (sample, sample.labels.len());
        let (outputs, shards) = (sample.outputs(scores), sample.communicator());
        let per_unit = per_unit(sample, outputs);
        let hits = |row: usize, positive| Hits::of_row(weights[row], positive, per_unit);
        if outputs == 1 {
            let (score, hits) = (|row| rounded(scores[row]), |row| hits(row, labels[row]));
            let points = |rows| points(rows, score, hits, memory);
            if sample.is_part_of_one_run() {
                return Ok(vec![sharded_curve::sums(self, points(0..rows)?, shards, memory)?]);
            }
            let of_group = |rows: &Range<usize>| Ok(self.under_all(points(rows.clone())?));
            return sample.runs.par_iter().map(of_group).collect();
        }
        let mut terms = memory.zeros::<(f64, f64)>(rows)?;
        let blocks = terms.par_chunks_mut(TASK_ITEMS).zip(scores.par_chunks(TASK_ITEMS * outputs));
        blocks.for_each(|(terms, scores)| softmax_terms(scores, terms));
        let of_class = |class: usize| {
            let score =
                |row: usize| rounded(scores[row * outputs + class] - terms[row].0 - terms[row].1);
            let hits = |row| hits(row, (labels[row] == class as f64).into());
            let points = points(0..rows, score, hits, memory)?;
            match shards.is_distributed() {
                true => sharded_curve::sums(self, points, shards, memory),
                false => Ok(self.under_all(points)),
            }
        };
        // A large class keeps every core busy, and so only one has its points in memory.
        match rows > 1 << 18 || shards.is_distributed() {
            true => (0..outputs).map(of_class).collect(),
            false => (0..outputs).into_par_iter().map(of_class).collect(),
        }
    }

    /// The sums of the curve that has just these `points`.
    fn under_all(self, mut points: Points) -> CurveSums {
        let sums = range_totals(&mut points);
        let all = sums.iter().fold(Hits::default(), |all, &sum| all + sum);
        CurveSums { area: self.under(points, sums, Hits::default(), all), all }
    }

    /// The area under some `points` of a curve, whose ranges have these `sums`. `before` are the weights
    /// of the rows that come earlier, and `all` those of the whole curve.
    pub(super) fn under(
        self,
        mut points: Points,
        mut sums: Vec<Hits>,
        mut before: Hits,
        all: Hits,
    ) -> u64 {
        sums.iter_mut().for_each(|sum| (*sum, before) = (before, before + *sum));
        let area = |range: usize, points: &[(u64, Hits)]| -> u64 {
            let mut before = sums[range];
            let area = |(_, tied)| {
                let area = self.step_area(before, tied, all);
                before = before + tied;
                area
            };
            steps(points).map(area).sum()
        };
        points.map_sorted(|point| point.0, area).into_iter().sum()
    }

    /// The area of a perfect curve, and the power of two that brings it to between 2^61 and 2^62.
    fn whole(self, all: Hits) -> (f64, f64) {
        let whole = if self == Self::Roc { all.hits * all.misses } else { all.hits };
        (whole, f64::from_bits((2 * 1023 + 61 - (whole.to_bits() >> 52)) << 52))
    }

    /// The area under one score's part of a curve whose rows are `all`, as a whole number.
    pub fn step_area(self, before: Hits, tied: Hits, all: Hits) -> u64 {
        let ((whole, scale), through) = (self.whole(all), before.hits + tied.hits);
        let area = match self {
            _ if whole == 0.0 || tied.hits + tied.misses == 0.0 => return 0,
            Self::Roc => tied.misses * (before.hits + tied.hits / 2.0),
            Self::PrecisionRecall => precision_integral(before, tied),
            Self::AveragePrecision => tied.hits * through / (through + before.misses + tied.misses),
        };
        (area * scale) as u64
    }

    fn value(self, &CurveSums { area, all }: &CurveSums) -> Option<f64> {
        let (whole, scale) = self.whole(all);
        (all.hits > 0.0 && all.misses > 0.0).then(|| (area as f64 / (whole * scale)).min(1.0))
    }
}

/// The integral of the precision over the `tied` hits, among which the tied misses are spread evenly.
fn precision_integral(before: Hits, tied: Hits) -> f64 {
    let (earlier, added) = (before.hits + before.misses, tied.hits + tied.misses);
    if tied.hits == 0.0 {
        return 0.0;
    }
    let rate = tied.hits / added;
    let lag =
        if earlier > 0.0 { (before.hits - rate * earlier) * log1p(added / earlier) } else { 0.0 };
    at_least(rate * (tied.hits + lag), 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The area of rows that are each a score, a label and a weight.
    fn area(kind: AreaUnderCurve, rows: &[[f64; 3]]) -> f64 {
        let column = |at: usize| Vec::from_iter(rows.iter().map(|it| it[at])).into();
        let [scores, labels, weights] = [0, 1, 2].map(column);
        let runs = Vec::from_iter(Some(0..rows.len())).into();
        kind.of(&SortedRows { labels, weights, runs, ..Default::default() }, &scores, |it| it)
            .unwrap()
    }

    #[test]
    fn roc_area_is_the_share_of_pairs_in_order_however_many_tasks_sort_them() {
        let mut random = fastrand::Rng::with_seed(4);
        for (count, levels) in [(60, 8), (5 * TASK_ITEMS + 1, 3), (5 * TASK_ITEMS, 200)] {
            let row = |_| [random.u8(..levels).into(), random.u8(..2).into(), random.f64()];
            let mut rows: Vec<[f64; 3]> = (0..count).map(row).collect();
            let mut weights = vec![[0.0; 2]; levels.into()];
            rows.iter().for_each(|it| weights[it[0] as usize][it[1] as usize] += it[2]);
            let pairs = weights.iter().enumerate().flat_map(|(a, of_a)| {
                let credit = move |b| f64::from(a > b) + f64::from(a == b) / 2.0;
                weights.iter().enumerate().map(move |(b, of_b)| (credit(b), of_a[1] * of_b[0]))
            });
            let found = area(AreaUnderCurve::Roc, &rows);
            assert!((found - weighted_mean(pairs)).abs() < 1e-12);
            random.shuffle(&mut rows);
            assert_eq!(area(AreaUnderCurve::Roc, &rows), found);
        }
    }

    #[test]
    fn precision_recall_area_of_small_cases() {
        let area = |rows: &[[f64; 3]]| area(AreaUnderCurve::PrecisionRecall, rows);
        assert_eq!(area(&[[2.0, 1.0, 1.0], [1.0, 0.0, 1.0]]), 1.0);
        assert_eq!(area(&[[1.0, 1.0, 1.0], [1.0, 0.0, 3.0]]), 0.25);
        assert_eq!(area(&[[1.0, 1.0, 1e-90], [1.0, 0.0, 1e-90]]), 0.5);
        let reversed = area(&[[1.0, 1.0, 1.0], [2.0, 0.0, 1.0]]);
        assert!((reversed - (1.0 - std::f64::consts::LN_2)).abs() < 1e-12);
        assert!(area(&[[1.0, 1.0, 1.0]]).is_nan());
    }
}
