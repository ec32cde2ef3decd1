//! The analyser rule that runs once for each execution of a statement. It resolves each model's
//! name, so that the statement sees one version, and keeps side effects apart.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use crate::catalog::{ModelName, ModelRef};
use crate::plan::score::ScoreNode;
use crate::plan::task::{TaskNode, TaskState};
use crate::plan::{as_node, into_plan};
use crate::scalar::ScalarCall;
use crate::scoring::changed_schema;
use crate::settings::Settings;

/// Pins the version of each model for one execution of a statement, and checks its side effects.
#[derive(Debug)]
pub struct BeginStatement;

impl AnalyzerRule for BeginStatement {
    fn name(&self) -> &str {
        "gbdt_begin_statement"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let mut statement =
            Statement { options, models: HashMap::new(), scored: Vec::new(), tasks: Vec::new() };
        let plan = plan.transform_up_with_subqueries(|plan| statement.visit(plan))?.data;
        statement.check_side_effects()?;
        Ok(plan)
    }
}

/// What [`BeginStatement`] has found in a statement so far.
struct Statement<'a> {
    options: &'a ConfigOptions,
    models: HashMap<ModelName, ModelRef>,
    /// The names of the models that rows are scored with.
    scored: Vec<String>,
    /// A node for each call of a task, however many copies of it a CTE has made.
    tasks: Vec<TaskNode>,
}

impl Statement<'_> {
    fn visit(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if let Some(node) = as_node::<TaskNode>(&plan) {
            return Ok(Transformed::yes(into_plan(self.join_statement(node)?)));
        }
        if let Some(node) = as_node::<ScoreNode>(&plan) {
            let mut node = node.clone();
            node.scoring = node.scoring.with_model(self.score_with(&node.scoring.model.name)?)?;
            return Ok(Transformed::yes(into_plan(node)));
        }
        let mut last_model = None;
        let pinned = plan.map_expressions(|expr| {
            expr.transform_up(|expr| {
                let Some(call) = ScalarCall::of(&expr) else { return Ok(Transformed::no(expr)) };
                let model = last_model.insert(self.score_with(&call.model_name()?)?);
                call.with_model(model.clone()).map(Transformed::yes)
            })
        })?;
        if let Some(model) = last_model {
            let schema = Arc::clone(pinned.data.clone().recompute_schema()?.schema());
            let unchanged = schema.has_equivalent_names_and_types(pinned.data.schema());
            unchanged.map_err(|_| changed_schema(&model))?;
        }
        Ok(pinned)
    }

    fn resolve(&mut self, name: &ModelName) -> Result<ModelRef> {
        if !self.models.contains_key(name) {
            self.models.insert(name.clone(), Settings::of(self.options)?.catalog.get(name)?);
        }
        Ok(self.models[name].clone())
    }

    fn score_with(&mut self, name: &ModelName) -> Result<ModelRef> {
        self.scored.push(name.name.clone());
        self.resolve(name)
    }

    fn join_statement(&mut self, node: &TaskNode) -> Result<TaskNode> {
        let mut node = node.clone();
        node.model = node.model.map(|model| self.resolve(&model.name)).transpose()?;
        match self.tasks.iter().find(|seen| seen.is_same_call(&node)) {
            Some(seen) => node.state = seen.state.clone(),
            None => {
                node.state = TaskState::InStatement(Arc::default());
                self.tasks.push(node.clone());
            }
        }
        Ok(node)
    }

    /// Refuses a task beside another use of the model that it acts on, since the parts of a
    /// statement run in no set order.
    fn check_side_effects(&self) -> Result<()> {
        for node in &self.tasks {
            let Some(ModelName { name, .. }) = node.task.acts_on() else { continue };
            let others = self.tasks.iter().filter(|other| !other.is_same_call(node));
            let mut used = others.flat_map(|other| {
                other.task.acts_on().into_iter().chain(other.model.as_ref().map(|m| &m.name))
            });
            if self.scored.contains(name) || used.any(|used| used.name == *name) {
                return plan_err!(
                    "{} cannot share a statement with another use of model '{name}'; \
                     run it by itself",
                    node.function
                );
            }
        }
        Ok(())
    }
}
