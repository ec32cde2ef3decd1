//! XGBoost's objectives and its `base_score`, in both directions.

use serde_json::{Value, json};

use super::document::{parse, parse_list, print_list};
use super::unreadable;
use crate::error::{Result, bail};
use crate::formats::parameters::ForeignParameters;
use crate::objective::{Link, Objective};

pub(super) fn read(config: &Value, warnings: &mut Vec<String>) -> Result<Objective> {
    let name = config["name"].as_str().ok_or_else(|| unreadable("its objective has no name"))?;
    let text = |group: &str, name: &str| {
        config[group][name].as_str().ok_or_else(|| unreadable(format_args!("it has no {name}")))
    };
    let number = |group, name| parse(name, text(group, name)?);
    Ok(match name.parse() {
        // Before XGBoost 1.6 the slope was always 1.
        Ok(Objective::PseudoHuber { .. }) if config.get("pseudo_huber_param").is_none() => {
            Objective::PseudoHuber { slope: 1.0 }
        }
        Ok(Objective::PseudoHuber { .. }) => {
            Objective::PseudoHuber { slope: number("pseudo_huber_param", "huber_slope")? }
        }
        Ok(Objective::Quantile { .. }) => {
            let levels = text("quantile_loss_param", "quantile_alpha")?;
            // Some versions print the nine digits of an f32: its shortest form is what the user gave.
            let levels = parse_list::<f32>("quantile_alpha", levels)?.into_iter();
            let levels = levels.map(|level| parse("quantile_alpha", &level.to_string()));
            Objective::Quantile { levels: levels.collect::<Result<_>>()? }
        }
        Ok(Objective::Tweedie { .. }) => Objective::Tweedie {
            variance_power: number("tweedie_regression_param", "tweedie_variance_power")?,
        },
        Ok(Objective::Aft { .. }) => Objective::Aft {
            distribution: text("aft_loss_param", "aft_loss_distribution")?.parse()?,
            scale: number("aft_loss_param", "aft_loss_distribution_scale")?,
        },
        Ok(objective) => objective,
        Err(_) if matches!(name, "binary:logitraw" | "reg:expectileerror") => {
            warnings.push(format!(
                "{name} is imported as a custom objective: it predicts the raw score"
            ));
            Objective::Custom
        }
        Err(_) => bail!(Format, "XGBoost's objective {name} cannot be imported"),
    })
}

/// The training parameters in `config`, the document's part on `objective`. A file has no others.
pub(super) fn parameters(config: &Value, objective: &Objective) -> ForeignParameters {
    // A number is an f32, whose shortest form is what the user gave.
    let number = |group: &str, name: &str| -> Option<f64> {
        config[group][name].as_str()?.parse::<f32>().ok()?.to_string().parse().ok()
    };
    let mut found = ForeignParameters::default();
    let factor = number("reg_loss_param", "scale_pos_weight");
    found.add(
        "scale_pos_weight",
        factor.filter(|&it| objective.link() == Link::Sigmoid && it != 1.0),
    );
    found.add("max_delta_step", number("poisson_regression_param", "max_delta_step"));
    let ranking = |name: &str| config["lambdarank_param"][name].as_str();
    found.add("lambdarank_pair_method", ranking("lambdarank_pair_method"));
    found.add("ndcg_exp_gain", ranking("ndcg_exp_gain").map(|flag| matches!(flag, "1" | "true")));
    // The largest count stands for one that was not set.
    let pairs = ranking("lambdarank_num_pair_per_sample").and_then(|text| text.parse().ok());
    found.add("lambdarank_num_pair_per_sample", pairs.filter(|&pairs: &u32| pairs != u32::MAX));
    found
}

pub(super) fn write(objective: &Objective, outputs: usize) -> Value {
    let (group, parameters) = match objective {
        Objective::PseudoHuber { slope } => {
            ("pseudo_huber_param", json!({"huber_slope": slope.to_string()}))
        }
        Objective::Quantile { levels } => {
            let levels = print_list(levels.iter().map(|&level| level as f32));
            ("quantile_loss_param", json!({"quantile_alpha": levels}))
        }
        Objective::Softmax => {
            ("softmax_multiclass_param", json!({"num_class": outputs.to_string()}))
        }
        Objective::Poisson => ("poisson_regression_param", json!({"max_delta_step": "0.7"})),
        Objective::Tweedie { variance_power } => (
            "tweedie_regression_param",
            json!({"tweedie_variance_power": variance_power.to_string()}),
        ),
        Objective::Aft { distribution, scale } => {
            let parameters = json!({
                "aft_loss_distribution": distribution.to_string(),
                "aft_loss_distribution_scale": scale.to_string(),
            });
            ("aft_loss_param", parameters)
        }
        Objective::RankPairwise | Objective::RankNdcg | Objective::RankMap => {
            // XGBoost before 2.0 reads the second group, and later releases the first.
            return json!({
                "name": objective.name(),
                "lambdarank_param": {"lambdarank_pair_method": "topk"},
                "lambda_rank_param": {"num_pairsample": "1", "fix_list_weight": "0"},
            });
        }
        _ => ("reg_loss_param", json!({"scale_pos_weight": "1"})),
    };
    let named = if *objective == Objective::Custom { &Objective::SquaredError } else { objective };
    json!({"name": named.name(), group: parameters})
}

/// The raw score that a `base_score` stands for, in XGBoost's own arithmetic.
pub(super) fn intercept(objective: &Objective, base_score: f32) -> f64 {
    f64::from(match objective.link() {
        Link::Sigmoid => -libm::logf(1.0 / base_score - 1.0),
        Link::Exp => libm::logf(base_score),
        Link::Identity | Link::Softmax | Link::Sorted => base_score,
    })
}

/// The `base_score` of an intercept, if an `f32` holds it well: a probability near 0 or 1 is too
/// coarse, or is clipped.
pub(super) fn base_score(objective: &Objective, raw: f64) -> Option<f32> {
    let base_score = match objective.link() {
        Link::Sigmoid if raw.abs() > 10.0 => return None,
        Link::Sigmoid => 1.0 / (1.0 + libm::exp(-raw)),
        Link::Exp => libm::exp(raw),
        Link::Identity | Link::Softmax | Link::Sorted => raw,
    } as f32;
    let error = (intercept(objective, base_score) - raw).abs();
    (error <= 1e-6 * raw.abs().max(1.0)).then_some(base_score)
}
