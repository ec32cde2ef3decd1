//! Scans whose partitions are consecutive pieces of their table.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::{DataSource, DataSourceExec};

use super::Plan;

/// The size of a piece of files whose rows are not counted, such as CSV.
const PIECE_BYTES: usize = 4 << 20;

/// The size of a piece of files whose rows are counted. A Parquet row group is never cut, so
/// smaller pieces would mostly be empty, and each costs an opening of the file.
const PIECE_ROWS: usize = 1 << 17;

/// The size of such a piece when its rows are wide.
const WIDE_PIECE_BYTES: usize = 32 << 20;

/// Every piece has metrics of its own, so a very large table has larger pieces.
const MOST_PIECES: usize = 4096;

/// Keeps DataFusion from shuffling a table in memory, as it does to one with too few partitions.
pub fn pin(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let Some(table) = source::<MemorySourceConfig>(&plan) else { return Ok(plan) };
    let mut partitions = table.partitions().to_vec();
    partitions.resize(partitions.len().max(config.execution.target_partitions), Vec::new());
    with_partitions(table, &partitions)
}

/// The scan, with files in the order of their paths, and each file's rows in their own order.
pub fn in_pieces(plan: &Plan, config: &ConfigOptions) -> Result<Plan> {
    if let Some(table) = source::<MemorySourceConfig>(plan) {
        return with_partitions(table, &[table.partitions().concat()]);
    }
    let Some(scan) = source::<FileScanConfig>(plan) else { return Ok(Arc::clone(plan)) };
    let mut files: Vec<_> = scan.file_groups.iter().flat_map(FileGroup::iter).cloned().collect();
    if files.is_empty() {
        return Ok(Arc::clone(plan));
    }
    if scan.file_groups.len() > 1 {
        files.sort_by(|a, b| (a.path(), a.range()).cmp(&(b.path(), b.range())));
    }
    let bytes: usize = files.iter().map(|file| file.effective_size() as usize).sum();
    let pieces = match scan.statistics().num_rows.get_value() {
        Some(rows) => rows.div_ceil(PIECE_ROWS).max(bytes.div_ceil(WIDE_PIECE_BYTES)),
        None => bytes.div_ceil(PIECE_BYTES),
    };
    let pieces = pieces.next_multiple_of(config.execution.target_partitions).clamp(1, MOST_PIECES);

    let mut scan = scan.clone();
    let whole_files = files.chunks(files.len().div_ceil(MOST_PIECES));
    scan.file_groups = whole_files.map(|files| FileGroup::new(files.to_vec())).collect();
    (scan.preserve_order, scan.output_partitioning) = (true, None);
    scan.output_ordering.clear();
    let least_bytes = config.optimizer.repartition_file_min_size;
    let cut = match config.optimizer.repartition_file_scans {
        true => scan.file_source().repartitioned(pieces, least_bytes, None, &scan)?,
        false => None,
    };
    Ok(DataSourceExec::from_data_source(cut.unwrap_or(scan)))
}

fn source<T: DataSource>(plan: &Plan) -> Option<&T> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn with_partitions(table: &MemorySourceConfig, partitions: &[Vec<RecordBatch>]) -> Result<Plan> {
    let (schema, projection) = (table.original_schema(), table.projection().clone());
    let scan = MemorySourceConfig::try_new(partitions, schema, projection)?;
    let scan = scan.with_limit(table.fetch()).with_show_sizes(table.show_sizes());
    Ok(DataSourceExec::from_data_source(scan))
}
