//! Collective operations among the shards of a training that spans machines.
//!
//! Every shard runs the whole driver on its own rows. Wherever a result depends on all rows, each
//! shard sends its part to the coordinator, which [`combine`]s the parts and sends the whole to all.
//! So every shard must make the same operations in the same order, on one thread, and may branch
//! around one only on what all of them know. On one machine they do nothing.

mod packing;

use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::parallel;

/// A shard's connection to the coordinator. Messages arrive whole and in order.
pub trait Transport: Send + Sync {
    /// Sends a message. It fails if the coordinator has gone.
    fn send(&self, message: Vec<u8>) -> Result<()>;

    /// Waits for the next message.
    fn receive(&self) -> Result<Bytes>;
}

/// A message's first byte: the collective operation, or that it is a control message.
const ADD: u8 = 0;
const MAX: u8 = 1;
const GATHER: u8 = 2;
pub(crate) const CONTROL: u8 = 3;

/// One shard's means of combining its values with the other shards'.
#[derive(Clone, Default)]
pub(crate) struct Communicator(Option<Arc<dyn Transport>>);

impl Communicator {
    /// The communicator of a training on one machine.
    pub const LOCAL: &Self = &Self(None);

    /// A shard's communicator, which reaches the others through `transport`.
    pub fn over(transport: Arc<dyn Transport>) -> Self {
        Self(Some(transport))
    }

    /// Whether there are other shards.
    pub fn is_distributed(&self) -> bool {
        self.0.is_some()
    }

    /// Replaces each 64-bit integer in `values` with its sum over the shards.
    pub fn all_reduce_sum<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        self.reduce(ADD, values)
    }

    /// Replaces each of `values` with the greatest that any shard has.
    pub fn all_reduce_max(&self, values: &mut [u64]) -> Result<()> {
        self.reduce(MAX, values)
    }

    /// The sum of `count` over the shards.
    pub fn total(&self, count: usize) -> Result<usize> {
        let mut count = [count as u64];
        self.all_reduce_sum(&mut count).map(|()| count[0] as usize)
    }

    /// Every shard's `value`, in the same order for each. It may hold no infinity or NaN.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        let Some(transport) = &self.0 else { return Ok(vec![value]) };
        let mut message = vec![GATHER];
        serde_json::to_writer(&mut message, &value).map_err(|_| out_of_step())?;
        transport.send(message)?;
        serde_json::from_slice(&transport.receive()?).map_err(|_| out_of_step())
    }

    fn reduce<T: Pod>(&self, rule: u8, values: &mut [T]) -> Result<()> {
        let Some(transport) = self.0.as_ref().filter(|_| !values.is_empty()) else { return Ok(()) };
        let values = bytemuck::cast_slice_mut(values);
        transport.send(packing::pack(&[rule], values))?;
        packing::unpack(&transport.receive()?, values).ok_or_else(out_of_step)
    }
}

/// The coordinator's answer to a collective operation, given each shard's message.
pub(crate) fn combine(messages: &[Bytes]) -> Result<Vec<u8>> {
    let rule = messages.first().and_then(|message| message.first());
    let parts = messages.iter().map(|message| match message.split_first() {
        Some((own, part)) if Some(own) == rule => Some(part),
        _ => None,
    });
    let parts = parts.collect::<Option<Vec<_>>>().ok_or_else(out_of_step)?;
    let whole = || match *rule? {
        ADD => packing::reduce(&parts, u64::wrapping_add),
        MAX => packing::reduce(&parts, u64::max),
        GATHER => Some([b"[", &parts.join(&b',')[..], b"]"].concat()),
        _ => None,
    };
    parallel::install(|| whole().ok_or_else(out_of_step))
}

pub(crate) fn out_of_step() -> Error {
    Error::Device("the workers are out of step: they must all run the same build".into())
}
