//! The sets of parameters that a search tries.

use super::recipes::{MOST_ETA, RECIPES, Recipe, Shape};
use super::schedule::Schedule;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::numeric::math::three_digits;
use crate::params::Params;
use crate::train::input::TrainInput;
use crate::train::plan::{Searching, TrainPlan, TrainSetup};

/// The levels by which more rows may want deeper trees than a sample did.
const MORE_DEPTH: usize = 2;

/// One set of parameters to try.
#[derive(Clone)]
pub(super) struct Candidate {
    /// What the user gave.
    pub named: Params,
    /// The input, under the parameters that are tried. Their `rounds` are the most that a fold runs.
    pub input: TrainInput,
}

impl Candidate {
    pub fn params(&self) -> &Params {
        &self.input.plan.params
    }

    pub fn most_rounds(&self) -> usize {
        self.params().rounds()
    }

    /// Whether validation chooses the number of rounds.
    pub fn stops_early(&self) -> bool {
        self.named.rounds.is_none() || self.named.early_stopping_rounds.is_some()
    }

    /// What is tried on all rows, if this won on a sample: itself, and with deeper trees. Both take
    /// steps that are `faster` times as large.
    pub fn for_more_rows(&self, faster: f64) -> Result<Vec<Self>> {
        let (named, tried) = (&self.named, self.params());
        let deeper =
            tried.max_depth.filter(|_| named.max_depth.is_none()).map(|it| it + MORE_DEPTH);
        let eta = named.eta.or(Some(three_digits((tried.eta() * faster).min(MOST_ETA))));
        let with_depth = |max_depth| {
            let input = under(&self.input, Params { eta, max_depth, ..tried.clone() })?;
            Ok(Self { named: named.clone(), input })
        };
        [tried.max_depth].into_iter().chain(deeper.map(Some)).map(with_depth).collect()
    }
}

/// `input` under `params`, which a search has chosen.
pub(super) fn under(input: &TrainInput, params: Params) -> Result<TrainInput> {
    let setup = TrainSetup { searching: Searching::Always, ..input.plan.setup.clone() };
    let params = Params { early_stopping_rounds: None, ..params };
    input.with_plan(TrainPlan { params, setup, ..input.plan.clone() })
}

/// Those of `grid`, or else our own. What one does not name is chosen for it, unless it names `rounds`.
pub(super) fn all(
    input: &TrainInput,
    table: &FeatureTable,
    grid: &[Params],
    schedule: &Schedule,
) -> Result<Vec<Candidate>> {
    let shape = Shape::of(input, table)?;
    let candidate = |named: &Params, recipe: &Recipe| -> Result<_> {
        let params = match named.rounds {
            Some(_) => named.clone(),
            None => named.or(&recipe.params(named, &shape, schedule)),
        };
        Ok(Candidate { named: named.clone(), input: under(input, params)? })
    };
    if !grid.is_empty() {
        return grid.iter().map(|named| candidate(named, &RECIPES[0])).collect();
    }
    let mut all: Vec<Candidate> = Vec::new();
    for recipe in RECIPES.iter().take(schedule.candidates) {
        let next = candidate(&input.plan.params, recipe)?;
        if all.iter().all(|earlier| earlier.params() != next.params()) {
            all.push(next);
        }
    }
    Ok(all)
}
