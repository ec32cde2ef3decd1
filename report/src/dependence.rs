//! Partial dependence: the mean prediction, had every row each value of a feature.

use arrow_gbdt::{DependenceOptions, Result};

use crate::Subject;
use crate::chart::{Axis, ChartMark, PALETTE, SMALL, draw};
use crate::html::{self, Html};
use crate::reasons::{CATEGORIES, is_number, value_axis};
use crate::rows::{TextRow, curves, groups, rows};

/// The most outputs of a model that has these curves.
const MOST_OUTPUTS: usize = 100;

/// The curves of `features`. A model of groups would have one for each, and gets none.
pub fn section(subject: &Subject, features: &[&str]) -> Result<Html> {
    if !subject.model.partition_columns().is_empty() || subject.model.outputs() > MOST_OUTPUTS {
        return Ok(Html::default());
    }
    let figures =
        features.iter().map(|feature| figure(subject, feature)).collect::<Result<Vec<_>>>()?;
    let about =
        html::note("The mean prediction, had every row of the sample each value of one feature.");
    Ok(html::section("How the predictions depend on them", [about, html::grid(figures)]))
}

fn figure(Subject { model, options, measured }: &Subject, feature: &str) -> Result<Html> {
    let mut wanted = DependenceOptions::new([feature]);
    wanted.scoring = options.scoring.clone();
    let rows = rows(&model.dependence([&measured.sample.rows], &wanted)?)?;
    let (title, all) = (format!("Dependence on {feature}"), Vec::from_iter(&rows));
    let is_probability = model.classes().is_some();
    let heights = rows.iter().filter_map(|row| row.number("prediction"));
    let mut height =
        Axis::over(if is_probability { "mean probability" } else { "mean prediction" }, heights);
    if rows.iter().all(is_number) {
        let curves = curves(&rows, "output", "feature_number", "prediction");
        return html::lines(&title, (&value_axis(&all).0, &height), None, &curves);
    }
    let mut values = groups(&rows, "feature_value");
    let first = |rows: &[&TextRow]| rows[0].number("prediction").unwrap_or(0.0);
    values.sort_by(|a, b| first(&b.1).total_cmp(&first(&a.1)));
    if values.len() > CATEGORIES {
        values.drain(CATEGORIES / 2..values.len() - CATEGORIES / 2);
        height.title = "highest and lowest means".into();
    }
    // The names leave little room for ticks.
    let step = height.ticks.len().div_ceil(3);
    height.ticks = height.ticks.into_iter().step_by(step.max(1)).collect();
    let names = Axis::of_names(
        values.iter().map(|(_, rows)| rows[0].get("feature_value").unwrap_or("missing")),
    );
    let outputs = model.output_names();
    let marks = PALETTE.into_iter().take(outputs.len()).enumerate().map(|(output, colour)| {
        let dot = |(line, (_, rows)): (i32, &(_, Vec<&TextRow>))| {
            Some((rows[output].number("prediction")?, f64::from(-line)))
        };
        ChartMark::Markers((0..).zip(&values).filter_map(dot).collect(), colour)
    });
    let legend = outputs.iter().map(String::as_str).filter(|_| outputs.len() > 1).zip(PALETTE);
    Ok(html::figure(&title, draw(SMALL, &height, &names, marks.collect())?, html::legend(legend)))
}
