//! Warnings about a model that is probably not what its user wanted.

use super::input::TrainInput;
use super::plan::Searching;
use crate::model::tree::Tree;
use crate::numeric::math::three_digits;
use crate::params::scale::LossScale;

/// Says that `group` only kept its column out of the features.
pub(super) fn idle_group(input: &TrainInput) -> Option<String> {
    let TrainInput { plan, task, .. } = input;
    let used = task.objective.ranks()
        || plan.params.validation_fraction.is_some()
        || plan.setup.searching == Searching::Always
        || plan.params.target_statistics()
        || task.metrics.iter().any(|bound| bound.term().is_none());
    let (group, objective) = (plan.roles.group.as_ref().filter(|_| !used)?, &task.objective);
    Some(format!("{group} has no effect on '{objective}': to rank, give the objective 'rank:ndcg'"))
}

/// Says that no tree has a split, with the likeliest reason.
pub(super) fn no_splits(input: &TrainInput, scale: &LossScale, trees: &[Tree]) -> Option<String> {
    if trees.iter().any(|tree| tree.nodes.len() > 1) {
        return None;
    }
    let (params, span) = (&input.plan.params, input.rows.targets.labels.span);
    let cover = trees.iter().map(|tree| tree.nodes[0].cover).fold(0.0, f64::max);
    let least = params.scaled(scale.default_factor()).min_child_weight();
    let reason = if span.min == span.max {
        "the label is the same in every row".to_owned()
    } else if cover == 0.0 && input.task.objective.ranks() && params.subsample() == 1.0 {
        "no group has two rows with different labels, so there is nothing to rank".to_owned()
    } else if cover < 2.0 * least {
        let remedy = if params.subsample() < 1.0 { "raise subsample, or " } else { "" };
        format!(
            "the rows' hessians sum to {}, and each side of a split needs min_child_weight, \
             {}: {remedy}lower min_child_weight",
            three_digits(cover),
            three_digits(least)
        )
    } else if params.max_leaves() == 1 {
        "max_leaves is 1".to_owned()
    } else if params.gamma() > 0.0 || params.alpha() > 0.0 {
        "no split gains enough: lower gamma or alpha".to_owned()
    } else {
        "no feature divides the rows in a way that lowers the loss".to_owned()
    };
    Some(format!("no tree has a split, so training learned nothing from the features; {reason}"))
}
