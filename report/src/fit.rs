//! How well the model fits: its learning curve, and its scores against the input's true values.

use arrow_gbdt::arrow::array::AsArray;
use arrow_gbdt::arrow::compute::cast;
use arrow_gbdt::arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::internal::find_column;
use arrow_gbdt::{Model, Result, ScoreColumn};

use crate::chart::{Axis, ChartMark, PALETTE, Point, SMALL, draw};
use crate::html::{self, Html};
use crate::measure::Judged;
use crate::rows::{TextRow, curves, four_digits, groups, groups_by};
use crate::{Subject, classes};

/// The most values of a column that get a line.
const SEGMENTS: usize = 40;

/// A classifier's metrics that depend on its threshold.
const OF_DECISIONS: [&str; 6] = ["error", "merror", "accuracy", "precision", "recall", "f1"];

pub fn sections(subject: &Subject, judged: &Judged) -> Result<Html> {
    let mut figures = Vec::from_iter(learning_curve(subject.model)?);
    figures.extend(classes::figures(subject.model, judged)?);
    figures.extend(calibration(judged)?);
    if judged.roc.is_none() && !judged.calibration.is_empty() {
        figures.extend(residuals(subject)?);
    }
    let is_of_decisions =
        |row: &&TextRow| judged.roc.is_some() && OF_DECISIONS.contains(&row.text("metric"));
    let (of_decisions, others) = judged.metrics.iter().partition(is_of_decisions);
    let mut parts = metrics(judged, others);
    parts.insert(1, html::grid(figures));
    let mut sections = vec![html::section("How well it fits", parts)];
    sections.extend(classes::decisions(subject, judged, metrics(judged, of_decisions))?);
    sections.extend(
        subject.options.by.iter().zip(&judged.segments).map(|(by, rows)| segments(by, rows)),
    );
    Ok(Html::from_iter(sections))
}

fn value(row: &TextRow) -> String {
    row.number("value").map_or("undefined".into(), four_digits)
}

/// The rows of the whole model, and then those of each output that has metrics of its own.
type ByOutput<'a> = (Vec<&'a TextRow>, Vec<(&'a str, Vec<&'a TextRow>)>);

fn by_output<'a>(rows: impl IntoIterator<Item = &'a TextRow>) -> ByOutput<'a> {
    let mut outputs = groups(rows, "output");
    let whole =
        outputs.iter().position(|(_, rows)| outputs.len() == 1 || rows[0].get("output").is_none());
    (whole.map(|position| outputs.remove(position).1).unwrap_or_default(), outputs)
}

/// Tiles for the whole model, and then a table if its outputs have metrics of their own.
fn metrics(judged: &Judged, rows: Vec<&TextRow>) -> Vec<Html> {
    let constant = |row: &TextRow| {
        let is_same =
            |it: &&TextRow| ["output", "metric"].iter().all(|name| it.get(name) == row.get(name));
        // What rounding leaves of a constant's bias is no figure.
        let noise = 1e-5 * row.number("value").map_or(0.0, f64::abs);
        let found = judged.constant.iter().find(is_same).and_then(|it| it.number("value"));
        found.map_or("undefined".into(), |it| four_digits(if it.abs() < noise { 0.0 } else { it }))
    };
    let (whole, outputs) = by_output(rows);
    let tiles = whole
        .iter()
        .map(|row| (row.text("metric"), value(row), format!("a constant: {}", constant(row))));
    let mut parts = vec![html::tiles(tiles)];
    if !outputs.is_empty() {
        parts.push(html::note("For each output, with a constant's value in brackets:"));
        let lines = outputs.into_iter().map(|(name, rows)| (vec![name.to_owned()], rows));
        parts.push(table(&[""], lines.collect(), |row| {
            format!("{} ({})", value(row), constant(row))
        }));
    }
    parts
}

/// A table with a line for each of `lines`: its own cells, under `titles`, and then one for each metric.
fn table(
    titles: &[&str],
    lines: Vec<(Vec<String>, Vec<&TextRow>)>,
    cell: impl Fn(&TextRow) -> String,
) -> Html {
    let metrics = lines[0].1.iter().map(|row| row.text("metric"));
    let header = Vec::from_iter(titles.iter().copied().chain(metrics).map(String::from));
    let lines = lines
        .iter()
        .map(|(own, rows)| own.iter().cloned().chain(rows.iter().map(|it| cell(it))).collect());
    html::table([header].into_iter().chain(lines))
}

/// The metrics for each value of the column `by`.
fn segments(by: &str, rows: &[TextRow]) -> Html {
    let mut all = groups_by(rows, |row| row.before("output")[0]);
    let count = all.len();
    if count > SEGMENTS {
        all.sort_by(|a, b| {
            b.1[0].number("rows").unwrap_or(0.0).total_cmp(&a.1[0].number("rows").unwrap_or(0.0))
        });
        all.truncate(SEGMENTS);
    }
    let mut lines = Vec::new();
    for (name, rows) in all {
        let line = |name: String, rows: Vec<_>| {
            (vec![name, TextRow::text(rows[0], "rows").to_owned()], rows)
        };
        match by_output(rows) {
            (whole, _) if !whole.is_empty() => lines.push(line(name.into(), whole)),
            (_, targets) => lines
                .extend(targets.into_iter().map(|(it, rows)| line(format!("{name}: {it}"), rows))),
        }
    }
    let note = (count > SEGMENTS)
        .then(|| html::note(&format!("The {SEGMENTS} largest of {count} segments.")));
    html::section(&format!("By {by}"), note.into_iter().chain([table(&[by, "rows"], lines, value)]))
}

/// The learning curve, which an imported model lacks.
pub fn learning_curve(model: &Model) -> Result<Option<Html>> {
    let Some(metric) = model.history().last().map(|curve| &curve.metric) else { return Ok(None) };
    let points = |values: &[f64]| {
        (1..).map(f64::from).zip(values.to_vec()).filter(|it| it.1.is_finite()).collect()
    };
    let watched = model.history().iter().filter(|curve| curve.metric == *metric);
    let curves =
        Vec::from_iter(watched.map(|curve| (curve.dataset.as_str(), points(&curve.values))));
    let (mut x, y) = html::axes(
        ["round", &format!("{metric}{}", if curves.len() > 1 { "" } else { " in training" })],
        &curves,
    );
    x.ticks.retain(|(at, _)| (at - at.round()).abs() < 1e-6);
    let best = model.best_round().map(|round| round as f64);
    x.title += &best.map(|round| format!(" (best: {round})")).unwrap_or_default();
    let best = best.map(|round| ChartMark::Guide((round, y.range.start), (round, y.range.end)));
    html::lines("Learning curve", (&x, &y), best, &curves).map(Some)
}

/// What was observed against what was predicted, in each tenth of the rows; and for amounts, their lift.
fn calibration(judged: &Judged) -> Result<Vec<Html>> {
    if judged.calibration.is_empty() {
        return Ok(Vec::new());
    }
    let observed = curves(&judged.calibration, "output", "predicted", "observed");
    let all = || observed.iter().flat_map(|(_, points)| points).flat_map(|it| [it.0, it.1]);
    let [x, y] =
        ["predicted, in each tenth of the rows", "observed"].map(|title| Axis::over(title, all()));
    let diagonal = ChartMark::Guide((x.range.start, x.range.start), (x.range.end, x.range.end));
    let mut figures = vec![html::lines("Calibration", (&x, &y), Some(diagonal), &observed)?];
    if judged.roc.is_none() && observed.len() == 1 {
        let of =
            |column| (column, curves(&judged.calibration, "output", "bucket", column).remove(0).1);
        let both = ["predicted", "observed"].map(of);
        let (x, y) = html::axes(["tenth of the rows, by prediction", "mean"], &both);
        figures.push(html::lines("Lift", (&x, &y), None, &both)?);
    }
    Ok(figures)
}

/// The plots of residuals, for a model with one output.
fn residuals(Subject { model, options, measured }: &Subject) -> Result<Vec<Html>> {
    let (given, sample) = (&options.label_columns, &measured.sample.rows);
    let label =
        given.label.as_ref().or(given.labels.first()).map(String::as_str).or(model.label_column());
    let Some(label) = label.filter(|_| model.outputs() == 1) else { return Ok(Vec::new()) };
    let actual =
        cast(sample.column(find_column(sample.schema_ref(), label, "label")?), &DataType::Float64)?;
    let predicted =
        model.scorer(sample.schema(), options.scores([ScoreColumn::Prediction]))?.score(sample)?;
    let [predicted, actual] =
        [predicted.column(0), &actual].map(|it| it.as_primitive::<Float64Type>().iter());
    let pairs = predicted.zip(actual).filter_map(|(predicted, actual)| predicted.zip(actual));
    let pairs =
        Vec::from_iter(pairs.filter(|(predicted, actual)| (actual - predicted).is_finite()));
    let errors =
        Vec::from_iter(pairs.iter().map(|&(predicted, actual)| (predicted, actual - predicted)));
    let scatter = |title, y_title, points: Vec<Point>, slope: f64| {
        let x = Axis::over("predicted", points.iter().map(|point| point.0));
        let [from, to] = [x.range.start, x.range.end].map(|at| (at, slope * at));
        let y = Axis::over(y_title, points.iter().map(|point| point.1).chain([from.1, to.1]));
        let dots = ChartMark::Cloud(points.into_iter().map(|point| (point, PALETTE[0])).collect());
        let chart = draw(SMALL, &x, &y, vec![dots, ChartMark::Guide(from, to)])?;
        Ok(html::figure(title, chart, Html::default()))
    };
    [
        scatter("Actual against predicted", "actual", pairs, 1.0),
        scatter("Residuals", "actual − predicted", errors, 0.0),
    ]
    .into_iter()
    .collect()
}
