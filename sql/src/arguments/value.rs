//! The constant value of an argument, and its conversion to the type that a function wants.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

/// The value of a constant argument.
#[derive(Clone, Debug)]
pub enum Value {
    Scalar(ScalarValue),
    List(Vec<Value>),
    Struct(Vec<(String, Value)>),
}

impl Value {
    /// Evaluates a constant expression. A bare name stands for its text.
    ///
    /// Lists and structs are read from the syntax: their items need not share a type, and
    /// DataFusion may be built without its array functions.
    pub fn evaluate(expr: &ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<Self> {
        match expr {
            ast::Expr::Identifier(name) => Ok(Self::Scalar(name.value.as_str().into())),
            ast::Expr::Nested(inner) => Self::evaluate(inner, context),
            ast::Expr::Array(ast::Array { elem: items, .. }) | ast::Expr::Tuple(items) => {
                Self::evaluate_all(items, context).map(Self::List)
            }
            ast::Expr::Dictionary(fields) => fields
                .iter()
                .map(|field| Ok((field.key.value.clone(), Self::evaluate(&field.value, context)?)))
                .collect::<Result<_>>()
                .map(Self::Struct),
            _ => {
                if let Some(items) = arguments_of("make_array", expr) {
                    Self::evaluate_all(items, context).map(Self::List)
                } else if let Some(items) = arguments_of("named_struct", expr) {
                    Self::from_pairs(&Self::evaluate_all(items, context)?)
                } else {
                    constant(expr, context).map(Self::Scalar)
                }
            }
        }
    }

    fn evaluate_all<'a>(
        items: impl IntoIterator<Item = &'a ast::Expr>,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<Vec<Self>> {
        items.into_iter().map(|item| Self::evaluate(item, context)).collect()
    }

    fn from_pairs(items: &[Self]) -> Result<Self> {
        let fields =
            items.chunks(2).map(|pair| match (String::from_value(&pair[0]), pair.get(1)) {
                (Some(name), Some(value)) => Ok((name, value.clone())),
                _ => plan_err!("named_struct takes pairs of a name and a value"),
            });
        fields.collect::<Result<_>>().map(Self::Struct)
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Struct(fields) => Self::object(fields),
            Self::Scalar(scalar) if scalar.is_null() => serde_json::Value::Null,
            Self::Scalar(scalar) => {
                // Numbers and booleans are spelled as JSON spells them.
                let text = scalar.to_string();
                let plain = text.parse().ok().filter(|_| scalar.try_as_str().is_none());
                plain.unwrap_or(text.into())
            }
        }
    }

    /// A struct's fields as a JSON object, with the names in order.
    pub fn object(fields: &[(String, Self)]) -> serde_json::Value {
        let fields = fields.iter().map(|(name, value)| (name, value.to_json()));
        serde_json::json!(BTreeMap::from_iter(fields))
    }

    fn scalar(&self) -> Option<&ScalarValue> {
        match self {
            Self::Scalar(scalar) if !scalar.is_null() => Some(scalar),
            _ => None,
        }
    }
}

/// The arguments of `expr`, if it is a plain call of the function `name`.
pub(super) fn arguments_of<'a>(name: &str, expr: &'a ast::Expr) -> Option<Vec<&'a ast::Expr>> {
    let ast::Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    call.name.to_string().eq_ignore_ascii_case(name).then_some(())?;
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

fn constant(expr: &ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<ScalarValue> {
    let no_columns = DFSchema::empty();
    let planned = context.sql_to_expr(expr.clone(), &no_columns)?;
    if let Expr::Literal(value, _) = planned {
        return Ok(value);
    }
    let options = Arc::new(context.context_provider().options().clone());
    let simplifier =
        ExprSimplifier::new(SimplifyContext::builder().with_config_options(options).build());
    match simplifier.simplify(simplifier.coerce(planned, &no_columns)?)? {
        Expr::Literal(value, _) => Ok(value),
        _ => plan_err!("{expr} is not a constant"),
    }
}

/// A type that an argument can have.
pub trait FromValue: Sized {
    /// A description of the type, which completes "the argument must be".
    fn expected() -> String;
    fn from_value(value: &Value) -> Option<Self>;
}

impl FromValue for Value {
    fn expected() -> String {
        "a constant".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}

impl FromValue for ScalarValue {
    fn expected() -> String {
        "a single value".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.scalar().cloned()
    }
}

impl FromValue for String {
    fn expected() -> String {
        "a string".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        value.scalar()?.try_as_str()?.map(str::to_owned)
    }
}

impl FromValue for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value.scalar()? {
            ScalarValue::Boolean(flag) => *flag,
            _ => None,
        }
    }
}

impl FromValue for f64 {
    fn expected() -> String {
        "a number".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let number = value.scalar().filter(|scalar| scalar.data_type().is_numeric())?;
        number.cast_to(&DataType::Float64).ok()?.try_into().ok()
    }
}

impl FromValue for u64 {
    fn expected() -> String {
        "a whole number, 0 or more".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        f64::from_value(value).filter(|number| number.fract() == 0.0)?;
        value.scalar()?.cast_to(&DataType::UInt64).ok()?.try_into().ok()
    }
}

impl FromValue for i64 {
    fn expected() -> String {
        "a whole number".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        f64::from_value(value).filter(|number| number.fract() == 0.0)?;
        value.scalar()?.cast_to(&DataType::Int64).ok()?.try_into().ok()
    }
}

impl FromValue for usize {
    fn expected() -> String {
        u64::expected()
    }

    fn from_value(value: &Value) -> Option<Self> {
        u64::from_value(value)?.try_into().ok()
    }
}

/// An argument that may be any single value, and is read as text.
pub struct AsText(pub String);

impl FromValue for AsText {
    fn expected() -> String {
        ScalarValue::expected()
    }

    fn from_value(value: &Value) -> Option<Self> {
        String::from_value(&Value::Scalar(value.scalar()?.cast_to(&DataType::Utf8).ok()?)).map(Self)
    }
}

/// A list argument, for which a lone item stands for a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn expected() -> String {
        format!("a list in which each item is {}", T::expected())
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            item => Some(vec![T::from_value(item)?]),
        }
    }
}

/// The fields of a struct, in order.
pub struct ByName<T>(pub Vec<(String, T)>);

impl<T: FromValue> FromValue for ByName<T> {
    fn expected() -> String {
        format!("a struct, {{column: value, ...}}, in which each value is {}", T::expected())
    }

    fn from_value(value: &Value) -> Option<Self> {
        let Value::Struct(fields) = value else { return None };
        let fields = fields.iter().map(|(name, value)| Some((name.clone(), T::from_value(value)?)));
        fields.collect::<Option<_>>().map(Self)
    }
}
