//! Naming the result columns that stand beside columns of the input.

use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::Result;

use crate::arguments::Call;

/// Refuses a result column that has the name of one of the input's.
pub fn check_name<'a>(
    call: &Call,
    name: &str,
    mut input: impl Iterator<Item = &'a String>,
) -> Result<()> {
    if input.any(|column| column == name) {
        return Err(call.error(format!(
            "the input has a column called '{name}', and so does the result; \
             rename the result's with prefix => 'model_'"
        )));
    }
    Ok(())
}

/// The `kept` columns of the input, and then the `results`, with `prefix` before their names.
pub fn rename_results(
    call: &Call,
    kept: &[FieldRef],
    results: &[FieldRef],
    prefix: Option<String>,
) -> Result<SchemaRef> {
    let mut fields: Vec<_> = kept.iter().map(|field| field.as_ref().clone()).collect();
    for result in results {
        let name = format!("{}{}", prefix.as_deref().unwrap_or_default(), result.name());
        check_name(call, &name, kept.iter().map(|field| field.name()))?;
        fields.push(result.as_ref().clone().with_name(name));
    }
    Ok(Arc::new(Schema::new(Vec::from_iter(fields.into_iter().map(|f| f.with_nullable(true))))))
}
