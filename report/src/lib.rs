//! One page of HTML about a model and some rows, for whoever must approve it: how well it fits, overall
//! and by segment; how far the rows have drifted; what drives it; and how it was made.
//!
//! ```
//! # use std::sync::Arc;
//! # use arrow_gbdt::arrow::array::{ArrayRef, Float64Array, RecordBatch};
//! # let x: ArrayRef = Arc::new(Float64Array::from_iter_values((0..50).map(f64::from)));
//! # let batch = RecordBatch::try_from_iter([("x", x.clone()), ("y", x)])?;
//! # let model = arrow_gbdt::Trainer::new(arrow_gbdt::Params::new("y")).train([&batch])?.model;
//! let report = gbdt_report::report(&model, [batch], &gbdt_report::ReportOptions::new("prices"))?;
//! assert!(report.html.contains("<h1>prices</h1>"));
//! # Ok::<(), arrow_gbdt::Error>(())
//! ```

mod chart;
mod classes;
mod dependence;
mod drift;
mod facts;
mod fit;
mod html;
mod measure;
mod reasons;
mod rows;
mod sample;

use std::time::SystemTime;

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{IntoBatch, LabelColumns, Model, Result, ScoreColumn, ScoreOptions};

use html::Html;
use measure::Measured;

/// The settings of [`report`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReportOptions {
    /// What the page calls the model.
    pub title: String,
    /// Where the model came from, as far as that is not in the model.
    pub origin: Origin,
    /// The label, the weights and the like, where they are not those of training.
    pub label_columns: LabelColumns,
    /// Columns, each of which gets a table of the metrics for each of its values.
    pub by: Vec<String>,
    /// The rows that drift is measured from, in place of training's.
    pub baseline: Option<Vec<RecordBatch>>,
    /// How the rows are scored: the device, the threshold and so on. Its `columns` are not used.
    pub scoring: ScoreOptions,
}

/// What varies between the trainings of one model, and so is no part of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Origin {
    /// Its version in a catalog.
    pub version: Option<u64>,
    /// What happened to it, such as `trained`, and when.
    pub date: Option<(String, SystemTime)>,
    /// Those of its training or import.
    pub warnings: Vec<String>,
}

/// The result of [`report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The page, which needs no other file.
    pub html: String,
    /// What the page had to leave out.
    pub warnings: Vec<String>,
}

impl ReportOptions {
    /// The default settings, with this title.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    fn scores(&self, columns: impl IntoIterator<Item = ScoreColumn>) -> ScoreOptions {
        let mut options = self.scoring.clone();
        options.columns = columns.into_iter().collect();
        options
    }
}

/// What the sections of a report are about.
struct Subject<'a> {
    model: &'a Model,
    options: &'a ReportOptions,
    measured: Measured,
}

/// The page about `model` on `batches`, which are read once. Without labels, it leads with their drift.
pub fn report(
    model: &Model,
    batches: impl IntoIterator<Item: IntoBatch>,
    options: &ReportOptions,
) -> Result<Report> {
    let subject = &Subject { model, options, measured: Measured::new(model, batches, options)? };
    let (drift, mut warnings) = (drift::section(subject), Vec::new());
    let lead = match &subject.measured.fit {
        Ok(judged) => [fit::sections(subject, judged)?, drift],
        Err(why) => {
            warnings.push(format!("The report has no metrics: {why}"));
            let parts = [html::warning(&warnings[0]), html::grid(fit::learning_curve(model)?)];
            [drift, html::section("How well it fits", parts)]
        }
    };
    let rest = [reasons::sections(subject)?, facts::section(subject)];
    let body = Html::from_iter([facts::heading(subject)].into_iter().chain(lead).chain(rest));
    Ok(Report { html: html::page(&options.title, body), warnings })
}
