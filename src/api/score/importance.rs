//! Mean absolute contributions.

use std::collections::BTreeMap;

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
    /// For a model of groups, each one's in place of the sums.
    groups: BTreeMap<usize, Importance>,
}

impl Importance {
    /// Each feature's mean absolute contribution, summed over the explained outputs. `None` if no row was
    /// added.
    pub fn means(&self) -> Option<Vec<f64>> {
        let parts = || self.groups.values().chain([self]).filter(|part| part.rows > 0);
        let rows: u64 = parts().map(|part| part.rows).sum();
        let total = |at: usize| parts().map(|it| it.sums[at] as f64 * it.unit).sum::<f64>();
        Some((0..parts().next()?.sums.len()).map(|at| total(at) / rows as f64).collect())
    }

    /// Makes this the importance of so many `features` in this `unit`, unless it has rows of another.
    fn prepare(&mut self, features: usize, unit: f64) -> Result<()> {
        if self.rows == 0 {
            (self.sums, self.unit) = (vec![0; features], unit);
        }
        let all = self.groups.values().all(|group| group.sums.len() == features);
        if (self.sums.len(), self.unit) != (features, unit) || !all {
            bail!(
                Parameter,
                "this importance holds another model's contributions: start a new one"
            );
        }
        Ok(())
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
        if let Some(router) = &self.router {
            let of_group = |group, scorer: &Self, rows: &[RecordBatch]| {
                let mut own = importance.groups.get(&group).cloned().unwrap_or_default();
                scorer.add_importance(rows, &mut own).map(|()| (group, own))
            };
            let (groups, _) = router.map_groups(batches, of_group)?;
            importance.groups.extend(groups);
            return importance.prepare(self.prepared.ensemble().features.len(), 0.0);
        }
        let rows = BatchRows::new(batches);
        let engine = self.engine(rows.len())?;
        let explains = self.request.has(&[ScoreColumn::Contributions, ScoreColumn::Reasons]);
        let Some(explanation) = engine.job.explanation.as_ref().filter(|_| explains) else {
            bail!(Parameter, "importance needs a scorer whose columns include Contributions");
        };
        let (features, unit) =
            (self.prepared.ensemble().features.len(), explanation.unit * MAGNITUDE_UNITS);
        importance.prepare(features, unit)?;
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
