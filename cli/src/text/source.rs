//! The scan of files that DataFusion's own readers cannot take as they stand.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExprs;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{PhysicalExpr, apply_expression_roots};
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};

use super::bytes::{self, Text};
use super::csv::CsvDecoder;
use super::form::Convention;
use super::format::Plan;
use super::json::JsonDecoder;
use super::missing::Missing;
use super::options::TextOptions;

/// All that a scan needs to know of its files. Workers are sent it.
#[derive(Serialize, Deserialize)]
pub struct Decoder {
    pub syntax: SyntaxDecoder,
    pub options: TextOptions,
    /// By column of the table: how its values are written, if Arrow cannot parse them.
    pub conventions: Vec<Option<Convention>>,
    /// Whether each file can be read in ranges of lines.
    pub is_splittable: bool,
}

#[derive(Serialize, Deserialize)]
pub enum SyntaxDecoder {
    Csv(CsvDecoder),
    Json(JsonDecoder),
}

/// What one file, or one range of it, is to be decoded into.
pub struct Batches<'a> {
    pub file: &'a PartitionedFile,
    /// The columns that are read, by their positions in the table.
    pub columns: &'a [usize],
    /// The schema of those columns.
    pub schema: &'a SchemaRef,
    pub conventions: &'a [Option<Convention>],
    pub missing: &'a Missing,
    pub rows_per_batch: usize,
    send: &'a dyn Fn(RecordBatch) -> bool,
}

impl Batches<'_> {
    /// Hands on a batch, and says whether more are wanted.
    pub fn send(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<bool, String> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(self.schema), arrays, &options);
        batch.map(self.send).map_err(|why| why.to_string())
    }
}

/// The positions of the file's columns that a scan reads.
pub fn columns_read(config: &FileScanConfig) -> Vec<usize> {
    match config.file_source.projection() {
        Some(projection) => SplitProjection::new(config.file_schema(), projection).file_indices,
        None => (0..config.file_schema().fields().len()).collect(),
    }
}

#[derive(Clone)]
pub struct TextSource {
    pub decoder: Arc<Decoder>,
    schema: TableSchema,
    projection: SplitProjection,
    rows_per_batch: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    /// The scan of `config`, with `decoder` in place of its reader.
    pub fn plan(config: FileScanConfig, decoder: Decoder) -> Plan {
        let mut source = Self::new(config.file_source.table_schema().clone(), decoder);
        if let Some(projection) = config.file_source.projection() {
            source.projection = SplitProjection::new(config.file_schema(), projection);
        }
        let config = FileScanConfigBuilder::from(config).with_source(Arc::new(source));
        DataSourceExec::from_data_source(config.build())
    }

    pub fn new(schema: TableSchema, decoder: Decoder) -> Self {
        Self {
            decoder: Arc::new(decoder),
            projection: SplitProjection::unprojected(&schema),
            schema,
            rows_per_batch: 1,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn decode(
        &self,
        file: &PartitionedFile,
        schema: &SchemaRef,
        text: Text,
        send: &dyn Fn(RecordBatch) -> bool,
    ) -> Result<(), String> {
        let Decoder { syntax, options, conventions, .. } = &*self.decoder;
        let missing = &Missing::new(options.null_regex.as_deref())?;
        let (columns, rows_per_batch) = (&self.projection.file_indices, self.rows_per_batch);
        let batches = Batches { file, columns, schema, conventions, missing, rows_per_batch, send };
        match syntax {
            SyntaxDecoder::Csv(csv) => csv.decode(text, &batches),
            SyntaxDecoder::Json(json) => json.decode(text, &batches),
        }
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let all = self.schema.file_schema();
        let schema = Arc::new(all.project(&self.projection.file_indices)?);
        let opener = Arc::new(Opener { source: Arc::new(self.clone()), schema, store });
        ProjectionOpener::try_new(self.projection.clone(), opener, all)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, rows_per_batch: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { rows_per_batch, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        match self.decoder.syntax {
            SyntaxDecoder::Csv(_) => "csv",
            SyntaxDecoder::Json(_) => "json",
        }
    }

    fn supports_repartitioning(&self) -> bool {
        self.decoder.is_splittable
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), f)
    }
}

struct Opener {
    source: Arc<TextSource>,
    /// The schema of the columns that are read.
    schema: SchemaRef,
    store: Arc<dyn ObjectStore>,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (source, schema, store) =
            (self.source.clone(), self.schema.clone(), self.store.clone());
        let opened = async move {
            let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2);
            let (sender, options, own) =
                (stream.tx(), source.decoder.options.clone(), file.clone());
            let decode = move |text| {
                source.decode(&own, &schema, text, &|batch| sender.blocking_send(Ok(batch)).is_ok())
            };
            stream.spawn(async move {
                bytes::parse(store, &file, &options, decode)
                    .await?
                    .map_err(DataFusionError::Execution)
            });
            Ok(stream.build().boxed())
        };
        Ok(opened.boxed())
    }
}
