//! CSV, with any delimiter.

mod head;
mod profile;
mod quoting;
mod records;
mod rows;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::parsers::{CompressionTypeVariant, CsvQuoteStyle};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::config::{ConfigFileType, CsvOptions};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig};
use datafusion::object_store::ObjectMeta;
use datafusion::physical_expr::LexRequirement;
use serde::{Deserialize, Serialize};

use super::bytes::Text;
use super::convert::Converter;
use super::format::{Plan, Syntax};
use super::options::TextOptions;
use super::source::{Batches, Decoder, SyntaxDecoder, TextSource, columns_read};
use profile::CsvProfile;
use records::{Dialect, Record, Records};
use rows::{Layout, Rows, pass};

#[derive(Clone, PartialEq)]
pub struct Csv {
    /// `has_header` is `None` where each file is to show whether it has one.
    options: CsvOptions,
    text: TextOptions,
    has_given_delimiter: bool,
}

impl Csv {
    /// `delimiter` is the one to write with.
    pub fn new(delimiter: u8) -> Self {
        let options = CsvOptions::default().with_delimiter(delimiter);
        Self { options, text: TextOptions::default(), has_given_delimiter: false }
    }

    fn dialect(&self) -> Dialect {
        let CsvOptions { delimiter, quote, escape, comment, terminator, .. } = self.options;
        Dialect { delimiter, quote, escape, comment, terminator }
    }

    /// The options with which DataFusion's reader takes these files as they stand, if it can.
    fn stock_options(&self, profile: &CsvProfile) -> Option<CsvOptions> {
        let mut forms =
            profile.layouts.values().map(|layout| (layout.dialect.delimiter, layout.above));
        let form @ (delimiter, above) = forms.next()?;
        (!profile.is_irregular && forms.all(|other| other == form)).then(|| CsvOptions {
            delimiter,
            has_header: Some(above > 0),
            compression: CompressionTypeVariant::UNCOMPRESSED,
            ..self.options.clone()
        })
    }
}

#[async_trait]
impl Syntax for Csv {
    type Profile = CsvProfile;

    fn with_options(
        &self,
        session: &dyn Session,
        given: &HashMap<String, String>,
        text: TextOptions,
    ) -> Result<Self> {
        let mut options = session.default_table_options();
        options.set_config_format(ConfigFileType::CSV);
        options.csv.delimiter = self.options.delimiter;
        options.alter_with_string_hash_map(given)?;
        let (mut options, catalog) = (options.csv, &session.config_options().catalog);
        options.has_header = options.has_header.or((!catalog.has_header).then_some(false));
        options.newlines_in_values.get_or_insert(catalog.newlines_in_values);
        Ok(Self { options, text, has_given_delimiter: given.contains_key("format.delimiter") })
    }

    fn text_options(&self) -> &TextOptions {
        &self.text
    }

    fn stock(&self) -> Arc<dyn FileFormat> {
        Arc::new(CsvFormat::default().with_options(self.options.clone()))
    }

    fn profile(&self, file: &ObjectMeta, text: Text) -> Result<CsvProfile, String> {
        CsvProfile::of(file.location.to_string(), text, self)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        config: FileScanConfig,
        profile: &CsvProfile,
    ) -> Result<Plan> {
        let (fields, found) = (config.file_schema().fields(), profile.columns.len());
        if found != fields.len() && found > 0 {
            return plan_err!("the table has {} columns, but its file has {found}", fields.len());
        }
        let (typing, mut conventions, mut is_tidy) =
            (profile.typing(), vec![None; fields.len()], true);
        for position in columns_read(&config).into_iter().filter(|_| found > 0) {
            let (column, field) = (&profile.columns[position], &fields[position]);
            conventions[position] =
                typing.convention(column, field).map_err(DataFusionError::Plan)?;
            is_tidy &= !column.is_untidy && conventions[position].is_none();
        }
        let is_splittable =
            !profile.is_indivisible && self.options.newlines_in_values != Some(true);
        if let Some(mut options) = self.stock_options(profile).filter(|_| is_tidy) {
            options.newlines_in_values = Some(!is_splittable);
            let stock = CsvFormat::default().with_options(options);
            return stock.create_physical_plan(session, config).await;
        }
        let syntax = SyntaxDecoder::Csv(CsvDecoder(profile.layouts.clone()));
        let options = self.text.clone();
        Ok(TextSource::plan(config, Decoder { syntax, options, conventions, is_splittable }))
    }

    async fn write(
        &self,
        input: Plan,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        if self.options.quote_style != CsvQuoteStyle::Necessary {
            return self.stock().create_writer_physical_plan(input, session, config, order).await;
        }
        write::plan(input, config, order, self)
    }
}

/// The layout of each file of a scan, by its path.
#[derive(Serialize, Deserialize)]
pub struct CsvDecoder(HashMap<String, Layout>);

impl CsvDecoder {
    pub fn decode(&self, text: Text, batches: &Batches) -> Result<(), String> {
        let Batches { file, columns, schema, conventions, missing, .. } = *batches;
        let Some(layout) = self.0.get(file.object_meta.location.as_ref()) else { return Ok(()) };
        let mut records = Records::new(text.reader, layout.dialect);
        if file.range.as_ref().is_none_or(|range| range.start == 0) {
            pass(&mut records, layout.above)?;
        }
        let readers = columns.iter().zip(schema.fields()).map(|(&column, field)| {
            let converter = Converter::new(field, conventions[column], missing);
            (layout.positions[column], field.data_type().is_string(), converter)
        });
        let mut readers: Vec<_> = readers.collect();
        let (mut rows, mut row) = (Rows::new(records, layout), Record::default());
        loop {
            let mut count = 0;
            while count < batches.rows_per_batch && rows.read(&mut row)? {
                for (position, is_text, converter) in &mut readers {
                    let cell = row.get(*position);
                    match is_text {
                        true => converter.push_text(layout.quoting.text(cell, missing)),
                        false => converter.push_value(cell.0)?,
                    }
                }
                count += 1;
            }
            let arrays = readers.iter_mut().map(|(.., converter)| converter.finish());
            if count == 0 || !batches.send(arrays.collect::<Result<_, _>>()?, count)? {
                return Ok(());
            }
        }
    }
}
