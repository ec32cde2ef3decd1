//! Writing CSV that is read back the same.
//!
//! Arrow's writer cannot quote one cell and not the next, so it writes the text `NA` as R writes a
//! missing value, and empty text as NULL.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::config::CsvOptions;
use datafusion::datasource::file_format::write::BatchSerializer;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::file_format::write::orchestration::spawn_writer_tasks_and_join;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::object_store::ObjectStore;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use datafusion_gbdt::arrow_gbdt::field_metadata::ROW_INDEX;

use super::Csv;
use super::profile::INDEX_NAME;
use super::quoting::is_fragile;
use super::records::Dialect;
use crate::spelling::formatter;
use crate::text::form::Kind;
use crate::text::format::Plan;

pub fn plan(
    input: Plan,
    config: FileSinkConfig,
    order: Option<LexRequirement>,
    csv: &Csv,
) -> Result<Plan> {
    if config.insert_op != InsertOp::Append {
        return not_impl_err!("a CSV table cannot be overwritten");
    }
    let writer = Arc::new(Writer { options: csv.options.clone(), dialect: csv.dialect() });
    Ok(Arc::new(DataSinkExec::new(input, Arc::new(Sink { config, writer }), order)))
}

#[derive(Debug)]
struct Writer {
    options: CsvOptions,
    dialect: Dialect,
}

impl Writer {
    /// Appends a cell and a delimiter.
    fn push(&self, cell: &str, wants_quotes: bool, line: &mut Vec<u8>) {
        let Dialect { delimiter, quote, escape, .. } = self.dialect;
        if wants_quotes || self.dialect.needs_quotes(cell) {
            let is_doubled = self.options.double_quote != Some(false);
            line.push(quote);
            for byte in cell.bytes() {
                if byte == quote {
                    line.push(if is_doubled { quote } else { escape.unwrap_or(b'\\') });
                }
                line.push(byte);
            }
            line.push(quote);
        } else {
            line.extend(cell.as_bytes());
        }
        line.push(delimiter);
    }

    /// Puts a line's end in place of the last delimiter of the line that began at `start`.
    fn end_line(&self, start: usize, bytes: &mut Vec<u8>) {
        bytes.truncate(start.max(bytes.len().saturating_sub(1)));
        if bytes.len() == start {
            bytes.extend([self.dialect.quote; 2]);
        }
        bytes.push(b'\n');
    }

    fn trim<'a>(&self, mut text: &'a str) -> &'a str {
        if self.options.ignore_leading_whitespace == Some(true) {
            text = text.trim_start();
        }
        if self.options.ignore_trailing_whitespace == Some(true) { text.trim_end() } else { text }
    }
}

impl BatchSerializer for Writer {
    fn serialize(&self, batch: RecordBatch, is_first: bool) -> Result<Bytes> {
        let (options, mut bytes) = (&self.options, Vec::new());
        let fields = batch.schema_ref().fields();
        if is_first && options.has_header != Some(false) {
            for (position, field) in fields.iter().enumerate() {
                // A row index is known again by having no name.
                let is_unnamed = position == 0 && fields.len() > 1 && is_row_index(field);
                let name = if is_unnamed { "" } else { field.name() };
                self.push(name, Kind::of_cell(name).is_some(), &mut bytes);
            }
            self.end_line(0, &mut bytes);
        }
        let format = FormatOptions::default()
            .with_null(options.null_value.as_deref().unwrap_or_default())
            .with_date_format(options.date_format.as_deref())
            .with_datetime_format(options.datetime_format.as_deref())
            .with_timestamp_format(options.timestamp_format.as_deref())
            .with_timestamp_tz_format(options.timestamp_tz_format.as_deref())
            .with_time_format(options.time_format.as_deref());
        let columns = batch.columns().iter().map(|column| match column.data_type() {
            nested if nested.is_nested() => exec_err!("CSV cannot hold a {nested}"),
            other => Ok((formatter(column, &format)?, is_text(other), column.logical_nulls())),
        });
        let (columns, mut cell) = (columns.collect::<Result<Vec<_>>>()?, String::new());
        for row in 0..batch.num_rows() {
            let start = bytes.len();
            for (formatter, is_text, nulls) in &columns {
                cell.clear();
                formatter.value(row).write(&mut cell)?;
                let is_text = *is_text && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                let cell = if is_text { self.trim(&cell) } else { &cell };
                self.push(cell, is_text && is_fragile(cell), &mut bytes);
            }
            self.end_line(start, &mut bytes);
        }
        Ok(bytes.into())
    }
}

fn is_row_index(field: &Field) -> bool {
    field.name() == INDEX_NAME && field.metadata().contains_key(ROW_INDEX)
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    }
}

#[derive(Debug)]
struct Sink {
    config: FileSinkConfig,
    writer: Arc<Writer>,
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CsvSink(file={})", self.config.original_url)
    }
}

#[async_trait]
impl FileSink for Sink {
    fn config(&self) -> &FileSinkConfig {
        &self.config
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        demux: SpawnedTask<Result<()>>,
        files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let CsvOptions { compression, compression_level: level, .. } = self.writer.options;
        let writer = Arc::clone(&self.writer);
        spawn_writer_tasks_and_join(context, writer, compression.into(), level, store, demux, files)
            .await
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    async fn write_all(
        &self,
        batches: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        FileSink::write_all(self, batches, context).await
    }
}
