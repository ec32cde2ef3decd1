//! The histograms of a shard, of which it sums and searches those of its share of the features.
//!
//! They cannot stay in a core's cache, as those of [`super::level`] do, and every shard must lay them
//! out alike, whatever its device. So they lie in the slots that the grower assigns.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};

use bytemuck::fill_zeroes;

use super::cells::{Cell, PACKED_ROWS, Packed};
use super::histograms::{Builder, complete, subtract};
use super::level::LEAST_TASK_ROWS;
use super::page::{Page, rows_in};
use super::scratch::with_scratch;
use super::splits::{Search, level_places};
use super::strips::Strip;
use crate::backend::rules::node::GrownTree;
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::split::GrowRules;
use crate::backend::train::{NodeBatch, TreeTask};
use crate::collective::Communicator;
use crate::data::layout::overlap;
use crate::error::Result;
use crate::memory::{Memory, Stored, Use};
use crate::parallel;

/// About the cells of a node that one task searches.
const TASK_CELLS: usize = 2048;

pub(super) struct Slots {
    cells: Stored<Sums>,
    /// The room for histograms, in cells.
    pub budget: usize,
}

/// A batch's part of the growing tree.
pub(super) struct Nodes<'a> {
    pub batch: &'a NodeBatch,
    pub frontier: Range<usize>,
    pub task: &'a TreeTask,
    pub tree: &'a mut GrownTree,
}

impl Nodes<'_> {
    /// The cells of a slot, among the layout's.
    fn cells(&self) -> Range<usize> {
        self.task.layout.cells(&self.batch.features)
    }

    /// Each node, its slot, and whether that is built from rows.
    fn each(&self) -> impl Iterator<Item = (usize, usize, bool)> {
        // The root is the right node of its pair, so count as if a node came before it.
        let first = 2 * (self.frontier.start.div_ceil(2) + self.batch.pairs.start);
        (0..2 * self.batch.pairs.len()).filter_map(move |place| {
            let id = (first + place).checked_sub(1).filter(|id| self.frontier.contains(id))?;
            let node = &self.tree.nodes[id];
            Some(match self.batch.level.first_slot {
                Some(_) => (id, node.slot as usize, node.built == 1),
                None => (id, place, true),
            })
        })
    }
}

/// One node's histogram, into which several threads write their strips.
struct Slot<'a, 'b> {
    cells: &'a Mutex<&'b mut [Sums]>,
    nodes: &'a Nodes<'a>,
}

impl Slot<'_, '_> {
    /// Builds `strip`, whose rows add up to `total`, and copies those of its features that the batch has.
    fn fill<C: Cell>(&self, builder: &Builder, strip: &Strip, pages: &[Page], total: Sums) {
        let (layout, first) = (&self.nodes.task.layout, self.nodes.cells().start);
        with_scratch(strip.cells, |own: &mut [C]| {
            fill_zeroes(own);
            builder.add(pages, own);
            complete(strip, total, own);
            let mut room = self.cells.lock().unwrap_or_else(PoisonError::into_inner);
            for member in &strip.members {
                let at = layout.positions[member.id as usize] as usize;
                if self.nodes.batch.features.contains(&at) {
                    let target = layout.cells(&(at..at + 1));
                    let target = &mut room[target.start - first..][..target.len()];
                    (target[0], target[target.len() - 1]) = (Sums::ZERO, Sums::ZERO);
                    let pairs =
                        target[1..=member.bins].iter_mut().zip(&own[member.first_cell + 1..]);
                    pairs.for_each(|(target, cell)| *target = cell.sums());
                }
            }
        })
    }
}

impl Slots {
    pub fn new(bytes: usize) -> Self {
        Self { cells: Stored::default(), budget: bytes / size_of::<Sums>() }
    }

    pub fn reserve(&mut self, cells: usize, memory: &Memory) -> Result<()> {
        if cells > self.cells.len() {
            let mut larger = memory.zeroed(Use::Histograms, cells)?;
            larger[..self.cells.len()].copy_from_slice(&self.cells);
            self.cells = larger;
        }
        Ok(())
    }

    /// Builds the batch's histograms from `pages`, and in its share adds those of the other shards.
    pub fn build(
        &mut self,
        nodes: &Nodes,
        pages: &mut [Page],
        strips: &[Strip],
        communicator: &Communicator,
    ) -> Result<()> {
        let (layout, features, cells) = (&nodes.task.layout, &nodes.batch.features, nodes.cells());
        let slots = nodes.batch.built_slots();
        let room = &mut self.cells[slots.start * cells.len()..slots.end * cells.len()];
        let built: Vec<_> = nodes.each().filter(|&(.., is_built)| is_built).collect();
        let ids: Vec<_> = built.iter().map(|&(id, ..)| id).collect();
        let rows: usize = ids.iter().map(|&id| rows_in(pages, id)).sum();
        let cycles = rows * features.len() + room.len();
        // A node's own sums are those of all shards, and an unlisted bin takes the rest of this one's.
        let totals = parallel::map(&mut *pages, 4 * rows, |page| {
            page.gather(&ids);
            let total = |&id| page.active_pairs(id).iter().map(|&pair| Sums::from(pair)).sum();
            ids.iter().map(total).collect::<Vec<Sums>>()
        });

        let task_rows = rows * strips.len() / (2 * parallel::threads());
        let (task_rows, gradient_bits) = (task_rows.max(LEAST_TASK_ROWS), nodes.tree.scale.bits);
        let position = |id| layout.positions[id as usize] as usize;
        let wanted = (0..strips.len()).filter(|&strip| {
            strips[strip].members.iter().any(|member| features.contains(&position(member.id)))
        });
        let tasks = wanted.flat_map(|strip| (0..built.len()).map(move |place| (strip, place)));
        let rooms: Vec<_> = room.chunks_mut(cells.len()).map(Mutex::new).collect();
        let pages = &*pages;
        parallel::map(tasks, cycles, |(strip, place)| {
            let (node, slot, _) = built[place];
            let builder = Builder { node, strip, gradient_bits, task_rows };
            let total = totals.iter().map(|page| page[place]).sum();
            let slot = Slot { cells: &rooms[slot - slots.start], nodes };
            match gradient_bits == 16 && rows_in(pages, node) <= PACKED_ROWS {
                true => slot.fill::<Packed>(&builder, &strips[strip], pages, total),
                false => slot.fill::<Sums>(&builder, &strips[strip], pages, total),
            }
        });
        communicator
            .reduce_scatter_sum(room, &nodes.batch.cell_shares(layout, communicator.count()))
    }

    /// Each node adopts the best split in this shard's share, unless it has a better one. `waived` is as in [`Search`].
    pub fn search(
        &mut self,
        nodes: Nodes,
        rules: &GrowRules,
        waived: &[AtomicBool],
        shards: &Communicator,
    ) {
        let (layout, cells) = (&nodes.task.layout, nodes.cells());
        let each: Vec<_> = nodes.each().collect();
        let share = &nodes.batch.shares(layout, shards.count())[shards.rank()];
        let own = &nodes.batch.cell_shares(layout, shards.count())[shards.rank()];
        self.subtract(&each, cells.len(), own);

        let blocks = layout.blocks(TASK_CELLS).into_iter();
        let blocks = blocks.map(|block| overlap(&block, share));
        let strips: Vec<_> = (blocks.filter(|block| !block.is_empty()))
            .map(|block| Strip::in_slot(layout, block, cells.start, rules))
            .collect();
        let places = &level_places(rules, nodes.task, nodes.batch.level.depth);
        let tops: Vec<_> = each.iter().map(|_| AtomicU32::new(0)).collect();
        let tasks =
            each.iter().zip(&tops).flat_map(|node| strips.iter().map(move |strip| (node, strip)));
        let found =
            parallel::map(tasks, 3 * each.len() * own.len(), |((&(id, slot, _), top), strip)| {
                let node = &nodes.tree.nodes[id];
                let ranking = rules.split.ranking(node, &nodes.tree.scale);
                (node.sum.h / 2 >= ranking.least_h()).then_some(())?;
                let search = Search { rules, places, node, rows: usize::MAX, ranking, top, waived };
                Some((id, search.strip(strip, &self.cells[slot * cells.len()..][..cells.len()])?))
            });
        let GrownTree { scale, nodes, sets } = nodes.tree;
        for (id, found) in found.into_iter().flatten() {
            if found.rank() > nodes[id].rank {
                let set = &mut sets[id * rules.set_words..][..rules.set_words];
                set.fill(0);
                found.adopt(&mut nodes[id], set, rules, scale);
            }
        }
    }

    /// Turns the parents' histograms into those of the nodes that were not built, in the cells `own`.
    fn subtract(&mut self, nodes: &[(usize, usize, bool)], cells: usize, own: &Range<usize>) {
        let slots = self.cells.chunks_exact_mut(cells);
        let mut slots: Vec<_> = slots.map(|slot| Some(&mut slot[own.clone()])).collect();
        let pairs = nodes.as_chunks().0.iter().filter_map(|&pair| match pair {
            [(_, parent, false), (_, built, _)] | [(_, built, _), (_, parent, false)] => {
                slots[parent].take().zip(slots[built].take())
            }
            _ => None,
        });
        parallel::map(pairs, nodes.len() * own.len(), |(parent, built)| subtract(parent, built));
    }
}
