//! What a model records of the search that chose its parameters.

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::Ensemble;
use super::tables::Table;
use crate::error::Result;

/// A search's result. A score that is not finite is recorded as none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SearchRecord {
    /// The metric that chose.
    pub metric: String,
    /// The score of the blend on the folds.
    pub score: Option<f64>,
    pub trials: Vec<Trial>,
}

/// One candidate of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// The parameters that it was tried with, as a JSON object.
    pub parameters: String,
    /// The number of rows that its folds divided: those of a sample, or all.
    pub rows: u64,
    /// The number of folds that it was tried on.
    pub folds: usize,
    /// The mean of its best rounds on them.
    pub rounds: usize,
    /// Its score on the first folds, on which every candidate was tried.
    pub first_score: Option<f64>,
    /// Its score on all folds, unless it was dropped after the first.
    pub score: Option<f64>,
    /// Its share of the model's raw score.
    pub weight: f64,
}

impl Ensemble {
    pub fn trials_table(&self) -> Result<RecordBatch> {
        let search = self.record.search.as_ref();
        Table::new(search.into_iter().flat_map(|search| &search.trials).enumerate())
            .count("trial", |(at, _)| Some(at + 1))
            .text("parameters", |&(_, trial)| Some(&trial.parameters))?
            .count("rows", |(_, trial)| Some(trial.rows as usize))
            .count("folds", |(_, trial)| Some(trial.folds))
            .count("rounds", |(_, trial)| Some(trial.rounds))
            .text("metric", |_| Some(&search?.metric))?
            .number("first_score", |(_, trial)| trial.first_score)
            .number("validation_score", |(_, trial)| trial.score)
            .number("weight", |(_, trial)| Some(trial.weight))
            .finish()
    }
}
