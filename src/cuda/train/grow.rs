//! The stages that grow a tree on a GPU.
//!
//! A tree grows on a [`TreeStream`]: a stream, with histograms and scratch space of its own. A small job with
//! several outputs has several of them, so that the trees of a round grow side by side.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use rayon::prelude::*;

use super::CudaTrainer;
use super::histograms::{Builder, Histograms};
use super::page::{Page, PageView};
use super::rounding;
use super::rounding::Rounding;
use super::route;
use super::route::{LastSteps, Router};
use super::splits;
use super::splits::Splitter;
use super::streaming::is_worth_copying;
use super::swap::each_page;
use super::tree::{DeviceTree, TreeView};
use crate::backend::rules::node::{Frontier, GrownTree, NodeId};
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::sampling::{Magnitudes, RowDraw};
use crate::backend::rules::split::{FeatureRules, GrowRules};
use crate::backend::train::{Level, NodeBatch, TreeStages, TreeTask};
use crate::cuda::runtime::{Buffer, Stream};
use crate::data::layout::QuantisedFeature;
use crate::error::Result;
use crate::job::Pending;
use crate::parallel::vectors;

const IN_ORDER: &str = "the back end is configured, and a tree started, before it grows";

pub(super) struct TreeGrowth {
    /// The job's own stream, which is also the first tree stream's.
    stream: Stream,
    rules: Arc<GrowRules>,
    feature_rules: Buffer<FeatureRules>,
    router: Router,
    builder: Option<Builder>,
    tree_streams: Vec<TreeStream>,
    growing: Option<GrowingTree>,
    /// The most nodes that a tree has needed.
    tree_capacity: usize,
}

struct TreeStream {
    stream: Stream,
    histograms: Histograms,
    rounding: Rounding,
    splitter: Splitter,
    /// The buffers of the trees that the host has read.
    spare_trees: (Sender<DeviceTree>, Receiver<DeviceTree>),
    /// Whether it has seen all that the job's stream held when trees were last joined.
    is_forked: bool,
}

struct GrowingTree {
    tree: DeviceTree,
    tree_stream: usize,
    output: usize,
    rows: TreeRows,
    levels: usize,
    /// No fewer than the nodes in the frontier, in the level above it, and in all levels above it.
    frontier: usize,
    parents: usize,
    ancestors: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum TreeRows {
    All,
    /// The rows drawn, where they are.
    Drawn,
    /// The rows drawn, copied into the sample page.
    Compacted,
}

impl TreeGrowth {
    pub fn join(&mut self) -> Result<()> {
        for tree_stream in
            self.tree_streams.iter_mut().skip(1).filter(|tree_stream| tree_stream.is_forked)
        {
            self.stream.follow(&tree_stream.stream.mark()?)?;
            tree_stream.is_forked = false;
        }
        Ok(())
    }

    /// All tree streams fork at once: later, the job's stream holds the first tree stream's tree.
    fn fork(&mut self) -> Result<()> {
        for tree_stream in
            self.tree_streams.iter_mut().skip(1).filter(|tree_stream| !tree_stream.is_forked)
        {
            tree_stream.stream.follow(&self.stream.mark()?)?;
            tree_stream.is_forked = true;
        }
        Ok(())
    }

    /// The growing tree, its tree stream, and the tree as the kernels see it.
    fn parts(&mut self) -> (&mut GrowingTree, &mut TreeStream, TreeView) {
        let growing = self.growing.as_mut().expect(IN_ORDER);
        let (tree_stream, view) =
            (&mut self.tree_streams[growing.tree_stream], growing.tree.view(&self.feature_rules));
        (growing, tree_stream, view)
    }
}

impl Drop for TreeGrowth {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

/// The pages that a tree grows from.
fn tree_pages<'a>(
    pages: &'a mut [Page],
    sample: &'a mut Option<Page>,
    rows: TreeRows,
) -> &'a mut [Page] {
    if rows == TreeRows::Compacted { sample.as_mut_slice() } else { pages }
}

impl CudaTrainer {
    fn growth(&mut self) -> &mut TreeGrowth {
        self.growth.as_mut().expect(IN_ORDER)
    }

    /// Builds the histograms of this shard's own rows.
    fn build_own_histograms(&mut self, batch: &NodeBatch) -> Result<()> {
        let growth = self.growth.as_mut().expect(IN_ORDER);
        let (growing, builder) =
            (growth.growing.as_ref().expect(IN_ORDER), growth.builder.as_ref().expect(IN_ORDER));
        let (TreeStream { stream, histograms, .. }, tree) = (
            &mut growth.tree_streams[growing.tree_stream],
            growing.tree.view(&growth.feature_rules),
        );
        let pages = tree_pages(&mut self.pages, &mut self.sample, growing.rows);
        let is_root = batch.level.depth == 0;
        let is_listed = !is_root || growing.rows == TreeRows::Drawn;
        let only_page = matches!(pages, [page] if page.is_resident())
            .then(|| pages[0].tree_view(growing.tree_stream));
        let view = builder.clear(
            stream,
            histograms,
            &tree,
            batch,
            // Cells that are left unwritten would be sent to other shards.
            only_page
                .filter(|_| !self.data.communicator.is_distributed())
                .map(|page| (page, is_listed)),
        )?;
        let is_first = batch.pairs.start == 0 && batch.features.start == 0;
        let is_whole =
            batch.pairs.len() == batch.level.pairs && batch.features == builder.layout.all();
        each_page(pages, |page| {
            let mut own = page.tree_view(growing.tree_stream);
            let Some(streamer) = self.streamer.as_mut().filter(|_| !page.is_resident()) else {
                return builder.add(stream, &own, &tree, &view, batch, is_listed);
            };
            // A page that streams is routed and summed in one visit.
            own = streamer.stage_scratch(own, &tree, builder.group_words())?;
            if !is_whole && !is_root {
                own.list = page.lasting_list()?;
            }
            streamer.visit(page, own, |own| {
                if is_first && !is_root {
                    growth.router.route(stream, &own, &tree, growing.parents, batch.level)?;
                }
                builder.pack(stream, &own)?;
                builder.add(stream, &own, &tree, &view, batch, !is_root)
            })
        })
    }

    fn draw_rows(&mut self, task: &TreeTask) -> Result<TreeRows> {
        if task.rows.takes_all() {
            return Ok(TreeRows::All);
        }
        assert!(self.pages.iter().all(|page| page.keys.is_some()), "sampling needs keys");
        let is_compacted = match (&mut self.streamer, &self.sample) {
            (Some(streamer), Some(sample)) => {
                streamer.compact(&mut self.pages, task, sample, &self.data.dense)?
            }
            _ => false,
        };
        Ok(if is_compacted { TreeRows::Compacted } else { TreeRows::Drawn })
    }
}

impl TreeStages for CudaTrainer {
    fn features(&self) -> &Arc<[QuantisedFeature]> {
        &self.data.features
    }

    fn training_rows(&self) -> usize {
        self.training_rows
    }

    fn histogram_budget(&self) -> usize {
        self.histogram_bytes / size_of::<Sums>()
    }

    fn configure(&mut self, rules: &Arc<GrowRules>) -> Result<()> {
        self.growth = None;
        let (stream, gpu) = (&self.stream, self.stream.gpu());
        let routing = route::program_for(rules, &self.data.features);
        gpu.load(&[
            splits::program_for(gpu, rules),
            routing.clone(),
            Builder::program_for(gpu, &self.data.features, self.data.rows),
        ])?;
        for page in self.pages.iter_mut().chain(&mut self.sample) {
            page.with_memory(|page| {
                page.make_scratch(self.data.plan.tree_streams, route::node_bytes(rules))
            })?;
        }
        let tree_stream = |number| {
            let stream = if number == 0 { stream.clone() } else { stream.sibling()? };
            let (rounding, splitter) = (Rounding::new(&stream)?, Splitter::new(&stream, rules)?);
            Ok(TreeStream {
                histograms: Histograms::new(&stream)?,
                rounding,
                splitter,
                spare_trees: channel(),
                stream,
                is_forked: false,
            })
        };
        self.growth = Some(TreeGrowth {
            stream: stream.clone(),
            rules: rules.clone(),
            feature_rules: stream.upload(&rules.features)?,
            router: Router::new(gpu, &routing)?,
            builder: None,
            tree_streams: (0..self.data.plan.tree_streams)
                .map(tree_stream)
                .collect::<Result<_>>()?,
            growing: None,
            tree_capacity: 1,
        });
        Ok(())
    }

    fn reserve(&mut self, nodes: usize, cells: usize) -> Result<()> {
        let growth = self.growth();
        growth.tree_capacity = growth.tree_capacity.max(nodes);
        let (growing, tree_stream, _) = growth.parts();
        growing.tree.reserve(nodes)?;
        tree_stream.histograms.cells.grow(cells)
    }

    fn magnitudes(&mut self, output: usize) -> Result<Box<Magnitudes>> {
        rounding::magnitudes(&self.stream, &mut self.pages, output)
    }

    fn start_tree(&mut self, task: &TreeTask) -> Result<()> {
        let rows = self.draw_rows(task)?;
        let growth = self.growth.as_mut().expect(IN_ORDER);
        let is_new = growth
            .builder
            .as_ref()
            .is_none_or(|builder| !Arc::ptr_eq(&builder.layout, &task.layout));
        if is_new {
            growth.join()?;
            growth.builder = Some(Builder::new(&self.stream, &task.layout, self.data.rows)?);
        }
        let (builder, pages) = (
            growth.builder.as_ref().expect(IN_ORDER),
            tree_pages(&mut self.pages, &mut self.sample, rows),
        );
        for page in pages.iter_mut().filter(|page| page.is_resident()) {
            if is_new || self.streamer.is_some() && rows != TreeRows::All {
                self.stream.reserve(&mut page.groups, builder.group_words() * page.pitch)?;
                builder.pack(&self.stream, &page.view())?;
            }
        }
        growth.fork()?;

        let number = task.output % growth.tree_streams.len();
        let tree_stream = &mut growth.tree_streams[number];
        tree_stream.histograms.start_tree()?;
        let (stream, set_words) = (&tree_stream.stream, growth.rules.set_words);
        let tree = match tree_stream.spare_trees.1.try_iter().find(|it| it.suits(pages.len())) {
            Some(mut spare) => spare.reserve(growth.tree_capacity).map(|()| spare)?,
            None => DeviceTree::new(stream, growth.tree_capacity, set_words, pages.len())?,
        };
        let drawn = TreeTask { output: 0, rows: RowDraw::ALL, ..task.clone() };
        let own_task = if rows == TreeRows::Compacted { &drawn } else { task };
        tree_stream.rounding.start(
            pages,
            number,
            &tree.view(&growth.feature_rules),
            &growth.rules,
            own_task,
            &self.data.communicator,
        )?;
        tree.add_roots(&self.data.communicator, growth.rules.needs_spread)?;
        if growth.rules.needs_spread {
            tree_stream.rounding.measure(&tree.view(&growth.feature_rules), &growth.rules)?;
        }
        // The launches so far have the tree's own keys. The rest are those of the trees before it.
        tree_stream.stream.begin_run();
        growth.growing = Some(GrowingTree {
            tree,
            tree_stream: number,
            output: task.output,
            rows,
            levels: 0,
            frontier: 1,
            parents: 0,
            ancestors: 0,
        });
        Ok(())
    }

    fn build_histograms(&mut self, batch: &NodeBatch) -> Result<()> {
        self.build_own_histograms(batch)?;
        let shards = &self.data.communicator;
        if shards.count() == 1 {
            return Ok(());
        }
        let growth = self.growth.as_mut().expect(IN_ORDER);
        let layout = &growth.builder.as_ref().expect(IN_ORDER).layout;
        let (slots, cells) = (batch.built_slots(), layout.cells(&batch.features).len());
        let shares = batch.cell_shares(layout, shards.count());
        let (buffer, own) = (&growth.parts().1.histograms.cells, &shares[shards.rank()]);
        let mut sums = vectors::zeros::<Sums>(slots.len() * cells);
        buffer.read(slots.start * cells, &mut sums)?;
        shards.reduce_scatter_sum(&mut sums, &shares)?;
        // The search finds no split in cells that are empty, and so none in the other shards' shares.
        sums.par_chunks_mut(cells).for_each(|slot| {
            slot[..own.start].fill(Sums::ZERO);
            slot[own.end..].fill(Sums::ZERO);
        });
        buffer.write(slots.start * cells, &sums)
    }

    /// A page that streams is routed as it is summed.
    fn skip_histograms(&mut self, batch: &NodeBatch) -> Result<()> {
        match self.pages.iter().all(Page::is_resident) {
            true => Ok(()),
            false => self.build_own_histograms(batch),
        }
    }

    fn frontier(&mut self) -> Result<Frontier> {
        let (growing, tree_stream, tree) = self.growth().parts();
        tree_stream.splitter.settle(&tree)?;
        growing.tree.frontier(&tree_stream.stream)
    }

    fn set_frontier(&mut self, frontier: &Frontier) -> Result<()> {
        self.growth().parts().0.tree.set_frontier(frontier)
    }

    fn search_splits(&mut self, batch: &NodeBatch) -> Result<()> {
        let growth = self.growth();
        let tree_stream =
            &growth.tree_streams[growth.growing.as_ref().expect(IN_ORDER).tree_stream];
        let view = growth.builder.as_ref().expect(IN_ORDER).view(&tree_stream.histograms, batch);
        let (_, tree_stream, tree) = growth.parts();
        tree_stream.splitter.search(&tree, view, batch)
    }

    fn gains(&mut self) -> Result<Vec<f64>> {
        let (growing, tree_stream, tree) = self.growth().parts();
        tree_stream.splitter.settle(&tree)?;
        growing.tree.gains(&tree_stream.stream)
    }

    fn split_nodes(&mut self, chosen: Option<&[bool]>, next: Level) -> Result<()> {
        let (growing, tree_stream, tree) = self.growth().parts();
        growing.parents = std::mem::replace(&mut growing.frontier, 2 * next.pairs);
        growing.ancestors += growing.parents;
        growing.levels += 1;
        tree_stream.splitter.decide(
            &tree,
            growing.parents.div_ceil(2),
            chosen,
            next.first_slot.unwrap_or(0),
        )
    }

    fn route_rows(&mut self, level: Level) -> Result<()> {
        let growth = self.growth.as_ref().expect(IN_ORDER);
        let growing = growth.growing.as_ref().expect(IN_ORDER);
        let (stream, tree) = (
            &growth.tree_streams[growing.tree_stream].stream,
            growing.tree.view(&growth.feature_rules),
        );
        let pages = tree_pages(&mut self.pages, &mut self.sample, growing.rows).iter();
        pages.filter(|page| page.is_resident()).try_for_each(|page| {
            growth.router.route(
                stream,
                &page.tree_view(growing.tree_stream),
                &tree,
                growing.parents,
                level,
            )
        })
    }

    fn finish_tree(&mut self, leaf_redirects: Option<&[NodeId]>) -> Result<Pending<GrownTree>> {
        let growth = self.growth.as_mut().expect(IN_ORDER);
        let growing = growth.growing.take().expect(IN_ORDER);
        let (stream, tree) = (
            &growth.tree_streams[growing.tree_stream].stream,
            growing.tree.view(&growth.feature_rules),
        );
        let leaf_redirects =
            leaf_redirects.map(|leaf_redirects| stream.upload(leaf_redirects)).transpose()?;
        let is_routed = growing.levels > 1 && growing.rows != TreeRows::Compacted;
        let steps =
            LastSteps::new(growing.output, (!is_routed).then_some(growing.levels), &leaf_redirects);
        let add = |view: PageView| {
            growth.router.add_leaves(stream, &view, &tree, growing.ancestors, &steps)
        };
        let reads = if is_routed { 1 } else { growing.levels };
        each_page(&mut self.pages, |page| match &mut self.streamer {
            Some(streamer) if is_worth_copying(page, reads) => {
                streamer.visit(page, page.tree_view(growing.tree_stream), add)
            }
            _ => add(page.tree_view(growing.tree_stream)),
        })?;
        stream.end_run()?;
        let spare = growth.tree_streams[growing.tree_stream].spare_trees.0.clone();
        growing.tree.collect(stream, &self.results, spare)
    }

    #[cfg(test)]
    fn histograms(&mut self, cells: usize) -> Result<Vec<Sums>> {
        let (_, tree_stream, _) = self.growth().parts();
        tree_stream.histograms.cells.to_vec_on(&tree_stream.stream, cells)
    }
}
