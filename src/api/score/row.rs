//! Predicting one row at a time.

use std::fmt;
use std::sync::Arc;

use super::row_values::{RowReader, Value};
use crate::api::model::Model;
use crate::cpu::score::predict::row::{add_leaves, answers};
use crate::data::bind::Unseen;
use crate::error::{Result, bail};
use crate::labels::exposure;
use crate::model::label::{predicted_class, shown_output};
use crate::score::forest::Forest;

/// Predicts single rows on the calling thread. It allocates only for a text that is longer than any before.
/// The results are exactly those of a [`Scorer`](crate::Scorer). Clone it for each thread.
///
/// A row is a value for each of [`Model::input_names`], then the offset or the exposure if the model has one.
#[derive(Clone)]
pub struct RowScorer {
    model: Model,
    forest: Arc<Forest>,
    reader: RowReader,
    codes: Vec<u16>,
    answers: Vec<u64>,
    scores: Vec<f64>,
}

impl Model {
    /// A scorer for single rows. `unseen` says what a category that training did not see does.
    pub fn row_scorer(&self, unseen: Unseen) -> Result<RowScorer> {
        if let Some(key) = self.partition_columns().first() {
            bail!(
                Parameter,
                "there is a model for each value of '{key}': take the row's with group"
            );
        }
        let (ensemble, forest) = (self.ensemble(), self.prepared().forest()?.clone());
        Ok(RowScorer {
            model: self.clone(),
            reader: RowReader::new(ensemble, unseen)?,
            codes: vec![0; forest.coding.slots.len()],
            answers: answers(&forest),
            scores: vec![0.0; ensemble.outputs()],
            forest,
        })
    }
}

impl RowScorer {
    /// Each output's raw score.
    pub fn raw_scores(&mut self, row: &[Value]) -> Result<&[f64]> {
        let (ensemble, coding) = (self.model.ensemble(), &self.forest.coding);
        let expected = self.reader.width + usize::from(ensemble.offset.is_some());
        if row.len() != expected {
            let offset = if ensemble.offset.is_some() { ", and then the offset" } else { "" };
            bail!(
                Data,
                "the row has {} values, but the model takes {expected}: its features{offset}",
                row.len()
            );
        }
        self.scores.copy_from_slice(&ensemble.intercepts);
        match row[self.reader.width..] {
            [] => {}
            [Value::Number(offset)] if offset.is_finite() => {
                let exposure = self.model.exposure_column();
                let offset =
                    exposure.map_or(Ok(offset), |name| exposure::offset_of(name, offset))?;
                self.scores.iter_mut().for_each(|score| *score += offset)
            }
            [other, ..] => bail!(Data, "the offset is {other:?}, but must be a finite number"),
        }
        self.reader.count_words(&ensemble.features, row)?;
        for (code, slot) in self.codes.iter_mut().zip(&coding.slots) {
            let id = coding.feature_of(slot);
            *code = coding.code(slot, self.reader.number(id, &ensemble.features[id], row)?);
        }
        add_leaves(&self.forest, &self.codes, &mut self.answers, &mut self.scores);
        Ok(&self.scores)
    }

    /// Each output after the link function: the prediction, the positive class's probability, or
    /// each class's.
    pub fn responses(&mut self, row: &[Value]) -> Result<&[f64]> {
        self.raw_scores(row)?;
        self.model.ensemble().objective.link().apply(&mut self.scores);
        Ok(&self.scores)
    }
}

/// A row's values in the columns that [`Model::predict`] gives: the position of a classifier's class, and
/// all the other columns' numbers.
pub fn predict_row(scorer: &mut RowScorer, row: &[Value]) -> Result<(Option<usize>, Vec<f64>)> {
    let raw = scorer.raw_scores(row)?.to_vec();
    let (ensemble, responses) = (scorer.model.ensemble(), &mut scorer.scores);
    ensemble.objective.link().apply(responses);
    let shown = shown_output(responses);
    Ok(match ensemble.label.classes {
        Some(_) => (
            Some(predicted_class(responses, ensemble.record.threshold)),
            vec![responses[shown], raw[shown]],
        ),
        None => (None, [&responses[..], &raw].concat()),
    })
}

impl fmt::Debug for RowScorer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("RowScorer").finish_non_exhaustive()
    }
}
