//! Training's arguments, as the engine's parameters.

use arrow_gbdt::internal::FOREIGN_PARAMETERS;
use arrow_gbdt::{Model, ParamValue, Parameter, Params};
use datafusion::common::Result;

use super::Call;
use super::value::{AsText, FromValue, Value};

/// Reads every argument that is left, and refuses those that it does not know.
pub fn read(call: &mut Call) -> Result<Params> {
    read_continuing(call, None)
}

/// Reads the arguments of a training that may continue `init_model`. If it does, the label may be
/// left to that model, and NULL clears a parameter that would be taken from it.
pub fn read_continuing(call: &mut Call, init_model: Option<&Model>) -> Result<Params> {
    for (names, advice) in FOREIGN_PARAMETERS {
        if let Some(name) = names.iter().find(|name| call.has(name)) {
            return Err(call.error(format!("there is no argument '{name}': {advice}")));
        }
    }
    let (mut params, mut has_label) = (Params::default(), call.has("label") || call.has("labels"));
    for parameter in Parameter::all() {
        let names = Vec::from_iter(parameter.names());
        let Some((name, written, value)) = call.constant(&names)? else { continue };
        let is_null = matches!(&value, Value::Scalar(scalar) if scalar.is_null());
        let outcome = match convert(&value).filter(|value| parameter.accepts(value)) {
            Some(value) => params.set(&name, value),
            None if is_null && init_model.is_some() && name != "label" => params.clear(&name),
            None => return Err(call.mistyped(&name, &parameter.expected(), &written)),
        };
        outcome.map_err(|why| call.error(why))?;
    }
    call.finish()?;
    has_label |= init_model.is_some_and(|model| !model.label_columns().is_empty());
    if !has_label {
        return Err(call.error("say which column to predict: label => 'name'"));
    }
    Ok(params)
}

/// A constant as the engine takes it, unless it has a NULL in it.
fn convert(value: &Value) -> Option<ParamValue> {
    let field = |(name, value): &(String, Value)| Some((name.clone(), convert(value)?));
    match value {
        Value::List(items) => {
            items.iter().map(convert).collect::<Option<_>>().map(ParamValue::List)
        }
        Value::Struct(all) => all.iter().map(field).collect::<Option<_>>().map(ParamValue::Struct),
        Value::Scalar(_) => (bool::from_value(value).map(ParamValue::from))
            .or_else(|| u64::from_value(value).map(ParamValue::from))
            .or_else(|| i64::from_value(value).map(ParamValue::from))
            .or_else(|| f64::from_value(value).map(ParamValue::from))
            .or_else(|| AsText::from_value(value).map(|AsText(text)| text.into())),
    }
}
