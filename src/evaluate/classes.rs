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
}

impl ClassWeights {
    pub fn by_class(segment: &Segment) -> Vec<Self> {
        let mut tallies = vec![Self::default(); segment.outputs.max(2)];
        for (actual, predicted, weight) in decisions(segment) {
            tallies[actual].actual += weight;
            tallies[predicted].predicted += weight;
            tallies[actual].both += if actual == predicted { weight } else { 0.0 };
        }
        tallies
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

/// For each class but the negative one of two, a row for infinity and then for each distinct
/// probability, descending.
pub(super) fn roc(model: &Ensemble, segment: Option<Segment>) -> Result<RecordBatch> {
    let (classes, mut cuts) = (classes(model, "a ROC curve")?, Vec::new());
    for (segment, output) in segment.iter().flat_map(|s| (0..s.outputs).map(move |k| (s, k))) {
        let (class, first, mut above) = (segment.class_of(output), cuts.len(), [0.0; 2]);
        let point = |(label, probability, weight)| {
            let hits = if label == class as f64 { weight } else { 0.0 };
            (probability, Hits { hits, misses: weight - hits })
        };
        let mut points: Vec<Point> = segment.rows(output).map(point).collect();
        points.par_sort_by(|a, b| b.0.total_cmp(&a.0));
        let steps = [(f64::INFINITY, Hits::default())].into_iter().chain(steps(&points));
        for (threshold, Hits { hits, misses }) in steps {
            above = [above[0] + hits, above[1] + misses];
            cuts.push(RocPoint { class, threshold, above, all: above });
        }
        cuts[first..].iter_mut().for_each(|cut| cut.all = above);
    }
    Table::new(cuts)
        .picked("class", classes, |cut| cut.class)?
        .number("threshold", |cut| Some(cut.threshold))
        .number("tpr", |cut| defined(cut.above[0] / cut.all[0]))
        .number("fpr", |cut| defined(cut.above[1] / cut.all[1]))
        .number("precision", |cut| defined(cut.above[0] / (cut.above[0] + cut.above[1])))
        .finish()
}
