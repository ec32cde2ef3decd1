//! Training in shards: each worker's part, and the coordinator's.

pub mod exec;
mod link;
pub mod relay;
mod rows;
pub mod shard;
