//! A growing tree on the device.

use std::sync::mpsc::Sender;

use bytemuck::{Pod, Zeroable};

use crate::backend::rules::node::{Frontier, GrowingNode, GrownTree};
use crate::backend::rules::rounding::{Scale, Spread};
use crate::backend::rules::split::FeatureRules;
use crate::collective::Communicator;
use crate::cuda::runtime::{Address, Buffer, Stream};
use crate::error::Result;
use crate::job::Pending;

/// The nodes that are read before it is known how many there are.
const FIRST_READ: usize = 1024;

/// `TreeState` in kernels/cuda/training.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TreeState {
    scale: Scale,
    /// Read by the kernels alone.
    constants: [u64; 5],
    spread: Spread,
    parents: u32,
    frontier: u32,
    end: u32,
    unused: u32,
}

/// The state that lies in the place of a tree's `first` node.
fn state_in(first: &mut GrowingNode) -> &mut TreeState {
    bytemuck::from_bytes_mut(&mut bytemuck::bytes_of_mut(first)[..size_of::<TreeState>()])
}

/// `Tree` in kernels/cuda/training.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TreeView {
    state: Address,
    nodes: Address,
    sets: Address,
    segments: Address,
    features: Address,
    set_words: u32,
    pages: u32,
}

/// Each tree has buffers of its own, so that the next can grow before the host has read it. A later
/// tree then takes them over, and so repeats the earlier one's launches.
pub(super) struct DeviceTree {
    /// The first holds the `TreeState` instead, so that one copy reads a small tree.
    nodes: Buffer<GrowingNode>,
    sets: Buffer<u32>,
    segments: Buffer<[u32; 4]>,
    set_words: usize,
    pages: usize,
}

impl DeviceTree {
    pub fn new(stream: &Stream, nodes: usize, set_words: usize, pages: usize) -> Result<Self> {
        Ok(Self {
            nodes: stream.alloc(1 + nodes)?,
            sets: stream.alloc(nodes * set_words)?,
            segments: stream.alloc(nodes * pages)?,
            set_words,
            pages,
        })
    }

    /// Whether it has a segment for each of so many pages.
    pub fn suits(&self, pages: usize) -> bool {
        self.pages == pages
    }

    pub fn reserve(&mut self, nodes: usize) -> Result<()> {
        self.nodes.grow(1 + nodes)?;
        self.sets.grow(nodes * self.set_words)?;
        self.segments.grow(nodes * self.pages)
    }

    pub fn view(&self, features: &Buffer<FeatureRules>) -> TreeView {
        TreeView {
            state: self.nodes.address(),
            nodes: self.nodes.at(1),
            sets: self.sets.address(),
            segments: self.segments.address(),
            features: features.address(),
            set_words: self.set_words as u32,
            pages: self.pages as u32,
        }
    }

    /// Adds to the root's sums, and to their spread, those of the other shards, if there are any.
    pub fn add_roots(&self, communicator: &Communicator, has_spread: bool) -> Result<()> {
        if !communicator.is_distributed() {
            return Ok(());
        }
        let mut first = [GrowingNode::zeroed(); 2];
        self.nodes.read(0, &mut first)?;
        communicator.all_reduce_sum(std::slice::from_mut(&mut first[1].sum))?;
        if has_spread {
            communicator
                .all_reduce_sum(std::slice::from_mut(&mut state_in(&mut first[0]).spread))?;
        }
        self.nodes.write(0, &first)
    }

    /// Waits for the state and the nodes, in the order of `stream`.
    fn read(&self, stream: &Stream) -> Result<(TreeState, Vec<GrowingNode>)> {
        let mut nodes = self.nodes.to_vec_on(stream, self.nodes.len().min(FIRST_READ))?;
        let state = *state_in(&mut nodes[0]);
        let (read, all) = (nodes.len(), 1 + state.end as usize);
        nodes.resize(all, Zeroable::zeroed());
        if all > read {
            self.nodes.read_on(stream, read, &mut nodes[read..])?;
        }
        nodes.remove(0);
        Ok((state, nodes))
    }

    /// Waits for the frontier.
    pub fn frontier(&self, stream: &Stream) -> Result<Frontier> {
        let (state, mut nodes) = self.read(stream)?;
        let first = state.frontier as usize;
        let nodes = nodes.split_off(first);
        let mut sets = vec![0; nodes.len() * self.set_words];
        if !sets.is_empty() {
            self.sets.read_on(stream, first * self.set_words, &mut sets)?;
        }
        Ok(Frontier { first, nodes, sets })
    }

    pub fn set_frontier(&self, Frontier { first, nodes, sets }: &Frontier) -> Result<()> {
        self.nodes.write(1 + first, nodes)?;
        if sets.is_empty() { Ok(()) } else { self.sets.write(first * self.set_words, sets) }
    }

    /// Waits for the gains of the frontier's nodes.
    pub fn gains(&self, stream: &Stream) -> Result<Vec<f64>> {
        let (state, nodes) = self.read(stream)?;
        Ok(nodes[state.frontier as usize..].iter().map(|node| node.gain).collect())
    }

    /// The tree once `stream` has done what it holds now. It is read on `results`, past later work, and
    /// its buffers then go to `spare`.
    pub fn collect(
        self,
        stream: &Stream,
        results: &Stream,
        spare: Sender<Self>,
    ) -> Result<Pending<GrownTree>> {
        let (done, results) = (stream.mark()?, results.clone());
        Ok(Pending::new(move || {
            let tree = self;
            done.wait()?;
            let (state, nodes) = tree.read(&results)?;
            let sets = tree.sets.to_vec_on(&results, nodes.len() * tree.set_words)?;
            // The training may have ended.
            spare.send(tree).ok();
            Ok(GrownTree { scale: state.scale, nodes, sets })
        }))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "training.cuh";
    struct TreeState { scale, constants as "penalties", spread, parents, frontier, end, unused }
    struct TreeView as Tree { state, nodes, sets, segments, features, set_words, pages }
    const size_of::<[u32; 4]>() => "sizeof(Segment)";
}
