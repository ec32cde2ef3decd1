//! `gbdt report`: one page of pictures about a model, drawn from the results of the SQL functions.

mod chart;
mod fit;
mod html;
mod query;
mod reasons;
mod sample;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::prelude::{DataFrame, SessionContext};

use html::Html;
use query::{TextRow, literal, rows};

/// The name of the table that holds the sample.
const SAMPLE: &str = "__gbdt_sample";

/// What goes before the names of result columns, so that none is that of an input column.
const PREFIX: &str = "__gbdt_";

/// Writes a page with a model's learning curve, its metrics on an input, and SHAP plots
///
/// Any -c and -f before 'report' run first, and the report can use their models and tables.
#[derive(Args)]
pub struct ReportCommand {
    /// A model file, or a name in --models, such as 'late' or 'late@2'
    model: String,

    /// A file or table of rows; best, some that the model was not trained on
    input: String,

    /// The page to write
    #[arg(short, long, value_name = "PATH", default_value = "report.html")]
    output: PathBuf,

    /// The input's column of true values [default: the one that the model was trained on]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
}

/// What a report is about.
struct ReportSubject<'a> {
    context: &'a SessionContext,
    /// The model's row of `gbdt_models`.
    summary: TextRow,
    /// One version of the model, and the input, as SQL literals.
    model: String,
    input: String,
    label: Option<&'a str>,
}

impl ReportCommand {
    pub async fn write(&self, context: &SessionContext) -> Result<()> {
        let output = self.output.canonicalize().ok();
        let is_output = |path: &String| Path::new(path).canonicalize().ok() == output;
        if output.is_some() && [&self.model, &self.input].into_iter().any(is_output) {
            return plan_err!("the report would overwrite {}", self.output.display());
        }
        let summary = self.find_model(context).await?;
        let model = literal(&format!("{}@{}", summary.text("model"), summary.text("version")));
        let (input, label) = (literal(&self.input), self.label.as_deref());
        let subject = ReportSubject { context, summary, model, input, label };

        let count = subject.take_sample().await?;
        if count == 0 {
            return plan_err!("'{}' has no rows", self.input);
        }
        // First, since it fails with the best message if the input does not suit the model.
        let reasons = reasons::sections(&subject).await?;
        let fit = fit::sections(&subject).await?;
        let body = [self.heading(&subject.summary, count), fit, reasons];
        let page = html::page(&self.model, Html::from_iter(body));
        fs::write(&self.output, page)
            .map_err(|why| exec_datafusion_err!("cannot write {}: {why}", self.output.display()))
    }

    async fn find_model(&self, context: &SessionContext) -> Result<TextRow> {
        let name = literal(&self.model);
        if Path::new(&self.model).is_file() {
            // Nothing is to be added to the user's store.
            context.sql("SET gbdt.model_store = ''").await?;
            let import = format!("SELECT * FROM gbdt_import('{PREFIX}model', {name})");
            return Ok(rows(context, &import).await?.remove(0));
        }
        let find = format!(
            "SELECT * FROM gbdt_models()
             WHERE model = {name} AND is_current OR concat(model, '@', version) = {name}"
        );
        if let Some(summary) = rows(context, &find).await?.pop() {
            return Ok(summary);
        }
        let known = rows(context, "SELECT model FROM gbdt_models() WHERE is_current").await?;
        let known: Vec<_> = known.iter().map(|row| row.text("model")).collect();
        let advice = match known[..] {
            [] => "for a stored model, give its folder with --models".into(),
            _ => format!("the models are {}", known.join(", ")),
        };
        plan_err!("there is no file or model '{}'; {advice}", self.model)
    }

    fn heading(&self, summary: &TextRow, count: usize) -> Html {
        let mut facts = vec![summary.text("objective").to_owned()];
        for (column, before, after) in [
            ("positive_class", "positive class ", ""),
            ("features", "", " features"),
            ("rounds", "", " rounds"),
            ("rows", "trained on ", " rows"),
        ] {
            facts.extend(summary.get(column).map(|value| format!("{before}{value}{after}")));
        }
        if !summary.text("model").starts_with(PREFIX) {
            facts.insert(0, format!("version {}", summary.text("version")));
        }
        let mut parts = vec![
            Html::text(&self.model).inside("h1"),
            html::note(&facts.join(" · ")),
            html::note(&format!("Applied to {count} rows of {}", self.input)),
        ];
        parts.extend(summary.get("warnings").map(html::warning));
        Html::from_iter(parts).inside("header")
    }
}

impl ReportSubject<'_> {
    async fn rows(&self, sql: &str) -> Result<Vec<TextRow>> {
        rows(self.context, sql).await
    }

    /// Fills [`SAMPLE`], and returns the input's count of rows.
    async fn take_sample(&self) -> Result<usize> {
        let (model, input) = (&self.model, &self.input);
        // Scoring reads a text file as the model needs it.
        let query =
            format!("SELECT 1 FROM gbdt_predict({model}, {input}, prefix => '{PREFIX}sampled_')");
        // DataFusion takes the square of the columns' number to plan `SELECT *`.
        let (state, plan) = self.context.sql(&query).await?.into_parts();
        let scored = DataFrame::new(state, plan.inputs()[0].clone()).execute_stream().await?;
        let (sample, count) = sample::draw(scored).await?;
        self.context.register_batch(SAMPLE, sample)?;
        Ok(count)
    }
}
