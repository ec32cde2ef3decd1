//! Moving rows down the tree, and adding its leaves to their margins.

use std::ops::Range;

use super::page::{Page, Segment};
use super::partition::Partition;
use super::quantise::{BinColumn, Bins};
use super::scratch::with_scratch;
use crate::backend::rules::node::{GrownTree, NodeId};
use crate::backend::rules::split::GrowRules;
use crate::numeric::simd::prefetch;

/// The splits of the level that the rows have reached.
pub(super) struct Router<'a> {
    tree: &'a GrownTree,
    splits: Vec<Split<'a>>,
}

struct Split<'a> {
    node: usize,
    set: &'a [u32],
    /// Whether each bin goes left, if the feature's bins are bytes.
    goes_left: [bool; 256],
}

impl<'a> Router<'a> {
    pub fn new(tree: &'a GrownTree, rules: &GrowRules, level: Range<usize>) -> Self {
        let split = |id: usize| {
            let (node, set) =
                (&tree.nodes[id], &tree.sets[id * rules.set_words..][..rules.set_words]);
            let mut goes_left = [false; 256];
            let bins = rules.features[node.feature as usize].bins.min(255) as u16;
            match node.categorical {
                1 => (1..=bins)
                    .for_each(|bin| goes_left[usize::from(bin)] = node.goes_left(bin, set)),
                _ => goes_left[..=node.last_left.min(255) as usize].fill(true),
            }
            goes_left[0] = node.goes_left(0, set);
            Split { node: id, set, goes_left }
        };
        Self { tree, splits: level.filter(|&id| tree.nodes[id].left != 0).map(split).collect() }
    }

    /// Divides the rows up to `end`, and gives how many of them went left.
    fn divide(&self, split: &Split, bins: &Bins, partition: &mut Partition, end: usize) -> usize {
        let node = &self.tree.nodes[split.node];
        match bins.column(node.feature) {
            Some(BinColumn::Byte(bins)) => partition.advance_by_bins(end, bins, &split.goes_left),
            Some(BinColumn::Wide(bins)) => partition.advance(
                end,
                |row| prefetch(bins, row),
                |row| node.goes_left(bins[row], split.set),
            ),
            None => partition.advance(end, drop, |row| {
                node.goes_left(bins.sparse_bin(row, node.feature), split.set)
            }),
        }
    }

    /// Divides the rows of each split between its children.
    pub fn route(&self, page: &mut Page) {
        with_scratch(page.rows(), |spare| {
            for split in &self.splits {
                let Segment { start, active, end } = page.segments[split.node];
                let rows = &mut page.order[start as usize..end as usize];
                let mut partition = Partition::new(rows, spare);
                let lefts = [active, end].map(|end| {
                    self.divide(split, &page.shared.bins, &mut partition, (end - start) as usize)
                        as u32
                });
                partition.finish();
                let middle = start + lefts[0] + lefts[1];
                page.segments.push(Segment { start, active: start + lefts[0], end: middle });
                page.segments.push(Segment { start: middle, active: active + lefts[1], end });
            }
        })
    }

    /// Adds each row's leaf, which it has reached, to its margin of `output`.
    pub fn add_leaves(&self, page: &mut Page, leaf_redirects: Option<&[NodeId]>, output: usize) {
        let (output, nodes) = (page.output(output), &self.tree.nodes);
        let margins = &mut page.margins[output];
        let value =
            |id: usize| f64::from(nodes[leaf_redirects.map_or(id, |all| all[id] as usize)].value);
        let rows = |id: usize| {
            let Segment { start, end, .. } = page.segments[id];
            &page.order[start as usize..end as usize]
        };
        // Nodes visit the margins in no order that the processor could foresee.
        (0..margins.len()).step_by(8).for_each(|row| prefetch(margins, row));
        for id in (0..page.segments.len()).filter(|&id| nodes[id].left == 0) {
            let value = value(id);
            rows(id).iter().for_each(|&row| margins[usize::from(row)] += value);
        }
    }
}
