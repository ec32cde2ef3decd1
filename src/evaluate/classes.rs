//! What is asked only of a classifier: its confusion matrix, and its ROC curve.

use std::collections::BTreeSet;

use arrow::array::{ArrayRef, RecordBatch};
use foldhash::HashMap;
use rayon::prelude::*;

use super::segments::Segment;
use super::{defined, unsuited};
use crate::error::Result;
use crate::metric::auc::{Hits, Point, steps};
use crate::model::Ensemble;
use crate::model::tables::Table;

/// The weight of the rows that are of a class, that are predicted to be, and that are both.
#[derive(Clone, Copy, Default)]
pub(super) struct ClassWeights {
    actual: f64,
    predicted: f64,
    both: f64,
    /// That of all the rows.
    all: f64,
}

impl ClassWeights {
    pub fn by_class(segment: &Segment) -> Vec<Self> {
        let mut tallies = vec![Self::default(); segment.outputs.max(2)];
        for (actual, predicted, weight) in decisions(segment) {
            tallies[actual].actual += weight;
            tallies[predicted].predicted += weight;
            tallies[actual].both += if actual == predicted { weight } else { 0.0 };
        }
        let all = tallies.iter().map(|tally| tally.actual).sum();
        tallies.into_iter().map(|tally| Self { all, ..tally }).collect()
    }

    pub fn false_positive_rate(&self) -> f64 {
        if self.all > self.actual {
            (self.predicted - self.both) / (self.all - self.actual)
        } else {
            f64::NAN
        }
    }

    pub fn selection_rate(&self) -> f64 {
        self.predicted / self.all
    }

    pub fn precision(&self) -> f64 {
        self.share_of(self.predicted)
    }

    pub fn recall(&self) -> f64 {
        self.share_of(self.actual)
    }

    pub fn f1(&self) -> f64 {
        self.share_of((self.actual + self.predicted) / 2.0)
    }

    /// As in scikit-learn, a share of nothing is 0, unless the class does not occur at all.
    fn share_of(&self, whole: f64) -> f64 {
        if whole == 0.0 && self.actual + self.predicted > 0.0 { 0.0 } else { self.both / whole }
    }
}

/// Each row's class, predicted class and weight.
fn decisions(segment: &Segment) -> impl Iterator<Item = (usize, usize, f64)> {
    let rows = segment.rows(0).zip(&segment.predicted);
    rows.map(|((label, _, weight), &predicted)| (label as usize, predicted, weight))
}

fn classes<'a>(model: &'a Ensemble, table: &str) -> Result<&'a ArrayRef> {
    model.label.classes.as_ref().ok_or_else(|| unsuited(table, "a classifier", model))
}

/// A row for each pair of the classes that occur, as a label or as a prediction.
pub(super) fn confusion(model: &Ensemble, segment: Option<Segment>) -> Result<RecordBatch> {
    let classes = classes(model, "a confusion matrix")?;
    let mut cells = HashMap::<_, (usize, f64)>::default();
    for (actual, predicted, weight) in segment.iter().flat_map(decisions) {
        let cell = cells.entry([actual, predicted]).or_default();
        *cell = (cell.0 + 1, cell.1 + weight);
    }
    let seen: BTreeSet<usize> = cells.keys().flatten().copied().collect();
    let pairs = seen.iter().flat_map(|&actual| seen.iter().map(move |&other| [actual, other]));
    Table::new(pairs.map(|pair| (pair, cells.get(&pair).copied().unwrap_or_default())))
        .picked("actual", classes, |(pair, _)| pair[0])?
        .picked("predicted", classes, |(pair, _)| pair[1])?
        .count("rows", |(_, cell)| Some(cell.0))
        .number("weight", |(_, cell)| Some(cell.1))
        .finish()
}

/// The weights of the positives and of the negatives at or above a threshold, and of all.
struct RocPoint {
    class: usize,
    threshold: f64,
    above: [f64; 2],
    all: [f64; 2],
}

/// The points of one output's curve: at infinity, and then at each distinct probability, descending.
fn curve(segment: &Segment, output: usize) -> Vec<RocPoint> {
    let (class, mut above) = (segment.class_of(output), [0.0; 2]);
    let point = |(label, probability, weight)| {
        let hits = if label == class as f64 { weight } else { 0.0 };
        (probability, Hits { hits, misses: weight - hits })
    };
    let mut points: Vec<Point> = segment.rows(output).map(point).collect();
    points.par_sort_by(|a, b| b.0.total_cmp(&a.0));
    let cut = |(threshold, Hits { hits, misses })| {
        above = [above[0] + hits, above[1] + misses];
        RocPoint { class, threshold, above, all: above }
    };
    let mut cuts = Vec::from_iter(
        [(f64::INFINITY, Hits::default())].into_iter().chain(steps(&points)).map(cut),
    );
    cuts.iter_mut().for_each(|cut| cut.all = above);
    cuts
}

/// The widest gap between the true and the false positive rate. NaN without rows of both kinds.
pub(super) fn ks(segment: &Segment, output: usize) -> f64 {
    let gap = |cut: RocPoint| (cut.above[0] / cut.all[0] - cut.above[1] / cut.all[1]).abs();
    curve(segment, output).into_iter().map(gap).fold(f64::NAN, f64::max)
}

/// The curve of each class but the negative one of two.
pub(super) fn roc(model: &Ensemble, segment: Option<Segment>) -> Result<RecordBatch> {
    let curves = segment.iter().flat_map(|it| (0..it.outputs).flat_map(|output| curve(it, output)));
    Table::new(curves)
        .picked("class", classes(model, "a ROC curve")?, |cut| cut.class)?
        .number("threshold", |cut| Some(cut.threshold))
        .number("tpr", |cut| defined(cut.above[0] / cut.all[0]))
        .number("fpr", |cut| defined(cut.above[1] / cut.all[1]))
        .number("precision", |cut| defined(cut.above[0] / (cut.above[0] + cut.above[1])))
        .number("true_positives", |cut| Some(cut.above[0]))
        .number("false_positives", |cut| Some(cut.above[1]))
        .number("false_negatives", |cut| Some(cut.all[0] - cut.above[0]))
        .number("true_negatives", |cut| Some(cut.all[1] - cut.above[1]))
        .finish()
}
