//! What the model is, and how it was made.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use crate::Subject;
use crate::html::{self, Html};

const CONSTRAINTS: [&str; 2] = ["monotone_constraints", "interaction_constraints"];

pub fn heading(Subject { model, options, measured }: &Subject) -> Html {
    let is_binary = model.classes().is_some() && model.outputs() == 1;
    let facts = [
        options.origin.version.map(|version| format!("version {version}")),
        Some(model.objective().to_string()),
        is_binary.then(|| format!("positive class {}", model.output_names()[0])),
        Some(format!("{} features", model.feature_names().len())),
        Some(format!("{} rounds", model.rounds())),
        model.training_rows().map(|rows| format!("trained on {rows} rows")),
    ];
    let parts = [
        Html::text(&options.title).inside("h1"),
        html::note(&Vec::from_iter(facts.into_iter().flatten()).join(" · ")),
        html::note(&format!("Applied to {} rows", measured.sample.count)),
    ];
    let warnings = options.origin.warnings.iter().map(|it| html::warning(it));
    Html::from_iter(parts.into_iter().chain(warnings)).inside("header")
}

pub fn section(Subject { model, options, .. }: &Subject) -> Html {
    let mut parameters: Map<String, Value> =
        serde_json::from_str(model.parameters()).unwrap_or_default();
    let spelled = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let listed = |names: Vec<&str>| Some(names.join(", ")).filter(|text| !text.is_empty());
    let date =
        |time: SystemTime| DateTime::<Utc>::from(time).format("%Y-%m-%d %H:%M UTC").to_string();
    let scores = model
        .metric()
        .zip(model.validation_score())
        .map(|(metric, score)| format!("{metric} {}", crate::rows::four_digits(score)));
    let (event, time) = options.origin.date.clone().unzip();
    let mut facts = vec![
        (event.as_deref().unwrap_or_default(), time.map(date)),
        ("report made", Some(date(SystemTime::now()))),
        ("checksum", Some(model.checksum())),
        ("label", listed(model.label_columns())),
        ("weight", model.weight_column().map(String::from)),
        ("offset or exposure", model.offset_column().map(String::from)),
        ("a model for each", listed(model.partition_columns())),
        ("held out in training", scores),
        (
            "warnings",
            Some(
                listed(options.origin.warnings.iter().map(|it| &**it).collect())
                    .unwrap_or("none".into()),
            ),
        ),
    ];
    for name in CONSTRAINTS {
        facts.push((name, Some(parameters.remove(name).map_or("none".into(), spelled))));
    }
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let mut first =
        Vec::from_iter(parameters.into_iter().map(|(name, value)| (name, spelled(value))));
    let second = first.split_off(first.len().div_ceil(2));
    let tables = [facts.collect(), first, second].into_iter().filter(|it| !it.is_empty());
    html::section("The model and its parameters", [html::grid(tables.map(html::facts))])
}
