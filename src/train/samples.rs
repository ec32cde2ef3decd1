//! The samples of an input from which a finished model gets its profile and its intervals.

use std::sync::Arc;

use super::input::TrainInput;
use crate::conformal;
use crate::data::block::ValueBlock;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::labels::row_keys::row_hashes;
use crate::labels::sample::RowSample;
use crate::labels::subset::{RowUse, Subset};
use crate::model::Ensemble;
use crate::numeric::random::derive;
use crate::profile;
use crate::profile::paths::{NodeMeans, Paths};

/// Every shard has the whole of them.
pub(crate) struct Samples {
    input: ValueBlock,
    validation: Option<ValidationSample>,
}

struct ValidationSample {
    features: ValueBlock,
    labels: Vec<f64>,
    offsets: Vec<f64>,
}

impl Samples {
    /// `table` has the features of `input`, and no target statistics.
    pub fn draw(input: &TrainInput, table: &FeatureTable) -> Result<Self> {
        let (TrainInput { rows, task, .. }, targets) = (input, &input.rows.targets);
        let (shards, memory) = (&targets.communicator, &targets.memory);
        let mut keys = row_hashes(table, None, memory)?;
        let most = profile::sample_rows(task.features.len());
        let input = RowSample::draw(&keys[..rows.input_rows], |_| true, most, shards, memory)?
            .features(table)?;
        if rows.uses.is_none() || !task.objective.predicts_label() {
            return Ok(Self { input, validation: None });
        }
        let held = Subset { targets, uses: rows.uses.as_deref(), with_use: RowUse::Validate };
        let labels = targets.labels.values(memory)?;
        for (row, key) in keys.iter_mut().enumerate().filter(|(row, _)| held.contains(*row)) {
            *key = [labels[row], held.offset(row)].map(f64::to_bits).into_iter().fold(*key, derive);
        }
        let most = conformal::sample_rows(task.outputs);
        let sample = RowSample::draw(&keys, |row| held.contains(row), most, shards, memory)?;
        let validation = ValidationSample {
            features: sample.features(table)?,
            labels: sample.numbers(sample.rows.iter().map(|&row| labels[row]))?,
            offsets: sample.numbers(sample.rows.iter().map(|&row| held.offset(row)))?,
        };
        Ok(Self { input, validation: Some(validation) })
    }

    /// Gives `model` its profile and, if it `held_out` the input's validation rows, its calibration.
    pub fn describe(&self, model: &mut Ensemble, held_out: bool) {
        let paths = Paths::new(model, NodeMeans::new(model));
        let profile = profile::of_sample(model, &paths, &self.input);
        let conformal = self.validation.as_ref().filter(|_| held_out).and_then(|held| {
            let of_output = |output| paths.follow(output, &held.features).scores;
            let scores = Vec::from_iter((0..model.outputs()).map(of_output));
            let observe = |row: usize| {
                let raw_scores = scores.iter().map(|all| all[row] + held.offsets[row]);
                conformal::observe(model, held.labels[row], raw_scores.collect())
            };
            let observed = Vec::from_iter((0..held.labels.len()).map(observe));
            conformal::fit(model, &held.features, &observed)
        });
        (model.record.profile, model.record.conformal) = (Some(Arc::new(profile)), conformal);
    }
}
