//! The logical node of a function that reads all of its inputs and then gives its result.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result, plan_err};
use datafusion::logical_expr::{
    Expr, InvariantLevel, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore, lit,
};

use super::Task;
use super::exec::TaskResult;
use crate::catalog::ModelRef;
use crate::plan::into_plan;

/// The logical node of a [`Task`].
#[derive(Clone)]
pub struct TaskNode {
    pub function: &'static str,
    pub task: Arc<dyn Task>,
    /// The model that the task reads.
    pub model: Option<ModelRef>,
    pub state: TaskState,
    inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

/// How far a task's node has come towards running.
///
/// This is how a view is told from a query, which no hook of DataFusion's says. `CREATE VIEW` alone
/// coerces a plan's types without running our rules first, so a node that is not yet in a statement
/// carries an expression that coercion must change.
#[derive(Clone, Debug)]
pub enum TaskState {
    Planned,
    InView,
    /// The node is part of a query or a prepared statement. Copies of one call share the result.
    InStatement(Arc<TaskResult>),
}

impl TaskNode {
    pub fn plan(
        function: &'static str,
        task: impl Task,
        model: Option<ModelRef>,
        inputs: Vec<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::try_from(task.schema())?);
        let has_inputs = !inputs.is_empty();
        let task = Arc::new(task);
        let plan =
            into_plan(Self { function, task, model, state: TaskState::Planned, inputs, schema });
        if !has_inputs {
            return Ok(plan);
        }
        // DataFusion pushes a condition that names no column, such as random() < 0.5, through any
        // extension node and onto its inputs. A limit stops it.
        LogicalPlanBuilder::from(plan).limit(0, Some(i32::MAX as usize))?.build()
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.task, &other.task)
    }

    pub fn label(&self) -> String {
        let model = self.model.as_ref().map(|model| &model.name);
        match self.task.acts_on().or(model) {
            Some(name) => format!("{}('{name}')", self.function),
            None => format!("{}()", self.function),
        }
    }
}

impl UserDefinedLogicalNodeCore for TaskNode {
    fn name(&self) -> &str {
        "GbdtTask"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn check_invariants(&self, level: InvariantLevel) -> Result<()> {
        match (level, &self.state, self.task.acts_on()) {
            (InvariantLevel::Executable, TaskState::InView, Some(_)) => plan_err!(
                "{} cannot be part of a view, where it would run at every read; \
                 CREATE TABLE ... AS keeps its result",
                self.function
            ),
            _ => Ok(()),
        }
    }

    fn expressions(&self) -> Vec<Expr> {
        match self.state {
            TaskState::Planned => vec![lit(0_i32) + lit(0_i64)],
            _ => Vec::new(),
        }
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GbdtTask: {}", self.label())
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let state = match &self.state {
            TaskState::Planned if exprs != self.expressions() => TaskState::InView,
            state => state.clone(),
        };
        Ok(Self { inputs, state, ..self.clone() })
    }
}

impl fmt::Debug for TaskNode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_for_explain(f)
    }
}

impl PartialEq for TaskNode {
    fn eq(&self, other: &Self) -> bool {
        self.is_same_call(other) && self.inputs == other.inputs
    }
}

impl Eq for TaskNode {}

impl PartialOrd for TaskNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for TaskNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.function, &self.inputs).hash(state);
    }
}
