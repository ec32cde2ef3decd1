//! Interventional SHAP.

use bytemuck::{Pod, Zeroable};

use super::{Sums, THREADS};
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::score::codes::DeviceCodes;
use crate::error::Result;
use crate::score::shap::background::{Background, CountedLeaf, CountedTree, Pattern, Turn};
use crate::score::shap::walks::{Fork, Walks};

/// The leaves that one block takes.
const RUN_LEAVES: usize = 32;

/// The kernel's program, for paths of at most this many distinct features.
pub(super) fn program(features: usize) -> Program {
    Program::new("interventional.cu").define("FEATURES", features.next_power_of_two().max(8))
}

/// The leaves of one tree that a block takes: `Run` in interventional.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    leaves: Address,
    turns: Address,
    cells: Address,
    patterns: Address,
    count: u32,
    output: u32,
}

/// One of the arrays of each tree, end to end.
struct Joined<T> {
    buffer: Buffer<T>,
    /// Where each tree's part of the array starts.
    starts: Vec<usize>,
}

impl<T: Pod + Sync> Joined<T> {
    fn new(
        stream: &Stream,
        background: &Background,
        array: fn(&CountedTree) -> &[T],
    ) -> Result<Self> {
        let arrays: Vec<_> = background.trees.iter().flatten().map(array).collect();
        let mut len = 0;
        let starts: Vec<_> = arrays.iter().map(|array| (len, len += array.len()).0).collect();
        let buffer = stream.alloc(len)?;
        buffer.write_with(0..len, |mut position, mut out| {
            while !out.is_empty() {
                let tree = starts.partition_point(|&start| start <= position) - 1;
                let source = &arrays[tree][position - starts[tree]..];
                let (part, rest) = out.split_at_mut(out.len().min(source.len()));
                part.copy_from_slice(&source[..part.len()]);
                (position, out) = (position + part.len(), rest);
            }
        })?;
        Ok(Self { buffer, starts })
    }

    fn at(&self, tree: usize, index: usize) -> Address {
        self.buffer.at(self.starts[tree] + index)
    }
}

pub(super) struct Interventional {
    runs: Buffer<Run>,
    /// The arrays that the runs point into.
    _arrays: (Joined<CountedLeaf>, Joined<Turn>, Joined<u32>, Joined<Pattern>),
    forks: Buffer<Fork>,
    sets: Buffer<u32>,
    weights: Buffer<f32>,
    kernel: Kernel,
}

impl Interventional {
    pub fn new(stream: &Stream, walks: &Walks, background: &Background) -> Result<Self> {
        let leaves = Joined::new(stream, background, |tree| &tree.leaves)?;
        let turns = Joined::new(stream, background, |tree| &tree.turns)?;
        let cells = Joined::new(stream, background, |tree| &tree.cells)?;
        let patterns = Joined::new(stream, background, |tree| &tree.patterns)?;
        let trees = background.trees.iter().zip(0..);
        let trees = trees.flat_map(|(trees, output)| trees.iter().map(move |tree| (tree, output)));
        let (mut runs, mut features) = (Vec::new(), 0);
        for (position, (tree, output)) in trees.enumerate() {
            runs.extend((0..tree.leaves.len()).step_by(RUN_LEAVES).map(|first| Run {
                leaves: leaves.at(position, first),
                turns: turns.at(position, 0),
                cells: cells.at(position, 0),
                patterns: patterns.at(position, 0),
                count: RUN_LEAVES.min(tree.leaves.len() - first) as u32,
                output,
            }));
            features = tree
                .leaves
                .iter()
                .map(|leaf| leaf.cells[1] - leaf.cells[0])
                .fold(features, u32::max);
        }
        Ok(Self {
            runs: stream.upload(&runs)?,
            _arrays: (leaves, turns, cells, patterns),
            forks: stream.upload(&walks.forks)?,
            sets: stream.upload(&walks.sets)?,
            weights: stream.upload(background.weights.as_flattened())?,
            kernel: stream.gpu().kernel(&program(features as usize), "interventional")?,
        })
    }

    pub fn add_up(&self, stream: &Stream, codes: &DeviceCodes, sums: Sums) -> Result<()> {
        // SAFETY: the runs point into buffers that `self` holds, and `codes` and `sums` have these
        // trees' slots, cells and outputs, for the same rows.
        unsafe {
            stream.launch(
                self.kernel,
                Grid::new(codes.rows.div_ceil(THREADS) * self.runs.len(), THREADS),
                &[
                    &self.runs.address(),
                    &self.forks.address(),
                    &self.sets.address(),
                    &self.weights.address(),
                    &codes.address(),
                    &sums,
                ],
            )
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "interventional.cu";
    struct Run { leaves, turns, cells, patterns, count, output }
    const THREADS => "THREADS";
}
