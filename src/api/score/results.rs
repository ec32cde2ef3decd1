//! A chunk's scores become the Arrow columns that were asked for.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeListArray, Float64Array, Int32Array, ListArray, RecordBatch, StructArray,
    UInt32Array,
};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::Scorer;
use super::engine::ChunkScorer;
use super::intervals;
use super::options::ScoreColumn;
use super::rankings::rankings;
use crate::backend::floats::Floats;
use crate::backend::score::Scores;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::model::label::{predicted_class, shown_output};
use crate::numeric::simd::vectorised;
use crate::objective::Link;

pub(super) fn assemble(
    scorer: &Scorer,
    engine: &ChunkScorer,
    table: &FeatureTable,
    offsets: Option<&[f64]>,
    scores: Scores,
) -> Result<RecordBatch> {
    let (request, ensemble, rows) = (&scorer.request, scorer.prepared.ensemble(), table.rows);
    let predictions = Predictions::new(scorer, engine, scores.raw, scores.linked);
    let (values, leaves) = (ScalarBuffer::from(scores.values), Int32Array::from(scores.leaves));
    let mut arrays: Vec<ArrayRef> = Vec::new();
    for column in &request.columns {
        let data_type = request.schema.field(arrays.len()).data_type();
        let by_row = |items| fixed_lists(data_type, items, rows);
        match (column, &ensemble.label.classes) {
            (ScoreColumn::Prediction, Some(classes)) => {
                arrays.push(take(classes, &predictions.classes(request.threshold), None)?)
            }
            (ScoreColumn::Prediction, None) if ensemble.classifies() => {
                for (output, target) in ensemble.targets.iter().enumerate() {
                    let classes = target.label.classes.as_ref().expect("every target has classes");
                    arrays.push(take(
                        classes,
                        &predictions.classes_of(output, request.threshold),
                        None,
                    )?)
                }
            }
            (ScoreColumn::Prediction | ScoreColumn::Probability, None) => {
                arrays.extend(predictions.by_output(&predictions.responses))
            }
            (ScoreColumn::RawScore, None) => arrays.extend(predictions.by_output(&predictions.raw)),
            (ScoreColumn::RawScore, Some(_)) => arrays.push(predictions.of_class(&predictions.raw)),
            (ScoreColumn::Probability, _) => {
                arrays.push(predictions.of_class(&predictions.responses))
            }
            (ScoreColumn::Probabilities, classes) => {
                let classes = classes.as_ref().expect("the request has checked for a classifier");
                arrays.push(predictions.every_class(data_type, classes)?)
            }
            (ScoreColumn::Interval, _) => {
                let coverage = scorer.options.coverage.expect("the request has checked for one");
                arrays.extend(intervals::columns(
                    ensemble,
                    coverage,
                    table,
                    &predictions.responses,
                )?)
            }
            (ScoreColumn::RawScores, _) => arrays.push(by_row(floats(predictions.raw.clone()))?),
            (ScoreColumn::Responses, _) => {
                arrays.push(by_row(floats(predictions.responses.clone()))?)
            }
            (ScoreColumn::Leaves, _) => arrays.push(by_row(Arc::new(leaves.clone()))?),
            (ScoreColumn::Baseline, _) => {
                arrays.push(by_row(baselines(scorer, engine, rows, offsets))?)
            }
            (ScoreColumn::Contributions, _) => {
                let len = rows * request.outputs.len();
                let columns = contributions(engine, ensemble.features.len(), len, &values);
                arrays.push(by_row(structs(item_type(data_type), columns, len)?)?)
            }
            (ScoreColumn::Interactions, _) => arrays.push(by_row(floats(values.clone()))?),
            (ScoreColumn::Reasons | ScoreColumn::TopInteractions, _) => {
                let (lengths, columns) = rankings(scorer, engine, rows, &scores.top, &values);
                arrays.push(records(data_type, OffsetBuffer::from_lengths(lengths), columns)?)
            }
        }
    }
    Ok(RecordBatch::try_new(request.schema.clone(), arrays)?)
}

/// Scores by row and output. A buffer that no column needs holds anything.
struct Predictions {
    raw: ScalarBuffer<f64>,
    responses: ScalarBuffer<f64>,
    outputs: usize,
}

impl Predictions {
    fn new(scorer: &Scorer, engine: &ChunkScorer, mut raw: Floats, linked: bool) -> Self {
        use ScoreColumn::*;
        let (request, ensemble) = (&scorer.request, scorer.prepared.ensemble());
        let (link, outputs) = (ensemble.objective.link(), ensemble.outputs());
        if linked || link == Link::Identity {
            let raw = ScalarBuffer::from(raw);
            return Self { responses: raw.clone(), raw, outputs };
        }
        let responds = request.has(&[Prediction, Probability, Probabilities, Interval, Responses])
            || link == Link::Softmax && request.has(&[RawScore]);
        let mut responses = match (responds, engine.wanted.link.is_none()) {
            (true, true) => {
                let mut copy = Floats::zeros(raw.len());
                copy.copy_from_slice(&raw);
                copy
            }
            (true, false) => std::mem::take(&mut raw),
            (false, _) => Floats::default(),
        };
        apply_link(link, outputs, &mut responses);
        Self { raw: raw.into(), responses: responses.into(), outputs }
    }

    /// The position of each row's predicted class.
    fn classes(&self, threshold: Option<f64>) -> UInt32Array {
        let rows = self.responses.chunks_exact(self.outputs);
        UInt32Array::from_iter_values(rows.map(|row| predicted_class(row, threshold) as u32))
    }

    /// The position of each row's predicted class of one target.
    fn classes_of(&self, output: usize, threshold: Option<f64>) -> UInt32Array {
        let rows = self.responses.chunks_exact(self.outputs).map(|row| &row[output..=output]);
        UInt32Array::from_iter_values(rows.map(|own| predicted_class(own, threshold) as u32))
    }

    /// Each row's score of the positive class, or with more than two, of the predicted one.
    fn of_class(&self, scores: &ScalarBuffer<f64>) -> ArrayRef {
        if self.outputs <= 2 {
            return self.output(scores, self.outputs - 1);
        }
        let rows = scores.chunks_exact(self.outputs).zip(self.responses.chunks_exact(self.outputs));
        floats(rows.map(|(scores, responses)| scores[shown_output(responses)]).collect())
    }

    fn output(&self, scores: &ScalarBuffer<f64>, output: usize) -> ArrayRef {
        match self.outputs {
            1 => floats(scores.clone()),
            outputs => floats(scores.chunks_exact(outputs).map(|row| row[output]).collect()),
        }
    }

    fn by_output(&self, scores: &ScalarBuffer<f64>) -> impl Iterator<Item = ArrayRef> {
        (0..self.outputs).map(|output| self.output(scores, output))
    }

    fn every_class(&self, data_type: &DataType, classes: &ArrayRef) -> Result<ArrayRef> {
        let (mut raw, mut probabilities) = (self.raw.clone(), self.responses.clone());
        if self.outputs == 1 {
            let mut both: Vec<_> = raw.iter().flat_map(|&score| [-score, score]).collect();
            raw = both.clone().into();
            apply_link(Link::Sigmoid, 1, &mut both);
            probabilities = both.into();
        }
        let positions =
            UInt32Array::from_iter_values((0..raw.len()).map(|i| (i % classes.len()) as u32));
        let offsets = OffsetBuffer::from_repeated_length(classes.len(), raw.len() / classes.len());
        records(
            data_type,
            offsets,
            vec![take(classes, &positions, None)?, floats(probabilities), floats(raw)],
        )
    }
}

vectorised!(
    pub(super) fn apply_link(link: Link, outputs: usize, scores: &mut [f64]) {
        link.apply_to_rows(outputs, scores);
    }
);

/// The baseline of each row and explained output.
fn baselines(
    scorer: &Scorer,
    engine: &ChunkScorer,
    rows: usize,
    offsets: Option<&[f64]>,
) -> ArrayRef {
    let intercepts = &engine.job.intercepts[scorer.request.outputs.clone()];
    let mut baselines = Vec::with_capacity(rows * intercepts.len());
    for row in 0..rows {
        let offset = offsets.map_or(0.0, |offsets| offsets[row]);
        baselines.extend(
            intercepts.iter().zip(&engine.means).map(|(intercept, mean)| intercept + offset + mean),
        );
    }
    floats(baselines.into())
}

/// A column of `len` values for each feature. Those that no tree uses share their zeros.
fn contributions(
    engine: &ChunkScorer,
    features: usize,
    len: usize,
    values: &ScalarBuffer<f64>,
) -> Vec<ArrayRef> {
    let used = &engine.job.forest.coding.features;
    let zeros = floats(vec![0.0; if used.len() < features { len } else { 0 }].into());
    let mut columns = vec![zeros; features];
    for (cell, &feature) in used.iter().enumerate() {
        columns[feature as usize] = floats(values.slice(cell * len, len));
    }
    columns
}

pub(super) fn floats(values: ScalarBuffer<f64>) -> ArrayRef {
    Arc::new(Float64Array::new(values, None))
}

/// The type of a list's items; any other type is its own.
fn item_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::List(item) | DataType::FixedSizeList(item, _) => item.data_type(),
        other => other,
    }
}

/// `items` in a list for each row, unless the column's type is that of the items.
fn fixed_lists(data_type: &DataType, items: ArrayRef, rows: usize) -> Result<ArrayRef> {
    let DataType::FixedSizeList(item, size) = data_type else { return Ok(items) };
    Ok(Arc::new(FixedSizeListArray::try_new_with_length(item.clone(), *size, items, None, rows)?))
}

fn structs(data_type: &DataType, columns: Vec<ArrayRef>, len: usize) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else { unreachable!("the schema has a struct here") };
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, len)?))
}

fn records(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    columns: Vec<ArrayRef>,
) -> Result<ArrayRef> {
    let DataType::List(item) = data_type else { unreachable!("the schema has a list here") };
    let items = structs(item.data_type(), columns, offsets[offsets.len() - 1] as usize)?;
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, None)?))
}
