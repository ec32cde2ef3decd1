//! JSON: one object after another, or one array of them.
//!
//! JSON has its own numbers, booleans and null. So the rules for cells apply only where it has no
//! way to say what is meant: to dates, amounts and exact decimals in strings, and to strings among
//! numbers.

mod profile;

use std::collections::{HashMap, HashSet};
use std::io::BufRead;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result, config_err};
use datafusion::config::{ConfigFileType, JsonOptions};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::object_store::ObjectMeta;
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;
use serde::{Deserialize, Serialize};

use super::bytes::Text;
use super::convert::Converter;
use super::format::{Plan, Syntax};
use super::options::TextOptions;
use super::source::{Batches, Decoder, SyntaxDecoder, TextSource, columns_read};
use profile::JsonProfile;

#[derive(Clone, Default, PartialEq)]
pub struct Json {
    options: JsonOptions,
    text: TextOptions,
}

#[async_trait]
impl Syntax for Json {
    type Profile = JsonProfile;

    fn with_options(
        &self,
        session: &dyn Session,
        given: &HashMap<String, String>,
        text: TextOptions,
    ) -> Result<Self> {
        if text.skip_footer.is_some() {
            return config_err!("format.skip_footer is for CSV, not for JSON");
        }
        let mut options = session.default_table_options();
        options.set_config_format(ConfigFileType::JSON);
        options.alter_with_string_hash_map(given)?;
        Ok(Self { options: options.json, text })
    }

    fn text_options(&self) -> &TextOptions {
        &self.text
    }

    fn stock(&self) -> Arc<dyn FileFormat> {
        Arc::new(JsonFormat::default().with_options(self.options.clone()))
    }

    fn profile(&self, _: &ObjectMeta, text: Text) -> Result<JsonProfile, String> {
        JsonProfile::of(text, self)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        config: FileScanConfig,
        profile: &JsonProfile,
    ) -> Result<Plan> {
        let (fields, typing) = (config.file_schema().fields(), profile.typing());
        let (mut conventions, mut from_strings) = (vec![None; fields.len()], HashSet::new());
        for position in columns_read(&config) {
            let field = &fields[position];
            let Some(column) = profile.columns.get(field.name()) else { continue };
            let is_converted = column.has_strings
                && !field.data_type().is_string()
                && !field.data_type().is_nested();
            // A column of JSON's numbers is read as they are, unless that would cut off fractions.
            if is_converted || column.has_fractions && field.data_type().is_integer() {
                let convention = typing.convention(&column.cells, field);
                conventions[position] =
                    convention.map_err(DataFusionError::Plan)?.filter(|_| is_converted);
                from_strings.insert(position);
            }
        }
        let (syntax, options) =
            (SyntaxDecoder::Json(JsonDecoder { from_strings }), self.text.clone());
        let is_splittable = !profile.is_indivisible;
        Ok(TextSource::plan(config, Decoder { syntax, options, conventions, is_splittable }))
    }
}

/// Whether the text is one array, and not one object after another.
fn is_array(text: &mut Text) -> Result<bool, String> {
    let start = text.reader.fill_buf().map_err(|why| why.to_string())?;
    Ok(start.trim_ascii_start().starts_with(b"["))
}

#[derive(Serialize, Deserialize)]
pub struct JsonDecoder {
    /// The columns of the table that are read as strings, and then converted.
    from_strings: HashSet<usize>,
}

impl JsonDecoder {
    pub fn decode(&self, mut text: Text, batches: &Batches) -> Result<(), String> {
        let Batches { columns, schema, conventions, missing, .. } = *batches;
        let objects: Box<dyn BufRead> = match is_array(&mut text)? {
            true => Box::new(JsonArrayToNdjsonReader::new(text.reader)),
            false => text.reader,
        };
        let fields = || columns.iter().zip(schema.fields());
        let as_read = fields().map(|(column, field)| match self.from_strings.contains(column) {
            true => Field::new(field.name(), DataType::Utf8, true),
            false => Field::clone(field),
        });
        let reader = ReaderBuilder::new(Arc::new(Schema::new(as_read.collect::<Vec<_>>())))
            .with_batch_size(batches.rows_per_batch)
            .with_coerce_primitive(true)
            .build(objects);
        for read in reader.map_err(shortly)? {
            let read = read.map_err(shortly)?;
            let convert = |((column, field), array): ((&usize, &Arc<Field>), &ArrayRef)| match self
                .from_strings
                .contains(column)
            {
                true => Converter::new(field, conventions[*column], missing).convert(array),
                false => Ok(Arc::clone(array)),
            };
            let arrays = fields().zip(read.columns()).map(convert).collect::<Result<_, _>>()?;
            if !batches.send(arrays, read.num_rows())? {
                break;
            }
        }
        Ok(())
    }
}

/// The start of an error of Arrow's, which may quote a whole value.
fn shortly(error: impl ToString) -> String {
    error.to_string().chars().take(300).collect()
}
