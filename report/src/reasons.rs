//! Why the model predicts what it does: the SHAP summary, and how each top feature acts.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_gbdt::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow_gbdt::internal::feature_values;
use arrow_gbdt::{Importance, Result, ScoreColumn};
use plotters::style::RGBColor;

use crate::chart::{Axis, ChartMark, GREY, PALETTE, Point, SMALL, draw};
use crate::html::{self, Html};
use crate::rows::{TextRow, groups, rows};
use crate::sample::SAMPLE_ROWS;
use crate::{Subject, dependence};

const SUMMARY_FEATURES: usize = 12;
const DEPENDENCE_FEATURES: usize = 6;
pub const CATEGORIES: usize = 12;

const LOW: RGBColor = RGBColor(30, 130, 240);
const HIGH: RGBColor = RGBColor(240, 30, 90);
const CATEGORY: RGBColor = RGBColor(25, 158, 115);
const MISSING: &str = "missing";

/// The features with the largest contributions in the sample, the largest first.
fn top_features(Subject { model, options, measured }: &Subject) -> Result<Vec<usize>> {
    let (sample, mut importance) = (&measured.sample.rows, Importance::default());
    let scorer = model.scorer(sample.schema(), options.scores([ScoreColumn::Contributions]))?;
    scorer.add_importance(std::slice::from_ref(sample), &mut importance)?;
    let mut sizes = Vec::from_iter(
        importance.means().into_iter().flatten().enumerate().filter(|it| it.1 > 0.0),
    );
    sizes.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(sizes.into_iter().take(SUMMARY_FEATURES).map(|(id, _)| id).collect())
}

/// A row for each of the `top` features, each output that has a colour, and each row of the sample.
fn contributions(
    Subject { model, options, measured }: &Subject,
    top: &[usize],
) -> Result<Vec<TextRow>> {
    // With many outputs, fewer rows keep the page small.
    let count = measured.sample.rows.num_rows().min(SAMPLE_ROWS / model.outputs().min(3));
    let (sample, names) =
        (measured.sample.rows.slice(0, count), Vec::from_iter(model.feature_names()));
    let repeated = |text: &str| Arc::new(StringArray::from(vec![text; count])) as ArrayRef;
    let (positions, mut all) = (Vec::from_iter(0..count as u32), Vec::new());
    for (output, name) in model.output_names().iter().enumerate().take(PALETTE.len()) {
        let mut wanted = options.scores([ScoreColumn::Contributions]);
        wanted.output = Some(output);
        let scorer = model.scorer(sample.schema(), wanted)?;
        let scores = scorer.score(&sample)?;
        let scores = scores.column(0).as_struct();
        for &id in top {
            let (texts, numbers) =
                feature_values(&scorer, &sample, &positions, &vec![id as u32; count])?;
            let table = RecordBatch::try_from_iter([
                ("output", repeated(name)),
                ("feature", repeated(names[id])),
                ("feature_value", Arc::new(texts)),
                ("feature_number", Arc::new(numbers)),
                ("contribution", scores.column(id).clone()),
            ])?;
            // A row's group may have no model.
            all.extend(
                (0..).zip(rows(&table)?).filter(|(at, _)| scores.is_valid(*at)).map(|it| it.1),
            );
        }
    }
    Ok(all)
}

pub fn sections(subject: &Subject) -> Result<Html> {
    let (top, names) = (top_features(subject)?, Vec::from_iter(subject.model.feature_names()));
    let (features, rows) =
        (Vec::from_iter(top.iter().map(|&id| names[id])), contributions(subject, &top)?);
    if rows.is_empty() {
        return Ok(html::warning("No feature has any effect: the model predicts a constant."));
    }
    let (outputs, shown) = (subject.model.outputs(), groups(&rows, "output"));
    let unit = match subject.model.objective().to_string().as_str() {
        "binary:logistic" | "reg:logistic" => "log-odds",
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => {
            "the logarithm of the prediction"
        }
        objective if objective.starts_with("reg:") => "the label's units",
        _ => "raw-score units",
    };
    let mut about = format!(
        "A dot is one of {} rows. Its SHAP value is how far that feature moved its score, in {unit}.",
        shown[0].1.len() / features.len()
    );
    if outputs > shown.len() {
        about += &format!(" Shown are {} of the {outputs} outputs.", shown.len());
    }
    let summaries = match &shown[..] {
        [(_, rows)] => summary("SHAP summary", 1100, &features, rows)?,
        _ => {
            let figures =
                shown.iter().map(|(output, rows)| summary(output, SMALL.0, &features, rows));
            html::grid(figures.collect::<Result<Vec<_>>>()?)
        }
    };
    let features = &features[..features.len().min(DEPENDENCE_FEATURES)];
    let each = features.iter().map(|name| scatter(name, &shown));
    Ok(Html::from_iter([
        html::section("What drives the predictions", [html::note(&about), summaries]),
        html::section("How the top features act", [html::grid(each.collect::<Result<Vec<_>>>()?)]),
        dependence::section(subject, features)?,
    ]))
}

fn summary(title: &str, width: u32, features: &[&str], rows: &[&TextRow]) -> Result<Html> {
    let x = shap_axis(rows.iter().copied());
    let mut marks = vec![ChartMark::Guide((0.0, 0.6), (0.0, 0.4 - features.len() as f64))];
    for (line, feature) in features.iter().enumerate() {
        let rows: Vec<_> = rows.iter().filter(|row| row.text("feature") == *feature).collect();
        let mut numbers: Vec<_> =
            rows.iter().filter_map(|row| row.number("feature_number")).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let colour = |row: &TextRow| match (row.number("feature_number"), row.get("feature_value"))
        {
            // By rank, so that an outlier does not take the whole scale.
            (Some(number), _) => {
                let rank = numbers.partition_point(|&other| other < number);
                between(LOW, HIGH, rank as f64 / (numbers.len() - 1).max(1) as f64)
            }
            (None, Some(_)) if numbers.is_empty() => CATEGORY,
            (None, _) => GREY,
        };
        marks.push(swarm(line, &x, rows.iter().map(|row| (contribution(row), colour(row)))));
    }
    let height = 50 + 24 * features.len() as u32;
    let chart = draw((width, height), &x, &Axis::of_names(features.iter().copied()), marks)?;
    let legend =
        [("low value", LOW), ("high value", HIGH), ("category", CATEGORY), (MISSING, GREY)];
    Ok(html::figure(title, chart, html::legend(legend)))
}

fn scatter(feature: &str, outputs: &[(&str, Vec<&TextRow>)]) -> Result<Html> {
    let rows = outputs.iter().flat_map(|(_, rows)| rows).copied();
    let rows: Vec<_> = rows.filter(|row| row.text("feature") == feature).collect();
    let colours = || outputs.iter().map(|(output, _)| *output).zip(PALETTE);
    let colour =
        |row: &TextRow| colours().find(|c| c.0 == row.text("output")).map_or(GREY, |c| c.1);
    let shap = shap_axis(rows.iter().copied());
    let chart = if rows.iter().copied().any(is_number) {
        let (x, missing) = value_axis(&rows);
        let dots = rows.iter().filter_map(|row| {
            let at = if row.get("feature_value").is_none() {
                missing
            } else {
                row.number("feature_number")
            };
            Some(((at?, contribution(row)), colour(row)))
        });
        let zero = ChartMark::Guide((x.range.start, 0.0), (x.range.end, 0.0));
        draw(SMALL, &x, &shap, vec![zero, ChartMark::Cloud(dots.collect())])?
    } else {
        let mut categories = groups(rows.iter().copied(), "feature_value");
        let mut x = shap;
        if categories.len() > CATEGORIES {
            x.title += &format!(", for the {CATEGORIES} commonest");
            categories.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
            categories.truncate(CATEGORIES);
        }
        let mean = |rows: &[&TextRow]| {
            let first = rows.iter().filter(|row| row.text("output") == outputs[0].0);
            first.map(|row| contribution(row)).sum::<f64>() / rows.len() as f64
        };
        categories.sort_by(|a, b| mean(&b.1).total_cmp(&mean(&a.1)));
        let y = Axis::of_names(
            categories.iter().map(|(_, rows)| rows[0].get("feature_value").unwrap_or(MISSING)),
        );
        let mut marks = vec![ChartMark::Guide((0.0, y.range.start), (0.0, y.range.end))];
        marks.extend(categories.iter().enumerate().map(|(line, (_, rows))| {
            swarm(line, &x, rows.iter().map(|row| (contribution(row), colour(row))))
        }));
        draw(SMALL, &x, &y, marks)?
    };
    let legend = if outputs.len() > 1 { html::legend(colours()) } else { Html::default() };
    Ok(html::figure(feature, chart, legend))
}

pub fn is_number(row: &TextRow) -> bool {
    row.number("feature_number").is_some() && !matches!(row.text("feature_value"), "true" | "false")
}

/// The axis of a numeric feature, and the place on it for missing values if there are any.
pub fn value_axis(rows: &[&TextRow]) -> (Axis, Option<f64>) {
    let known = || {
        rows.iter()
            .filter_map(|row| Some((row.number("feature_number")?, row.text("feature_value"))))
    };
    let mut axis = Axis::over("value", known().map(|(number, _)| number));
    let span = axis.range.end - axis.range.start;
    // Dates and times are microseconds, so their ticks are values from the input.
    if known().any(|(_, text)| text.parse::<f64>().is_err()) {
        let ticks = [0.1, 0.5, 0.9].into_iter().filter_map(|share| {
            let distance = |number: f64| (number - axis.range.start - share * span).abs();
            let (at, text) = known().min_by(|a, b| distance(a.0).total_cmp(&distance(b.0)))?;
            let letters = if span > 3.0 * 86_400e6 { 10 } else { 16 };
            Some((at, text.chars().take(letters).collect()))
        });
        axis.ticks = ticks.collect();
    }
    let missing = rows
        .iter()
        .any(|row| row.get("feature_value").is_none())
        .then_some(axis.range.start - 0.16 * span);
    if let Some(at) = missing {
        axis.range.start = at - 0.06 * span;
        axis.ticks.push((at, MISSING.into()));
    }
    (axis, missing)
}

fn shap_axis<'a>(rows: impl Iterator<Item = &'a TextRow>) -> Axis {
    Axis::over("SHAP value", rows.map(contribution).chain([0.0]))
}

fn contribution(row: &TextRow) -> f64 {
    row.number("contribution").unwrap_or(0.0)
}

/// Dots along one line of [`Axis::of_names`], piled to both sides where they crowd.
fn swarm(line: usize, x: &Axis, dots: impl Iterator<Item = (f64, RGBColor)>) -> ChartMark {
    let width = (x.range.end - x.range.start) / 150.0;
    let mut piles = HashMap::new();
    let mut dots: Vec<(Point, RGBColor)> = dots
        .map(|(at, colour)| {
            let count: &mut i32 = piles.entry((at / width).round() as i64).or_default();
            *count += 1;
            ((at, f64::from(*count / 2 * if *count % 2 == 0 { 1 } else { -1 })), colour)
        })
        .collect();
    let tallest = f64::from(piles.into_values().max().unwrap_or(0).max(10));
    for ((_, height), _) in &mut dots {
        *height = *height / tallest * 0.76 - line as f64;
    }
    ChartMark::Cloud(dots)
}

fn between(from: RGBColor, to: RGBColor, share: f64) -> RGBColor {
    let mix = |from: u8, to: u8| (f64::from(from) * (1.0 - share) + f64::from(to) * share) as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}
