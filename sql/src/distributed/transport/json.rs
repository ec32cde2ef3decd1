//! JSON in the messages between machines.

use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(garbled)
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(garbled)
}

/// The error of a message that cannot be decoded.
pub fn garbled(why: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a message between machines cannot be read: {why}")
}
