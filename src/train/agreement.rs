//! How shards come to one tree: each offers the best splits on its share of the features, and all take
//! the best offer. A tree that the [journal](crate::collective::journal) has is taken from there.

use std::vec;

use crate::backend::rules::node::{Frontier, GrowingNode};
use crate::backend::rules::rounding::Sums;
use crate::backend::train::{TrainBackend, TreeTask};
use crate::collective::{Communicator, out_of_step};
use crate::error::Result;
use crate::numeric::random::derive;

/// The words of a split, before those of its set of categories. The first is its rank.
const SPLIT_WORDS: usize = 5;

/// The splits of one tree, level by level.
pub(super) struct Agreement {
    shards: Communicator,
    /// Tells this tree's gradients from any others.
    hash: u64,
    /// The splits that are still to come, if the journal has them.
    known: Option<vec::IntoIter<u64>>,
    agreed: Vec<u64>,
}

impl Agreement {
    /// The agreement on the tree that `backend` has just started, unless it has all the rows.
    pub fn start(backend: &mut dyn TrainBackend, task: &TreeTask) -> Result<Option<Self>> {
        let shards = backend.communicator().clone();
        let Some(journal) = shards.journal() else { return Ok(None) };
        let Sums { g, h } = backend.frontier()?.nodes[0].sum;
        let hash = [g as u64, h as u64].into_iter().fold(task.key, derive);
        let known = journal.start_tree(hash)?.map(Vec::into_iter);
        Ok(Some(Self { shards, hash, known, agreed: Vec::new() }))
    }

    /// Whether the splits are known, so that there is nothing to search.
    pub fn is_known(&self) -> bool {
        self.known.is_some()
    }

    /// Gives the frontier of `backend` the best splits of all shards.
    pub fn settle(&mut self, backend: &mut dyn TrainBackend) -> Result<()> {
        let mut frontier = backend.frontier()?;
        let set_words = frontier.sets.len() / frontier.nodes.len();
        let (own, width) = (words(&frontier, set_words), SPLIT_WORDS + set_words);
        let offers = match &mut self.known {
            Some(known) => vec![known.take(own.len()).collect()],
            None => self.shards.all_gather_words(&own)?,
        };
        if offers.iter().any(|offer| offer.len() != own.len()) {
            return Err(out_of_step());
        }
        for (at, node) in frontier.nodes.iter_mut().enumerate() {
            let offered = offers.iter().map(|offer| &offer[at * width..][..width]);
            let best = offered.max_by_key(|split| split[0]).expect("there is a shard");
            adopt(node, &mut frontier.sets[at * set_words..][..set_words], best);
            self.agreed.extend_from_slice(best);
        }
        backend.set_frontier(&frontier)
    }

    /// Records a new tree in the journal.
    pub fn finish(self) -> Result<()> {
        match self.shards.journal().filter(|_| !self.is_known()) {
            Some(journal) => journal.record_tree(self.hash, self.agreed),
            None => Ok(()),
        }
    }
}

/// The frontier's splits. A GPU finds the root's value as it searches, so the values go with them.
fn words(frontier: &Frontier, set_words: usize) -> Vec<u64> {
    let mut words = Vec::with_capacity(frontier.nodes.len() * (SPLIT_WORDS + set_words));
    for (at, node) in frontier.nodes.iter().enumerate() {
        let rule = node.last_left << 2 | node.missing_left << 1 | node.categorical;
        let rest = u64::from(node.value.to_bits()) << 32 | u64::from(rule);
        let Sums { g, h } = node.left_sum;
        words.extend([node.rank, node.gain.to_bits(), g as u64, h as u64, rest]);
        let set = frontier.sets[at * set_words..][..set_words].iter();
        words.extend(set.map(|&word| u64::from(word * node.categorical)));
    }
    words
}

/// Gives `node` the split that [`words`] wrote.
fn adopt(node: &mut GrowingNode, set: &mut [u32], words: &[u64]) {
    let (&[rank, gain, g, h, rest], categories) =
        words.split_first_chunk::<SPLIT_WORDS>().expect("it is a split");
    let rule = rest as u32;
    *node = GrowingNode {
        rank,
        feature: if rank == 0 { 0 } else { !(rank as u32) },
        gain: f64::from_bits(gain),
        left_sum: Sums { g: g as i64, h: h as i64 },
        last_left: rule >> 2,
        missing_left: rule >> 1 & 1,
        categorical: rule & 1,
        value: f32::from_bits((rest >> 32) as u32),
        ..*node
    };
    set.iter_mut().zip(categories).for_each(|(word, &bits)| *word = bits as u32);
}
