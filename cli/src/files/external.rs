//! `CREATE EXTERNAL TABLE`, which finds its files as a quoted path does.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{Result, internal_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;

use super::ending::{format_named, format_of};
use super::format::FileSelection;
use super::location::Location;
use super::table::{FileSet, file_name};

/// Makes the tables of `CREATE EXTERNAL TABLE`.
#[derive(Debug)]
pub struct ExternalTables;

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        if command.unbounded || command.options.keys().any(|key| key == "unbounded") {
            return DefaultTableFactory::new().create(session, command).await;
        }
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state.ok_or_else(|| internal_datafusion_err!("not the shell's session"))?;
        let format = format_named(&command.file_type)
            .ok_or_else(|| plan_datafusion_err!("there is no format {}", command.file_type))?;

        let (mut locations, mut files) = (Vec::<Location>::new(), Vec::new());
        let mut goes_by_ending = true;
        for text in &command.locations {
            let mut location = Location::parse(text)?;
            location.root = location.root.with_table_ref(command.name.clone());
            if locations.iter().any(|it| it.root.object_store() != location.root.object_store()) {
                return plan_err!("a table's locations must be in one store, and '{text}' is not");
            }
            let found = location.list(state).await?;
            if found.is_empty() && command.schema.fields().is_empty() {
                return plan_err!("no such file: '{text}'");
            }
            // A folder gives the files that have the format's ending, or all if none has it.
            let is_folder = location.root.is_collection() && !location.is_pattern();
            let has_ending = found.iter().any(|file| format_of(file_name(file)) == Some(format));
            goes_by_ending &= is_folder && (has_ending || found.is_empty());
            files.extend(found);
            locations.push(location);
        }
        let selection = FileSelection { locations, only_format: goes_by_ending.then_some(format) };
        let files = FileSet::new(state, selection, files, format, command.options.clone()).await?;
        let table = files.into_declared_table(state, command).await?;
        let table = table
            .with_cache(state.runtime_env().cache_manager.get_file_statistic_cache())
            .with_definition(command.definition.clone())
            .with_constraints(command.constraints.clone())
            .with_column_defaults(command.column_defaults.clone());
        Ok(Arc::new(table))
    }
}
