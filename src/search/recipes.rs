//! Our own candidates, and the parameters that each has on a given input.

use self::Categories::{OneHot, Sorted, Statistics};
use super::schedule::Schedule;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::labels::scale;
use crate::labels::subset::{RowUse, Subset};
use crate::numeric::math::three_digits;
use crate::params::Params;
use crate::train::input::TrainInput;
use crate::train::{intercept, statistics};

/// No learning rate that a search chooses is higher.
pub(super) const MOST_ETA: f64 = 0.5;

/// How a candidate splits the features that have many categories.
#[derive(Clone, Copy, PartialEq)]
enum Categories {
    Statistics,
    Sorted,
    OneHot,
}

/// One of our own candidates, for a table of any size and scale.
pub(super) struct Recipe {
    max_depth: usize,
    /// The factor on the schedule's learning rate.
    eta: f64,
    subsample: f64,
    colsample_bynode: f64,
    lambda: f64,
    min_child_weight: f64,
    max_bin: usize,
    extra_trees: bool,
    categories: Categories,
}

const fn recipe(
    max_depth: usize,
    [eta, subsample, colsample_bynode, lambda, min_child_weight]: [f64; 5],
    max_bin: usize,
    extra_trees: bool,
    categories: Categories,
) -> Recipe {
    Recipe {
        max_depth,
        eta,
        subsample,
        colsample_bynode,
        lambda,
        min_child_weight,
        max_bin,
        extra_trees,
        categories,
    }
}

/// A search takes as many from the top as its schedule says. Each adds the most to a blend of those
/// above it, for its time; docs/accuracy.md says on which tables. Their variety counts for more than
/// any one's values.
pub(super) const RECIPES: &[Recipe] = &[
    recipe(5, [1.0, 1.0, 0.3, 1.0, 1.0], 256, false, Statistics),
    recipe(3, [2.2, 0.7, 0.2, 30.0, 0.1], 256, false, Sorted),
    recipe(8, [0.9, 1.0, 1.0, 1.0, 1.0], 256, true, OneHot),
    recipe(1, [2.3, 0.7, 1.0, 30.0, 0.01], 64, true, Sorted),
    recipe(5, [0.7, 0.5, 1.0, 0.1, 1.0], 128, false, Statistics),
    recipe(6, [1.0, 0.7, 0.4, 10.0, 1.0], 256, false, Sorted),
    recipe(3, [1.6, 0.9, 1.0, 3.0, 1.0], 256, false, Statistics),
    recipe(2, [1.1, 1.0, 0.1, 3.0, 0.01], 64, false, Statistics),
    recipe(9, [1.3, 0.9, 0.7, 1.0, 1.0], 256, true, OneHot),
    recipe(6, [1.0, 0.8, 1.0, 1.0, 0.1], 256, false, OneHot),
    recipe(8, [0.9, 0.5, 0.3, 3.0, 1.0], 256, true, Sorted),
    recipe(2, [1.1, 1.0, 0.1, 1.0, 1.0], 64, false, Statistics),
    recipe(4, [1.4, 0.9, 0.3, 1.0, 10.0], 128, false, OneHot),
    recipe(9, [0.9, 0.9, 1.0, 3.0, 0.01], 256, true, OneHot),
    recipe(6, [0.7, 0.9, 0.7, 10.0, 1.0], 256, false, Sorted),
    recipe(6, [1.0, 0.7, 0.4, 10.0, 1.0], 256, true, Statistics),
    recipe(8, [1.0, 0.7, 1.0, 30.0, 0.1], 256, false, OneHot),
    recipe(2, [2.2, 1.0, 0.2, 3.0, 1.0], 256, false, Sorted),
    recipe(4, [1.0, 0.5, 0.1, 30.0, 0.1], 128, false, Statistics),
    recipe(6, [1.3, 0.5, 0.7, 1.0, 10.0], 32, true, Statistics),
    recipe(5, [0.7, 0.9, 0.1, 30.0, 1.0], 256, false, Sorted),
    recipe(9, [1.8, 0.7, 0.2, 30.0, 3.0], 256, true, Sorted),
    recipe(9, [1.8, 0.9, 0.7, 1.0, 10.0], 128, true, Sorted),
    recipe(3, [1.5, 1.0, 0.7, 30.0, 1.0], 32, true, OneHot),
];

/// What a recipe needs to know of an input.
pub(super) struct Shape {
    /// The hessian of a typical row, beside the one that the recipes are meant for.
    hessian: f64,
    has_statistics: bool,
    most_categories: usize,
}

impl Shape {
    pub fn of(input: &TrainInput, table: &FeatureTable) -> Result<Self> {
        let (TrainInput { plan, task, .. }, targets) = (input, &input.rows.targets);
        let rows = Subset { targets, uses: input.rows.uses.as_deref(), with_use: RowUse::Learn };
        let first = intercept::fit(&plan.params, &task.objective, task.outputs, rows)?[0];
        let scale = scale::measure(&task.objective, rows, &plan.roles.label, first)?;
        // Ranking divides the groups' weights by their own mean.
        let weight = match task.objective.ranks() {
            true => 1.0,
            false => rows.weight()? / rows.rows()? as f64 * targets.weight_unit,
        };
        let codes = task.features.iter().filter_map(|feature| Some(feature.categories()?.codes()));
        Ok(Self {
            hessian: scale.hessian * weight,
            has_statistics: statistics::sources(&task.features, table).next().is_some(),
            most_categories: codes.max().unwrap_or(0),
        })
    }
}

impl Recipe {
    /// The recipe's parameters, to fill the gaps in `named`.
    pub fn params(&self, named: &Params, shape: &Shape, schedule: &Schedule) -> Params {
        // A rate that was given may be a low one.
        let rounds = if named.eta.is_some() { schedule.trees } else { schedule.rounds };
        let is_one_hot = self.categories == OneHot && shape.most_categories > 0;
        let has_statistics = self.categories == Statistics && shape.has_statistics;
        Params {
            rounds: Some((rounds / named.num_parallel_tree()).max(1)),
            eta: Some(three_digits((self.eta * schedule.eta).min(MOST_ETA))),
            max_depth: named.max_leaves.is_none().then_some(self.max_depth + schedule.more_depth),
            subsample: Some(self.subsample),
            colsample_bynode: named
                .colsample_bytree
                .or(named.colsample_bylevel)
                .is_none()
                .then_some(self.colsample_bynode),
            lambda: Some(three_digits(self.lambda * shape.hessian)),
            min_child_weight: Some(three_digits(self.min_child_weight * shape.hessian)),
            max_bin: Some(self.max_bin.max(schedule.least_bins)),
            extra_trees: self.extra_trees.then_some(true),
            max_cat_to_onehot: is_one_hot.then_some(shape.most_categories + 1),
            target_statistics: has_statistics.then_some(true),
            ..Params::default()
        }
    }
}
