//! The rows that are judged, and their division by the values of some columns.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Schema};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use super::Evaluation;
use crate::collective::Communicator;
use crate::error::Result;
use crate::labels::classes::Labels;
use crate::labels::host::HostRows;
use crate::labels::roles::Role;
use crate::labels::scan::Numbers;
use crate::labels::subset::{RowUse, Subset};
use crate::labels::targets::{Targets, UsableRows};
use crate::memory::{Memory, Stored};
use crate::model::label::predicted_class;
use crate::numeric::random::derive;
use crate::objective::Objective;
use crate::objective::sorted_rows::SortedRows;
use crate::params::Params;
use crate::train::intercept;

/// The rows that have a label and a weight above 0, in the input's order.
pub(super) struct EvalRows<'a> {
    objective: &'a Objective,
    targets: Targets,
    labels: Stored<f64>,
    /// The rows' weights in double precision, unlike those of `targets`.
    weights: Option<Stored<f64>>,
    /// A row's are adjacent.
    scores: Vec<f64>,
    /// The position of the predicted class. Empty unless the model classifies.
    predicted: Stored<f64>,
    /// A hash of all the above.
    keys: Vec<u64>,
}

/// Some rows, at least one, in an order that does not depend on the input's.
pub(super) struct Segment {
    pub sample: SortedRows,
    pub outputs: usize,
    /// The raw scores, and the same after the link function. A row's are adjacent.
    pub scores: Vec<f64>,
    pub responses: Vec<f64>,
    /// For a classifier, the position of each row's predicted class.
    pub predicted: Vec<usize>,
}

impl<'a> EvalRows<'a> {
    /// Also gives the batches without the other rows.
    pub fn read(
        evaluation: &'a Evaluation,
        batches: Vec<RecordBatch>,
    ) -> Result<(Self, Vec<RecordBatch>)> {
        let Evaluation { model, bound_metrics, schema, roles, .. } = evaluation;
        let (objective, memory) = (&model.objective, Memory::default());
        let rows = UsableRows::find(
            roles,
            schema,
            batches,
            "",
            &memory,
            Communicator::LOCAL,
            &mut Vec::new(),
        )?;
        let targets = Targets::read(roles, &rows, evaluation.encode(&rows.labels)?, objective)?;
        bound_metrics.iter().try_for_each(|bound| bound.check(&roles.label, &targets.labels))?;

        let (batches, first_score) = (rows.batches, schema.fields().len());
        let mut scores = Vec::with_capacity(targets.rows() * model.outputs());
        for batch in &batches {
            let lists = batch.column(first_score).as_fixed_size_list();
            scores.extend_from_slice(lists.values().as_primitive::<Float64Type>().values());
        }
        let mut predicted = match &model.label.classes {
            Some(classes) => class_positions(&batches, first_score + 1, classes)?,
            None => Stored::default(),
        };
        if let Some(threshold) = evaluation.constant {
            let all = Subset { targets: &targets, uses: None, with_use: RowUse::Learn };
            let mut constant = intercept::fit(&Params::default(), objective, model.outputs(), all)?;
            scores = constant.repeat(targets.rows());
            objective.link().apply(&mut constant);
            predicted.fill(predicted_class(&constant, threshold) as f64);
        }
        let weights =
            roles.weight.as_ref().map(|role| Numbers::read(role, &batches)).transpose()?;
        let (labels, weights) =
            (targets.labels.values(&memory)?, weights.map(|all| all.values(&memory)).transpose()?);
        let key = |(row, scores): (usize, &[f64])| {
            let others = [&weights, &targets.uppers].into_iter().flatten().map(|all| &all[row]);
            let values = scores.iter().chain([&labels[row]]).chain(others);
            values.map(|value| value.to_bits()).fold(0, derive)
        };
        let keys = scores.par_chunks(model.outputs()).enumerate().map(key).collect();
        Ok((Self { objective, targets, labels, weights, scores, predicted, keys }, batches))
    }

    pub fn segment(&self, rows: Vec<usize>) -> Result<Segment> {
        let HostRows { mut sample, positions, .. } =
            HostRows::of(rows.into(), &self.targets, &self.labels, &self.keys, self.objective)?;
        if let Some(weights) = &self.weights {
            sample.weights = sample.memory.take(weights, &positions)?;
        }
        let outputs = self.scores.len() / self.labels.len();
        let of_row = |&row: &usize| &self.scores[row * outputs..][..outputs];
        let scores: Vec<f64> = positions.iter().flat_map(of_row).copied().collect();
        let mut responses = scores.clone();
        self.objective.link().apply_to_rows(outputs, &mut responses);
        let predicted = positions.iter().filter_map(|&row| self.predicted.get(row));
        let predicted = predicted.map(|&class| class as usize).collect();
        Ok(Segment { sample, outputs, scores, responses, predicted })
    }
}

fn class_positions(
    batches: &[RecordBatch],
    column: usize,
    classes: &ArrayRef,
) -> Result<Stored<f64>> {
    let alone = batches.iter().map(|batch| batch.project(&[column]));
    let alone = alone.collect::<Result<Vec<_>, _>>()?;
    let schema = alone[0].schema();
    let role = Role::require(&schema, "label", schema.field(0).name())?;
    let memory = &Memory::default();
    Labels::read(&role, &schema, &alone, memory, Communicator::LOCAL)?
        .encode(classes)?
        .values(memory)
}

impl Segment {
    /// Each row's label, response of `output`, and weight.
    pub fn rows(&self, output: usize) -> impl Iterator<Item = (f64, f64, f64)> + Clone {
        let responses = self.responses[output..].iter().step_by(self.outputs);
        let rows = self.sample.labels.iter().zip(responses).zip(&*self.sample.weights);
        rows.map(|((&label, &response), &weight)| (label, response, weight))
    }

    /// The position of the class whose probability `output` is.
    pub fn class_of(&self, output: usize) -> usize {
        if self.outputs == 1 { 1 } else { output }
    }
}

/// The distinct values of some columns, ascending, with NULL last.
pub(crate) struct Segments {
    /// Each column's name, and its value in each segment.
    pub values: Vec<(String, ArrayRef)>,
    /// Each segment's values as bytes, which order as they do.
    pub keys: Vec<Vec<u8>>,
    pub rows: Vec<Vec<usize>>,
}

impl Segments {
    pub fn find(schema: &Schema, by: &[usize], batches: &[RecordBatch]) -> Result<Self> {
        if by.is_empty() {
            let count: usize = batches.iter().map(RecordBatch::num_rows).sum();
            let rows = Vec::from_iter((count > 0).then(|| (0..count).collect()));
            return Ok(Self { values: Vec::new(), keys: vec![Vec::new(); rows.len()], rows });
        }
        let options = arrow::compute::SortOptions::default().nulls_last();
        let fields = || by.iter().map(|&at| schema.field(at));
        let order = fields().map(|f| SortField::new_with_options(f.data_type().clone(), options));
        let converter = RowConverter::new(order.collect())?;
        let mut keys = converter.empty_rows(0, 0);
        for batch in batches {
            converter.append(&mut keys, batch.project(by)?.columns())?;
        }
        let mut members = HashMap::<_, Vec<usize>>::default();
        for (row, key) in keys.iter().enumerate() {
            members.entry(key).or_default().push(row);
        }
        let mut members = Vec::from_iter(members);
        members.sort_unstable_by_key(|&(key, _)| key);
        let (distinct, rows): (Vec<_>, _) = members.into_iter().unzip();
        let names = fields().map(|field| field.name().clone());
        let keys = distinct.iter().map(|key| key.data().to_vec()).collect();
        Ok(Self { values: names.zip(converter.convert_rows(distinct)?).collect(), keys, rows })
    }
}
