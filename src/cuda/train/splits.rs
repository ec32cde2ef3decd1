//! Searching histograms, and making the splits: kernels/cuda/splits.cu.

use bytemuck::Zeroable;

use super::histograms::NodeBatchView;
use super::page::address_of;
use super::tree::TreeView;
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::split::{Candidate, GrowRules, SplitRules};
use crate::backend::train::NodeBatch;
use crate::cuda::runtime::{Address, Buffer, Gpu, Grid, Kernel, Program, Stream};
use crate::error::Result;

/// A warp's tile, in bytes.
const TILE_BYTES: usize = 288 * size_of::<Sums>();

/// The keys among which a warp finds the ends of a larger feature's order.
const ENDS_KEYS: usize = 512;

/// How a warp orders categories: `Sorting` in kernels/cuda/splits.cu.
#[derive(Clone, Copy)]
pub(super) enum Sorting {
    Shared,
    Ends,
    Global,
    None,
}

pub(super) fn program(bounded: bool, sorting: Sorting) -> Program {
    Program::new("splits.cu").define("BOUNDED", bounded).define("SORTING", sorting as u32)
}

pub(super) fn program_for(gpu: &Gpu, rules: &GrowRules) -> Program {
    program(rules.split.is_bounded(), sorting(gpu, rules).0)
}

/// The way to order any feature's categories, and the keys that it takes in a warp's shared memory.
fn sorting(gpu: &Gpu, rules: &GrowRules) -> (Sorting, usize) {
    let categories = rules.features.iter().map(|feature| feature.categorical * feature.bins);
    let keys = (categories.max().unwrap_or(0) as usize).next_power_of_two().max(2);
    if rules.set_words == 0 {
        (Sorting::None, keys)
    } else if keys > ENDS_KEYS && rules.split.max_cat_threshold as usize <= ENDS_KEYS / 4 {
        (Sorting::Ends, ENDS_KEYS)
    } else if TILE_BYTES + keys * size_of::<u64>() <= gpu.shared_memory {
        (Sorting::Shared, keys)
    } else {
        (Sorting::Global, 0)
    }
}

pub(super) struct Splitter {
    stream: Stream,
    rules: SplitRules,
    search: Kernel,
    decide: Kernel,
    has_categories: bool,
    /// The keys in shared memory in which a warp sorts categories; 0 if they do not fit there.
    sort_keys: usize,
    /// Where categories are sorted instead: two keys for each cell of the batch's histograms.
    global_keys: Option<Buffer<[u64; 2]>>,
    /// By feature, whether the growing tree waives the charge for its categories.
    waived: Buffer<u8>,
    warps: usize,
    candidates: Option<Buffer<Candidate>>,
    candidate_sets: Option<Buffer<u32>>,
    /// The batch that has been searched, and whose nodes have yet to adopt their splits. That waits
    /// for the launch that splits them, which usually comes next.
    unsettled: Option<NodeBatchView>,
}

impl Splitter {
    pub fn new(stream: &Stream, rules: &GrowRules) -> Result<Self> {
        let gpu = stream.gpu();
        let program = program_for(gpu, rules);
        let sort_keys = sorting(gpu, rules).1;
        let warp_bytes = TILE_BYTES + sort_keys * size_of::<u64>();
        Ok(Self {
            stream: stream.clone(),
            rules: rules.split,
            search: gpu.kernel(&program, "search")?,
            decide: gpu.kernel(&program, "decide")?,
            has_categories: rules.set_words > 0,
            sort_keys,
            global_keys: None,
            waived: stream.zeros(rules.features.len())?,
            warps: ((48 << 10) / warp_bytes).clamp(1, 4),
            candidates: None,
            candidate_sets: None,
            unsettled: None,
        })
    }

    pub fn search(
        &mut self,
        tree: &TreeView,
        mut view: NodeBatchView,
        batch: &NodeBatch,
    ) -> Result<()> {
        self.settle(tree)?;
        let (places, features) = (2 * batch.pairs.len(), batch.features.len());
        view.candidates = self.stream.reserve(&mut self.candidates, places * features)?;
        if self.has_categories {
            let words = view.cells as usize / 32 + features;
            view.candidate_sets = self.stream.reserve(&mut self.candidate_sets, places * words)?;
        }
        let global_keys = match self.sort_keys {
            0 => self.stream.reserve(&mut self.global_keys, places * view.cells as usize)?,
            _ => Address::NULL,
        };
        let shared = self.warps * (TILE_BYTES + self.sort_keys * size_of::<u64>());
        let grid =
            Grid::new((places * features).div_ceil(self.warps), 32 * self.warps).shared(shared);
        self.unsettled = Some(view);
        // SAFETY: as the kernel declares; the candidates and the keys have room for the batch.
        unsafe {
            self.stream.launch(
                self.search,
                grid,
                &[
                    tree,
                    &view,
                    &self.rules,
                    &(self.sort_keys as u32),
                    &global_keys,
                    &self.waived.address(),
                ],
            )
        }
    }

    /// Lets the last batch's nodes adopt their splits.
    pub fn settle(&mut self, tree: &TreeView) -> Result<()> {
        if self.unsettled.is_none() {
            return Ok(());
        }
        self.decide(tree, 0, None, 0)
    }

    /// Settles, and splits the frontier, which has at most `pairs` pairs. The tree must have room for
    /// the children.
    pub fn decide(
        &mut self,
        tree: &TreeView,
        pairs: usize,
        chosen: Option<&[bool]>,
        first_slot: usize,
    ) -> Result<()> {
        let batch = self.unsettled.take().unwrap_or_else(NodeBatchView::zeroed);
        let chosen = chosen
            .map(|chosen| self.stream.upload::<u8>(bytemuck::cast_slice(chosen)))
            .transpose()?;
        let threads = (2 * batch.pairs as usize).max(4 * pairs).next_multiple_of(32).min(1024);
        let splits = u32::from(pairs > 0);
        // SAFETY: as the kernel declares; there is a thread for each place of the batch.
        unsafe {
            self.stream.launch(
                self.decide,
                Grid::new(1, threads),
                &[tree, &batch, &self.rules, &splits, &address_of(&chosen), &(first_slot as u32)],
            )
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "splits.cu";
    enum Sorting in "" { Shared, Ends, Global, None }
    const TILE_BYTES => "PADDED_TILE * sizeof(Sums)";
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch};

    use crate::{Device, Params, Trainer};

    /// Shared memory holds 4,096 keys on a T4, 8,192 on an RTX card and 16,384 on an H100. With a small
    /// `max_cat_threshold`, only the ends of the order are found.
    #[test]
    #[ignore = "needs a GPU"]
    fn categories_beyond_shared_memory_give_the_cpus_model() {
        let whole = [4_097, 8_193, 16_385, 65_535].map(|count| (count, 65_535));
        for (count, threshold) in
            whole.into_iter().chain([(513, 128), (700, 33), (4_096, 64), (9_000, 100)])
        {
            let mut rng = fastrand::Rng::with_seed(1);
            let rows = 3 * count;
            let mut codes =
                |count| Int32Array::from_iter_values((0..rows).map(|_| rng.i32(0..count)));
            let (few, some) = (codes(9), codes(300));
            let many = Int32Array::from_iter_values((0..rows).map(|row| row % count));
            let effect = |codes: &Int32Array, row| f64::from(codes.value(row as usize)).sin();
            let label = |row| effect(&few, row) + effect(&some, row) + 2.0 * effect(&many, row);
            let labels = Float64Array::from_iter_values((0..rows).map(label));
            let columns: [(_, ArrayRef); 4] = [
                ("few", Arc::new(few)),
                ("many", Arc::new(many)),
                ("some", Arc::new(some)),
                ("y", Arc::new(labels)),
            ];
            let batch = RecordBatch::try_from_iter(columns).unwrap();
            let [cpu, cuda] = [Device::Cpu, Device::Cuda(0)].map(|device| {
                let mut params = Params::new("y");
                params.categorical = ["few", "many", "some"].map(str::to_owned).to_vec();
                (params.max_categories, params.max_cat_threshold) = (Some(65_535), Some(threshold));
                // Three rows of a category do not pay the usual charge.
                (params.rounds, params.cat_penalty) = (Some(2), Some(0.1));
                Trainer::new(params).device(device).train([batch.clone()]).unwrap().model
            });
            assert!(cpu.ensemble().used_features(2)[1], "{count} categories");
            assert_eq!(cpu.checksum(), cuda.checksum(), "{count} categories");
        }
    }
}
