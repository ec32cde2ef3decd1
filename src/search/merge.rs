//! Making one ordinary model of a blend's members.
//!
//! A weighted mean of raw scores is one forest with scaled leaves. The members' rounds are interleaved,
//! so that the model's first rounds are a blend of theirs.

use std::sync::Arc;

use super::blend::weighted_sum;
use super::scorer::RowScorer;
use crate::error::Result;
use crate::labels::subset::{RowUse, Subset};
use crate::memory::Stored;
use crate::model::tree::{NodeKind, Tree};
use crate::train::boost::Outcome;
use crate::train::input::TrainInput;
use crate::train::report::Score;

/// A member that has been fitted.
pub(super) struct Fitted {
    pub outcome: Outcome,
    /// Its margins after each of some equal parts of `planned_rounds`.
    pub margins: Vec<Arc<Stored<f64>>>,
    pub planned_rounds: usize,
    pub weight: f64,
}

/// The blend of `members` on the rows of `input`. It has the record and the warnings of the first.
pub(super) fn merge(mut members: Vec<Fitted>, input: &TrainInput) -> Result<Outcome> {
    if members.len() == 1 {
        return Ok(members.remove(0).outcome);
    }
    let (trees, curves) = (interleaved(&mut members), curves(&members, input)?);
    let mut blend = members.swap_remove(0).outcome;
    blend.model.trees = trees;
    blend.rounds = blend.model.rounds();
    blend.model.record.history.iter_mut().zip(curves).for_each(|(curve, new)| curve.values = new);
    let [train, validation] = ["train", "validation"].map(|dataset| blend.model.score(dataset));
    blend.score = blend.score.zip(train).map(|(last, train)| Score { train, validation, ..last });
    blend.model.validate().map(|()| blend)
}

/// Takes the members' trees, and orders their rounds by how far along its member each one is.
fn interleaved(members: &mut [Fitted]) -> Vec<Tree> {
    let mut placed = Vec::new();
    for Fitted { outcome: Outcome { model, .. }, planned_rounds, weight, .. } in members {
        for (at, mut tree) in std::mem::take(&mut model.trees).into_iter().enumerate() {
            for node in &mut tree.nodes {
                match &mut node.kind {
                    NodeKind::Leaf(value) => *value = (f64::from(*value) * *weight) as f32,
                    NodeKind::Split(split) => split.gain *= *weight,
                }
            }
            placed.push(((at / model.trees_per_round) as f64 / *planned_rounds as f64, tree));
        }
    }
    // The sort is stable, so a round's trees stay together.
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, tree)| tree).collect()
}

/// The values of the blend's curves, in the order of a member's. They are NaN except where the members
/// kept their margins.
fn curves(members: &[Fitted], input: &TrainInput) -> Result<Vec<Vec<f64>>> {
    let (targets, uses, metrics) =
        (&input.rows.targets, input.rows.uses.as_deref(), &input.task.metrics);
    let (count, mut curves) = (members[0].margins.len(), Vec::new());
    let datasets = members[0].outcome.model.record.history.len() / metrics.len();
    for &with_use in &[RowUse::Learn, RowUse::Validate][..datasets] {
        let scorer = RowScorer::new(input, Subset { targets, uses, with_use })?;
        let mut own = vec![Vec::new(); metrics.len()];
        for part in 0..count {
            let done = |it: &Fitted| {
                ((part + 1) * it.planned_rounds).div_ceil(count).min(it.outcome.rounds)
            };
            let margins = members.iter().map(|it| (&it.margins[part][..], it.weight));
            let scores = scorer.rows.scores(&weighted_sum(margins, &targets.memory)?)?;
            for (values, metric) in own.iter_mut().zip(metrics) {
                let value = scorer.value(metric, &scores)?;
                values.resize(members.iter().map(done).sum(), f64::NAN);
                values.last_mut().into_iter().for_each(|last| *last = value);
            }
        }
        curves.extend(own);
    }
    Ok(curves)
}
