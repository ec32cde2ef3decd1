//! Predicting one row at a time.

use std::fmt;
use std::sync::Arc;

use super::results::{predicted_class, shown_output};
use crate::api::model::Model;
use crate::cpu::score::predict::row::{add_leaves, answers};
use crate::data::bind::Unseen;
use crate::data::categories::encode::CategoryEncoder;
use crate::data::feature::Feature;
use crate::data::fields::ValueKind;
use crate::error::{Result, bail};
use crate::score::forest::Forest;

/// A feature's value in one row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// NULL, or a key that a map lacks.
    Missing,
    /// A number, or a whole number that is a category. Booleans are 0 and 1, and dates and times
    /// are in microseconds.
    Number(f64),
    /// A category.
    Text(&'a str),
}

/// Predicts single rows on the calling thread, without allocating. The results are exactly those of
/// a [`Scorer`](crate::Scorer). Clone it for each thread.
///
/// A row is a value for each of [`Model::feature_names`], then the offset if the model has one.
#[derive(Clone)]
pub struct RowScorer {
    model: Model,
    forest: Arc<Forest>,
    /// The encoder of each categorical feature.
    categories: Arc<[Option<CategoryEncoder>]>,
    codes: Vec<u16>,
    answers: Vec<u64>,
    scores: Vec<f64>,
}

impl Model {
    /// A scorer for single rows. `unseen` says what a category that training did not see does.
    pub fn row_scorer(&self, unseen: Unseen) -> Result<RowScorer> {
        let (ensemble, forest) = (self.ensemble(), self.prepared().forest()?.clone());
        let codes =
            |feature: &Feature| Some(CategoryEncoder::new(feature, feature.categories()?, unseen));
        Ok(RowScorer {
            model: self.clone(),
            categories: ensemble.features.iter().map(codes).collect(),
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
        let expected = ensemble.features.len() + usize::from(ensemble.offset.is_some());
        if row.len() != expected {
            let offset = if ensemble.offset.is_some() { ", and then the offset" } else { "" };
            bail!(
                Data,
                "the row has {} values, but the model takes {expected}: its features{offset}",
                row.len()
            );
        }
        self.scores.copy_from_slice(&ensemble.intercepts);
        match row[ensemble.features.len()..] {
            [] => {}
            [Value::Number(offset)] if offset.is_finite() => {
                self.scores.iter_mut().for_each(|score| *score += offset)
            }
            [other, ..] => bail!(Data, "the offset is {other:?}, but must be a finite number"),
        }
        for (code, slot) in self.codes.iter_mut().zip(&coding.slots) {
            let id = coding.feature_of(slot);
            *code = coding
                .code(slot, number(&ensemble.features[id], self.categories[id].as_ref(), row[id])?);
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
        Some(_) => (Some(predicted_class(responses, None)), vec![responses[shown], raw[shown]]),
        None => (None, [&responses[..], &raw].concat()),
    })
}

/// The value, or its category's code; NaN if it is missing.
fn number(feature: &Feature, categories: Option<&CategoryEncoder>, value: Value) -> Result<f64> {
    let code = match (value, categories) {
        (Value::Missing, _) => return Ok(f64::NAN),
        (Value::Number(number), _) if number.is_nan() => return Ok(number),
        (Value::Number(number), None) => {
            let missing = feature.missing.is_some_and(|sentinel| sentinel.matches(number));
            return Ok(if missing { f64::NAN } else { number });
        }
        (Value::Number(number), Some(codes)) => codes.of_number(number),
        (Value::Text(text), codes) => codes.and_then(|codes| codes.of_text(text)),
    };
    let Some(code) = code else {
        let expected = match (feature.source.kind, categories) {
            (ValueKind::Text, _) => "text",
            (_, Some(_)) => "a whole number",
            (_, None) => "a number",
        };
        bail!(Data, "the feature '{}' is {value:?}, but the model needs {expected}", feature.name);
    };
    code.map(f64::from)
}

impl fmt::Debug for RowScorer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("RowScorer").finish_non_exhaustive()
    }
}
