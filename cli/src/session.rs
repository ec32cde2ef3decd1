//! The shell's DataFusion session.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, SetVariable, Statement};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_gbdt::Gbdt;

use crate::{csv, progress};

/// A session in which a file's path or URL can stand for a table.
pub async fn open(model_store: Option<&str>) -> Result<SessionContext> {
    let mut config = SessionConfig::from_env()?.with_information_schema(true);
    config.options_mut().format.null = "NULL".into();
    let context = SessionContext::new_with_config(config).enable_url_table();
    let catalogs = Arc::clone(context.state().catalog_list());
    let catalogs = DynamicObjectStoreCatalog::new(catalogs, context.state_weak_ref());
    context.register_catalog_list(Arc::new(catalogs));
    csv::register(&context)?;
    let gbdt = Gbdt::new().on_warning(progress::warn);
    let gbdt = if stderr().is_terminal() { gbdt.watch_training(progress::bar) } else { gbdt };
    gbdt.register(&context);
    if let Some(folder) = model_store {
        let set = SetVariable { variable: "gbdt.model_store".into(), value: folder.into() };
        context.execute_logical_plan(LogicalPlan::Statement(Statement::SetVariable(set))).await?;
    }
    Ok(context)
}
