//! The value of a parameter that is set by name, and its conversion to and from each field's type.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value as Json, json};

use super::effort::Effort;
use super::tree::{GradientBits, GrowPolicy, SamplingMethod};
use crate::error::{Error, Result};
use crate::metric::Metric;
use crate::objective::ranking::PairMethod;
use crate::objective::{AftDistribution, Objective};

/// A value for [`Params::set`](super::Params::set). Numbers, booleans, text and vectors of them
/// convert into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ParamValue {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i128),
    /// Any number.
    Float(f64),
    /// The name of a column, or of a choice such as an objective.
    Text(String),
    /// Several values. Where a list is wanted, a lone value stands for a list of one.
    List(Vec<ParamValue>),
    /// Values under names, such as the directions of `monotone_constraints`.
    Struct(Vec<(String, ParamValue)>),
}

macro_rules! convert_from {
    ($($variant:ident: $($type:ty),+;)+) => {$($(
        impl From<$type> for ParamValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}
convert_from!(Bool: bool; Integer: i32, i64, u64; Float: f64; Text: &str, String;);

impl<T: Into<ParamValue>> From<Vec<T>> for ParamValue {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl fmt::Display for ParamValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Text(text) => write!(f, "'{text}'"),
            Self::List(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{name}: {value}"));
                write!(f, "{{{}}}", Vec::from_iter(fields).join(", "))
            }
        }
    }
}

impl ParamValue {
    /// The value as a number, if it is one.
    pub(super) fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The value as text without quotes, unless it is a list or a struct.
    pub(super) fn spelled(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::List(_) | Self::Struct(_) => None,
            _ => Some(self.to_string()),
        }
    }

    /// The value as a model records it. A struct's names are in order.
    pub(super) fn to_json(&self) -> Json {
        match self {
            Self::Bool(flag) => json!(flag),
            Self::Integer(number) => json!(number),
            Self::Float(number) => json!(number),
            Self::Text(text) => json!(text),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Struct(fields) => {
                json!(BTreeMap::from_iter(fields.iter().map(|(name, it)| (name, it.to_json()))))
            }
        }
    }

    /// The value that a model's record holds, unless that has a null in it.
    pub(super) fn from_json(json: &Json) -> Option<Self> {
        let field = |(name, json): (&String, _)| Some((name.clone(), Self::from_json(json)?));
        match json {
            Json::Null => None,
            Json::Bool(flag) => Some(Self::Bool(*flag)),
            Json::Number(number) => {
                number.as_i128().map(Self::Integer).or(number.as_f64().map(Self::Float))
            }
            Json::String(text) => Some(Self::Text(text.clone())),
            Json::Array(items) => {
                items.iter().map(Self::from_json).collect::<Option<_>>().map(Self::List)
            }
            Json::Object(fields) => {
                fields.iter().map(field).collect::<Option<_>>().map(Self::Struct)
            }
        }
    }
}

/// A type that a parameter can have.
pub(super) trait ParamType: Sized {
    /// The words for the type, which complete "the parameter must be".
    fn expected() -> String;

    /// Converts `value`. The result is `None` if the value is of another type, and an error if it is
    /// of this type and means nothing, such as the name of no objective.
    fn from_value(value: &ParamValue) -> Option<Result<Self>>;

    /// Converts a field. The result is `None` if the field is unset or empty.
    fn to_value(&self) -> Option<ParamValue>;
}

impl ParamType for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        if let ParamValue::Bool(flag) = *value { Some(Ok(flag)) } else { None }
    }

    fn to_value(&self) -> Option<ParamValue> {
        Some((*self).into())
    }
}

impl ParamType for f64 {
    fn expected() -> String {
        "a number".into()
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        value.number().map(Ok)
    }

    fn to_value(&self) -> Option<ParamValue> {
        Some((*self).into())
    }
}

impl ParamType for String {
    fn expected() -> String {
        "a string".into()
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        if let ParamValue::Text(text) = value { Some(Ok(text.clone())) } else { None }
    }

    fn to_value(&self) -> Option<ParamValue> {
        Some(self.clone().into())
    }
}

macro_rules! whole_numbers {
    ($($type:ty),+) => {$(
        impl ParamType for $type {
            fn expected() -> String {
                "a whole number, 0 or more".into()
            }

            fn from_value(value: &ParamValue) -> Option<Result<Self>> {
                let whole = match *value {
                    ParamValue::Integer(number) => number,
                    ParamValue::Float(number) if number.fract() == 0.0 => number as i128,
                    _ => return None,
                };
                whole.try_into().ok().map(Ok)
            }

            fn to_value(&self) -> Option<ParamValue> {
                Some(ParamValue::Integer(*self as i128))
            }
        }
    )+};
}
whole_numbers!(u64, usize);

/// Makes parameters of the types that parse from a name, and print as it.
macro_rules! choices {
    ($($type:ty),+) => {$(
        impl ParamType for $type {
            fn expected() -> String {
                "a single value".into()
            }

            fn from_value(value: &ParamValue) -> Option<Result<Self>> {
                Some(value.spelled()?.parse())
            }

            fn to_value(&self) -> Option<ParamValue> {
                Some(self.to_string().into())
            }
        }
    )+};
}
choices!(
    AftDistribution,
    Effort,
    GradientBits,
    GrowPolicy,
    Metric,
    Objective,
    PairMethod,
    SamplingMethod
);

impl<T: ParamType> ParamType for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        Some(T::from_value(value)?.map(Some))
    }

    fn to_value(&self) -> Option<ParamValue> {
        self.as_ref()?.to_value()
    }
}

impl<T: ParamType> ParamType for Vec<T> {
    fn expected() -> String {
        format!("a list in which each item is {}", T::expected())
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        match value {
            ParamValue::List(items) => items.iter().map(T::from_value).collect(),
            item => Some(T::from_value(item)?.map(|item| vec![item])),
        }
    }

    fn to_value(&self) -> Option<ParamValue> {
        (!self.is_empty()).then(|| ParamValue::List(self.iter().flat_map(T::to_value).collect()))
    }
}

/// The monotone constraints: each feature's name and direction.
impl ParamType for Vec<(String, i8)> {
    fn expected() -> String {
        "a struct, {column: value, ...}, in which each value is a number".into()
    }

    fn from_value(value: &ParamValue) -> Option<Result<Self>> {
        let ParamValue::Struct(fields) = value else { return None };
        let constraint = |(name, value): &(String, ParamValue)| {
            Some(direction(name, value.number()?).map(|sign| (name.clone(), sign)))
        };
        fields.iter().map(constraint).collect()
    }

    fn to_value(&self) -> Option<ParamValue> {
        let fields = self.iter().map(|(name, sign)| (name.clone(), i32::from(*sign).into()));
        (!self.is_empty()).then(|| ParamValue::Struct(fields.collect()))
    }
}

/// The direction of a monotone constraint on `feature`, or an error if `sign` is not 1, -1 or 0.
pub(super) fn direction(feature: &str, sign: f64) -> Result<i8> {
    [-1, 0, 1].into_iter().find(|&known| f64::from(known) == sign).ok_or_else(|| {
        let why = format!("the monotone constraint on '{feature}' is {sign}; use 1, -1 or 0");
        Error::Parameter(why)
    })
}
