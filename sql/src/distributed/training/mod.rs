//! Training in shards: each worker's part, and the coordinator's.

pub mod exec;
pub mod relay;
pub mod shard;
