//! What only a classifier has: its ROC curve and lift, and its decisions at a threshold.

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::arrow::datatypes::Float64Type;
use arrow_gbdt::arrow::util::display::array_value_to_string;
use arrow_gbdt::{Model, Result};

use crate::Subject;
use crate::chart::{Axis, ChartMark, Point};
use crate::html::{self, Html};
use crate::measure::Judged;
use crate::rows::{TextRow, four_digits, groups, groups_by};

/// More classes than this make a matrix that cannot be read.
const MOST_CLASSES: usize = 12;

/// One class's rows of a ROC table: by threshold, descending, the weight of its rows at or above that, and
/// of the others.
struct Curve<'a> {
    name: String,
    thresholds: &'a [f64],
    hits: &'a [f64],
    misses: &'a [f64],
}

impl<'a> Curve<'a> {
    /// The curves that have rows of both kinds.
    fn all(model: &Model, roc: &'a RecordBatch) -> Result<Vec<Self>> {
        let [thresholds, hits, misses] = ["threshold", "true_positives", "false_positives"]
            .map(|name| &roc[name].as_primitive::<Float64Type>().values()[..]);
        let (names, mut start) = (&roc[if model.has_targets() { "output" } else { "class" }], 0);
        let curve = |thresholds: &'a [f64]| {
            let rows = start..start + thresholds.len();
            let name = array_value_to_string(names, std::mem::replace(&mut start, rows.end))?;
            Ok(Self { name, thresholds, hits: &hits[rows.clone()], misses: &misses[rows] })
        };
        let all = thresholds
            .chunk_by(|_, next| next.is_finite())
            .map(curve)
            .collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().filter(|it| it.totals().0 > 0.0 && it.totals().1 > 0.0).collect())
    }

    fn totals(&self) -> (f64, f64) {
        (self.hits[self.hits.len() - 1], self.misses[self.misses.len() - 1])
    }

    fn steps(&self) -> impl Iterator<Item = Point> {
        self.hits.iter().copied().zip(self.misses.iter().copied())
    }

    /// A point for each distinct score would be far more than can be seen.
    fn roc(&self) -> Vec<Point> {
        let ((hits, misses), round) = (self.totals(), |it: f64| (it * 500.0).round() / 500.0);
        let mut points =
            Vec::from_iter(self.steps().map(|it| (round(it.1 / misses), round(it.0 / hits))));
        points.dedup();
        points
    }

    /// At each twentieth of the rows, how many times as common the class is in the best so many.
    fn lift(&self) -> Vec<Point> {
        let (hits, misses) = self.totals();
        let gains =
            Vec::from_iter(self.steps().map(|it| ((it.0 + it.1) / (hits + misses), it.0 / hits)));
        let at = |part: i32| {
            let share = f64::from(part) / 20.0;
            let next = gains.partition_point(|it| it.0 < share).min(gains.len() - 1);
            let (from, to) = (gains[next - 1], gains[next]);
            (100.0 * share, (from.1 + (to.1 - from.1) * (share - from.0) / (to.0 - from.0)) / share)
        };
        (1..=20).map(at).collect()
    }

    /// The highest F1, and its threshold.
    fn best_f1(&self) -> Option<(f64, f64)> {
        let all = self.steps().map(|(hits, misses)| 2.0 * hits / (hits + misses + self.totals().0));
        all.zip(self.thresholds.iter().copied()).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

pub fn figures(model: &Model, judged: &Judged) -> Result<Vec<Html>> {
    let Some(roc) = &judged.roc else { return Ok(Vec::new()) };
    let curves = Curve::all(model, roc)?;
    let rates = Vec::from_iter(curves.iter().map(|it| (&*it.name, it.roc())));
    let lifts = Vec::from_iter(curves.iter().map(|it| (&*it.name, it.lift())));
    let [x, y] =
        ["false", "true"].map(|kind| Axis::over(&format!("{kind} positive rate"), [0.0, 1.0]));
    let (share, lift) =
        html::axes(["% of the rows, highest scores first", "times the overall rate"], &lifts);
    let even = ChartMark::Guide((share.range.start, 1.0), (share.range.end, 1.0));
    Ok(vec![
        html::lines("ROC curve", (&x, &y), Some(ChartMark::Guide((0.0, 0.0), (1.0, 1.0))), &rates)?,
        html::lines("Lift", (&share, &lift), Some(even), &lifts)?,
    ])
}

/// The rule by which a class is predicted, with the `metrics` and the confusion matrix that it gives.
pub fn decisions(
    Subject { model, options, .. }: &Subject,
    judged: &Judged,
    metrics: Vec<Html>,
) -> Result<Option<Html>> {
    let Some(roc) = &judged.roc else { return Ok(None) };
    let mut rule = match options.scoring.threshold.or(model.threshold()) {
        _ if model.classes().is_some_and(|all| all.len() > 2) => "Each row gets its likeliest class.".into(),
        Some(threshold) => format!("The threshold is {threshold}: a row is predicted positive from that probability on."),
        None => "The threshold is the default: a row is predicted positive if its probability is over 0.5.".into(),
    };
    if let [curve] = &Curve::all(model, roc)?[..]
        && let Some((f1, threshold)) = curve.best_f1()
    {
        rule += &format!(
            " On these rows F1 would be highest, {f1:.3}, at the threshold {}.",
            four_digits(threshold)
        );
    }
    let targets =
        groups_by(&judged.confusion, |row| row.before("actual").pop().unwrap_or_default());
    let matrices = targets
        .into_iter()
        .take(MOST_CLASSES)
        .filter_map(|(target, rows)| confusion(target, &rows));
    Ok(Some(html::section(
        "Its decisions",
        [html::note(&rule)].into_iter().chain(metrics).chain(matrices),
    )))
}

fn confusion(target: &str, rows: &[&TextRow]) -> Option<Html> {
    let lines = groups(rows.iter().copied(), "actual");
    let predicted = lines.iter().map(|(class, _)| format!("predicted {class}"));
    let header =
        Vec::from_iter([format!("actual {target}").trim().to_owned()].into_iter().chain(predicted));
    let line = |(class, rows): &(&str, Vec<&TextRow>)| {
        [*class]
            .into_iter()
            .chain(rows.iter().map(|row| row.text("rows")))
            .map(String::from)
            .collect()
    };
    (lines.len() <= MOST_CLASSES)
        .then(|| html::table([header].into_iter().chain(lines.iter().map(line))))
}
