//! Why the model predicts what it does: the SHAP summary, and how each top feature acts.

use std::collections::HashMap;

use datafusion::common::Result;
use plotters::style::RGBColor;

use super::chart::{Axis, ChartMark, GREY, PALETTE, Point, SMALL, draw};
use super::html::{self, Html};
use super::query::{TextRow, groups, literal};
use super::sample::SAMPLE_ROWS;
use super::{PREFIX, ReportSubject, SAMPLE};

const SUMMARY_FEATURES: usize = 12;
const DEPENDENCE_FEATURES: usize = 6;
const CATEGORIES: usize = 12;

const LOW: RGBColor = RGBColor(30, 130, 240);
const HIGH: RGBColor = RGBColor(240, 30, 90);
const CATEGORY: RGBColor = RGBColor(25, 158, 115);
const MISSING: &str = "missing";

pub async fn sections(subject: &ReportSubject<'_>) -> Result<Html> {
    let model = &subject.model;
    let top = subject
        .rows(&format!(
            "SELECT feature FROM gbdt_importance({model}, {SAMPLE}) WHERE mean_abs_shap > 0
             ORDER BY mean_abs_shap DESC, feature LIMIT {SUMMARY_FEATURES}"
        ))
        .await?;
    let features: Vec<_> = top.iter().map(|row| row.text("feature")).collect();
    if features.is_empty() {
        return Ok(html::warning("No feature has any effect: the model predicts a constant."));
    }
    let listed = features.iter().map(|name| literal(name)).collect::<Vec<_>>().join(", ");
    // With many outputs, fewer rows keep the page small.
    let outputs = format!("SELECT DISTINCT output FROM gbdt_trees({model})");
    let outputs = subject.rows(&outputs).await?.len();
    let limit = SAMPLE_ROWS / outputs.clamp(1, 3);
    let rows = subject
        .rows(&format!(
            "SELECT {PREFIX}output AS output, {PREFIX}feature AS feature,
                    {PREFIX}feature_value AS value, {PREFIX}feature_number AS number,
                    {PREFIX}contribution AS contribution
             FROM gbdt_explain({model}, {SAMPLE}, prefix => '{PREFIX}')
             WHERE {PREFIX}draw < {limit} AND {PREFIX}feature IN ({listed})
             ORDER BY {PREFIX}draw, output"
        ))
        .await?;
    let mut shown = groups(&rows, "output");
    shown.truncate(PALETTE.len());

    let unit = match subject.summary.text("objective") {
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
    let each = features.iter().take(DEPENDENCE_FEATURES).map(|name| dependence(name, &shown));
    Ok(Html::from_iter([
        html::section("What drives the predictions", [html::note(&about), summaries]),
        html::section("How the top features act", [html::grid(each.collect::<Result<Vec<_>>>()?)]),
    ]))
}

fn summary(title: &str, width: u32, features: &[&str], rows: &[&TextRow]) -> Result<Html> {
    let x = shap_axis(rows.iter().copied());
    let mut marks = vec![ChartMark::Guide((0.0, 0.6), (0.0, 0.4 - features.len() as f64))];
    for (line, feature) in features.iter().enumerate() {
        let rows: Vec<_> = rows.iter().filter(|row| row.text("feature") == *feature).collect();
        let mut numbers: Vec<_> = rows.iter().filter_map(|row| row.number("number")).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let colour = |row: &TextRow| match (row.number("number"), row.get("value")) {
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

fn dependence(feature: &str, outputs: &[(&str, Vec<&TextRow>)]) -> Result<Html> {
    let rows = outputs.iter().flat_map(|(_, rows)| rows).copied();
    let rows: Vec<_> = rows.filter(|row| row.text("feature") == feature).collect();
    let colours = || outputs.iter().map(|(output, _)| *output).zip(PALETTE);
    let colour =
        |row: &TextRow| colours().find(|c| c.0 == row.text("output")).map_or(GREY, |c| c.1);
    let shap = shap_axis(rows.iter().copied());
    let is_number = |row: &&TextRow| {
        row.number("number").is_some() && !matches!(row.text("value"), "true" | "false")
    };
    let chart = if rows.iter().any(is_number) {
        let (x, missing) = value_axis(&rows);
        let dots = rows.iter().filter_map(|row| {
            let at = if row.get("value").is_none() { missing } else { row.number("number") };
            Some(((at?, contribution(row)), colour(row)))
        });
        let zero = ChartMark::Guide((x.range.start, 0.0), (x.range.end, 0.0));
        draw(SMALL, &x, &shap, vec![zero, ChartMark::Cloud(dots.collect())])?
    } else {
        let mut categories = groups(rows.iter().copied(), "value");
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
            categories.iter().map(|(_, rows)| rows[0].get("value").unwrap_or(MISSING)),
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

/// The axis of a numeric feature, and the place on it for missing values if there are any.
fn value_axis(rows: &[&TextRow]) -> (Axis, Option<f64>) {
    let known = || rows.iter().filter_map(|row| Some((row.number("number")?, row.text("value"))));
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
    let missing =
        rows.iter().any(|row| row.get("value").is_none()).then_some(axis.range.start - 0.16 * span);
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
