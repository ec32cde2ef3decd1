//! Finding the splits of a level.
//!
//! A task is a pair of siblings and a strip of features. It builds their cells and searches them at
//! once, while they are in the cache. A node's whole histogram exists only if it has so many rows that
//! subtracting beats building a child, or if the pages are on disk and so must be read in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32};

use bytemuck::{cast_slice_mut, fill_zeroes};

use super::cells::{Cell, PACKED_ROWS, Packed};
use super::histogram_store::{Histogram, HistogramStore, room};
use super::histograms::{Builder, complete, subtract};
use super::page;
use super::page::{Page, rows_in};
use super::scratch::with_scratch;
use super::splits::{FoundSplit, Search};
use super::strips::{Strip, StripRows};
use crate::backend::rules::node::GrownTree;
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::split::GrowRules;
use crate::error::Result;
use crate::job::Cancel;
use crate::parallel;

/// About the cycles that a cell takes to clear and search, and to store and load again.
const SEARCH_CYCLES: usize = 3;
const KEEP_CYCLES: usize = 4;

/// A node is not shared among threads in smaller parts than this.
pub(super) const LEAST_TASK_ROWS: usize = 4096;

/// The nodes of `pairs` that may be built from rows: the smaller of each, and the other too unless
/// their parent's histogram is kept.
pub(super) fn built_nodes(
    pages: &[Page],
    pairs: &[Range<usize>],
    store: &HistogramStore,
) -> Vec<usize> {
    let built = |nodes: &Range<usize>| {
        let smaller = nodes.clone().min_by_key(|&node| rows_in(pages, node));
        let only = smaller.filter(|_| store.parents.contains_key(&nodes.start));
        only.map_or(nodes.clone(), |node| node..node + 1)
    };
    pairs.iter().flat_map(built).collect()
}

pub(super) struct LevelSearch<'a> {
    pub pages: &'a [Page],
    /// If some pages are on disk: how many pages may be worked on together.
    pub wave: Option<usize>,
    pub strips: &'a [Strip],
    pub rules: &'a GrowRules,
    pub tree: &'a GrownTree,
    /// As in [`Search`].
    pub places: Vec<u32>,
    pub waived: &'a [AtomicBool],
    pub is_last: bool,
    pub cancel: &'a Cancel,
}

/// The root, or those of two siblings that need cells. One that is subtracted comes second.
struct Pair {
    members: Vec<SiblingNode>,
    is_packed: bool,
}

struct SiblingNode {
    node: usize,
    rows: usize,
    can_split: bool,
    /// Whether the node's histogram is found by subtraction, and so starts as the parent's.
    is_subtracted: bool,
    is_kept: bool,
    histogram: Option<Histogram>,
    /// The best score that any strip has found for the node, as in [`Search`].
    top: AtomicU32,
}

/// A member, with its histogram's part for one strip if it has one.
struct StripHistogram<'a> {
    node: usize,
    rows: usize,
    can_split: bool,
    is_subtracted: bool,
    room: Option<&'a mut [Sums]>,
    top: &'a AtomicU32,
}

struct StripTask<'a> {
    strip: usize,
    is_packed: bool,
    parts: [Option<StripHistogram<'a>>; 2],
}

impl LevelSearch<'_> {
    /// The best split of each strip, for the nodes of `pairs`. Their [`built_nodes`] are gathered.
    pub fn run(
        &self,
        pairs: Vec<Range<usize>>,
        store: &mut HistogramStore,
    ) -> Result<Vec<(usize, FoundSplit)>> {
        let (cells, row_cycles) = (self.cells(), self.row_cycles());
        let (mut group, mut found) = (Vec::new(), Vec::new());
        for nodes in pairs {
            let Some(mut pair) = self.plan(nodes, cells, row_cycles, store) else { continue };
            let lacking = pair.members.iter_mut().filter(|member| member.histogram.is_none());
            for member in lacking.filter(|_| self.wave.is_some()) {
                let mut histogram = store.take(cells, pair.is_packed, 1);
                if histogram.is_none() {
                    found.extend(self.run_group(std::mem::take(&mut group), store)?);
                    histogram = Some(store.insist(cells, pair.is_packed)?);
                }
                member.histogram = histogram;
            }
            group.push(pair);
        }
        found.extend(self.run_group(group, store)?);
        Ok(found)
    }

    fn cells(&self) -> usize {
        self.strips.iter().map(|strip| strip.cells).sum()
    }

    /// About the cycles that adding a row to a histogram takes.
    fn row_cycles(&self) -> usize {
        let Some(page) = self.pages.get(self.pages.len() / 2) else { return 0 };
        page.strips.iter().map(StripRows::cycles).sum::<usize>() / page.rows()
    }

    fn plan(
        &self,
        nodes: Range<usize>,
        cells: usize,
        row_cycles: usize,
        store: &mut HistogramStore,
    ) -> Option<Pair> {
        let scale = &self.tree.scale;
        let member = |node: usize| {
            let (own, rows) = (&self.tree.nodes[node], rows_in(self.pages, node));
            let can_split =
                rows > 1 && own.sum.h / 2 >= self.rules.split.ranking(own, scale).least_h();
            let (histogram, top) = (None, AtomicU32::new(0));
            SiblingNode {
                node,
                rows,
                can_split,
                is_subtracted: false,
                is_kept: false,
                histogram,
                top,
            }
        };
        let mut members: Vec<_> = nodes.clone().map(member).collect();
        members.sort_by_key(|member| member.rows);
        let is_packed = scale.bits == 16 && members.last()?.rows <= PACKED_ROWS;
        match (store.parents.remove(&nodes.start), &mut members[..]) {
            (Some(mut parent), [_, larger]) if larger.can_split => {
                if is_packed {
                    parent.pack(cells);
                }
                (larger.is_subtracted, larger.histogram) = (true, Some(parent));
            }
            (parent, _) => {
                parent.into_iter().for_each(|parent| store.give_back(parent));
                members.retain(|member| member.can_split);
            }
        }
        let keep_cycles = 2 * room(cells, is_packed) * KEEP_CYCLES;
        for member in members.iter_mut().filter(|member| member.can_split && !self.is_last) {
            if member.rows * row_cycles > keep_cycles {
                // Pages on disk need a part of the budget to be summed into.
                let parts = 1 + usize::from(self.wave.is_some());
                member.histogram =
                    member.histogram.take().or_else(|| store.take(cells, is_packed, parts));
                member.is_kept = member.histogram.is_some();
            }
        }
        (!members.is_empty()).then_some(Pair { members, is_packed })
    }

    fn run_group(
        &self,
        mut pairs: Vec<Pair>,
        store: &mut HistogramStore,
    ) -> Result<Vec<(usize, FoundSplit)>> {
        let members = || pairs.iter().flat_map(|pair| &pair.members);
        let rows: usize = members().filter(|it| !it.is_subtracted).map(|it| it.rows).sum();
        let cycles = rows * self.row_cycles() + members().count() * self.cells() * SEARCH_CYCLES;

        let waves = self.pages.chunks(self.wave.unwrap_or(self.pages.len()).max(1));
        let (last, mut found) = (waves.len().saturating_sub(1), Vec::new());
        for (place, pages) in waves.enumerate() {
            self.cancel.check()?;
            let task_rows = match parallel::threads() {
                1 => usize::MAX,
                threads => {
                    let rows = rows * page::rows(pages) / page::rows(self.pages);
                    (rows * self.strips.len() / (2 * threads)).max(LEAST_TASK_ROWS)
                }
            };
            let step = PageWave { pages, task_rows, is_first: place == 0, is_last: place == last };
            found = parallel::map(self.tasks(&mut pairs), cycles, |task| match task.is_packed {
                true => self.run_task::<Packed>(task, &step),
                false => self.run_task::<Sums>(task, &step),
            });
        }
        for member in pairs.into_iter().flat_map(|pair| pair.members) {
            match member.histogram {
                Some(histogram) if member.is_kept => {
                    drop(store.kept.insert(member.node, histogram))
                }
                Some(histogram) => store.give_back(histogram),
                None => {}
            }
        }
        Ok(found.into_iter().flatten().flatten().collect())
    }

    /// Strip by strip, so that a thread's next task finds the strip's rows in its cache.
    fn tasks<'a>(&self, pairs: &'a mut [Pair]) -> Vec<StripTask<'a>> {
        let whole = |pair: &'a mut Pair| {
            let mut parts = pair.members.iter_mut().map(|member| StripHistogram {
                node: member.node,
                rows: member.rows,
                can_split: member.can_split,
                is_subtracted: member.is_subtracted,
                room: member.histogram.as_mut().map(|histogram| &mut histogram.room[..]),
                top: &member.top,
            });
            (pair.is_packed, [parts.next(), parts.next()])
        };
        let mut rests: Vec<_> = pairs.iter_mut().map(whole).collect();
        let mut tasks = Vec::with_capacity(rests.len() * self.strips.len());
        for (strip, Strip { cells, .. }) in self.strips.iter().enumerate() {
            for &mut (is_packed, ref mut rests) in &mut rests {
                let parts = rests.each_mut().map(|rest| {
                    let rest = rest.as_mut()?;
                    let len = room(*cells, is_packed);
                    let room = rest.room.as_mut().and_then(|rest| rest.split_off_mut(..len));
                    Some(StripHistogram { room, ..*rest })
                });
                tasks.push(StripTask { strip, is_packed, parts });
            }
        }
        tasks
    }

    fn run_task<C: Cell>(
        &self,
        task: StripTask,
        step: &PageWave,
    ) -> [Option<(usize, FoundSplit)>; 2] {
        let (strip, mut found) = (&self.strips[task.strip], [None, None]);
        with_scratch(strip.cells, |scratch: &mut [C]| {
            let mut sibling: Option<&mut [C]> = None;
            for (part, found) in task.parts.into_iter().flatten().zip(&mut found) {
                let node = &self.tree.nodes[part.node];
                let mut own = part.room.map(cast_slice_mut::<Sums, C>);
                let cells = match &mut own {
                    Some(own) if part.is_subtracted => {
                        if step.is_last {
                            subtract(own, sibling.as_deref().unwrap_or(scratch));
                        }
                        &**own
                    }
                    own => {
                        let cells = own.as_deref_mut().unwrap_or(scratch);
                        self.build(part.node, task.strip, step, cells);
                        cells
                    }
                };
                if part.can_split && step.is_last {
                    let ranking = self.rules.split.ranking(node, &self.tree.scale);
                    let search = Search {
                        rules: self.rules,
                        places: &self.places,
                        node,
                        rows: part.rows,
                        ranking,
                        top: part.top,
                        waived: self.waived,
                    };
                    *found = search.strip(strip, cells).map(|found| (part.node, found));
                }
                sibling = own;
            }
        });
        found
    }

    fn build<C: Cell>(&self, node: usize, strip: usize, step: &PageWave, cells: &mut [C]) {
        if step.is_first {
            fill_zeroes(cells);
        }
        let (gradient_bits, task_rows) = (self.tree.scale.bits, step.task_rows);
        Builder { node, strip, gradient_bits, task_rows }.add(step.pages, cells);
        if step.is_last {
            complete(&self.strips[strip], self.tree.nodes[node].sum, cells);
        }
    }

    /// A node's cells of a strip: those in `kept`, or else built as a task builds them.
    #[cfg(test)]
    pub fn cells_of(&self, node: usize, strip: usize, kept: Option<&Histogram>) -> Vec<Sums> {
        let first = self.strips[..strip].iter().map(|strip| strip.cells).sum();
        let range = first..first + self.strips[strip].cells;
        match kept {
            Some(Histogram { room, is_packed: false }) => room[range].to_vec(),
            Some(Histogram { room, .. }) => {
                bytemuck::cast_slice(room)[range].iter().map(|cell: &Packed| cell.sums()).collect()
            }
            None => {
                let mut cells = vec![Sums::ZERO; range.len()];
                let step =
                    PageWave { pages: self.pages, task_rows: 0, is_first: true, is_last: true };
                self.build(node, strip, &step, &mut cells);
                cells
            }
        }
    }
}

/// The pages that the tasks add. After the last of them, they search.
struct PageWave<'a> {
    pages: &'a [Page],
    task_rows: usize,
    is_first: bool,
    is_last: bool,
}
