//! Training on shards of the rows, each on a machine of its own.
//!
//! The coordinator sends every shard a [`ShardRequest`], and learns how many rows each has. Those that
//! have some then train, [among themselves](crate::collective), and report to it.

mod coordinator;
mod folds;
pub(super) mod messages;
mod shard;

use arrow::array::RecordBatch;
use bytes::Bytes;

use crate::collective::Peers;
use crate::error::Result;
pub use coordinator::{Checkpoint, ShardSummary, coordinate};
pub use folds::coordinate_folds;
pub use shard::ShardRequest;

/// What a shard tells the coordinator: some bytes, and perhaps rows that go with them.
pub type ShardReport = (Bytes, Option<RecordBatch>);

/// A shard's connections to the coordinator and to the other shards. Messages arrive whole and in order.
pub trait Transport: Peers {
    /// Sends a report to the coordinator. It fails if that has gone.
    fn send(&self, report: ShardReport) -> Result<()>;

    /// Waits for the coordinator's next message.
    fn receive(&self) -> Result<Bytes>;
}

/// The coordinator's connections to the shards.
pub trait Shards {
    /// The number of shards.
    fn count(&self) -> usize;

    /// Sends a message to one shard, without waiting.
    fn send(&mut self, shard: usize, message: Bytes);

    /// Waits for a report from any shard. It fails once any shard has failed.
    fn receive(&mut self) -> Result<(usize, ShardReport)>;
}
