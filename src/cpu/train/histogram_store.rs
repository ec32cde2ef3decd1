//! The histograms that outlast a task, within a budget.

use bytemuck::cast_slice_mut;
use foldhash::HashMap;

use super::cells::{Cell, Packed};
use crate::backend::rules::node::GrowingNode;
use crate::backend::rules::rounding::Sums;
use crate::error::Result;
use crate::memory::{Memory, Stored, Use};

/// A node's cells, strip after strip. If they are packed, each `Sums` is the room for two.
pub(super) struct Histogram {
    pub room: Stored<Sums>,
    pub is_packed: bool,
}

/// The room that an even count of cells takes.
pub(super) fn room(cells: usize, is_packed: bool) -> usize {
    if is_packed { cells / 2 } else { cells }
}

impl Histogram {
    /// Packs its `cells` where they are.
    pub fn pack(&mut self, cells: usize) {
        if !std::mem::replace(&mut self.is_packed, true) {
            let room = &mut self.room[..];
            for cell in 0..cells {
                let packed = Packed::from_sums(room[cell]);
                cast_slice_mut(room)[cell] = packed;
            }
        }
    }
}

pub(super) struct HistogramStore {
    memory: Memory,
    /// All three count `Sums`.
    budget: usize,
    lent: usize,
    allocated: usize,
    free: Vec<Stored<Sums>>,
    /// The frontier's histograms, by node.
    pub kept: HashMap<usize, Histogram>,
    /// The histograms of the level above, by left child.
    pub parents: HashMap<usize, Histogram>,
}

impl HistogramStore {
    pub fn new(memory: Memory, bytes: usize) -> Self {
        let (budget, kept, parents) = (bytes / size_of::<Sums>(), <_>::default(), <_>::default());
        Self { memory, budget, lent: 0, allocated: 0, free: Vec::new(), kept, parents }
    }

    /// A histogram of any content, unless more than `1 / parts` of the budget would then be in use.
    pub fn take(&mut self, cells: usize, is_packed: bool, parts: usize) -> Option<Histogram> {
        let len = room(cells, is_packed);
        if self.lent + len > self.budget / parts {
            return None;
        }
        let room = self.reuse(len).or_else(|| {
            let room = self.memory.resident(Use::Histograms, len)?;
            self.allocated += len;
            Some(room)
        })?;
        self.lent += room.len();
        Some(Histogram { room, is_packed })
    }

    /// A histogram that work cannot go on without: on disk, if need be.
    pub fn insist(&mut self, cells: usize, is_packed: bool) -> Result<Histogram> {
        let len = room(cells, is_packed);
        let room = match self.reuse(len) {
            Some(room) => room,
            None => self.memory.zeroed(Use::Histograms, len).inspect(|_| self.allocated += len)?,
        };
        self.lent += room.len();
        Ok(Histogram { room, is_packed })
    }

    /// If no free histogram fits, frees enough of them for a new one.
    fn reuse(&mut self, len: usize) -> Option<Stored<Sums>> {
        if let Some(place) = self.free.iter().rposition(|free| (len..2 * len).contains(&free.len()))
        {
            return Some(self.free.swap_remove(place));
        }
        while self.allocated + len > self.budget {
            self.allocated -= self.free.pop()?.len();
        }
        None
    }

    pub fn give_back(&mut self, histogram: Histogram) {
        self.lent -= histogram.room.len();
        self.free.push(histogram.room);
    }

    /// Hands the frontier's histograms on to the children in `nodes`, and gives back all others.
    pub fn descend(&mut self, nodes: &[GrowingNode]) {
        std::mem::take(&mut self.parents).into_values().for_each(|parent| self.give_back(parent));
        for (node, histogram) in std::mem::take(&mut self.kept) {
            match nodes[node].left {
                0 => self.give_back(histogram),
                left => drop(self.parents.insert(left as usize, histogram)),
            }
        }
    }

    /// Gives back every histogram.
    pub fn clear(&mut self) {
        let all: Vec<_> = self.kept.drain().chain(self.parents.drain()).collect();
        all.into_iter().for_each(|(_, histogram)| self.give_back(histogram));
    }
}
