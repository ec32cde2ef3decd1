//! The stages of quantising that run on the host, for every back end.

mod distinct;
pub(crate) mod shard_sketch;
pub(crate) mod sketch;
pub(crate) mod sparse_bins;
