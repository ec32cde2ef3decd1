//! The training stages on the CPU. Each has ended when it returns.

mod bundles;
mod cells;
pub(crate) mod data;
mod gradients;
mod grid;
mod histogram_store;
mod histograms;
mod keys;
mod level;
mod page;
mod partition;
mod prefix;
mod quantise;
mod rounding;
mod route;
mod scratch;
mod shard;
mod splits;
mod strips;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::backend::rules::node::{Frontier, GrownTree, NodeId};
#[cfg(test)]
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::sampling::Magnitudes;
use crate::backend::rules::split::GrowRules;
use crate::backend::train::{Level, NodeBatch, RowStages, TermSums, TreeStages, TreeTask};
use crate::collective::Communicator;
use crate::data::layout::{HistogramLayout, QuantisedFeature};
use crate::error::Result;
use crate::job::{Cancel, Pending};
use crate::labels::subset::RowUse;
use crate::memory::{Memory, Stored, Use, touched};
use crate::metric::terms::RowTerm;
use crate::objective::rows::{GradientPair, RowLoss};
use crate::parallel;
use crate::parallel::vectors;
use data::CpuData;
use histogram_store::HistogramStore;
use level::{LevelSearch, built_nodes};
use page::Page;
use route::Router;
use shard::{Nodes, Slots};
use splits::FoundSplit;
use strips::{Strip, StripRows};

/// Pages on disk are worked on a sixteenth of the memory limit at a time, and no more than this.
const WAVE_BYTES: usize = 1 << 28;

/// About the cycles that moving a row down a level takes.
const ROUTE_CYCLES: usize = 4;

/// One training on the CPU.
struct CpuTrainer {
    data: Arc<CpuData>,
    pages: Vec<Page>,
    training_rows: usize,
    /// Whether no other training runs beside it.
    is_alone: bool,
    cancel: Cancel,
    /// The histograms are in the slots if there are other shards, and otherwise in the store.
    slots: Slots,
    store: HistogramStore,
    rules: Option<Arc<GrowRules>>,
    /// The tree that is growing, or the last one.
    task: Option<TreeTask>,
    strips: Vec<Strip>,
    /// How many pages may be worked on together, as in [`LevelSearch`].
    wave: Option<usize>,
    tree: GrownTree,
    /// By feature, whether the tree waives the charge for its categories.
    waived: Vec<AtomicBool>,
    frontier: Range<usize>,
    /// The level that the rows have reached.
    routed: Range<usize>,
}

impl CpuTrainer {
    fn new(
        data: Arc<CpuData>,
        histogram_bytes: usize,
        shares: usize,
        cancel: &Cancel,
    ) -> Result<Self> {
        let histogram_bytes = histogram_bytes / shares;
        let page = |shared| Page::new(shared, data.outputs, &data.memory);
        let pages = parallel::map(&data.pages, data.rows * data.outputs, page);
        Ok(Self {
            pages: pages.into_iter().collect::<Result<_>>()?,
            training_rows: data.rows,
            is_alone: shares == 1,
            cancel: cancel.clone(),
            slots: Slots::new(histogram_bytes),
            store: HistogramStore::new(data.memory.clone(), histogram_bytes),
            rules: None,
            task: None,
            strips: Vec::new(),
            wave: None,
            tree: GrownTree { scale: Zeroable::zeroed(), nodes: Vec::new(), sets: Vec::new() },
            waived: data.features.iter().map(|_| AtomicBool::default()).collect(),
            frontier: 0..0,
            routed: 0..0,
            data,
        })
    }

    fn rules(&self) -> Arc<GrowRules> {
        self.rules.clone().expect("the back end is configured before the first tree")
    }

    fn task(&self) -> TreeTask {
        self.task.clone().expect("a tree is started before it grows")
    }

    /// Copies the bins of `layout`'s features into strips, unless another training has.
    fn pack(&mut self, layout: &HistogramLayout) -> Result<()> {
        self.strips =
            strips::divide(layout, &self.data.features, &self.data.distributions, self.data.rows);
        let cycles = self.data.rows * layout.features.len();
        let has_every_feature = layout.features.len() == self.data.features.len();
        self.pages.iter_mut().for_each(|page| page.strips = Arc::default());
        let pack = |page: &mut Page| {
            self.cancel.check()?;
            let strip = |strip| StripRows::new(strip, layout, &page.shared, &self.data.memory);
            let all = || parallel::map(&self.strips, cycles, strip).into_iter().collect();
            page.strips = match has_every_feature {
                true => parallel::get_or_make(&page.shared.strips, all)?.clone(),
                false => all()?,
            };
            Ok(page.spilled_bytes())
        };
        let spilled: Result<Vec<_>> =
            parallel::map(&mut self.pages, cycles, pack).into_iter().collect();
        let wave_bytes = WAVE_BYTES.min(self.data.memory.limit().unwrap_or(usize::MAX) / 16);
        let most = spilled?.into_iter().max().unwrap_or(0);
        self.wave = wave_bytes.checked_div(most).filter(|&wave| wave.max(1) < self.pages.len());
        Ok(())
    }

    /// A copy of `parts`, one after another.
    fn joined<T: Pod + Send + Sync>(&self, parts: Vec<&[T]>) -> Result<Stored<T>> {
        let mut all = self.data.memory.zeros(parts.iter().map(|part| part.len()).sum())?;
        let places = vectors::split(&mut all, parts.iter().map(|part| part.len()));
        places.into_par_iter().zip(parts).for_each(|(place, part)| {
            touched(2 * size_of_val(part));
            place.copy_from_slice(part);
        });
        Ok(all)
    }

    fn gather(&mut self, nodes: &[usize]) {
        parallel::map(&mut self.pages, 2 * self.data.rows, |page| page.gather(nodes));
    }

    fn search<'a>(
        &'a mut self,
        rules: &'a GrowRules,
        (depth, is_last): (usize, bool),
    ) -> (LevelSearch<'a>, &'a mut HistogramStore) {
        let places = splits::level_places(rules, &self.task(), depth);
        let Self { pages, wave, strips, tree, cancel, store, waived, .. } = self;
        (
            LevelSearch {
                pages,
                wave: *wave,
                strips,
                rules,
                tree,
                places,
                waived,
                is_last,
                cancel,
            },
            store,
        )
    }
}

impl RowStages for CpuTrainer {
    fn communicator(&self) -> &Communicator {
        &self.data.communicator
    }

    fn memory(&self) -> &Memory {
        &self.data.memory
    }

    fn row_hashes(&mut self, extra: Option<&[u64]>) -> Result<Stored<u64>> {
        let (mut all, features) =
            (self.data.memory.zeros(self.data.rows)?, self.data.features.len());
        let parts = vectors::split(&mut all, self.pages.iter().map(Page::rows)).into_par_iter();
        parts
            .zip(&self.pages)
            .for_each(|(part, page)| keys::hash_rows(page, features, extra, part));
        Ok(all)
    }

    fn keys(&mut self) -> Result<Stored<u64>> {
        self.joined(self.pages.iter().map(|page| &*page.keys).collect())
    }

    fn set_keys(&mut self, keys: &[u64]) -> Result<()> {
        self.pages.par_iter_mut().try_for_each(|page| {
            page.keys = self.data.memory.keep(Use::Pages, keys[page.range.clone()].to_vec())?;
            Ok(())
        })
    }

    fn set_row_uses(&mut self, uses: &[RowUse]) -> Result<()> {
        self.pages.par_iter_mut().for_each(|page| {
            let own = &uses[page.range.clone()];
            page.uses.copy_from_slice(bytemuck::cast_slice(own));
            page.learns_all = RowUse::Learn.count(own) == own.len();
        });
        self.training_rows = RowUse::Learn.count(uses);
        Ok(())
    }

    fn set_margins(&mut self, intercepts: &[f64], base: Option<&[f64]>) -> Result<()> {
        self.pages.par_iter_mut().for_each(|page| {
            for (output, margins) in page.margins.chunks_mut(page.range.len()).enumerate() {
                margins.fill(intercepts[output]);
                let base = base
                    .map_or(&[][..], |base| &base[output * self.data.rows..][page.range.clone()]);
                margins.iter_mut().zip(base).for_each(|(margin, base)| *margin += base);
            }
        });
        Ok(())
    }

    fn margins(&mut self) -> Result<Stored<f64>> {
        let of_output =
            |output| self.pages.iter().map(move |page| &page.margins[page.output(output)]);
        self.joined((0..self.data.outputs).flat_map(of_output).collect())
    }

    fn evaluate(
        &mut self,
        loss: Option<&RowLoss>,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>> {
        let sums = gradients::evaluate(&mut self.pages, loss, terms);
        TermSums::across(&self.data.communicator, sums).map(Pending::ready)
    }

    fn set_gradients(&mut self, gradients: &[GradientPair]) -> Result<()> {
        self.pages.par_iter_mut().for_each(|page| {
            for (own, all) in
                page.gradients.chunks_mut(page.range.len()).zip(gradients.chunks(self.data.rows))
            {
                touched(2 * size_of_val(own));
                own.copy_from_slice(&all[page.range.clone()]);
            }
        });
        Ok(())
    }

    fn has_the_threads(&self) -> bool {
        self.is_alone
    }

    fn rounds_ahead(&self) -> usize {
        0
    }
}

impl TreeStages for CpuTrainer {
    fn features(&self) -> &Arc<[QuantisedFeature]> {
        &self.data.features
    }

    fn training_rows(&self) -> usize {
        self.training_rows
    }

    /// On one machine the driver need not divide a level: [`HistogramStore`] keeps to the budget.
    fn histogram_budget(&self) -> usize {
        if self.data.communicator.is_distributed() { self.slots.budget } else { usize::MAX }
    }

    fn configure(&mut self, rules: &Arc<GrowRules>) -> Result<()> {
        self.rules = Some(rules.clone());
        Ok(())
    }

    fn reserve(&mut self, _nodes: usize, cells: usize) -> Result<()> {
        if self.data.communicator.is_distributed() {
            self.slots.reserve(cells, &self.data.memory)
        } else {
            Ok(())
        }
    }

    fn magnitudes(&mut self, output: usize) -> Result<Box<Magnitudes>> {
        Ok(rounding::magnitudes(&self.pages, output))
    }

    fn start_tree(&mut self, task: &TreeTask) -> Result<()> {
        if self
            .task
            .replace(task.clone())
            .is_none_or(|last| !Arc::ptr_eq(&last.layout, &task.layout))
        {
            self.pack(&task.layout)?;
        }
        let rules = self.rules();
        let (scale, sum) = rounding::round(&mut self.pages, task, &rules, &self.data.communicator)?;
        let nodes = vec![rules.split.root(sum, task.key, &scale)];
        self.tree = GrownTree { scale, nodes, sets: vec![0; rules.set_words] };
        (self.frontier, self.routed) = (0..1, 0..1);
        Ok(())
    }

    /// On one machine the search builds the cells, a strip at a time, so as to find them in the cache.
    fn build_histograms(&mut self, batch: &NodeBatch) -> Result<()> {
        if !self.data.communicator.is_distributed() {
            return Ok(());
        }
        let (task, frontier) = (&self.task(), self.frontier.clone());
        let nodes = Nodes { batch, frontier, task, tree: &mut self.tree };
        self.slots.build(&nodes, &mut self.pages, &self.strips, &self.data.communicator)
    }

    fn search_splits(&mut self, batch: &NodeBatch) -> Result<()> {
        let (rules, frontier) = (self.rules(), self.frontier.clone());
        if self.data.communicator.is_distributed() {
            let task = &self.task();
            let nodes = Nodes { batch, frontier, task, tree: &mut self.tree };
            self.slots.search(nodes, &rules, &self.waived, &self.data.communicator);
            return Ok(());
        }
        // The root is the right node of its pair, so count as if a node came before it.
        let ends = batch.pairs.clone().map(|pair| 2 * (frontier.start.div_ceil(2) + pair) + 1);
        let pairs =
            ends.take_while(|&end| end <= frontier.end).map(|end| end.saturating_sub(2)..end);
        let pairs: Vec<_> = pairs.collect();
        self.gather(&built_nodes(&self.pages, &pairs, &self.store));
        let (search, store) = self.search(&rules, (batch.level.depth, batch.level.is_last));
        let mut best: Vec<Option<FoundSplit>> = frontier.clone().map(|_| None).collect();
        for (node, found) in search.run(pairs, store)? {
            let best = &mut best[node - frontier.start];
            if best.as_ref().is_none_or(|best| found.rank() > best.rank()) {
                *best = Some(found);
            }
        }
        let GrownTree { scale, nodes, sets } = &mut self.tree;
        for (node, found) in frontier.zip(best).filter_map(|(node, best)| Some((node, best?))) {
            found.adopt(&mut nodes[node], &mut sets[node * rules.set_words..], &rules, scale);
        }
        Ok(())
    }

    fn frontier(&mut self) -> Result<Frontier> {
        let (first, words) = (self.frontier.start, self.rules().set_words);
        let (nodes, sets) = (&self.tree.nodes[first..], &self.tree.sets[first * words..]);
        Ok(Frontier { first, nodes: nodes.to_vec(), sets: sets.to_vec() })
    }

    fn set_frontier(&mut self, Frontier { first, nodes, sets }: &Frontier) -> Result<()> {
        let words = self.rules().set_words;
        self.tree.nodes[*first..].copy_from_slice(nodes);
        self.tree.sets[first * words..].copy_from_slice(sets);
        Ok(())
    }

    fn gains(&mut self) -> Result<Vec<f64>> {
        Ok(self.tree.nodes[self.frontier.clone()].iter().map(|node| node.gain).collect())
    }

    fn split_nodes(&mut self, chosen: Option<&[bool]>, next: Level) -> Result<()> {
        let (rules, tree) = (self.rules(), &mut self.tree);
        let mut slot = next.first_slot.unwrap_or(0) as u32;
        for (place, id) in self.frontier.clone().enumerate() {
            let node = tree.nodes[id];
            if node.gain > 0.0 && chosen.is_none_or(|chosen| chosen[place]) {
                tree.nodes[id].left = tree.nodes.len() as NodeId;
                tree.nodes.extend(rules.split.children(
                    &node,
                    &rules.features[node.feature as usize],
                    slot,
                    &tree.scale,
                ));
                slot += 1;
            }
        }
        tree.sets.resize(tree.nodes.len() * rules.set_words, 0);
        self.frontier = self.frontier.end..tree.nodes.len();
        self.store.descend(&tree.nodes);
        Ok(())
    }

    fn route_rows(&mut self, _level: Level) -> Result<()> {
        let parents = std::mem::replace(&mut self.routed, self.frontier.clone());
        let router = Router::new(&self.tree, &self.rules(), parents);
        parallel::map(&mut self.pages, ROUTE_CYCLES * self.data.rows, |page| router.route(page));
        Ok(())
    }

    fn finish_tree(&mut self, leaf_redirects: Option<&[NodeId]>) -> Result<Pending<GrownTree>> {
        self.store.clear();
        let output = self.task().output;
        let router = Router::new(&self.tree, &self.rules(), self.routed.clone());
        let add = |page: &mut Page| {
            router.route(page);
            router.add_leaves(page, leaf_redirects, output);
        };
        parallel::map(&mut self.pages, ROUTE_CYCLES * self.data.rows, add);
        let (nodes, sets) =
            (std::mem::take(&mut self.tree.nodes), std::mem::take(&mut self.tree.sets));
        Ok(Pending::ready(GrownTree { scale: self.tree.scale, nodes, sets }))
    }

    /// The histograms of the level that was last split, laid out as the contract says.
    #[cfg(test)]
    fn histograms(&mut self, cells: usize) -> Result<Vec<Sums>> {
        let (rules, layout, level) = (self.rules(), self.task().layout, self.routed.clone());
        self.gather(&level.clone().collect::<Vec<_>>());
        let (search, store) = self.search(&rules, (0, false));
        let mut all = vec![Sums::ZERO; cells];
        for id in level {
            let node = &search.tree.nodes[id];
            let slot = &mut all[node.slot as usize * layout.cells(&layout.all()).len()..];
            for (position, strip) in search.strips.iter().enumerate() {
                let cells = search.cells_of(id, position, store.parents.get(&(node.left as usize)));
                for member in &strip.members {
                    let first = layout.first_cells[layout.positions[member.id as usize] as usize];
                    slot[first as usize..][..=member.bins]
                        .copy_from_slice(&cells[member.first_cell..][..=member.bins]);
                }
            }
        }
        Ok(all)
    }
}
