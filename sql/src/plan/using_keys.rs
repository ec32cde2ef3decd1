//! The keys of `JOIN ... USING` and `NATURAL JOIN`.
//!
//! SQL merges the two sides' columns into one key: the left side's, the right side's in a `RIGHT`
//! join, and the first that is not NULL in a `FULL` join. `*` and the key's bare name mean that
//! key. DataFusion keeps both columns instead. Its `*` takes the one whose table comes first in the
//! alphabet, and a bare name takes the left one.

use std::ptr;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, JoinConstraint, JoinType, Result};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{DdlStatement, Distinct, Expr, ExprSchemable, Join, LogicalPlan};

use crate::expr::project;

/// The columns that one or more joins have merged into a key.
pub struct UsingKey {
    /// The column of each table, from left to right.
    pub columns: Vec<Column>,
    /// The columns whose first value that is not NULL is the key's.
    sources: Vec<Column>,
    /// The columns that equal the key in every row.
    equal: Vec<Column>,
}

impl UsingKey {
    /// The keys among the columns of `plan`.
    pub fn all_in(plan: &LogicalPlan) -> Vec<Self> {
        use LogicalPlan::{Filter, Limit, Sort, Window};
        match plan {
            LogicalPlan::Join(join) => Self::of_join(join),
            Filter(_) | Window(_) | Sort(_) | Limit(_) => Self::all_in(plan.inputs()[0]),
            _ => Vec::new(),
        }
    }

    fn of_join(join: &Join) -> Vec<Self> {
        let mut keys: Vec<_> =
            [&join.left, &join.right].iter().flat_map(|side| Self::all_in(side)).collect();
        let pairs = join.on.iter().filter(|_| join.join_constraint == JoinConstraint::Using);
        for (left, right) in
            pairs.filter_map(|(l, r)| l.get_as_join_column().zip(r.get_as_join_column()))
        {
            // A semi or anti join has the columns of one side only.
            if join.schema.has_column(left) && join.schema.has_column(right) {
                let (left, right) = (Self::take(&mut keys, left), Self::take(&mut keys, right));
                keys.push(left.merge(right, join.join_type));
            }
        }
        keys.retain(|key| join.schema.has_column(&key.columns[0]));
        keys
    }

    /// Removes the key that has `column` from `keys`, or makes a key of that column alone.
    fn take(keys: &mut Vec<Self>, column: &Column) -> Self {
        let alone = || vec![column.clone()];
        match keys.iter().position(|key| key.columns.contains(column)) {
            Some(position) => keys.remove(position),
            None => Self { columns: alone(), sources: alone(), equal: alone() },
        }
    }

    fn merge(self, right: Self, join_type: JoinType) -> Self {
        let (sources, equal) = match join_type {
            JoinType::Left => (self.sources, self.equal),
            JoinType::Right => (right.sources, right.equal),
            JoinType::Full => ([self.sources, right.sources].concat(), Vec::new()),
            _ => (self.sources, [self.equal, right.equal].concat()),
        };
        Self { columns: [self.columns, right.columns].concat(), sources, equal }
    }

    /// Whether `column` is one of the key's, and came from `*` or a bare name, not `t.*` or `t.name`.
    ///
    /// DataFusion has expanded all four before any hook sees the query, but they leave traces. Only
    /// `t.name` has a span in the statement's text. Only `t.*` has its own copy of the table's name,
    /// and not the one in `schema`.
    pub fn is_meant_by(&self, column: &Column, schema: &DFSchema) -> bool {
        let owner =
            || schema.qualified_field_from_column(column).ok()?.0.zip(column.relation.as_ref());
        self.columns.contains(column)
            && column.spans().first().is_none()
            && owner().is_some_and(|(own, written)| ptr::eq(own.table(), written.table()))
    }

    /// Whether `column` is the one that DataFusion gives the key's bare name, and is not the key.
    pub fn is_misnamed(&self, column: &Column) -> bool {
        self.columns[0] == *column && !self.equal.contains(column)
    }

    /// The key's value, to stand where DataFusion has put `column`. It keeps that column's type,
    /// which the rest of the statement was planned with, unless that cannot hold it.
    pub fn value(&self, column: &Column, schema: &DFSchema) -> Result<Expr> {
        if self.equal.contains(column) {
            return Ok(column.clone().into());
        }
        let planned = schema.data_type(column)?;
        let mut common = planned.clone();
        for source in &self.sources {
            common = comparison_coercion(&common, schema.data_type(source)?).unwrap_or(common);
        }
        let data_type =
            if DFSchema::datatype_is_logically_equal(&common, planned) { planned } else { &common };
        let sources =
            self.sources.iter().map(|source| Expr::from(source.clone()).cast_to(data_type, schema));
        let mut sources = sources.collect::<Result<Vec<_>>>()?;
        Ok(if sources.len() == 1 { sources.remove(0) } else { coalesce(sources) })
    }
}

/// `plan` with each key of a join once. Where three tables share a key, DataFusion's `*` can give it
/// twice. Outside the compatibility promise.
pub fn without_repeated_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    use DdlStatement::{CreateMemoryTable, CreateView};
    if let LogicalPlan::Copy(_) | LogicalPlan::Ddl(CreateMemoryTable(_) | CreateView(_)) = plan {
        return Ok(plan
            .map_children(|query| without_repeated_keys(query).map(Transformed::yes))?
            .data);
    }
    let repeats = repeats(&plan);
    if !repeats.contains(&true) {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().zip(repeats);
    project(plan, columns.filter(|(_, is_repeat)| !is_repeat).map(|(column, _)| column.into()))
}

/// For each column of `plan`, whether it is a further copy of a key.
fn repeats(plan: &LogicalPlan) -> Vec<bool> {
    use LogicalPlan::{Filter, Join, Limit, Sort, SubqueryAlias};
    let count = plan.schema().fields().len();
    let LogicalPlan::Projection(projection) = plan else {
        let passes_columns_on = matches!(
            plan,
            Filter(_)
                | Sort(_)
                | Limit(_)
                | SubqueryAlias(_)
                | Join(_)
                | LogicalPlan::Distinct(Distinct::All(_))
        );
        let inputs = plan.inputs().into_iter().filter(|_| passes_columns_on);
        let below: Vec<_> = inputs.flat_map(repeats).collect();
        return if below.len() == count { below } else { vec![false; count] };
    };
    let (schema, below) = (projection.input.schema(), repeats(&projection.input));
    let keys = UsingKey::all_in(&projection.input);
    let (mut seen, any_below) = (vec![false; keys.len()], below.contains(&true));
    let is_repeat = |expr: &Expr| {
        let (column, is_renamed) = match expr {
            Expr::Column(column) => (column, false),
            // A table's alias renames the second column called `k` to `k:1`.
            Expr::Alias(alias)
                if let Expr::Column(column) = &*alias.expr
                    && alias.name.starts_with(&format!("{}:", column.name)) =>
            {
                (column, true)
            }
            _ => return false,
        };
        match keys.iter().position(|key| key.is_meant_by(column, schema)) {
            Some(key) => {
                std::mem::replace(&mut seen[key], true)
                    && (is_renamed || keys[key].columns.len() > 2)
            }
            None => any_below && schema.maybe_index_of_column(column).is_some_and(|at| below[at]),
        }
    };
    projection.expr.iter().map(is_repeat).collect()
}
