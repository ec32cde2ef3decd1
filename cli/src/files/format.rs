//! A reader that sees only a table's own files.
//!
//! A `ListingTable` lists its folder again for each query, and can choose files only by one exact
//! ending. So it lists everything, and the choice is made here.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileMeta};
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSinkConfig, FileSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::arrow_types;
use super::ending::format_of;
use super::location::Location;

/// Which files belong to a table.
#[derive(Clone, Debug)]
pub struct FileSelection {
    /// There is at least one location, and all are in one store.
    pub locations: Vec<Location>,
    /// The format that a file's name must show, if any.
    pub only_format: Option<&'static str>,
}

impl FileSelection {
    pub fn contains(&self, path: &Path) -> bool {
        self.locations.iter().any(|location| location.contains(path))
            && self.only_format.is_none_or(|only| path.filename().and_then(format_of) == Some(only))
    }
}

/// The format of every table of files: its `reader`, given only the files of its `selection`.
#[derive(Clone, Debug)]
pub struct SelectedFiles {
    pub reader: Arc<dyn FileFormat>,
    pub selection: FileSelection,
}

#[async_trait]
impl FileFormat for SelectedFiles {
    fn get_ext(&self) -> String {
        self.reader.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.reader.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.reader.compression_type()
    }

    async fn infer_schema(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let files = files.iter().filter(|file| self.selection.contains(&file.location));
        let files: Vec<_> = files.cloned().collect();
        arrow_types::table_schema(session, self.reader.as_ref(), store, &files).await
    }

    async fn infer_stats(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(self.infer_stats_and_ordering(session, store, schema, file).await?.statistics)
    }

    async fn infer_stats_and_ordering(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<FileMeta> {
        match self.selection.contains(&file.location) {
            true => self.reader.infer_stats_and_ordering(session, store, schema, file).await,
            false => Ok(FileMeta::new(Statistics::new_unknown(&schema))),
        }
    }

    async fn create_physical_plan(
        &self,
        session: &dyn Session,
        mut scan: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let listed = scan.file_groups.iter().flat_map(FileGroup::files);
        let files = listed.clone().filter(|file| self.selection.contains(file.path()));
        let files: Vec<_> = files.cloned().collect();
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(scan.projected_schema()?)));
        }
        let dropped_some = files.len() < listed.count();
        // `COPY` would merge files that each say they are sorted, rather than keep their order.
        if files.len() > 1 && files.iter().any(|file| file.ordering.is_some()) {
            scan.output_ordering.clear();
        }
        if dropped_some {
            let schema = scan.file_source().table_schema().table_schema();
            let statistics = files.iter().map(|file| file.statistics.as_deref());
            let statistics = match statistics.collect::<Option<Vec<_>>>() {
                Some(statistics) => Statistics::try_merge_iter(statistics, schema)?,
                None => Statistics::new_unknown(schema),
            };
            let groups = FileGroup::new(files).split_files(session.config().target_partitions());
            scan = FileScanConfigBuilder::from(scan)
                .with_file_groups(groups)
                .with_statistics(statistics)
                .with_output_partitioning(None)
                .build();
        }
        arrow_types::set_file_schemas(session, self.reader.as_ref(), &mut scan).await?;
        self.reader.create_physical_plan(session, scan).await
    }

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        sink: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.reader.create_writer_physical_plan(input, session, sink, order).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.reader.file_source(schema)
    }
}
