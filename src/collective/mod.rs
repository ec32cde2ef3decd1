//! The other shards of a training that spans machines.
//!
//! Every shard runs the whole driver on its own rows. Wherever a result depends on all rows, the
//! shards meet: each sends its part to the coordinator, which [`combine`]s the parts and sends the
//! whole to all. So every shard must reach the same meetings in the same order, on one thread, and
//! may branch around one only on what all of them know. On one machine a meeting does nothing.

mod packing;

use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// A shard's connection to the coordinator. Messages arrive whole and in order.
pub trait Link: Send + Sync {
    /// Fails if the coordinator has gone.
    fn send(&self, message: Vec<u8>) -> Result<()>;

    /// Waits for the next message.
    fn receive(&self) -> Result<Bytes>;
}

/// A message's first byte: how the parts of a meeting combine, or that it is not one.
const ADD: u8 = 0;
const MAX: u8 = 1;
const GATHER: u8 = 2;
pub(crate) const NOTE: u8 = 3;

#[derive(Clone, Default)]
pub(crate) struct Peers(Option<Arc<dyn Link>>);

impl Peers {
    pub const NONE: &Self = &Self(None);

    pub fn over(link: Arc<dyn Link>) -> Self {
        Self(Some(link))
    }

    pub fn exist(&self) -> bool {
        self.0.is_some()
    }

    /// Replaces each 64-bit integer in `values` with its sum over the shards.
    pub fn add<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        self.reduce(ADD, values)
    }

    /// Replaces each of `values` with the greatest that any shard has.
    pub fn max(&self, values: &mut [u64]) -> Result<()> {
        self.reduce(MAX, values)
    }

    pub fn total(&self, count: usize) -> Result<usize> {
        let mut count = [count as u64];
        self.add(&mut count).map(|()| count[0] as usize)
    }

    /// Every shard's `value`, in the same order for each. It may hold no infinity or NaN.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        let Some(link) = &self.0 else { return Ok(vec![value]) };
        let mut message = vec![GATHER];
        serde_json::to_writer(&mut message, &value).map_err(|_| out_of_step())?;
        link.send(message)?;
        serde_json::from_slice(&link.receive()?).map_err(|_| out_of_step())
    }

    fn reduce<T: Pod>(&self, rule: u8, values: &mut [T]) -> Result<()> {
        let Some(link) = self.0.as_ref().filter(|_| !values.is_empty()) else { return Ok(()) };
        let values = bytemuck::cast_slice_mut(values);
        link.send(packing::pack(&[rule], values))?;
        packing::unpack(&link.receive()?, values).ok_or_else(out_of_step)
    }
}

/// The coordinator's answer to a meeting, given each shard's message.
pub(crate) fn combine(messages: &[Bytes]) -> Result<Vec<u8>> {
    let rule = messages.first().and_then(|message| message.first());
    let parts = messages.iter().map(|message| match message.split_first() {
        Some((own, part)) if Some(own) == rule => Some(part),
        _ => None,
    });
    let whole = parts.collect::<Option<Vec<_>>>().and_then(|parts| match *rule? {
        ADD => packing::reduce(&parts, u64::wrapping_add),
        MAX => packing::reduce(&parts, u64::max),
        GATHER => Some([b"[", &parts.join(&b',')[..], b"]"].concat()),
        _ => None,
    });
    whole.ok_or_else(out_of_step)
}

pub(crate) fn out_of_step() -> Error {
    Error::Device("the workers are out of step: they must all run the same build".into())
}
