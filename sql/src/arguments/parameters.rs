//! Training's arguments as the engine's parameters. Of each list of names, the first is ours and
//! the others are scikit-learn's or LightGBM's for the same thing.

use arrow_gbdt::{Objective, Params};
use datafusion::common::Result;

use super::Call;
use super::value::{AsText, ByName};

/// Other libraries' parameters that have no twin here, and what to do instead.
const FOREIGN: &[(&[&str], &str)] = &[
    (&["num_class"], "the classes are counted in the label"),
    (&["enable_categorical"], "text columns are always categorical; see also categorical =>"),
    (&["booster", "boosting", "boosting_type", "tree_method"], "trees grow from histograms"),
    (&["base_margin", "init_score"], "offset => names a column that adds to the fitted intercept"),
    (&["min_child_samples", "min_data_in_leaf"], "min_child_weight bounds a leaf's hessian"),
    (&["missing"], "make the value NULL, with nullif()"),
];

/// Reads every argument that is left, and refuses those that it does not know.
pub fn read(call: &mut Call) -> Result<Params> {
    for (names, advice) in FOREIGN {
        if let Some(name) = names.iter().find(|name| call.has(name)) {
            return Err(call.error(format!("there is no argument '{name}': {advice}")));
        }
    }
    let label = call.optional::<String>(&["label"])?;
    let mut params = Params::new(label.clone().unwrap_or_default());
    columns(call, &mut params)?;
    loss(call, &mut params)?;
    trees(call, &mut params)?;
    constraints(call, &mut params)?;
    sampling(call, &mut params)?;
    validation(call, &mut params)?;
    call.finish()?;
    label.map(|_| params).ok_or_else(|| call.error("say which column to predict: label => 'name'"))
}

fn columns(call: &mut Call, params: &mut Params) -> Result<()> {
    params.features = call.optional(&["features"])?;
    call.read(&["exclude", "exclude_columns"], &mut params.exclude)?;
    call.read(&["categorical", "categorical_feature"], &mut params.categorical)?;
    params.weight = call.optional(&["weight", "weight_column", "sample_weight"])?;
    params.offset = call.optional(&["offset", "offset_column"])?;
    params.group = call.optional(&["group", "group_column", "qid"])?;
    params.event = call.optional(&["event"])?;
    params.label_upper = call.optional(&["label_upper"])?;
    Ok(())
}

fn loss(call: &mut Call, params: &mut Params) -> Result<()> {
    params.objective = call.parsed(&["objective"])?;
    objective_fields(call, &mut params.objective)?;
    params.positive_class = call.optional(&["positive_class"])?.map(|AsText(class)| class);
    params.base_score = call.optional(&["base_score"])?;
    params.scale_pos_weight = call.optional(&["scale_pos_weight"])?;
    params.lambdarank_pair_method = call.parsed(&["lambdarank_pair_method"])?;
    params.lambdarank_num_pair_per_sample = call.optional(&["lambdarank_num_pair_per_sample"])?;
    params.ndcg_exp_gain = call.optional(&["ndcg_exp_gain"])?;
    Ok(())
}

fn objective_fields(call: &mut Call, objective: &mut Option<Objective>) -> Result<()> {
    let has_own_alpha =
        matches!(objective, Some(Objective::Quantile { .. } | Objective::PseudoHuber { .. }));
    if has_own_alpha && call.has("alpha") {
        return Err(call.error(
            "with this objective alpha is ambiguous: say quantile_alpha for the quantiles, \
             huber_slope for the Huber loss, or reg_alpha for the L1 penalty",
        ));
    }
    match objective {
        Some(Objective::Quantile { levels }) => {
            call.read(&["quantile_alpha"], levels)?;
            levels.sort_by(f64::total_cmp);
        }
        Some(Objective::PseudoHuber { slope }) => call.read(&["huber_slope"], slope)?,
        Some(Objective::Tweedie { variance_power }) => {
            call.read(&["tweedie_variance_power"], variance_power)?;
        }
        Some(Objective::Aft { distribution, scale }) => {
            call.parse_into(&["aft_loss_distribution"], distribution)?;
            call.read(&["aft_loss_distribution_scale"], scale)?;
        }
        _ => {}
    }
    let owners = [
        ("quantile_alpha", "reg:quantileerror"),
        ("huber_slope", "reg:pseudohubererror"),
        ("tweedie_variance_power", "reg:tweedie"),
        ("aft_loss_distribution", "survival:aft"),
        ("aft_loss_distribution_scale", "survival:aft"),
    ];
    match owners.iter().find(|(name, _)| call.has(name)) {
        Some((name, owner)) => Err(call.error(format!("{name} needs objective => '{owner}'"))),
        None => Ok(()),
    }
}

fn trees(call: &mut Call, params: &mut Params) -> Result<()> {
    let rounds = ["rounds", "n_estimators", "num_boost_round", "num_round", "num_iterations"];
    params.rounds = call.optional(&rounds)?;
    params.eta = call.optional(&["eta", "learning_rate"])?;
    params.max_depth = call.optional(&["max_depth"])?;
    params.max_leaves = call.optional(&["max_leaves", "num_leaves", "max_leaf_nodes"])?;
    params.grow_policy = call.parsed(&["grow_policy"])?;
    params.min_child_weight = call.optional(&["min_child_weight", "min_sum_hessian_in_leaf"])?;
    params.lambda = call.optional(&["lambda", "reg_lambda", "lambda_l2", "l2_regularization"])?;
    params.alpha = call.optional(&["alpha", "reg_alpha", "lambda_l1"])?;
    let gamma = ["gamma", "min_split_loss", "min_split_gain", "min_gain_to_split"];
    params.gamma = call.optional(&gamma)?;
    params.max_delta_step = call.optional(&["max_delta_step"])?;
    params.max_bin = call.optional(&["max_bin", "max_bins"])?;
    params.max_categories = call.optional(&["max_categories"])?;
    params.max_cat_to_onehot = call.optional(&["max_cat_to_onehot"])?;
    params.max_cat_threshold = call.optional(&["max_cat_threshold"])?;
    params.gradient_bits = call.parsed(&["gradient_bits"])?;
    params.num_parallel_tree = call.optional(&["num_parallel_tree"])?;
    Ok(())
}

fn constraints(call: &mut Call, params: &mut Params) -> Result<()> {
    let monotone = call.optional(&["monotone_constraints", "monotonic_cst"])?;
    for (feature, sign) in monotone.map_or_else(Vec::new, |ByName::<f64>(signs)| signs) {
        if ![-1.0, 0.0, 1.0].contains(&sign) {
            let why = format!("the monotone constraint on '{feature}' is {sign}; use 1, -1 or 0");
            return Err(call.error(why));
        }
        params.monotone_constraints.push((feature, sign as i8));
    }
    call.read(&["interaction_constraints"], &mut params.interaction_constraints)
}

fn sampling(call: &mut Call, params: &mut Params) -> Result<()> {
    params.subsample = call.optional(&["subsample", "bagging_fraction"])?;
    params.sampling_method = call.parsed(&["sampling_method"])?;
    params.colsample_bytree = call.optional(&["colsample_bytree", "feature_fraction"])?;
    params.colsample_bylevel = call.optional(&["colsample_bylevel"])?;
    params.colsample_bynode = call.optional(&["colsample_bynode", "feature_fraction_bynode"])?;
    params.seed = call.optional(&["seed", "random_state"])?;
    Ok(())
}

fn validation(call: &mut Call, params: &mut Params) -> Result<()> {
    params.validation_fraction = call.optional(&["validation", "validation_fraction"])?;
    params.validation_by = call.optional(&["validation_by"])?;
    params.order_by = call.optional(&["order_by"])?;
    let metrics: Vec<String> = call.optional(&["eval_metric", "metric"])?.unwrap_or_default();
    let metrics = metrics.iter().map(|metric| metric.parse().map_err(|why| call.error(why)));
    params.eval_metric = metrics.collect::<Result<_>>()?;
    let patience = ["early_stopping_rounds", "early_stopping_round", "n_iter_no_change"];
    params.early_stopping_rounds = call.optional(&patience)?;
    Ok(())
}
