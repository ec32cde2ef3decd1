//! The messages between the coordinator and a shard, as the rows of a plan.

use std::sync::{Arc, LazyLock};

use arrow_gbdt::internal::ShardReport;
use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;

use crate::distributed::transport::ipc::{read_batches, write_batches};
use crate::distributed::transport::json::garbled;

pub static MESSAGES: LazyLock<SchemaRef> = LazyLock::new(|| {
    let [message, rows] = ["message", "rows"].map(|it| Field::new(it, DataType::LargeBinary, true));
    Arc::new(Schema::new(vec![Field::new("shard", DataType::UInt64, false), message, rows]))
});

/// A message to or from a shard, as a row. None says that the shard has ended well.
pub fn to_row(shard: usize, message: Option<ShardReport>) -> Result<RecordBatch> {
    let cell = |bytes: Option<Bytes>| -> ArrayRef {
        Arc::new(bytes.map_or(LargeBinaryArray::new_null(1), |bytes| {
            LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None)
        }))
    };
    let (message, rows) = message.unzip();
    let rows = rows.flatten().map(|rows| write_batches(&rows.schema(), &[rows])).transpose()?;
    let shard = Arc::new(UInt64Array::from(vec![shard as u64]));
    let columns = vec![shard, cell(message), cell(rows.map(Bytes::from))];
    Ok(RecordBatch::try_new(Arc::clone(&MESSAGES), columns)?)
}

/// Whether `row` says that its shard has ended well.
pub fn is_last(row: &RecordBatch) -> bool {
    cell(row, 1).is_none()
}

/// The shard and the message that [`to_row`] was given.
pub fn from_row(row: &RecordBatch) -> Result<(usize, ShardReport)> {
    let message = Bytes::copy_from_slice(cell(row, 1).ok_or_else(|| garbled("no message"))?);
    let rows = cell(row, 2).map(read_batches).transpose()?.and_then(|mut all| all.pop());
    Ok((row.column(0).as_primitive::<UInt64Type>().value(0) as usize, (message, rows)))
}

fn cell(row: &RecordBatch, column: usize) -> Option<&[u8]> {
    row.column(column).as_binary::<i64>().iter().next()?
}
