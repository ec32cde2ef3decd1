//! The arguments of one call of a table function.

use std::str::FromStr;

use arrow_gbdt::Model;
use arrow_gbdt::internal::expression_columns;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor,
};

use super::expressions::{self, Expressions};
use super::lookup::plan_table;
use super::value::{AsText, FromValue, Value};
use crate::as_trained::{TrainedColumns, scored_fields};
use crate::catalog::{Catalog, ModelName, ModelRef};
use crate::error::suggestion;
use crate::plan::random_splits::are_separate_samples;
use crate::plan::run_once::share_unrepeatable;
use crate::plan::task::{Task, TaskNode};
use crate::plan::using_keys::without_repeated_keys;
use crate::settings::Settings;

/// One call of a table function, while it is being planned.
///
/// The function asks for each argument that it knows, under its name and any aliases, and then
/// calls [`Call::finish`], which refuses what is left.
pub struct Call<'a> {
    pub catalog: Catalog,
    pub function: &'static str,
    context: &'a mut dyn RelationPlannerContext,
    unread: Vec<(String, Argument)>,
    /// The names of each argument that has been asked for.
    pub known: Vec<Vec<&'static str>>,
}

/// An argument that has not been read yet.
#[derive(Clone)]
enum Argument {
    Written(Box<ast::Expr>),
    /// A value that was picked from a grid.
    Picked(Value),
}

impl std::fmt::Display for Argument {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Written(expr) => expr.fmt(f),
            Self::Picked(value) => value.to_json().fmt(f),
        }
    }
}

impl<'a> Call<'a> {
    /// Collects the arguments of a call. `positional` names the leading ones, which may be given
    /// without their names.
    pub fn new(
        function: &'static str,
        positional: &[&'static str],
        arguments: Vec<FunctionArg>,
        context: &'a mut dyn RelationPlannerContext,
    ) -> Result<Self> {
        let mut unread = Vec::new();
        for (position, argument) in arguments.into_iter().enumerate() {
            let (name, value) = match (argument, positional.get(position)) {
                (FunctionArg::Named { name, arg, .. }, _)
                | (FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, .. }, _) => {
                    (name.value.to_lowercase(), arg)
                }
                (FunctionArg::Unnamed(arg), Some(name)) => (name.to_string(), arg),
                (argument, _) => {
                    let position = position + 1;
                    return plan_err!(
                        "{function}: argument {position}, {argument}, needs a name: \
                         write name => value"
                    );
                }
            };
            let FunctionArgExpr::Expr(value) = value else {
                return plan_err!("{function}: {name} cannot be {value}");
            };
            unread.push((name, Argument::Written(Box::new(value))));
        }
        let catalog = Settings::of(context.context_provider().options())?.catalog.clone();
        Ok(Self { catalog, function, context, unread, known: Vec::new() })
    }

    /// A planning error that begins with the function's name.
    pub fn error(&self, message: impl std::fmt::Display) -> DataFusionError {
        DataFusionError::Plan(format!("{}: {message}", self.function))
    }

    /// Whether the argument `name` is given, and has not been read.
    pub fn has(&self, name: &str) -> bool {
        self.unread.iter().any(|(given, _)| given == name)
    }

    /// Reads the constant argument that has one of `names`, if it is given.
    pub fn optional<T: FromValue>(&mut self, names: &[&'static str]) -> Result<Option<T>> {
        let Some((name, written, value)) = self.constant(names)? else { return Ok(None) };
        T::from_value(&value)
            .map(Some)
            .ok_or_else(|| self.mistyped(&name, &T::expected(), &written))
    }

    /// Evaluates the argument that has one of `names`, if it is given. The result is the name that
    /// was used, the argument as it was written, and its value.
    pub fn constant(&mut self, names: &[&'static str]) -> Result<Option<(String, String, Value)>> {
        let Some((name, argument)) = self.take(names)? else { return Ok(None) };
        let value = match &argument {
            Argument::Written(expr) => Value::evaluate(expr, self.context),
            Argument::Picked(value) => Ok(value.clone()),
        };
        let value = value.map_err(|why| match why {
            DataFusionError::Plan(why) => self.error(format!("{name}: {why}")),
            why => why.context(format!("{}: {name} must be a constant", self.function)),
        })?;
        Ok(Some((name, argument.to_string(), value)))
    }

    /// The error for the argument `name`, which was `written` so and is not of the `expected` type.
    pub fn mistyped(&self, name: &str, expected: &str, written: &str) -> DataFusionError {
        self.error(format!("{name} must be {expected}, not {written}"))
    }

    /// Reads a constant argument into `target`, which stays as it is if the argument is not given.
    pub fn read<T: FromValue>(&mut self, names: &[&'static str], target: &mut T) -> Result<()> {
        if let Some(value) = self.optional(names)? {
            *target = value;
        }
        Ok(())
    }

    pub fn required<T: FromValue>(&mut self, name: &'static str) -> Result<T> {
        self.optional(&[name])?.ok_or_else(|| self.missing(name))
    }

    /// Reads an argument that the engine parses from text.
    pub fn parsed<T>(&mut self, names: &[&'static str]) -> Result<Option<T>>
    where
        T: FromStr<Err = arrow_gbdt::Error>,
    {
        let parsed = self.optional(names)?.map(|AsText(text)| text.parse());
        parsed.transpose().map_err(|why| self.error(why))
    }

    /// Calls `read` on the arguments that are left, once with each of a grid's `picks` added to them.
    pub fn with_each<T>(
        &mut self,
        picks: Vec<Vec<(String, Value)>>,
        read: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut names = picks.iter().flatten().map(|(name, _)| name.as_str());
        if let Some(name) = names.find(|name| self.known.iter().any(|known| known.contains(name))) {
            return Err(
                self.error(format!("the grid cannot vary {name}, only training's parameters"))
            );
        }
        let (shared, known) = (std::mem::take(&mut self.unread), self.known.len());
        let read_with = |pick: Vec<(String, Value)>| {
            let pick = pick.into_iter().map(|(name, value)| (name, Argument::Picked(value)));
            self.unread = shared.iter().cloned().chain(pick).collect();
            self.known.truncate(known);
            read(self)
        };
        picks.into_iter().map(read_with).collect()
    }

    /// Reads the argument `model` as a name, which need not exist.
    pub fn model_name(&mut self) -> Result<ModelName> {
        ModelName::parse(&self.required::<String>("model")?)
    }

    /// Reads the argument `model`, and finds it in the catalog.
    pub fn model(&mut self) -> Result<ModelRef> {
        let name = self.model_name()?;
        self.catalog.get(&name)
    }

    /// Refuses the arguments that are left, and plans `task`.
    pub fn task(
        &self,
        task: impl Task,
        model: Option<ModelRef>,
        inputs: Vec<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        self.finish()?;
        TaskNode::plan(self.function, task, model, self.drawn_once(inputs)?)
    }

    /// The `inputs` of the call, sharing each draw that they have in common. It refuses an input and
    /// validation rows that overlap by chance.
    pub fn drawn_once(&self, inputs: Vec<LogicalPlan>) -> Result<Vec<LogicalPlan>> {
        let inputs = share_unrepeatable(inputs)?;
        if let [input, validation] = &inputs[..]
            && are_separate_samples(input, validation)?
        {
            return Err(self.error(
                "the input and validation are separate random samples of the same rows, so they \
                 overlap; say validation => 0.2, or draw once in a CTE and select both from it",
            ));
        }
        Ok(inputs)
    }

    /// Reads a boolean argument, which is false unless it is given.
    pub fn flag(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.optional(&[name])?.unwrap_or(false))
    }

    /// Plans the required relation `input`.
    pub fn input(&mut self) -> Result<LogicalPlan> {
        self.relation("input")?.ok_or_else(|| self.missing("input"))
    }

    /// Plans the argument `name` as a relation: a table, view, CTE, file or subquery.
    pub fn relation(&mut self, name: &'static str) -> Result<Option<LogicalPlan>> {
        self.plan_relation(name)?.map(without_repeated_keys).transpose()
    }

    /// `input`, with its text files read as the columns of a training were, which are `trained`.
    ///
    /// That can make copies of one query differ, so [`Call::drawn_once`] must see them first.
    pub fn as_trained(&self, input: LogicalPlan, trained: &[FieldRef]) -> Result<LogicalPlan> {
        match &Settings::of(self.context.context_provider().options())?.registration.text_reader {
            Some(reader) => {
                let input = self.drawn_once(vec![input])?.remove(0);
                TrainedColumns::new(reader.as_ref(), trained).read(input)
            }
            None => Ok(input),
        }
    }

    /// `input`, with a column for each argument that is an expression of its columns. Such an argument
    /// then reads as that column's name.
    pub fn compute_arguments(
        &mut self,
        mut input: LogicalPlan,
    ) -> Result<(LogicalPlan, Expressions)> {
        let mut computed = Expressions::default();
        for (name, argument) in &mut self.unread {
            if let Argument::Written(expr) = argument
                && expressions::ARGUMENTS.contains(&name.as_str())
            {
                let with_it = computed.compute((name, expr), input, self.context);
                input = with_it.map_err(|why| match why {
                    DataFusionError::Plan(why) => {
                        DataFusionError::Plan(format!("{}: {name}: {why}", self.function))
                    }
                    why => why.context(format!("{}: {name}", self.function)),
                })?;
            }
        }
        Ok((input, computed))
    }

    /// `input`, with the `columns` that a training computed from expressions.
    pub fn recompute<'b>(
        &mut self,
        input: LogicalPlan,
        columns: impl IntoIterator<Item = &'b String>,
    ) -> Result<LogicalPlan> {
        expressions::recompute(input, columns, self.context)
    }

    /// `input` as `model` scores it: read as its training was, and with its offset if that was an expression.
    pub fn as_scored(&mut self, input: LogicalPlan, model: &Model) -> Result<LogicalPlan> {
        let input = self.as_trained(input, &scored_fields(model))?;
        let is_offset = |name: &&String| model.offset_column() == Some(name);
        self.recompute(input, expression_columns(model).iter().filter(is_offset))
    }

    fn plan_relation(&mut self, name: &'static str) -> Result<Option<LogicalPlan>> {
        let Some((_, Argument::Written(mut expr))) = self.take(&[name])? else { return Ok(None) };
        while let ast::Expr::Nested(inner) = *expr {
            expr = inner;
        }
        let table = match *expr {
            ast::Expr::Subquery(subquery) => {
                let factor =
                    TableFactor::Derived { lateral: false, subquery, alias: None, sample: None };
                return self.context.plan(factor).map(Some);
            }
            ast::Expr::Identifier(table) => vec![table].into(),
            ast::Expr::CompoundIdentifier(parts) => parts.into(),
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::SingleQuotedString(text),
                ..
            }) => return self.table_in_string(text).map(Some),
            other => {
                return Err(self.error(format!(
                    "{name} must be the name of a table or file, or a subquery in parentheses, \
                     not {other}"
                )));
            }
        };
        plan_table(table, self.context).map(Some)
    }

    /// Whether the argument `name` is given, and is written as only a relation can be.
    pub fn is_relation(&self, name: &str) -> bool {
        self.unread.iter().any(|(given, argument)| {
            given == name && matches!(argument, Argument::Written(expr) if names_relation(expr))
        })
    }

    /// Refuses any argument that has not been read.
    pub fn finish(&self) -> Result<()> {
        let Some((name, _)) = self.unread.first() else { return Ok(()) };
        let hint = suggestion(name, self.known.iter().flatten().copied());
        Err(self.error(format!("unknown argument '{name}'{hint}")))
    }

    /// Plans the relation that a string names. The string is a table's exact name or a file's path;
    /// failing that, a name as SQL writes it, such as `'sales.orders'`.
    fn table_in_string(&mut self, text: String) -> Result<LogicalPlan> {
        let exact = vec![Ident::with_quote('\'', &text)].into();
        plan_table(exact, self.context).or_else(|error| {
            let parsed = parse_name(&text).and_then(|name| plan_table(name, self.context).ok());
            parsed.ok_or(error)
        })
    }

    fn take(&mut self, names: &[&'static str]) -> Result<Option<(String, Argument)>> {
        self.known.push(names.to_vec());
        let mut given: Vec<_> =
            self.unread.extract_if(.., |(name, _)| names.contains(&name.as_str())).collect();
        match &given[..] {
            [(first, _), (second, _), ..] if first == second => {
                Err(self.error(format!("{first} is given twice")))
            }
            [(first, _), (second, _), ..] => {
                Err(self.error(format!("{first} and {second} mean the same: give only one")))
            }
            _ => Ok(given.pop()),
        }
    }

    fn missing(&self, name: &str) -> DataFusionError {
        self.error(format!("the argument {name} is required"))
    }
}

fn names_relation(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Nested(inner) => names_relation(inner),
        ast::Expr::Value(literal) => matches!(literal.value, ast::Value::SingleQuotedString(_)),
        ast::Expr::Subquery(_) | ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => {
            true
        }
        _ => false,
    }
}

fn parse_name(text: &str) -> Option<ObjectName> {
    let parsed = DFParserBuilder::new(text).build().ok()?.parse_into_expr().ok()?;
    match parsed.expr {
        ast::Expr::Identifier(table) => Some(vec![table].into()),
        ast::Expr::CompoundIdentifier(parts) => Some(parts.into()),
        _ => None,
    }
}
