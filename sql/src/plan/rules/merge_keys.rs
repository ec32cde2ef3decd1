//! The rule that gives `*` and a bare name the key of `JOIN ... USING` that SQL defines.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, HashMap, JoinConstraint, Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use crate::expr::keeping_name;
use crate::plan::using_keys::UsingKey;
use crate::scalar::ScalarCall;

/// Puts each [`UsingKey`]'s value where it is meant, and leaves the joins as joins with `ON`.
///
/// It must see a plan before any other rule does. So it is the first rule of the analyser, and also
/// of the optimiser, which is the first to see a prepared statement.
#[derive(Debug)]
pub struct MergeUsingKeys;

impl AnalyzerRule for MergeUsingKeys {
    fn name(&self) -> &str {
        "gbdt_merge_using_keys"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(merge_keys(plan, options, false)?.data)
    }
}

impl OptimizerRule for MergeUsingKeys {
    fn name(&self) -> &str {
        AnalyzerRule::name(self)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        merge_keys(plan, &config.options(), true)
    }
}

fn merge_keys(
    plan: LogicalPlan,
    options: &ConfigOptions,
    keeps_types: bool,
) -> Result<Transformed<LogicalPlan>> {
    // From the top down, so that each node finds the joins below it as they were written.
    plan.transform_down_with_subqueries(|mut plan| {
        if let LogicalPlan::Projection(projection) = &plan {
            refuse_conflated_calls(projection)?;
        }
        let keys: Vec<_> = plan.inputs().into_iter().flat_map(UsingKey::all_in).collect();
        let mut changed = !keys.is_empty();
        if changed {
            let scope = Scope { keys, schema: merge_schema(&plan.inputs()), options, keeps_types };
            let merge = |expr| keeping_name(&plan, expr, &mut |expr| scope.rewrite(expr));
            plan = plan.clone().map_expressions(merge)?.data;
        }
        if let LogicalPlan::Join(join) = &mut plan {
            changed |= std::mem::replace(&mut join.join_constraint, JoinConstraint::On)
                == JoinConstraint::Using;
        }
        Ok(Transformed::new_transformed(plan, changed))
    })
}

/// Refuses an aggregate or window function that `projection` selects twice, if it reads the left
/// column of a `RIGHT` or `FULL` join's key. DataFusion has made `count(k)` and `count(a.k)` one
/// call, though they differ, and nothing tells them from one call that was written twice.
fn refuse_conflated_calls(projection: &Projection) -> Result<()> {
    let mut mentions = HashMap::new();
    projection.expr.iter().for_each(|expr| expr.add_column_ref_counts(&mut mentions));
    let mut below = &projection.input;
    loop {
        let calls: &[Expr];
        (calls, below) = match &**below {
            LogicalPlan::Aggregate(aggregate) => (&aggregate.aggr_expr[..], &aggregate.input),
            LogicalPlan::Window(window) => (&window.window_expr[..], &window.input),
            LogicalPlan::Filter(filter) => (&[][..], &filter.input),
            _ => return Ok(()),
        };
        let keys = UsingKey::all_in(below);
        for call in calls.iter().filter(|_| !keys.is_empty()) {
            let name = Column::from_name(call.schema_name().to_string());
            let mut read = call.column_refs().into_iter();
            if mentions.get(&name).is_some_and(|&count| count > 1)
                && let Some(column) =
                    read.find(|column| keys.iter().any(|key| key.is_misnamed(column)))
            {
                return plan_err!(
                    "{} is selected twice, and in a RIGHT or FULL join with USING it cannot be told \
                     whether each means {column} or the key '{}': join with ON",
                    name.name,
                    column.name
                );
            }
        }
    }
}

/// The columns that one node's expressions can name, and the keys among them.
struct Scope<'a> {
    keys: Vec<UsingKey>,
    schema: DFSchema,
    options: &'a ConfigOptions,
    /// Whether no column may change its type, as in the optimiser.
    keeps_types: bool,
}

impl Scope<'_> {
    fn rewrite(&self, expr: Expr) -> Result<Transformed<Expr>> {
        let is_our_call = ScalarCall::of(&expr).is_some();
        match expr {
            Expr::Column(column) => self.resolve(column).map(Transformed::yes),
            Expr::ScalarFunction(mut call) if is_our_call => {
                let arguments = call.args.into_iter().map(|argument| self.arguments(argument));
                call.args = arguments.collect::<Result<Vec<_>>>()?.concat();
                Ok(Transformed::yes(Expr::ScalarFunction(call)))
            }
            expr => expr.map_children(|child| self.rewrite(child)),
        }
    }

    /// The value that the statement means by `column`.
    fn resolve(&self, column: Column) -> Result<Expr> {
        let Some(key) = self.keys.iter().find(|key| key.is_meant_by(&column, &self.schema)) else {
            return Ok(column.into());
        };
        let value = key.value(&column, &self.schema)?;
        if !self.options.sql_parser.collect_spans && value.try_as_col() != Some(&column) {
            return plan_err!(
                "the key '{}' of an outer join with USING cannot be told from one table's column \
                 while datafusion.sql_parser.collect_spans is false: set it to true, or join with ON",
                column.name
            );
        }
        let (planned, own) = (self.schema.data_type(&column)?, value.get_type(&self.schema)?);
        if !self.keeps_types || *planned == own {
            Ok(value)
        } else if planned.is_integer() && own.is_integer() {
            // A key that does not fit is an error.
            value.cast_to(planned, &self.schema)
        } else {
            plan_err!(
                "in a prepared statement, the key '{}' of an outer join with USING cannot be both \
                 {planned} and {own}: cast it to one type",
                column.name
            )
        }
    }

    /// What one argument of a scalar call of ours stands for. Features are found by name, so a key
    /// keeps its name.
    fn arguments(&self, argument: Expr) -> Result<Vec<Expr>> {
        let named = |value: Expr, name: &str| match value {
            Expr::Column(_) => value,
            value => value.alias(name),
        };
        let of_wildcard =
            |column: Column| match self.keys.iter().find(|key| key.columns.contains(&column)) {
                None => Some(Ok(column.into())),
                Some(key) if key.columns[0] == column => {
                    Some(key.value(&column, &self.schema).map(|value| named(value, &column.name)))
                }
                Some(_) => None,
            };
        match argument {
            #[expect(deprecated, reason = "DataFusion still plans a * among arguments as this")]
            Expr::Wildcard { qualifier: None, .. } => {
                self.schema.columns().into_iter().filter_map(of_wildcard).collect()
            }
            Expr::Column(column) => Ok(vec![named(self.resolve(column.clone())?, &column.name)]),
            argument => Ok(vec![self.rewrite(argument)?.data]),
        }
    }
}
