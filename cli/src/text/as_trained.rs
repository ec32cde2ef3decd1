//! Reading a file for a model as the model's training file was read.
//!
//! On its own, a file of new rows may show too little: no code with a leading zero, no day past the
//! twelfth. The model knows each column's type and convention, and they settle what the file does not.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::TableProvider;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::prelude::{Expr, cast, lit};
use datafusion_gbdt::TextReader;
use datafusion_gbdt::arrow_gbdt::field_metadata::{AMBIGUOUS, TEXT_FORMAT};

use super::convert::parse_function;
use super::form::{Convention, Kind};
use super::typing::{DIGITS, GUESSED, KEPT, ORIGIN, TIMES, TIMESTAMP, format_of, origin_of};

pub struct AsTrained;

impl TextReader for AsTrained {
    fn reread(
        &self,
        table: &dyn TableProvider,
        trained: &HashMap<usize, FieldRef>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(table) = table.downcast_ref::<ListingTable>() else { return Ok(None) };
        let (schema, options) = (table.schema(), table.options());
        let source = options.format.file_source(TableSchema::builder(Arc::clone(&schema)).build());
        if !["csv", "json"].contains(&source.file_type()) {
            return Ok(None);
        }
        // A decimal mark that all of the model's numbers share holds for the file's others too.
        let numbers = trained.values().filter(|field| field.data_type().is_numeric());
        let marks: Vec<_> = numbers.map(|field| format_of(field)).collect();
        let mark =
            marks.first().copied().flatten().filter(|_| marks.iter().all(|m| *m == marks[0]));

        let in_files =
            &schema.fields()[..schema.fields().len() - options.table_partition_cols.len()];
        let fields =
            in_files.iter().enumerate().map(|(position, field)| match trained.get(&position) {
                Some(trained) => with_format(with_type_of(field, trained), format_of(trained)),
                None => with_format(Field::clone(field), mark),
            });
        let fields: Vec<_> = fields.collect();
        if fields.iter().eq(in_files.iter().map(AsRef::as_ref)) {
            return Ok(None);
        }
        let config = ListingTableConfig::new_with_multi_paths(table.table_paths().clone())
            .with_listing_options(options.clone())
            .with_schema(Arc::new(Schema::new(fields)));
        let constraints = table.constraints().cloned().unwrap_or_default();
        Ok(Some(Arc::new(ListingTable::try_new(config)?.with_constraints(constraints))))
    }

    fn convert(&self, column: Expr, field: &Field, trained: &Field) -> Result<Expr> {
        let (own, wanted) = (format_of(field), format_of(trained));
        let kind = Kind::of_type(trained.data_type());
        let parse = |convention: Convention| {
            parse_function().call(vec![column.clone(), lit(convention.to_string())])
        };
        let (is_text, is_number) = (field.data_type().is_string(), field.data_type().is_numeric());
        Ok(match (origin_of(field), kind) {
            (Some(DIGITS), None) if is_number && trained.data_type().is_string() => {
                cast(column, DataType::Utf8)
            }
            (Some(KEPT), Some(Kind::Number)) if is_text => {
                parse(own.or(wanted).unwrap_or(Convention::DecimalPoint))
            }
            (Some(KEPT), Some(Kind::Date)) if is_text => {
                parse(own.or(wanted).unwrap_or(Convention::YearFirst))
            }
            (Some(GUESSED), Some(_)) if !is_text => {
                let usual = is_number.then_some(Convention::DecimalPoint);
                match (own.or(usual), wanted.or(usual)) {
                    (Some(own), Some(wanted)) if own != wanted => {
                        return plan_err!(
                            "column '{}' has two readings. It was read as '{own}', but in training \
                             as '{wanted}': give this model the file itself, or an external table",
                            field.name()
                        );
                    }
                    _ => column,
                }
            }
            (_, Some(_)) if is_text && field.metadata().contains_key(AMBIGUOUS) => {
                wanted.map_or_else(|| column.clone(), parse)
            }
            _ => column,
        })
    }
}

/// `field`, as text if training's was text, and as numbers or dates if training's was those.
fn with_type_of(field: &Field, trained: &Field) -> Field {
    let (found, wanted) = (field.data_type(), trained.data_type());
    let (data_type, origin) = match Kind::of_type(wanted) {
        _ if found.is_null() || found.is_nested() => return field.clone(),
        None if wanted.is_string() && found.is_string() => (found.clone(), KEPT),
        None if wanted.is_string() => (DataType::Utf8, KEPT),
        // Text serves two models that disagree, since `convert` can parse it.
        _ if !found.is_string() || origin_of(field) == Some(KEPT) => return field.clone(),
        Some(Kind::Number) => (DataType::Float64, GUESSED),
        Some(Kind::Boolean) => (DataType::Boolean, GUESSED),
        Some(Kind::Date) if *wanted == DataType::Date32 && origin_of(field) != Some(TIMES) => {
            (DataType::Date32, GUESSED)
        }
        Some(Kind::Date) => (TIMESTAMP, GUESSED),
        Some(Kind::Time) | None => return field.clone(),
    };
    let mut field = field.clone().with_data_type(data_type);
    field.metadata_mut().remove(AMBIGUOUS);
    field.metadata_mut().insert(ORIGIN.into(), origin.into());
    field
}

/// `field`, with `convention` unless its file has shown one.
fn with_format(mut field: Field, convention: Option<Convention>) -> Field {
    if let Some(convention) = convention
        && Kind::of_type(field.data_type()) == Some(convention.kind())
        && (format_of(&field).is_none() || origin_of(&field) == Some(GUESSED))
    {
        field.metadata_mut().insert(TEXT_FORMAT.into(), convention.to_string());
    }
    field
}
