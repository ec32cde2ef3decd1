//! Mean absolute contributions.

use arrow::array::RecordBatch;

use super::Scorer;
use super::input::BatchRows;
use super::options::ScoreColumn;
use crate::backend::score::{MAGNITUDE_UNITS, RequestedScores};
use crate::error::{Result, bail};

/// The mean absolute contribution of each feature, over the rows added so far. The sums are
/// integers, so it does not depend on the rows' order or batches.
#[derive(Clone, Debug, Default)]
pub struct Importance {
    rows: u64,
    /// Each feature's sum of absolute contributions, in multiples of `unit`.
    sums: Vec<u128>,
    unit: f64,
}

impl Importance {
    /// Each feature's mean absolute contribution, summed over the explained outputs. `None` if no row was
    /// added.
    pub fn means(&self) -> Option<Vec<f64>> {
        let mean = |&sum: &u128| sum as f64 * self.unit / self.rows as f64;
        (self.rows > 0).then(|| self.sums.iter().map(mean).collect())
    }
}

impl Scorer {
    /// Adds the absolute contributions of the rows of `batches` to `importance`, without keeping them.
    /// The scorer's columns must include [`ScoreColumn::Contributions`] or [`ScoreColumn::Reasons`].
    pub fn add_importance(
        &self,
        batches: &[RecordBatch],
        importance: &mut Importance,
    ) -> Result<()> {
        let rows = BatchRows::new(batches);
        let engine = self.engine(rows.len())?;
        let explains = self.request.has(&[ScoreColumn::Contributions, ScoreColumn::Reasons]);
        let Some(explanation) = engine.job.explanation.as_ref().filter(|_| explains) else {
            bail!(Parameter, "importance needs a scorer whose columns include Contributions");
        };
        let (features, unit) =
            (self.prepared.ensemble().features.len(), explanation.unit * MAGNITUDE_UNITS);
        if importance.rows == 0 {
            *importance = Importance { rows: 0, sums: vec![0; features], unit };
        } else if (importance.sums.len(), importance.unit) != (features, unit) {
            bail!(
                Parameter,
                "this importance holds another model's contributions: start a new one"
            );
        }
        let wanted = RequestedScores { magnitudes: true, ..RequestedScores::default() };
        let chunks = engine.map_chunks(&rows, &wanted, |range| {
            let table = self.features(engine, &rows.slices(range))?;
            Ok(engine.backend.score(&table, None, &wanted)?.magnitudes)
        })?;
        for magnitudes in chunks {
            for (&feature, magnitude) in engine.job.forest.coding.features.iter().zip(magnitudes) {
                importance.sums[feature as usize] += u128::from(magnitude);
            }
        }
        importance.rows += rows.len() as u64;
        Ok(())
    }
}
