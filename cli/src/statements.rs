//! Running statements and printing their results.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, config, exec_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::object_store::ObjectStore;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::PrintOptions;
use datafusion_gbdt::{refuse_unread_side_effects, without_repeated_keys};

use crate::flatten::flat;
use crate::spelling::spell_columns;
use crate::{files, text};

/// Runs and prints the statements of `texts`, and stops at the first that fails.
pub async fn execute(
    context: &SessionContext,
    texts: Vec<String>,
    printing: &PrintOptions,
) -> Result<()> {
    let session = PrintingSession::new(context, printing);
    for script in texts.into_iter().map(text::with_options_passed_on) {
        refuse_unread_side_effects(&script, context.copied_config().options())?;
        files::in_script(script.clone(), exec_from_commands(&session, vec![script], printing))
            .await?;
    }
    Ok(())
}

/// Runs `work` until Ctrl-C drops it, which lets a query free the device and its temporary files.
pub async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        result = work => result,
        _ = tokio::signal::ctrl_c() => exec_err!("interrupted"),
    }
}

/// The session, with results made fit for text: spelled out, and flat where they go to CSV, which
/// has no structs or lists.
pub struct PrintingSession {
    context: SessionContext,
    format: PrintFormat,
}

impl PrintingSession {
    pub fn new(context: &SessionContext, printing: &PrintOptions) -> Self {
        Self { context: context.clone(), format: printing.format }
    }
}

#[async_trait]
impl CliSessionContext for PrintingSession {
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
        let (state, plan) = self.context.execute_logical_plan(plan).await?.into_parts();
        // Only a table follows the session's `datafusion.format` settings.
        let (session, usual) = (&state.config_options().format, config::FormatOptions::default());
        let plan = match self.format {
            // The header names the types, which spelling would change.
            PrintFormat::Table if session.types_info => plan,
            PrintFormat::Table => spell_columns(plan, session)?,
            PrintFormat::Json | PrintFormat::NdJson => spell_columns(plan, &usual)?,
            _ => spell_columns(flat(plan, &state).await?, &usual)?,
        };
        Ok(DataFrame::new(state, plan))
    }
}
