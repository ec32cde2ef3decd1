//! The planner that finds our table functions in a `FROM` clause.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::TableFactor;

use crate::arguments::Call;
use crate::error::suggestion;
use crate::functions::FUNCTIONS;
use crate::reference::argument_names;
use crate::settings::Settings;

/// Plans the calls of our table functions. They cannot be DataFusion's own kind, which gets neither
/// named arguments nor a subquery of several columns.
#[derive(Debug)]
pub struct TableFunctions;

impl RelationPlanner for TableFunctions {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, alias, args: Some(arguments), .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let name = name.to_string().to_lowercase();
        let Some(function) = FUNCTIONS.iter().find(|function| function.name == name) else {
            if name.starts_with("gbdt_") {
                let hint = suggestion(&name, FUNCTIONS.iter().map(|function| function.name));
                return plan_err!("table function '{name}' not found{hint}");
            }
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        if function.has_side_effect
            && Settings::of(context.context_provider().options())?.registration.read_only
        {
            return plan_err!("{name} is not allowed: models are read-only in this session");
        }
        let arguments = arguments.args.clone();
        let mut call = Call::new(function.name, function.positional, arguments, context)?;
        let mut plan = (function.plan)(&mut call)?;
        if cfg!(debug_assertions) {
            let listed = [&argument_names(&name), function.positional].concat();
            let unlisted =
                call.known.iter().find(|names| !names.iter().any(|it| listed.contains(it)));
            assert_eq!(unlisted, None, "{name} must list every argument that it reads");
        }
        if alias.is_none() {
            plan = LogicalPlanBuilder::from(plan).alias(function.name)?.build()?;
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}
