//! `gbdt report`: the command line's way to `gbdt_report`.

use std::path::{Path, PathBuf};

use clap::Args;
use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;
use datafusion_gbdt::Gbdt;

use crate::files::literal_url;

/// The name that a model's file is imported under.
const IMPORTED: &str = "__gbdt_model";

/// Writes a page about a model: its fit to an input, that input's drift, and what drives it
///
/// Any -c and -f before 'report' run first, and the report can use their models and tables.
#[derive(Args)]
pub struct ReportCommand {
    /// A model file, or a name in --models, such as 'late', 'late@2' or 'late@prod'
    model: String,

    /// A file or table of rows; best, some that the model was not trained on
    input: String,

    /// The page to write
    #[arg(short, long, value_name = "PATH", default_value = "report.html")]
    output: PathBuf,

    /// The input's column of true values [default: the one that the model was trained on]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,

    /// A column for each value of which the metrics are shown; may be repeated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    by: Vec<String>,

    /// Of two classes, the least probability that predicts the positive one [default: the model's]
    #[arg(long, value_name = "PROBABILITY")]
    threshold: Option<f64>,

    /// A file or table of the rows that drift is measured from [default: training's]
    #[arg(long, value_name = "INPUT")]
    baseline: Option<String>,
}

impl ReportCommand {
    pub async fn write(&self, context: &SessionContext) -> Result<()> {
        let output = self.output.canonicalize().ok();
        let is_output = |path: &String| Path::new(path).canonicalize().ok() == output;
        if output.is_some()
            && [&self.model, &self.input].into_iter().chain(&self.baseline).any(is_output)
        {
            return plan_err!("the report would overwrite {}", self.output.display());
        }
        let page = literal_url(&self.output.to_string_lossy())?;
        let mut arguments =
            [self.find_model(context).await?, &self.input, &page].map(literal).to_vec();
        let by = Vec::from_iter(self.by.iter().map(|it| literal(it))).join(", ");
        let named = [
            ("title", Some(literal(&self.model))),
            ("label", self.label.as_deref().map(literal)),
            ("by", (!by.is_empty()).then(|| format!("[{by}]"))),
            ("threshold", self.threshold.map(|it| format!("CAST('{it}' AS DOUBLE)"))),
            ("baseline", self.baseline.as_deref().map(literal)),
        ];
        arguments.extend(
            named.into_iter().filter_map(|(name, value)| Some(format!("{name} => {}", value?))),
        );
        run(
            context,
            &format!("SELECT 1 FROM gbdt_report({}, replace => true)", arguments.join(", ")),
        )
        .await
    }

    /// The model's name in the session.
    async fn find_model(&self, context: &SessionContext) -> Result<&str> {
        if Path::new(&self.model).is_file() {
            // Nothing is to be added to the user's store.
            run(context, "SET gbdt.model_store = ''").await?;
            run(
                context,
                &format!("SELECT 1 FROM gbdt_import('{IMPORTED}', {})", literal(&self.model)),
            )
            .await?;
            return Ok(IMPORTED);
        }
        let mut known = Gbdt::of_session(context)?.model_names()?;
        known.retain(|name| !name.contains('@'));
        let advice = match &known[..] {
            _ if known.iter().any(|name| self.model.split('@').next() == Some(name)) => {
                return Ok(&self.model);
            }
            [] => "for a stored model, give its folder with --models".into(),
            _ => format!("the models are {}", known.join(", ")),
        };
        plan_err!("there is no file or model '{}'; {advice}", self.model)
    }
}

async fn run(context: &SessionContext, sql: &str) -> Result<()> {
    context.sql(sql).await?.collect().await.map(drop)
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
