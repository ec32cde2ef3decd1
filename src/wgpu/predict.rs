//! Following each row's own path through the trees.

use super::runtime::{Gpu, Group, Program, Stage, Tables, source};
use crate::backend::floats::Floats;
use crate::backend::score::{RequestedScores, Scores};
use crate::error::Result;
use crate::score::forest::Forest;

const THREADS: usize = 128;

/// A workgroup keeps its rows' codes in its own memory if they take no more than this. A row's words
/// are rounded up to a multiple, so that similar models share a kernel.
const TILE_BYTES: usize = 32 << 10;
const TILE_MULTIPLE: usize = 16;

/// A launch takes a row about this many steps. A tree cannot be divided, so none may be deeper.
const GROUP_STEPS: usize = 16_384;

/// The fields of `Launch` in forest.wgsl, from `slots_at` to `trees`.
pub(super) struct ForestTables(pub [u32; 11]);

impl ForestTables {
    pub fn new<'a>(
        gpu: &Gpu,
        tables: &mut Tables<'a>,
        forest: &'a Forest,
        leaves: bool,
    ) -> Result<Self> {
        if forest.depth() > GROUP_STEPS {
            let depth = forest.depth();
            return Err(gpu.refuse(format!("a tree has depth {depth}, over {GROUP_STEPS}")));
        }
        Ok(Self([
            tables.borrow(&forest.coding.slots),
            tables.borrow(&forest.roots),
            tables.borrow(&forest.steps),
            tables.borrow(&forest.values),
            tables.borrow(if leaves { &forest.ids } else { &[] }),
            tables.borrow(if forest.has_categories() { &forest.set_starts } else { &[] }),
            tables.borrow(&forest.sets),
            forest.coding.slots.len() as u32,
            forest.coding.features.len() as u32,
            forest.outputs() as u32,
            forest.roots.len() as u32,
        ]))
    }
}

/// An output's trees, in runs of about `steps` steps.
pub(super) fn groups(forest: &Forest, output: usize, steps: usize) -> Vec<Group> {
    let costs = forest.roots_of(output).iter().map(|root| root.depth as usize + 2);
    Group::cut(output, forest.trees_of(output).start, costs, steps)
}

/// The stage that gives raw scores and, with `leaves`, leaf ids. It takes a thread for each row.
pub(super) fn stage(
    gpu: &Gpu,
    tables: &mut Tables,
    (forest, forest_tables): (&Forest, &ForestTables),
    leaves: bool,
) -> Result<Stage> {
    let words = forest.coding.slots.len().div_ceil(2).next_multiple_of(TILE_MULTIPLE);
    let tiled = 4 * words * THREADS <= TILE_BYTES.min(gpu.workgroup_memory);
    let program = Program::new(THREADS)
        .number("TILE_WORDS", if tiled { words } else { 0 })
        .constant("CATEGORIES", forest.has_categories())
        .constant("LEAVES", leaves)
        .with(source!("forest"))
        .with(source!("predict"));
    // Leaves are added in order, so each of an output's groups is in a later wave than the last.
    let mut waves = Vec::<Vec<Group>>::new();
    for output in 0..forest.outputs() {
        let groups = groups(forest, output, GROUP_STEPS);
        waves.resize(waves.len().max(groups.len()), Vec::new());
        waves.iter_mut().zip(groups).for_each(|(wave, group)| wave.push(group));
    }
    Stage::new(gpu, tables, program, &waves, &forest_tables.0)
}

/// Copies what is wanted of the kernel's results.
pub(super) fn collect(raw: &[u8], leaves: &[u8], wanted: &RequestedScores, scores: &mut Scores) {
    if wanted.raw {
        scores.raw = Floats::zeros(raw.len() / size_of::<f64>());
        bytemuck::cast_slice_mut(&mut scores.raw).copy_from_slice(raw);
    }
    scores.leaves = bytemuck::pod_collect_to_vec(leaves);
}
