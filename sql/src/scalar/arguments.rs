//! Naming the arguments of a scalar call.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::ScalarCall;
use crate::as_trained::{TextReader, TrainedColumns, scored_fields};
use crate::expr::string_literal;
use crate::scoring::{Scoring, named_columns};

/// The arguments of a scalar call, each with the name under which the model sees it.
pub type Arguments = Vec<(String, Expr)>;

impl ScalarCall<'_> {
    /// The arguments that the model reads, by name. The call is in `plan`, and sees `schema`.
    pub fn bind(
        &self,
        scoring: &Scoring,
        plan: &LogicalPlan,
        schema: &DFSchema,
        reader: Option<&dyn TextReader>,
    ) -> Result<Arguments> {
        let trained =
            reader.map(|it| TrainedColumns::new(it, &scored_fields(scoring.model.model())));
        let select = |mut arguments: Arguments| {
            if let Some(trained) = &trained {
                for (name, value) in &mut arguments {
                    *value = trained.convert(name, value.clone(), &value.to_field(schema)?.1)?;
                }
            }
            let fields = arguments.iter().map(|(_, expr)| Ok(expr.to_field(schema)?.1));
            let fields = fields.collect::<Result<Vec<Arc<_>>>>()?;
            let names = arguments.iter().map(|(name, _)| name.as_str());
            let read = scoring.columns_read(named_columns(names.zip(&fields)))?;
            Ok(read.into_iter().map(|i| arguments[i].clone()).collect())
        };
        match &self.args[1..] {
            [only] if let DataType::Struct(fields) = only.get_type(schema)? => {
                let fields = written_fields(only).unwrap_or_else(|| {
                    let names = fields.iter().map(|field| field.name());
                    names
                        .map(|name| (name.clone(), get_field(only.clone(), name.as_str())))
                        .collect()
                });
                // A model that was trained on a struct column knows it by the column's name.
                let whole = name_of(only).and_then(|name| select(vec![(name, only.clone())]).ok());
                whole.filter(|read: &Arguments| !read.is_empty()).map_or_else(|| select(fields), Ok)
            }
            args => select(self.by_name(args, schema)?).map_err(|error| match (plan, error) {
                (LogicalPlan::Sort(_), DataFusionError::Plan(why)) => plan_datafusion_err!(
                    "{why} (in ORDER BY, * means the selected columns: select the score, and order by that)"
                ),
                (_, error) => error,
            }),
        }
    }

    /// All the arguments that are written in the call, by name.
    pub fn written(&self, schema: &DFSchema) -> Result<Arguments> {
        match &self.args[1..] {
            [only] if let Some(fields) = written_fields(only) => Ok(fields),
            args => self.by_name(args, schema),
        }
    }

    fn by_name(&self, args: &[Expr], schema: &DFSchema) -> Result<Arguments> {
        let mut named = Vec::new();
        for arg in args {
            #[expect(deprecated, reason = "DataFusion still plans a * among arguments as this")]
            if let Expr::Wildcard { qualifier, .. } = arg {
                let columns = schema.columns().into_iter().filter(|column| {
                    let owner = column.relation.as_ref();
                    let is_meant = |table| owner.is_some_and(|owner| owner.resolved_eq(table));
                    qualifier.as_ref().is_none_or(is_meant)
                });
                named.extend(columns.map(|column| (column.name.clone(), column.into())));
            } else if let Some(name) = name_of(arg) {
                named.push((name, arg.clone()));
            } else {
                return plan_err!(
                    "{}: features are found by name, and {} has none; \
                     pass one struct, such as {{distance: miles * 1.6, carrier: code}}",
                    self.function.kind.name(),
                    arg.human_display()
                );
            }
        }
        let mut seen = HashSet::new();
        named.retain(|argument| seen.insert(argument.clone()));
        Ok(named)
    }
}

fn name_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => Some(column.name.clone()),
        Expr::Alias(alias) => Some(alias.name.clone()),
        _ => None,
    }
}

/// The fields of `{a: x, b: y}`, so that the struct need not be built.
fn written_fields(expr: &Expr) -> Option<Arguments> {
    let Expr::ScalarFunction(call) = expr else { return None };
    (call.name() == "named_struct").then_some(())?;
    let pairs = call.args.chunks_exact(2);
    pairs.map(|pair| Some((string_literal(&pair[0])?.to_owned(), pair[1].clone()))).collect()
}
