//! Running statements, and printing their results or handing them to the caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use datafusion::common::{Result, config, exec_err, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::object_store::ObjectStore;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use datafusion_gbdt::{refuse_unread_side_effects, without_repeated_keys};
use futures::TryStreamExt;
use tokio::sync::Mutex;

use crate::flatten::flat;
use crate::spelling::spell_columns;
use crate::{files, layout, text};

/// Runs and prints the statements of `texts`, and stops at the first that fails. At the prompt, `width` is
/// the terminal's.
pub async fn execute(
    context: &SessionContext,
    texts: Vec<String>,
    printing: &PrintOptions,
    width: Option<usize>,
) -> Result<()> {
    let (mut session, silent) = (ShellSession::printing(context, printing), silent());
    let width = width.filter(|_| printing.format == PrintFormat::Table);
    session.prompt = width.map(|width| (printing.clone(), width));
    let printing = if width.is_some() { &silent } else { printing };
    for script in texts.into_iter().map(text::with_options_passed_on) {
        session.run(script, printing).await?;
    }
    Ok(())
}

/// Runs all statements of `text` but the last, and gives that one's rows. It prints nothing.
pub async fn query(context: &SessionContext, text: String) -> Result<SendableRecordBatchStream> {
    let script = text::with_options_passed_on(text);
    let dialect = dialect_from_str(context.copied_config().options().sql_parser.dialect)
        .ok_or_else(|| plan_datafusion_err!("the SQL dialect is not supported"))?;
    let count = DFParser::parse_sql_with_dialect(&script, dialect.as_ref())?.len();
    let last = Arc::new(Mutex::new(None));
    let results = Results::Kept { remaining: count.into(), last: last.clone() };
    ShellSession { context: context.clone(), results, prompt: None }.run(script, &silent()).await?;
    let rows = last.lock().await.take();
    rows.ok_or_else(|| plan_datafusion_err!("there is no statement to run"))
}

/// The options under which DataFusion's shell prints nothing for a result without columns.
fn silent() -> PrintOptions {
    PrintOptions {
        format: PrintFormat::Csv,
        quiet: true,
        maxrows: MaxRows::Unlimited,
        color: false,
        instrumented_registry: Arc::default(),
    }
}

/// Runs `work` until Ctrl-C drops it, which lets a query free the device and its temporary files.
pub async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        result = work => result,
        _ = tokio::signal::ctrl_c() => exec_err!("interrupted"),
    }
}

/// The session that DataFusion's shell runs statements in.
pub struct ShellSession {
    context: SessionContext,
    results: Results,
    /// If tables are laid out for a terminal: how they are printed, and its width.
    prompt: Option<(PrintOptions, usize)>,
}

/// What becomes of the statements' rows.
enum Results {
    /// They are made fit for text: spelled out, and flat for CSV, which has no structs or lists.
    Printed(PrintFormat),
    /// Those of the last statement are left unread, and the others are dropped.
    Kept { remaining: AtomicUsize, last: Arc<Mutex<Option<SendableRecordBatchStream>>> },
}

impl ShellSession {
    pub fn printing(context: &SessionContext, printing: &PrintOptions) -> Self {
        Self { context: context.clone(), results: Results::Printed(printing.format), prompt: None }
    }

    /// The result of a statement whose rows have been dealt with.
    fn nothing(&self) -> Result<DataFrame> {
        Ok(DataFrame::new(self.context.state(), LogicalPlanBuilder::empty(false).build()?))
    }

    async fn run(&self, script: String, printing: &PrintOptions) -> Result<()> {
        refuse_unread_side_effects(&script, self.context.copied_config().options())?;
        files::in_script(script.clone(), exec_from_commands(self, vec![script], printing)).await
    }
}

#[async_trait]
impl CliSessionContext for ShellSession {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.context.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.context.state()
    }

    fn register_object_store(
        &self,
        url: &url::Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.context.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.context.register_table_options_extension_from_scheme(scheme);
    }

    async fn execute_logical_plan(&self, mut plan: LogicalPlan) -> Result<DataFrame> {
        let start = Instant::now();
        plan = without_repeated_keys(plan)?;
        // DataFusion would take the brackets of `data [1].csv` for a pattern.
        if let LogicalPlan::Copy(copy) = &mut plan
            && ListingTableUrl::parse(&copy.output_url)?.get_glob().is_some()
        {
            copy.output_url = files::literal_url(&copy.output_url)?;
        }
        if let LogicalPlan::Copy(copy) = &mut plan
            && text::CSV_EXTENSIONS
                .iter()
                .any(|(extension, _)| *extension == copy.file_type.get_ext())
        {
            copy.input =
                Arc::new(flat(LogicalPlan::clone(&copy.input), &self.context.state()).await?);
        }
        if let LogicalPlan::Copy(copy) = &mut plan
            && files::format_named(&copy.file_type.get_ext()) == Some("json")
        {
            let input = LogicalPlan::clone(&copy.input);
            copy.input = Arc::new(spell_columns(input, &config::FormatOptions::default())?);
        }
        let result = self.context.execute_logical_plan(plan).await?;
        let format = match &self.results {
            Results::Printed(format) => format,
            Results::Kept { remaining, last } => {
                let rows = result.execute_stream().await?;
                match remaining.fetch_sub(1, Ordering::Relaxed) {
                    1 => *last.lock().await = Some(rows),
                    _ => rows.try_for_each(async |_| Ok(())).await?,
                }
                return self.nothing();
            }
        };
        let (state, plan) = result.into_parts();
        // Only a table follows the session's `datafusion.format` settings.
        let (session, usual) = (&state.config_options().format, config::FormatOptions::default());
        let plan = match format {
            // The header names the types, which spelling would change.
            PrintFormat::Table if session.types_info => plan,
            PrintFormat::Table => spell_columns(plan, session)?,
            PrintFormat::Json | PrintFormat::NdJson => spell_columns(plan, &usual)?,
            _ => spell_columns(flat(plan, &state).await?, &usual)?,
        };
        let result = DataFrame::new(state, plan);
        let Some((printing, width)) = &self.prompt else { return Ok(result) };
        layout::print(result, start, printing, *width).await?;
        self.nothing()
    }
}
