//! LightGBM's text model files.

mod pandas;
mod parameters;
mod section;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use super::foreign::ForeignModel;
use crate::data::feature::Sentinel;
use crate::error::{Error, Result, bail};
use crate::model::validate::{MAX_OUTPUTS, check_limit};
use crate::objective::Objective;
use section::{Section, Sections};

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Format(format!("the LightGBM model file is damaged: {reason}"))
}

pub(super) fn read(bytes: &[u8]) -> Result<ForeignModel> {
    let file = Sections::new(str::from_utf8(bytes).map_err(damaged)?)?;
    let (header, mut warnings) = (&file.header, Vec::new());
    let version = header.text("version")?;
    if !matches!(version, "v2" | "v3" | "v4") {
        bail!(Format, "LightGBM's file format {version} cannot be imported, only v2 to v4 can");
    }
    let outputs: usize = header.value("num_tree_per_iteration")?;
    check_limit(outputs, MAX_OUTPUTS, "outputs")?;
    let (objective, scale) = objective(header, &file.parameters, &mut warnings)?;
    let features = header.value::<u32>("max_feature_idx")? as usize + 1;
    let names: Vec<String> = header.list("feature_names", features)?;
    let ranges: Vec<String> = header.list("feature_infos", features)?;
    if header.has("tree_sizes") {
        header.list::<u64>("tree_sizes", file.trees.len())?;
    }

    let mut reader = tree::TreeReader::new(scale);
    let outputs_in_turn = (0..outputs.max(1) as u32).cycle();
    let trees =
        file.trees.iter().zip(outputs_in_turn).map(|(tree, output)| reader.read(tree, output));
    let trees = trees.collect::<Result<_>>()?;
    let sentinels = reader.sentinels(&names)?;

    let categorical = categorical(&ranges, &file.parameters);
    let (code_names, unmatched) = match pandas::code_names(file.pandas, &ranges, &categorical)? {
        Some(names) => (names, None),
        None => (
            BTreeMap::new(),
            Some("the file does not say which features its pandas categories are of"),
        ),
    };
    let unnamed = names.iter().enumerate().all(|(id, name)| *name == format!("Column_{id}"));
    Ok(ForeignModel {
        features,
        names: (!unnamed).then_some(names),
        categorical,
        code_names,
        unmatched: unmatched.map(str::to_owned),
        sentinels,
        same_as: |value| Sentinel { low: value, high: value },
        parameters: parameters::read(header, &file.parameters, &objective),
        objective,
        intercepts: vec![0.0; outputs],
        trees,
        trees_per_round: outputs,
        averaged: header.has("average_output"),
        best_round: None,
        warnings,
    })
}

/// The categorical features. Their entry in `feature_infos` lists their codes, and a numeric one's
/// is a range in brackets. That of a constant feature is `none`, so only the parameters can tell
/// its kind.
fn categorical(ranges: &[String], parameters: &Section) -> BTreeSet<usize> {
    let declared = parameters.text("categorical_feature").unwrap_or("").split(',');
    let declared = declared.filter_map(|id| id.parse().ok());
    let constant =
        declared.filter(|&id: &usize| ranges.get(id).is_some_and(|range| range == "none"));
    let listed =
        (0..ranges.len()).filter(|&id| ranges[id] != "none" && !ranges[id].starts_with('['));
    listed.chain(constant).collect()
}

/// The objective, and what the leaves are multiplied by to suit its link.
fn objective(
    header: &Section,
    parameters: &Section,
    warnings: &mut Vec<String>,
) -> Result<(Objective, f64)> {
    let line = header.text("objective").unwrap_or("custom");
    let (name, options) = line.split_once(' ').unwrap_or((line, ""));
    // No prediction depends on an objective's parameter, so a file may come without it.
    let parameter = |name| parameters.has(name).then(|| parameters.value::<f64>(name)).transpose();
    let mut substitute = |objective: Objective| {
        warnings.push(format!(
            "LightGBM's {name} predicts as it did, but is evaluated and trained further as {objective}"
        ));
        objective
    };
    let objective = match name {
        _ if options.contains("sqrt") => bail!(Format, "LightGBM's reg_sqrt cannot be imported"),
        "regression" => Objective::SquaredError,
        "regression_l1" => Objective::AbsoluteError,
        "huber" => substitute(Objective::PseudoHuber { slope: parameter("alpha")?.unwrap_or(0.9) }),
        "fair" => substitute(Objective::PseudoHuber { slope: parameter("fair_c")?.unwrap_or(1.0) }),
        "mape" => substitute(Objective::AbsoluteError),
        "quantile" => match parameter("alpha")? {
            Some(level) => Objective::Quantile { levels: vec![level] },
            None => {
                warnings.push(
                    "the file does not say which quantile the model predicts, so it is imported as \
                     a custom objective, with the same predictions"
                        .to_owned(),
                );
                Objective::Custom
            }
        },
        "poisson" => Objective::Poisson,
        "gamma" => Objective::Gamma,
        "tweedie" => Objective::Tweedie {
            variance_power: parameter("tweedie_variance_power")?.unwrap_or_else(|| {
                warnings.push(
                    "the file does not give tweedie_variance_power, so the model is evaluated and \
                     trained further with LightGBM's default of 1.5; it predicts as it did"
                        .to_owned(),
                );
                1.5
            }),
        },
        "binary" => Objective::Logistic,
        "multiclass" => Objective::Softmax,
        "cross_entropy" | "xentropy" => Objective::LogisticRegression,
        "lambdarank" | "rank_xendcg" => Objective::RankNdcg,
        "custom" => Objective::Custom,
        _ => bail!(Format, "LightGBM's objective {name} cannot be imported"),
    };
    let sigmoid = options.split(' ').find_map(|option| option.strip_prefix("sigmoid:"));
    let scale = sigmoid.map_or(Ok(1.0), |text| section::parse("sigmoid", text))?;
    if scale != 1.0 {
        warnings.push(format!(
            "raw scores are LightGBM's times its sigmoid of {scale}, which keeps the probabilities"
        ));
    }
    Ok((objective, scale))
}
