//! LightGBM's training parameters, as far as they have a counterpart here.

use super::section::Section;
use crate::formats::parameters::ForeignParameters;
use crate::objective::Objective;

/// Reads the `section` of parameters. Scoring needs none of them, so one that is absent or
/// unreadable is left out.
pub(super) fn read(
    header: &Section,
    section: &Section,
    objective: &Objective,
) -> ForeignParameters {
    let number = |name| section.value::<f64>(name).ok().filter(|number| number.is_finite());
    let count = |name| section.value::<i64>(name).ok().map(|count| count.max(0));
    let mut found = ForeignParameters::default();
    // A random forest's trees are averaged, and its learning rate is not used.
    found.add("eta", number("learning_rate").filter(|_| !header.has("average_output")));
    found.add("max_leaves", count("num_leaves"));
    found.add("grow_policy", count("num_leaves").and(Some("lossguide")));
    found.add("max_depth", count("max_depth"));
    found.add("lambda", number("lambda_l2"));
    found.add("alpha", number("lambda_l1"));
    found.add("gamma", number("min_gain_to_split"));
    found.add("max_bin", count("max_bin"));
    found.add("colsample_bytree", number("feature_fraction"));
    found.add("colsample_bynode", number("feature_fraction_bynode"));
    found.add("subsample", number("bagging_fraction").filter(|_| count("bagging_freq") > Some(0)));
    let step = match objective {
        Objective::Poisson => "poisson_max_delta_step",
        _ => "max_delta_step",
    };
    found.add("max_delta_step", number(step).map(|step| step.max(0.0)));
    let is_logistic = *objective == Objective::Logistic;
    found
        .add("scale_pos_weight", number("scale_pos_weight").filter(|&it| is_logistic && it != 1.0));
    // LightGBM bounds a leaf's rows, and by default hardly its hessian. Only for squared error are the
    // two the same; elsewhere, a tiny bound on its own would allow leaves that LightGBM does not.
    let rows = number("min_data_in_leaf").filter(|_| *objective == Objective::SquaredError);
    let least = [number("min_sum_hessian_in_leaf"), rows].into_iter().flatten().reduce(f64::max);
    found.add("min_child_weight", least.filter(|&least| least > 1.0));

    // The header has the directions too, so they outlast the removal of the parameters.
    let signs = header.text("monotone_constraints").or(section.text("monotone_constraints"));
    let signs = signs.unwrap_or("").split([' ', ',']).map(|sign| sign.parse().ok());
    found.monotone = signs.collect::<Option<_>>().unwrap_or_default();
    let lists = format!("[{}]", section.text("interaction_constraints").unwrap_or(""));
    found.interactions = serde_json::from_str(&lists).unwrap_or_default();
    found
}
