//! Finding a table that is named in an argument.
//!
//! DataFusion looks up only the names that stand in `FROM` position, and shows a relation planner
//! no catalog. It does show a stock table function the session, so the look-up is one.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{ObjectName, TableFactor};

use crate::bridge::block_on;
use crate::error::suggestion;
use crate::expr::string_literal;

/// The name under which [`TableLookup`] is registered.
pub const NAME: &str = "__gbdt_table";

/// Plans a read of the CTE, table, view or file called `name`.
pub fn plan_table(
    name: ObjectName,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let reference = context.object_name_to_table_reference(name.clone())?;
    let known_to_statement = context.plan(TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    });
    known_to_statement.or_else(|_| {
        let provider = context.context_provider();
        let defaults = &provider.options().catalog;
        let full = reference.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let parts = [full.catalog, full.schema, full.table].map(|part| lit(part.as_ref()));
        let source = provider.get_table_function_source(NAME, parts.into())?;
        LogicalPlanBuilder::scan(reference, source, None)?.build()
    })
}

/// The table function that finds a table, given its catalog, schema and name.
#[derive(Debug)]
pub struct TableLookup;

impl TableFunctionImpl for TableLookup {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let parts: Vec<_> = args.exprs().iter().map(string_literal).collect();
        let state = args.session().as_any().downcast_ref::<SessionState>();
        let ([Some(catalog), Some(schema), Some(table)], Some(state)) = (&parts[..], state) else {
            return plan_err!("{NAME} is not for use in queries");
        };
        let tables = state.schema_for_ref(TableReference::full(*catalog, *schema, *table))?;
        let table = table.to_string();
        block_on(async move {
            tables.table(&table).await?.ok_or_else(|| {
                let known = tables.table_names();
                let hint = suggestion(&table, known.iter().map(String::as_str));
                plan_datafusion_err!("table '{table}' not found{hint}")
            })
        })
    }
}
