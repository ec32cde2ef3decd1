//! Recursive queries over columns that have field metadata, as those of text files do.
//!
//! DataFusion refuses a recursive query whose two terms differ in their fields' metadata, as `id`
//! and `id + 1` would.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, RecursiveQuery};
use datafusion::optimizer::AnalyzerRule;

/// Gives each term of a recursive query the field metadata of both.
#[derive(Debug)]
pub struct AlignRecursiveTerms;

impl AnalyzerRule for AlignRecursiveTerms {
    fn name(&self) -> &str {
        "gbdt_align_recursive_terms"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut is_changed = false;
        let plan = plan.transform_up_with_subqueries(|plan| {
            let plan = match plan {
                LogicalPlan::RecursiveQuery(query) => {
                    is_changed = true;
                    align(query)?
                }
                above if is_changed => above.recompute_schema()?,
                other => other,
            };
            Ok(Transformed::new_transformed(plan, is_changed))
        })?;
        Ok(plan.data)
    }
}

fn align(query: RecursiveQuery) -> Result<LogicalPlan> {
    let (first, next) = (query.static_term.schema(), query.recursive_term.schema());
    let both = first.fields().iter().zip(next.fields()).map(|(first, next)| {
        FieldMetadata::merge_options(Some(&next.metadata().into()), Some(&first.metadata().into()))
    });
    let both: Vec<_> = both.collect();
    let project = |term: &Arc<LogicalPlan>| {
        let columns = term.schema().iter().zip(&both).map(|((table, field), metadata)| {
            let column = Expr::from((table, field));
            column.alias_qualified_with_metadata(table.cloned(), field.name(), metadata.clone())
        });
        let projection = Projection::try_new(columns.collect(), Arc::clone(term));
        projection.map(|projection| Arc::new(LogicalPlan::Projection(projection)))
    };
    let (first, next) = (project(&query.static_term)?, project(&query.recursive_term)?);
    RecursiveQuery::try_new(query.name, first, next, query.is_distinct)
        .map(LogicalPlan::RecursiveQuery)
}
