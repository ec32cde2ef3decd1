//! Giving a model its columns as training's were read, in an application that reads text files.
//!
//! The types of such a file are inferred, and a file of new rows may suggest others than the
//! training file did. So each column that a model reads is followed down the plan to its table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_gbdt::Model;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{
    Expr, JoinConstraint, LogicalPlan, Projection, TableScanBuilder, Union,
};

/// The part of an application that reads text files, and can read them in more than one way.
///
/// A `trained` field is like those of [`Model::input_fields`]. The type `Null` asks for no type.
pub trait TextReader: Send + Sync {
    /// `table`, with the columns at these positions read as training's were; `None` if it needs no
    /// change. The columns keep their names and order.
    fn reread(
        &self,
        table: &dyn TableProvider,
        trained: &HashMap<usize, FieldRef>,
    ) -> Result<Option<Arc<dyn TableProvider>>>;

    /// What to give a model for `column`, whose field is `field`, after any rereading.
    fn convert(&self, column: Expr, field: &Field, trained: &Field) -> Result<Expr>;
}

/// The columns that a training read, with the reader that can read others alike.
pub struct TrainedColumns<'a> {
    reader: &'a dyn TextReader,
    /// Training's fields, by name and by name in lower case.
    fields: HashMap<String, FieldRef>,
}

impl<'a> TrainedColumns<'a> {
    pub fn new(reader: &'a dyn TextReader, fields: &[FieldRef]) -> Self {
        let folded = fields.iter().map(|field| (field.name().to_lowercase(), Arc::clone(field)));
        let exact = fields.iter().map(|field| (field.name().clone(), Arc::clone(field)));
        Self { reader, fields: folded.chain(exact).collect() }
    }

    fn find(&self, name: &str) -> Option<&FieldRef> {
        self.fields.get(name).or_else(|| self.fields.get(&name.to_lowercase()))
    }

    /// `input`, with each column that has the name of one of training's read as that was.
    pub fn read(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        let fields = input.schema().fields().iter().enumerate();
        let trained = fields.filter_map(|(at, field)| Some((at, self.find(field.name())?.clone())));
        let input = self.reread(&input, &trained.collect())?.unwrap_or(input);
        let columns = input.schema().iter().map(|(table, field)| {
            Ok(match self.convert(field.name(), (table, field).into(), field)? {
                column @ Expr::Column(_) => column,
                converted => converted.alias_qualified(table.cloned(), field.name()),
            })
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        match columns.iter().all(|column| matches!(column, Expr::Column(_))) {
            true => Ok(input),
            false => Projection::try_new(columns, Arc::new(input)).map(LogicalPlan::Projection),
        }
    }

    /// What to give the model under `name`, for `value`, whose field is `field`.
    pub fn convert(&self, name: &str, value: Expr, field: &Field) -> Result<Expr> {
        match self.find(name) {
            Some(trained) => self.reader.convert(value, field, trained),
            None => Ok(value),
        }
    }

    /// `plan`, with the tables reread from which it takes these values, each under the name by
    /// which the model knows it; `None` if no table changes.
    pub fn reread_under(
        &self,
        plan: &LogicalPlan,
        values: &[(String, Expr)],
    ) -> Result<Option<LogicalPlan>> {
        let trained =
            values.iter().filter_map(|(name, value)| Some(sources(name, value, self.find(name)?)));
        let trained: Vec<_> = trained.flatten().collect();
        self.reread_inputs(plan, |input| positions(input, &trained))
    }

    /// `plan`, with the tables reread from which its columns at these positions come.
    fn reread(
        &self,
        plan: &LogicalPlan,
        trained: &HashMap<usize, FieldRef>,
    ) -> Result<Option<LogicalPlan>> {
        match plan {
            _ if trained.is_empty() => Ok(None),
            LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
                let Ok(table) = source_as_provider(&scan.source) else { return Ok(None) };
                let Some(table) = self.reader.reread(table.as_ref(), trained)? else {
                    return Ok(None);
                };
                let scan =
                    TableScanBuilder::new(scan.table_name.clone(), provider_as_source(table))
                        .with_filters(scan.filters.clone())
                        .with_fetch(scan.fetch);
                Ok(Some(LogicalPlan::TableScan(scan.build()?)))
            }
            // These are planned for the types that their inputs have.
            LogicalPlan::Extension(_) | LogicalPlan::RecursiveQuery(_) => Ok(None),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                self.reread_inputs(plan, |_| trained.clone())
            }
            LogicalPlan::Projection(node) => {
                let columns = trained.iter().flat_map(|(&at, field)| {
                    sources(node.schema.field(at).name(), &node.expr[at], field)
                });
                let columns: Vec<_> = columns.collect();
                self.reread_inputs(plan, |input| positions(input, &columns))
            }
            _ => {
                let column = |at: usize| Column::from(plan.schema().qualified_field(at));
                let mut columns =
                    Vec::from_iter(trained.iter().map(|(&at, f)| (column(at), f.clone())));
                // The two sides of a key are one column, so they must be read alike.
                if let LogicalPlan::Join(join) = plan
                    && join.join_constraint == JoinConstraint::Using
                {
                    let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
                    for key in keys.filter_map(Expr::try_as_col) {
                        let twin = columns.iter().find(|(column, _)| column.name == key.name);
                        columns.extend(twin.map(|(_, field)| (key.clone(), field.clone())));
                    }
                }
                self.reread_inputs(plan, |input| positions(input, &columns))
            }
        }
    }

    fn reread_inputs(
        &self,
        plan: &LogicalPlan,
        trained_in: impl Fn(&DFSchema) -> HashMap<usize, FieldRef>,
    ) -> Result<Option<LogicalPlan>> {
        let plan = plan.clone().map_children(|input| {
            let reread = self.reread(&input, &trained_in(input.schema()))?;
            Ok(reread.map_or(Transformed::no(input), Transformed::yes))
        })?;
        plan.transformed.then(|| with_new_types(plan.data)).transpose()
    }
}

/// The columns that scoring reads: a model's features and its offset, but not its labels.
pub fn scored_fields(model: &Model) -> Vec<FieldRef> {
    let read: HashSet<_> = model.input_names().into_iter().chain(model.offset_column()).collect();
    all_fields(model).into_iter().filter(|field| read.contains(field.name().as_str())).collect()
}

/// The columns that a model's training read.
pub fn all_fields(model: &Model) -> Vec<FieldRef> {
    model.input_fields().into_iter().map(Arc::new).collect()
}

/// `plan`, with its schema brought up to date after the types of its inputs have changed.
pub fn with_new_types(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Union(union) => {
            Union::try_new_with_loose_types(union.inputs).map(LogicalPlan::Union)
        }
        other => other.recompute_schema(),
    }
}

/// The columns to read as `trained` was, for a `value` called `name`.
///
/// In `price * 1.1 AS price`, the column keeps its type, which the expression may depend on, and
/// takes only training's format.
fn sources(name: &str, value: &Expr, trained: &FieldRef) -> Vec<(Column, FieldRef)> {
    let choices = match value.clone().unalias() {
        // The key of a full join.
        Expr::ScalarFunction(call) if call.name() == "coalesce" => call.args,
        other => vec![other],
    };
    let typed = choices.iter().map(|it| Some((it.try_as_col()?.clone(), Arc::clone(trained))));
    if let Some(typed) = typed.collect() {
        return typed;
    }
    let untyped = Arc::new(Field::clone(trained).with_data_type(DataType::Null));
    let namesakes = value.column_refs().into_iter().filter(|column| column.name == name);
    namesakes.map(|column| (column.clone(), Arc::clone(&untyped))).collect()
}

/// Those of `columns` that `schema` has, by their positions in it.
fn positions(schema: &DFSchema, columns: &[(Column, FieldRef)]) -> HashMap<usize, FieldRef> {
    // A search for each would be quadratic in a wide table's columns.
    let all: HashMap<_, _> = schema.columns().into_iter().zip(0..).collect();
    let found =
        columns.iter().filter_map(|(column, field)| Some((*all.get(column)?, Arc::clone(field))));
    found.collect()
}
