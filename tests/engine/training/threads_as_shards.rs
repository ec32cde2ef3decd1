//! Shards that are threads, and the channels between them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::internal::{Peers, ShardReport, ShardRequest, Shards, Transport};
use arrow_gbdt::{Error, Result, Trainer};
use bytes::Bytes;

type Up = Result<(usize, ShardReport)>;

struct Link {
    shard: usize,
    up: Sender<Up>,
    down: Mutex<Receiver<Bytes>>,
    to: Vec<Sender<Bytes>>,
    from: Vec<Mutex<Receiver<Bytes>>>,
}

impl Peers for Link {
    fn send_to(&self, shard: usize, message: Bytes) {
        self.to[shard].send(message).ok();
    }

    fn receive_from(&self, shard: usize) -> Result<Bytes> {
        self.from[shard].lock().unwrap().recv().map_err(|_| Error::Cancelled)
    }
}

impl Transport for Link {
    fn send(&self, report: ShardReport) -> Result<()> {
        self.up.send(Ok((self.shard, report))).map_err(|_| Error::Cancelled)
    }

    fn receive(&self) -> Result<Bytes> {
        self.down.lock().unwrap().recv().map_err(|_| Error::Cancelled)
    }
}

pub struct ToShards {
    down: Vec<Sender<Bytes>>,
    up: Receiver<Up>,
    /// The trees that are still to be heard of before the shards are lost.
    trees: Option<usize>,
}

impl Shards for ToShards {
    fn count(&self) -> usize {
        self.down.len()
    }

    fn send(&mut self, shard: usize, message: Bytes) {
        self.down[shard].send(message).ok();
    }

    fn receive(&mut self) -> Up {
        if self.trees == Some(0) {
            return Err(Error::Cancelled);
        }
        let (shard, report) = self.up.recv().unwrap()?;
        self.trees = self.trees.map(|left| left - usize::from(report.0.starts_with(b"{\"Tree\"")));
        Ok((shard, report))
    }
}

/// Has `coordinate` work with a thread for each of `parts`, whose trainer `equip` completes, given its
/// number. It loses them after so many `trees`.
pub fn with_shards<T>(
    parts: &[RecordBatch],
    equip: impl Fn(usize, Trainer) -> Trainer + Sync,
    trees: Option<usize>,
    coordinate: impl FnOnce(&mut ToShards) -> T,
) -> T {
    let ((up, heard), mut down) = (channel(), Vec::new());
    let link = |shard| {
        let (sender, receiver) = channel();
        down.push(sender);
        Link { shard, up: up.clone(), down: receiver.into(), to: Vec::new(), from: Vec::new() }
    };
    let mut links = Vec::from_iter((0..parts.len()).map(link));
    for (from, to) in (0..parts.len()).flat_map(|from| (0..parts.len()).map(move |to| (from, to))) {
        let (sender, receiver) = channel();
        links[from].to.push(sender);
        links[to].from.push(receiver.into());
    }
    std::thread::scope(|scope| {
        for (link, part) in links.into_iter().map(Arc::new).zip(parts) {
            let equip = &equip;
            scope.spawn(move || {
                let train = |order: ShardRequest| {
                    order.train(link.shard, equip(link.shard, order.trainer()), [part], |_| ())
                };
                let run = AssertUnwindSafe(|| ShardRequest::receive(link.clone()).and_then(train));
                if let Err(error) = catch_unwind(run).unwrap_or(Err(Error::Cancelled)) {
                    link.up.send(Err(error)).ok();
                }
            });
        }
        coordinate(&mut ToShards { down, up: heard, trees })
    })
}
