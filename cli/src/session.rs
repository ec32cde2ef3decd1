//! The shell's DataFusion session.

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{LogicalPlan, SetVariable, Statement};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gbdt::Gbdt;

use crate::{files, order, text};

/// A session in which a file's path or URL can stand for a table.
///
/// If it `has_workers`, which each return their rows as they finish them, it keeps no order.
pub async fn open(
    gbdt: Gbdt,
    model_store: Option<&str>,
    has_workers: bool,
) -> Result<SessionContext> {
    let mut config = SessionConfig::from_env()?.with_information_schema(true);
    config.options_mut().format.null = "NULL".into();
    files::configure(config.options_mut());
    // A remembered listing would hide the files that are added to a folder later.
    let runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0).build_arc()?;
    let mut state = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_runtime_env(runtime);
    if !has_workers {
        state = order::register(state)?;
    }
    let context = SessionContext::from(state.build());
    text::register(&context)?;
    files::register(&context)?;
    gbdt.text_reader(text::AsTrained).register(&context);
    if let Some(folder) = model_store {
        let set = SetVariable { variable: "gbdt.model_store".into(), value: folder.into() };
        context.execute_logical_plan(LogicalPlan::Statement(Statement::SetVariable(set))).await?;
    }
    Ok(context)
}
