//! How well the model fits: its learning curve, and its scores against the input's true values.

use datafusion::common::{DataFusionError, Result};
use datafusion_gbdt::arrow_gbdt::internal::find_column;

use super::chart::{Axis, ChartMark, PALETTE, Point, SMALL, draw};
use super::html::{self, Html};
use super::query::{TextRow, groups, identifier, literal, points};
use super::{PREFIX, ReportSubject, SAMPLE};

pub async fn sections(subject: &ReportSubject<'_>) -> Result<Html> {
    let mut figures = Vec::from_iter(learning_curve(subject).await?);
    let parts = match subject.rows(&format!("SELECT * FROM {}", judged(subject, "evaluate"))).await
    {
        Ok(rows) => {
            let objective = subject.summary.text("objective");
            let mut tables = metrics(&rows);
            if matches!(objective, "binary:logistic" | "multi:softprob") {
                figures.extend([roc(subject).await?, calibration(subject).await?]);
                tables.extend(confusion(subject).await?);
            } else if objective.starts_with("reg:") || objective.starts_with("count:") {
                figures.extend(residuals(subject, &rows).await?);
            }
            tables.insert(1, html::grid(figures));
            tables
        }
        // Rows without labels still have explanations.
        Err(error) => match (error.find_root(), subject.label) {
            (DataFusionError::Plan(why), None) => {
                let warning = format!("The report has no metrics: {why}");
                eprintln!("Warning: {warning}");
                vec![html::warning(&warning), html::grid(figures)]
            }
            _ => return Err(error),
        },
    };
    Ok(html::section("How well it fits", parts))
}

/// The call of a function that compares predictions with labels.
fn judged(subject: &ReportSubject, function: &str) -> String {
    let label = subject.label.map(|label| format!(", label => {}", literal(label)));
    format!("gbdt_{function}({}, {}{})", subject.model, subject.input, label.unwrap_or_default())
}

/// Tiles for the whole model, and then a table if its outputs have metrics of their own.
fn metrics(rows: &[TextRow]) -> Vec<Html> {
    let value = |row: &TextRow| row.number("value").map_or("undefined".into(), four_digits);
    let mut outputs = groups(rows, "output");
    let whole =
        outputs.iter().position(|(_, rows)| outputs.len() == 1 || rows[0].get("output").is_none());
    let whole = whole.map(|position| outputs.remove(position).1).unwrap_or_default();
    let mut parts = vec![html::tiles(whole.iter().map(|row| (row.text("metric"), value(row))))];
    if let Some((_, first)) = outputs.first() {
        let line = |name: &str, cells: Vec<String>| [vec![name.to_owned()], cells].concat();
        let header = line("", first.iter().map(|row| row.text("metric").into()).collect());
        let lines = outputs
            .iter()
            .map(|(name, rows)| line(name, rows.iter().map(|row| value(row)).collect()));
        parts.push(html::table([header].into_iter().chain(lines)));
    }
    parts
}

fn four_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e9 => format!("{value:.0$}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// The learning curve, which an imported model lacks.
async fn learning_curve(subject: &ReportSubject<'_>) -> Result<Option<Html>> {
    let Some(metric) = subject.summary.get("metric") else { return Ok(None) };
    let rows = subject
        .rows(&format!(
            "SELECT * FROM gbdt_history({}) WHERE metric = {} ORDER BY dataset, round",
            subject.model,
            literal(metric)
        ))
        .await?;
    let curves = curves(&rows, "dataset", "round", "value");
    let all = || curves.iter().flat_map(|(_, points)| points);
    let mut x = Axis::over("round", all().map(|point| point.0));
    x.ticks.retain(|(at, _)| (at - at.round()).abs() < 1e-6);
    let y = Axis::over(metric, all().map(|point| point.1));
    let best = subject.summary.number("best_round");
    x.title += &best.map(|round| format!(" (best: {round})")).unwrap_or_default();
    let best = best.map(|round| ChartMark::Guide((round, y.range.start), (round, y.range.end)));
    lines("Learning curve", &x, &y, best, &curves).map(Some)
}

async fn roc(subject: &ReportSubject<'_>) -> Result<Html> {
    // A point for each distinct score would be far more than can be seen.
    let rows = subject
        .rows(&format!(
            "SELECT DISTINCT CAST(class AS VARCHAR) AS name, round(fpr, 3) AS x, round(tpr, 3) AS y
             FROM {} ORDER BY name, x, y",
            judged(subject, "roc")
        ))
        .await?;
    let mut curves = curves(&rows, "name", "x", "y");
    curves.iter_mut().for_each(|(_, points)| points.insert(0, (0.0, 0.0)));
    let [x, y] =
        ["false", "true"].map(|kind| Axis::over(&format!("{kind} positive rate"), [0.0, 1.0]));
    lines("ROC curve", &x, &y, Some(ChartMark::Guide((0.0, 0.0), (1.0, 1.0))), &curves)
}

async fn calibration(subject: &ReportSubject<'_>) -> Result<Html> {
    let query = format!("SELECT * FROM {} ORDER BY output, bucket", judged(subject, "calibration"));
    let rows = subject.rows(&query).await?;
    let curves = curves(&rows, "output", "predicted", "observed");
    let [x, y] =
        ["predicted probability", "observed share"].map(|title| Axis::over(title, [0.0, 1.0]));
    lines("Calibration", &x, &y, Some(ChartMark::Guide((0.0, 0.0), (1.0, 1.0))), &curves)
}

/// The confusion matrix, unless there are too many classes for it to be read.
async fn confusion(subject: &ReportSubject<'_>) -> Result<Option<Html>> {
    let rows = subject
        .rows(&format!(
            "SELECT CAST(actual AS VARCHAR) AS a, CAST(predicted AS VARCHAR) AS p, rows
             FROM {} ORDER BY a, p",
            judged(subject, "confusion")
        ))
        .await?;
    let mut predicted: Vec<_> = groups(&rows, "p").into_iter().map(|(class, _)| class).collect();
    predicted.sort_unstable();
    let header = predicted.iter().map(|class| format!("predicted {class}"));
    let mut table = vec![["actual".to_owned()].into_iter().chain(header).collect()];
    for (actual, rows) in groups(&rows, "a") {
        let count = |class: &&str| {
            rows.iter().find(|row| row.text("p") == *class).map_or("0", |row| row.text("rows"))
        };
        table.push(
            [actual].into_iter().chain(predicted.iter().map(count)).map(String::from).collect(),
        );
    }
    Ok((3..=12).contains(&predicted.len()).then(|| html::table(table)))
}

/// The plots of residuals, for a model with one output, which is named after its label.
async fn residuals(subject: &ReportSubject<'_>, metrics: &[TextRow]) -> Result<Vec<Html>> {
    let sample = subject.context.table(SAMPLE).await?;
    let label = subject.label.unwrap_or(metrics.first().map_or("", |row| row.text("output")));
    let (1, Ok(label)) =
        (groups(metrics, "output").len(), find_column(sample.schema().as_arrow(), label, "label"))
    else {
        return Ok(Vec::new());
    };
    let label = sample.schema().field(label).name();
    let rows = subject
        .rows(&format!(
            "SELECT {PREFIX}prediction AS predicted, CAST({} AS DOUBLE) AS actual
             FROM gbdt_predict({}, {SAMPLE}, prefix => '{PREFIX}')",
            identifier(label),
            subject.model
        ))
        .await?;
    let pairs = points(&rows.iter().collect::<Vec<_>>(), "predicted", "actual");
    let errors: Vec<_> =
        pairs.iter().map(|&(predicted, actual)| (predicted, actual - predicted)).collect();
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

fn curves<'a>(rows: &'a [TextRow], name: &str, x: &str, y: &str) -> Vec<(&'a str, Vec<Point>)> {
    groups(rows, name).into_iter().map(|(name, rows)| (name, points(&rows, x, y))).collect()
}

fn lines(
    title: &str,
    x: &Axis,
    y: &Axis,
    guide: Option<ChartMark>,
    curves: &[(&str, Vec<Point>)],
) -> Result<Html> {
    let mut marks = Vec::from_iter(guide);
    for ((_, points), colour) in curves.iter().zip(PALETTE) {
        marks.push(ChartMark::Line(points.clone(), colour));
        marks.extend((points.len() <= 20).then(|| ChartMark::Markers(points.clone(), colour)));
    }
    let title = match curves.len() {
        all if all > PALETTE.len() => format!("{title}, for {} of {all} classes", PALETTE.len()),
        _ => title.into(),
    };
    let legend = html::legend(curves.iter().map(|(name, _)| *name).zip(PALETTE));
    Ok(html::figure(&title, draw(SMALL, x, y, marks)?, legend))
}
