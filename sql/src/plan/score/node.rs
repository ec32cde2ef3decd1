//! The logical node that adds a model's results to the rows of its input.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, SkipType, UserDefinedLogicalNodeCore};

use crate::scoring::{Scoring, named_columns};

/// The logical node that scores. Its columns are some of the input's, and then the results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScoreNode {
    pub scoring: Scoring,
    pub input: LogicalPlan,
    pub background: Option<LogicalPlan>,
    /// The input columns that the model is offered, with the names that it sees.
    pub offered: Arc<[(String, Column)]>,
    /// The input columns that are passed on.
    pub kept: Arc<[Column]>,
    /// The value of `input_row` for the first row.
    pub first_row: i64,
    /// Whether the optimiser has yet to put above the node the projection by which it is pruned.
    pub needs_projection: bool,
    schema: DFSchemaRef,
}

impl ScoreNode {
    /// A node that passes on every column of `input`.
    pub fn new(
        scoring: Scoring,
        input: LogicalPlan,
        background: Option<LogicalPlan>,
        offered: Arc<[(String, Column)]>,
    ) -> Result<Self> {
        let (kept, schema) = (input.schema().columns().into(), Arc::clone(input.schema()));
        let (first_row, needs_projection) = (0, false);
        Self { scoring, input, background, offered, kept, first_row, needs_projection, schema }
            .with_schema()
    }

    /// Brings the schema up to date, after a change to the other fields.
    pub fn with_schema(mut self) -> Result<Self> {
        let input = self.input.schema();
        let present: HashSet<_> = input.columns().into_iter().collect();
        let is_present = |column: &&Column| present.contains(*column) || input.has_column(column);
        self.kept = self.kept.iter().filter(is_present).cloned().collect();
        let kept = self.positions(&*self.kept)?.into_iter().map(|i| input.qualified_field(i));
        let kept = kept.map(|(table, field)| (table.cloned(), Arc::clone(field)));
        let results = self.scoring.results.iter().map(|(_, field)| (None, Arc::clone(field)));
        let fields = kept.chain(results).collect();
        self.schema = Arc::new(DFSchema::new_with_metadata(fields, input.metadata().clone())?);
        Ok(self)
    }

    /// The positions of `columns` in the input.
    pub fn positions<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a Column>,
    ) -> Result<Vec<usize>> {
        let input = self.input.schema();
        // A search for each would be quadratic in a wide table's columns.
        let exact: HashMap<_, _> = input
            .iter()
            .enumerate()
            .map(|(i, (table, field))| ((table, field.name().as_str()), i))
            .collect();
        let find = |column: &Column| match exact.get(&(column.relation.as_ref(), column.name())) {
            Some(position) => Ok(*position),
            None => input.index_of_column(column),
        };
        columns.into_iter().map(find).collect()
    }

    pub fn offered_positions(&self) -> Result<Vec<usize>> {
        self.positions(self.offered.iter().map(|(_, column)| column))
    }

    /// The offered columns as the model sees them, if the input has this schema.
    pub fn offered_schema(&self, input: &SchemaRef) -> Result<SchemaRef> {
        let columns = self.offered.iter().zip(self.offered_positions()?);
        Ok(named_columns(columns.map(|((name, _), i)| (name.as_str(), &input.fields()[i]))))
    }

    /// The positions, among the offered columns, of those that the model reads. It fails if they do
    /// not suit the model.
    pub fn columns_read(&self) -> Result<Vec<usize>> {
        self.scoring.columns_read(self.offered_schema(self.input.schema().inner())?)
    }

    /// Whether each input row gives one result row, and not one for each reason or interaction.
    pub fn keeps_row_count(&self) -> bool {
        self.scoring.request.entries.is_none()
    }

    pub fn label(&self) -> String {
        let list = |names: Vec<&str>| names.join(", ");
        format!(
            "model={}, reads=[{}], keeps=[{}], gives=[{}]",
            self.scoring.model.name,
            list(self.offered.iter().map(|(name, _)| name.as_str()).collect()),
            list(self.kept.iter().map(Column::name).collect()),
            list(self.scoring.results.iter().map(|(_, field)| field.name().as_str()).collect()),
        )
    }
}

impl UserDefinedLogicalNodeCore for ScoreNode {
    fn name(&self) -> &str {
        "GbdtScore"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        [&self.input].into_iter().chain(&self.background).collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.scoring.results.iter().map(|(_, field)| field.name().clone()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GbdtScore: {}", self.label())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let mut inputs = inputs.into_iter();
        let mut node = self.clone();
        node.input = inputs.next().unwrap_or(node.input);
        // Each pass of the optimiser pushes the same limit through again.
        if let (LogicalPlan::Limit(pushed), LogicalPlan::Limit(old)) = (&node.input, &self.input)
            && (&pushed.fetch, &*pushed.input) == (&old.fetch, &self.input)
            && matches!(old.get_skip_type()?, SkipType::Literal(0))
        {
            node.input = self.input.clone();
        }
        match (inputs.next(), &self.background) {
            // DataFusion pushes a filter onto every input, but it is meant for the scored rows.
            (Some(LogicalPlan::Filter(pushed)), Some(old)) if *pushed.input == *old => {}
            (background, _) => node.background = background,
        }
        if node.input.schema() == self.input.schema() { Ok(node) } else { node.with_schema() }
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let mut input = self.positions(wanted.iter().filter_map(|&i| self.kept.get(i))).ok()?;
        input.extend(self.offered_positions().ok()?);
        input.sort_unstable();
        input.dedup();
        let background = self.background.iter().map(|plan| plan.schema().fields().len());
        Some([input].into_iter().chain(background.map(|all| (0..all).collect())).collect())
    }

    fn supports_limit_pushdown(&self) -> bool {
        self.keeps_row_count() && self.background.is_none()
    }
}

impl PartialOrd for ScoreNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}
