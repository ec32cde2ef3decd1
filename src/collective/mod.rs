//! Collective operations among the shards of a training that spans machines.
//!
//! Every shard runs the whole driver on its own rows. Wherever a result depends on all rows, the shards
//! send their parts straight to each other. So every shard must make the same operations in the same
//! order, one at a time, and may branch around one only on what all of them know. On one machine they
//! do nothing.

pub(crate) mod journal;
mod packing;
mod reduce;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{Pod, cast_slice};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use journal::Journal;

/// A shard's connections to the other shards. Each one's messages arrive whole and in order.
pub trait Peers: Send + Sync {
    /// Sends a message to `shard`, without waiting.
    fn send_to(&self, shard: usize, message: Bytes);

    /// Waits for the next message from `shard`.
    fn receive_from(&self, shard: usize) -> Result<Bytes>;
}

/// A message's last byte, which shows if shards are out of step.
#[derive(Clone, Copy)]
enum Operation {
    Add,
    Max,
    Words,
    Values,
    Json,
}

/// One shard's means of combining its values with the other shards'.
#[derive(Clone, Default)]
pub(crate) struct Communicator(Option<Arc<Members>>);

/// The shards that train. Each has a rank: its position among them.
struct Members {
    peers: Arc<dyn Peers>,
    shards: Vec<usize>,
    rank: usize,
    journal: Journal,
    sent_bytes: AtomicUsize,
    exchanges: AtomicUsize,
}

impl Communicator {
    /// The communicator of a training on one machine.
    pub const LOCAL: &Self = &Self(None);

    /// The communicator of the shard that has `rank` among `shards`.
    pub fn over(peers: Arc<dyn Peers>, shards: Vec<usize>, rank: usize, journal: Journal) -> Self {
        let (sent_bytes, exchanges) = Default::default();
        Self(Some(Arc::new(Members { peers, shards, rank, journal, sent_bytes, exchanges })))
    }

    /// Whether this is a shard, which must keep in step with any others.
    pub fn is_distributed(&self) -> bool {
        self.0.is_some()
    }

    /// The number of shards.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |members| members.shards.len())
    }

    /// This shard's position among them.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |members| members.rank)
    }

    pub fn journal(&self) -> Option<&Journal> {
        Some(&self.0.as_ref()?.journal)
    }

    /// The bytes that this shard has sent to the others, and the number of times that it waited for them.
    pub fn traffic(&self) -> [usize; 2] {
        let counts = |it: &Arc<Members>| [&it.sent_bytes, &it.exchanges].map(|it| it.load(Relaxed));
        self.0.as_ref().map_or([0; 2], counts)
    }

    /// The sum of `count` over the shards.
    pub fn total(&self, count: usize) -> Result<usize> {
        let mut count = [count as u64];
        self.all_reduce_sum(&mut count).map(|()| count[0] as usize)
    }

    /// Whether any shard's `flag` is set.
    pub fn any(&self, flag: bool) -> Result<bool> {
        Ok(self.total(flag.into())? > 0)
    }

    /// Every shard's `value`, by rank. It may hold no infinity or NaN.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>> {
        if !self.is_distributed() {
            return Ok(vec![value]);
        }
        let own = serde_json::to_vec(&value).map_err(|_| out_of_step())?;
        let read = |message: Bytes| serde_json::from_slice(&message).map_err(|_| out_of_step());
        self.broadcast(Operation::Json, own)?.into_iter().map(read).collect()
    }

    /// Every shard's `values`, by rank.
    pub fn all_gather_values<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let messages = self.broadcast(Operation::Values, cast_slice(values).to_vec())?;
        Ok(messages.iter().map(|message| bytemuck::pod_collect_to_vec(message)).collect())
    }

    /// [`Self::all_gather_values`], for integers of which many are small.
    pub fn all_gather_words(&self, words: &[u64]) -> Result<Vec<Vec<u64>>> {
        let messages = self.broadcast(Operation::Words, packing::pack(&[words]))?;
        messages.iter().map(|it| packing::unpack(it).ok_or_else(out_of_step)).collect()
    }

    /// Gives each shard its one of `parts`, and this one what each has for it.
    pub fn all_to_all<T: Pod>(&self, parts: &[&[T]]) -> Result<Vec<Vec<T>>> {
        let messages = parts.iter().map(|part| cast_slice(part).to_vec());
        let messages = self.exchange(Operation::Values, messages)?;
        Ok(messages.iter().map(|message| bytemuck::pod_collect_to_vec(message)).collect())
    }

    /// An answer for each of `items`. Each goes to the shard that owns its `hash`, so that those with equal
    /// hashes meet, and that shard is asked to `answer` all that it gets. Higher ranks own higher hashes.
    pub fn at_owners<T: Pod, A: Pod>(
        &self,
        items: &[T],
        hash: impl Fn(&T) -> u64,
        answer: impl FnOnce(&[T]) -> Result<Vec<A>>,
    ) -> Result<Vec<A>> {
        if !self.is_distributed() {
            return answer(items);
        }
        let count = self.count();
        let owner = |item| ((u128::from(hash(item)) * count as u128) >> u64::BITS) as usize;
        let mut parts = vec![Vec::new(); count];
        items.iter().for_each(|item| parts[owner(item)].push(*item));
        let owned = self.all_to_all(&Vec::from_iter(parts.iter().map(Vec::as_slice)))?;
        drop(parts);
        let answers = answer(&owned.concat())?;
        let mut rest = &answers[..];
        let parts = Vec::from_iter(owned.iter().flat_map(|part| rest.split_off(..part.len())));
        let mut answers = Vec::from_iter(self.all_to_all(&parts)?.into_iter().map(Vec::into_iter));
        items.iter().map(|item| answers[owner(item)].next().ok_or_else(out_of_step)).collect()
    }

    /// Sends one message to every shard, and gives each one's, by rank.
    fn broadcast(&self, operation: Operation, mut message: Vec<u8>) -> Result<Vec<Bytes>> {
        message.push(operation as u8);
        self.deliver(operation, std::iter::repeat_n(message.into(), self.count()))
    }

    /// Sends each shard its own message, and gives each one's for this shard, by rank.
    fn exchange(
        &self,
        operation: Operation,
        messages: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<Vec<Bytes>> {
        let marked = |mut message: Vec<u8>| {
            message.push(operation as u8);
            message.into()
        };
        self.deliver(operation, messages.into_iter().map(marked))
    }

    fn deliver(
        &self,
        operation: Operation,
        messages: impl Iterator<Item = Bytes>,
    ) -> Result<Vec<Bytes>> {
        let mut messages = Vec::from_iter(messages);
        if let Some(Members { peers, shards, rank, sent_bytes, exchanges, .. }) = self.0.as_deref()
        {
            // Each begins with the next, so that all do not send to one at first.
            let others = (rank + 1..shards.len()).chain(0..*rank);
            for other in others.clone() {
                sent_bytes.fetch_add(messages[other].len(), Relaxed);
                peers.send_to(shards[other], std::mem::take(&mut messages[other]));
            }
            exchanges.fetch_add(1, Relaxed);
            for other in others.rev() {
                messages[other] = peers.receive_from(shards[other])?;
            }
        }
        let unmarked = |message: Bytes| match message.last() {
            Some(&mark) if mark == operation as u8 => Ok(message.slice(..message.len() - 1)),
            _ => Err(out_of_step()),
        };
        messages.into_iter().map(unmarked).collect()
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "shard {} of {}", self.rank(), self.count())
    }
}

pub(crate) fn out_of_step() -> Error {
    Error::Device("the workers are out of step: they must all run the same build".into())
}
