//! A shard's connections to the coordinator and to the other shards, for threads that may block.

use std::sync::{Mutex, PoisonError};

use arrow_gbdt::Error;
use arrow_gbdt::internal::{Peers, ShardReport, Transport};
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err, internal_datafusion_err};
use datafusion::execution::TaskContext;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tonic::Streaming;
use url::Url;

use super::rows::{from_row, to_row};
use super::shard::Addresses;
use crate::distributed::transport::channel::{Channels, address};
use crate::distributed::transport::json::{from_json, garbled};
use crate::distributed::transport::peers::{Outbox, Outboxes, listen, outbox_name};
use crate::error::{Phase, external};
use crate::plan::input::InputBatches;

pub struct Link {
    shard: usize,
    up: mpsc::Sender<Result<RecordBatch>>,
    down: Mutex<InputBatches>,
    peers: Vec<Peer>,
    channels: Channels,
    runtime: Handle,
}

/// Another shard.
struct Peer {
    url: Url,
    outbox: Outbox,
    /// The name of its outbox for this shard, and the messages from there once they are wanted.
    name: Bytes,
    inbox: Mutex<Option<Streaming<Bytes>>>,
}

impl Link {
    /// Waits for the [`Addresses`], which come first. The coordinator starts no shard before all have reported
    /// their rows, so every outbox is open before anyone asks for it.
    pub fn open(
        shard: usize,
        up: mpsc::Sender<Result<RecordBatch>>,
        mut down: InputBatches,
        context: &TaskContext,
    ) -> Result<Self> {
        let config = context.session_config();
        let (channels, outboxes) = (config.get_extension::<Channels>())
            .zip(config.get_extension::<Outboxes>())
            .ok_or_else(|| internal_datafusion_err!("a shard runs only on a worker"))?;
        let Addresses { training, workers } = from_json(&next_message(&mut down).executing()?)?;
        let peer = |(other, url): (usize, &String)| {
            Ok(Peer {
                url: Url::parse(url).map_err(garbled)?,
                outbox: outboxes.open(outbox_name(&training, shard, other)),
                name: outbox_name(&training, other, shard),
                inbox: Mutex::default(),
            })
        };
        let peers = workers.iter().enumerate().map(peer).collect::<Result<_>>()?;
        let (channels, runtime) = (Channels::clone(&channels), Handle::current());
        Ok(Self { shard, up, down: Mutex::new(down), peers, channels, runtime })
    }

    async fn next_from(&self, peer: &Peer, inbox: &mut Option<Streaming<Bytes>>) -> Result<Bytes> {
        let (url, channels) = (&peer.url, &self.channels);
        let failure = |status| channels.failure(url, &status);
        let inbox = match inbox {
            Some(inbox) => inbox,
            none => none.insert(listen(channels, url, peer.name.clone()).await.map_err(failure)?),
        };
        if let Some(message) = inbox.message().await.map_err(failure)? {
            return Ok(message);
        }
        // That shard has stopped, and its own error says why. This one must not come before it.
        tokio::time::sleep(channels.access().wait()).await;
        exec_err!("worker {} has no part in this training", address(url))
    }
}

fn next_message(down: &mut InputBatches) -> Result<Bytes, Error> {
    let row = down.next().transpose()?.filter(|row| row.num_rows() > 0).ok_or(Error::Cancelled)?;
    Ok(from_row(&row).map_err(external)?.1.0)
}

impl Peers for Link {
    fn send_to(&self, shard: usize, message: Bytes) {
        self.peers[shard].outbox.send(message);
    }

    fn receive_from(&self, shard: usize) -> Result<Bytes, Error> {
        // If the answer is here already, the others are waiting for what this shard has just sent.
        // The thread that writes it may have no core to itself.
        std::thread::yield_now();
        let peer = &self.peers[shard];
        let mut inbox = peer.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.up.closed() => Err(Error::Cancelled),
                message = self.next_from(peer, &mut inbox) => message.map_err(external),
            }
        })
    }
}

impl Transport for Link {
    fn send(&self, report: ShardReport) -> Result<(), Error> {
        self.up.blocking_send(to_row(self.shard, Some(report))).map_err(|_| Error::Cancelled)
    }

    fn receive(&self) -> Result<Bytes, Error> {
        next_message(&mut self.down.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
