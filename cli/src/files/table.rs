//! From a list of files to a table: its reader, its columns, and those that its folders give.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateExternalTable, SortExpr};
use datafusion::object_store::{ObjectMeta, ObjectStore};

use super::arrow_types;
use super::ending::compression_of;
use super::format::{FileSelection, SelectedFiles};

const COMPRESSION: &str = "format.compression";

/// How many files an error names.
const MOST_NAMES: usize = 5;

/// The files of a table as they are when it is made, and their reader.
pub struct FileSet {
    format: SelectedFiles,
    store: Arc<dyn ObjectStore>,
    /// The files that are not empty.
    files: Vec<ObjectMeta>,
}

impl FileSet {
    /// Takes from `files` those that `selection` has. `options` are the reader's.
    pub async fn new(
        state: &SessionState,
        selection: FileSelection,
        mut files: Vec<ObjectMeta>,
        format: &str,
        mut options: HashMap<String, String>,
    ) -> Result<Self> {
        files.retain(|file| file.size > 0 && selection.contains(&file.location));
        let compression = |file: &ObjectMeta| compression_of(file_name(file), format);
        // The readers go by each file's name. This is for the files that `INSERT` adds.
        if let Some(first) = files.first().and_then(compression)
            && files.iter().all(|file| compression(file) == Some(first))
        {
            options.entry(COMPRESSION.into()).or_insert(first.to_string());
        }
        let factory = state.get_file_format_factory(format);
        let factory = factory.ok_or_else(|| plan_datafusion_err!("{format} has no reader"))?;
        let reader = factory.create(state, &options)?;
        let store = state.runtime_env().object_store(&selection.locations[0].root)?;
        arrow_types::check(state, reader.as_ref(), &store, &files).await?;
        Ok(Self { format: SelectedFiles { reader, selection }, store, files })
    }

    /// A table with the columns of the files, and then those of folders such as `year=2024`.
    pub async fn into_inferred_table(self, state: &SessionState) -> Result<ListingTable> {
        let schema = self.infer_schema(state).await?;
        let keys = self.inferred_keys(&schema);
        self.into_table(schema, keys.into_iter().map(text_key).collect(), Vec::new())
    }

    /// A table with the columns, partitions and order that `command` states, and the rest inferred.
    pub async fn into_declared_table(
        self,
        state: &SessionState,
        command: &CreateExternalTable,
    ) -> Result<ListingTable> {
        let (declared, mut keys) = (command.schema.inner(), command.table_partition_cols.clone());
        let (schema, keys) = if declared.fields().is_empty() {
            let schema = self.infer_schema(state).await?;
            let infers = state.config_options().execution.listing_table_factory_infer_partitions;
            if keys.is_empty() && infers {
                keys = self.inferred_keys(&schema);
            }
            (schema, keys.into_iter().map(text_key).collect())
        } else {
            let in_files = |&i: &usize| !keys.contains(declared.field(i).name());
            let in_files: Vec<_> = (0..declared.fields().len()).filter(in_files).collect();
            let typed = |key: &String| -> Result<_> {
                Ok((key.clone(), declared.field_with_name(key)?.data_type().clone()))
            };
            let keys = keys.iter().map(typed).collect::<Result<_>>()?;
            (Arc::new(declared.project(&in_files)?), keys)
        };
        let table = self.into_table(schema, keys, command.order_exprs.clone())?;
        // This finds an order by a column that the table lacks.
        table.try_create_output_ordering(state.execution_props(), &[])?;
        Ok(table)
    }

    /// The files' columns. DataFusion's readers do not say which file is damaged, so this finds it.
    async fn infer_schema(&self, state: &SessionState) -> Result<SchemaRef> {
        let schema = self.format.infer_schema(state, &self.store, &self.files).await;
        if schema.as_ref().err().and_then(damage).is_some() {
            for file in &self.files {
                let alone =
                    self.format.infer_schema(state, &self.store, slice::from_ref(file)).await;
                if let Some(why) = alone.as_ref().err().and_then(damage) {
                    let (name, format) = (file_name(file), self.format.get_ext());
                    return plan_err!("cannot read '{name}' as {format}: {why}");
                }
            }
        }
        schema
    }

    /// The keys that the folders above the files name, unless the files have those columns too.
    fn inferred_keys(&self, schema: &Schema) -> Vec<String> {
        let keys = self.files.iter().map(|file| self.folder_keys(file).into_iter().flatten());
        let keys = keys.map(Vec::from_iter).max_by_key(Vec::len).unwrap_or_default();
        match keys.iter().all(|key| schema.column_with_name(key).is_some()) {
            true => Vec::new(),
            false => keys.into_iter().map(String::from).collect(),
        }
    }

    /// For each folder from its location down to `file`, the key if it is named like `year=2024`.
    fn folder_keys<'a>(&'a self, file: &'a ObjectMeta) -> Vec<Option<&'a str>> {
        let mut locations = self.format.selection.locations.iter();
        let mut steps = locations.find_map(|it| it.steps_to(&file.location)).unwrap_or_default();
        steps.pop();
        steps.into_iter().map(|folder| Some(folder.split_once('=')?.0)).collect()
    }

    fn into_table(
        self,
        schema: SchemaRef,
        keys: Vec<(String, DataType)>,
        order: Vec<Vec<SortExpr>>,
    ) -> Result<ListingTable> {
        // DataFusion would pass over a file that is not in such folders.
        let expected: Vec<_> = keys.iter().map(|(key, _)| Some(key.as_str())).collect();
        let strays =
            self.files.iter().filter(|file| !self.folder_keys(file).starts_with(&expected));
        let strays: Vec<_> = strays.collect();
        if !strays.is_empty() {
            let folders: String = keys.iter().map(|(key, _)| format!("{key}=.../")).collect();
            return plan_err!(
                "the table's files must be in {folders} directly under its folder, unlike {}. \
                 Read the parts one by one, and join them with UNION ALL",
                some_names(&strays)
            );
        }
        let roots = self.format.selection.locations.iter().map(|it| it.root.clone()).collect();
        let options = ListingOptions::new(Arc::new(self.format))
            .with_file_extension("")
            .with_table_partition_cols(keys)
            .with_file_sort_order(order);
        let config = ListingTableConfig::new_with_multi_paths(roots).with_listing_options(options);
        ListingTable::try_new(config.with_schema(schema))
    }
}

/// What the Parquet or Arrow reader found wrong, if `error` is of a file that it cannot parse.
fn damage(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::ParquetError(why) => Some(why.to_string()),
        DataFusionError::Internal(why) => Some(why.clone()),
        _ => None,
    }
}

/// A column that comes from folders' names, with the type that DataFusion gives it.
fn text_key(name: String) -> (String, DataType) {
    (name, DataType::Dictionary(Box::new(DataType::UInt16), Box::new(DataType::Utf8)))
}

pub fn file_name(file: &ObjectMeta) -> &str {
    file.location.filename().unwrap_or_default()
}

/// The names of the first few files, for a message.
pub fn some_names(files: &[&ObjectMeta]) -> String {
    let names = files.iter().take(MOST_NAMES).map(|file| format!("'{}'", file_name(file)));
    let names = names.collect::<Vec<_>>().join(", ");
    match files.len().saturating_sub(MOST_NAMES) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
