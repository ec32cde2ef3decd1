//! The Arrow schemas in Parquet and Arrow files, which may have types on which the readers panic.
//!
//! A Parquet file's footer holds the Arrow schema of its writer, which the reader follows.

use std::slice;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::ipc;
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use datafusion::parquet::file::metadata::ParquetMetaData;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::table::file_name;

/// What may come before an Arrow message, followed by four bytes that give the message's length.
const MESSAGE_MARKER: [u8; 4] = [0xff; 4];

/// Refuses files that have a column of 128-bit integers. Other faults are left for the reader.
pub async fn check(
    session: &dyn Session,
    reader: &dyn FileFormat,
    store: &Arc<dyn ObjectStore>,
    files: &[ObjectMeta],
) -> Result<()> {
    let mut searches = Vec::new();
    for file in files {
        let search = async move {
            let column = if let Some(parquet) = reader.downcast_ref::<ParquetFormat>() {
                int128_in_parquet(&*parquet_footer(session, parquet, store, file).await?)
            } else if reader.is::<ArrowFormat>() {
                int128_in_arrow_file(store, file).await
            } else {
                None
            };
            Some((file, column?))
        };
        searches.push(search.boxed());
    }
    let mut searches = stream::iter(searches).buffered(requests_at_once(session));
    while let Some(found) = searches.next().await {
        if let Some((file, column)) = found {
            return plan_err!(
                "cannot read '{}': its column '{column}' has 128-bit integers, which only Polars \
                 reads. Cast it there to Int64, Float64 or String, and save the file again",
                file_name(file)
            );
        }
    }
    Ok(())
}

/// The schema that `reader` infers from `files`. If they are Parquet, it has usable
/// dictionaries, and our own notes on columns, which DataFusion drops.
pub async fn table_schema(
    session: &dyn Session,
    reader: &dyn FileFormat,
    store: &Arc<dyn ObjectStore>,
    files: &[ObjectMeta],
) -> Result<SchemaRef> {
    let Some((parquet, first)) = reader.downcast_ref().zip(files.first()) else {
        return reader.infer_schema(session, store, files).await;
    };
    // One file at a time, since the reader would not merge dictionaries whose keys differ in width.
    let mut sorted = Vec::from_iter(files);
    sorted.sort_by_key(|file| &file.location);
    let infer = |file| reader.infer_schema(session, store, slice::from_ref(file));
    let schemas = stream::iter(Vec::from_iter(sorted.into_iter().map(infer)));
    let schemas = schemas.buffered(requests_at_once(session));
    let schemas: Vec<_> = schemas.map_ok(|it| with_usable_dictionaries(&it)).try_collect().await?;
    let Schema { fields, metadata } = Schema::try_merge(schemas)?;

    let written = written_schema(session, parquet, store, first).await;
    let with_notes = |field: &FieldRef| {
        let mut field = Field::clone(field);
        let own = written.iter().filter_map(|schema| schema.field_with_name(field.name()).ok());
        let notes = own.flat_map(Field::metadata).filter(|(key, _)| key.starts_with("gbdt."));
        let notes: Vec<_> = notes.map(|(key, value)| (key.clone(), value.clone())).collect();
        field.metadata_mut().extend(notes);
        field
    };
    let fields: Vec<_> = fields.iter().map(with_notes).collect();
    Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
}

/// Tells a Parquet reader to give the dictionaries that [`table_schema`] has.
pub async fn set_file_schemas(
    session: &dyn Session,
    reader: &dyn FileFormat,
    scan: &mut FileScanConfig,
) -> Result<()> {
    let Some(parquet) = reader.downcast_ref::<ParquetFormat>() else { return Ok(()) };
    let mut types = scan.file_schema().fields().iter().map(|field| field.data_type());
    let is_dictionary = |of: &DataType| matches!(of, DataType::Dictionary(..));
    if !types.any(|of| of.is_nested() || is_dictionary(of) || is_bad_in_dictionary(of)) {
        return Ok(());
    }
    let store = &session.runtime_env().object_store(&scan.object_store_url)?;
    for group in &mut scan.file_groups {
        let mut files = Vec::new();
        for mut file in std::mem::take(group).into_inner() {
            let with_schema = async move {
                let written = written_schema(session, parquet, store, &file.object_meta).await;
                file.arrow_schema = written.and_then(|written| {
                    let readable = with_usable_dictionaries(&written);
                    (readable != written).then(|| Arc::new(readable))
                });
                file
            };
            files.push(with_schema.boxed());
        }
        let files = stream::iter(files).buffered(requests_at_once(session));
        *group = FileGroup::new(files.collect().await);
    }
    Ok(())
}

/// Whether the Parquet reader fails on a dictionary with values of this type.
fn is_bad_in_dictionary(values: &DataType) -> bool {
    matches!(values, DataType::Boolean | DataType::Null | DataType::Float16) || values.is_decimal()
}

/// `schema` with plain values for each dictionary that cannot be made, and keys of 32 bits or more for
/// the others. Each row group has its own dictionary, and a sort overflows narrow keys as it joins them.
fn with_usable_dictionaries(schema: &Schema) -> Schema {
    fn usable(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) if is_bad_in_dictionary(values) => *values.clone(),
            DataType::Dictionary(keys, values) if keys.primitive_width() < Some(4) => {
                DataType::Dictionary(Box::new(DataType::Int32), values.clone())
            }
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(usable).collect()),
            DataType::List(item) => DataType::List(usable(item)),
            DataType::LargeList(item) => DataType::LargeList(usable(item)),
            DataType::FixedSizeList(item, size) => DataType::FixedSizeList(usable(item), *size),
            DataType::Map(entries, is_sorted) => DataType::Map(usable(entries), *is_sorted),
            _ => return Arc::clone(field),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }
    let fields: Vec<_> = schema.fields().iter().map(usable).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

/// A Parquet file's schema, as the reader would take it from the footer.
async fn written_schema(
    session: &dyn Session,
    parquet: &ParquetFormat,
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
) -> Option<Schema> {
    let footer = parquet_footer(session, parquet, store, file).await?;
    let about = footer.file_metadata();
    parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata()).ok()
}

/// A Parquet file's footer, through the cache that the reader uses.
async fn parquet_footer(
    session: &dyn Session,
    parquet: &ParquetFormat,
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
) -> Option<Arc<ParquetMetaData>> {
    let cache = session.runtime_env().cache_manager.get_file_metadata_cache();
    let footer = DFParquetMetadata::new(store.as_ref(), file)
        .with_metadata_size_hint(parquet.metadata_size_hint())
        .with_file_metadata_cache(Some(cache));
    footer.fetch_metadata().await.ok()
}

fn int128_in_parquet(footer: &ParquetMetaData) -> Option<String> {
    let mut entries = footer.file_metadata().key_value_metadata()?.iter();
    let encoded = entries.find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?.value.as_ref()?;
    int128_in_message(&BASE64_STANDARD.decode(encoded).ok()?)
}

fn int128_in_message(bytes: &[u8]) -> Option<String> {
    let message = if bytes.starts_with(&MESSAGE_MARKER) { bytes.get(8..)? } else { bytes };
    int128_column(ipc::root_as_message(message).ok()?.header_as_schema()?)
}

async fn int128_in_arrow_file(store: &Arc<dyn ObjectStore>, file: &ObjectMeta) -> Option<String> {
    // A stream starts with its schema.
    let start = store.get_range(&file.location, 0..8).await.ok()?;
    if let Some(length) = start.strip_prefix(&MESSAGE_MARKER) {
        let length = u64::from(u32::from_le_bytes(length.try_into().ok()?));
        return int128_in_message(&store.get_range(&file.location, 0..8 + length).await.ok()?);
    }
    // Any other file ends with its footer, and then ten bytes that give the footer's length.
    let end = file.size.checked_sub(10)?;
    let tail = store.get_range(&file.location, end..file.size).await.ok()?;
    let length = ipc::reader::read_footer_length(tail[..].try_into().ok()?).ok()?;
    let footer =
        store.get_range(&file.location, end.checked_sub(length as u64)?..end).await.ok()?;
    int128_column(ipc::root_as_footer(&footer).ok()?.schema()?)
}

/// The first column that is, or holds, a 128-bit integer.
fn int128_column(schema: ipc::Schema) -> Option<String> {
    fn has_int128(field: ipc::Field) -> bool {
        field.type_as_int().is_some_and(|int| int.bitWidth() > 64)
            || field.children().into_iter().flatten().any(has_int128)
    }
    let column = schema.fields()?.iter().find(|field| has_int128(*field))?;
    Some(column.name().unwrap_or_default().to_owned())
}

fn requests_at_once(session: &dyn Session) -> usize {
    session.config_options().execution.meta_fetch_concurrency.get()
}
