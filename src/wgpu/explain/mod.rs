//! Explanations, with a row to a thread. A kernel adds to integer sums, which the host turns into
//! what was asked for.

mod parts;

use super::predict::{self, ForestTables};
use super::runtime::{Gpu, Program, Stage, Tables, source};
use crate::backend::floats::Floats;
use crate::backend::score::{Explanation, MAGNITUDE_UNITS, RequestedScores, Scores};
use crate::error::Result;
use crate::score::forest::Forest;
use crate::score::shap::walks::{SHORT_HEIGHT, Walks};
use parts::TreeParts;

pub(super) const THREADS: usize = 128;

/// A workgroup keeps its rows' sums in its own memory if it then needs no more than this. A row's
/// cells are rounded up to a multiple, so that similar models share a kernel.
const WORKGROUP_BYTES: usize = 48 << 10;
const TILE_MULTIPLE: usize = 8;

/// The most forks in a short subtree, and what each takes of the workgroup's memory.
const WINDOW: usize = (1 << SHORT_HEIGHT) - 1;
const STAGED_BYTES: usize = 48;

/// A workgroup of approximate contributions takes its rows about this many steps.
const GROUP_STEPS: usize = 512;

/// The text that both kernels of explanations begin with. `other_bytes` of the workgroup's memory
/// are already taken.
fn program(gpu: &Gpu, forest: &Forest, other_bytes: usize) -> Program {
    let cells = forest.coding.features.len().next_multiple_of(TILE_MULTIPLE);
    let tiled = other_bytes + 4 * cells * THREADS <= WORKGROUP_BYTES.min(gpu.workgroup_memory);
    Program::new(THREADS)
        .number("TILE_CELLS", if tiled { cells } else { 0 })
        .constant("CATEGORIES", forest.has_categories())
        .with(source!("sums"))
}

fn per_unit(explanation: &Explanation) -> u32 {
    ((1.0 / explanation.unit) as f32).to_bits()
}

/// The stage of SHAP values, which takes a thread for each row; and its work, as a multiple of that
/// of walking whole trees.
pub(super) fn shap<'a>(
    gpu: &Gpu,
    tables: &mut Tables<'a>,
    (forest, walks): (&Forest, &'a Walks),
    explanation: &Explanation,
) -> Result<(Stage, f64)> {
    let mut program = program(gpu, forest, WINDOW * STAGED_BYTES)
        .number("WINDOW", WINDOW)
        .number("PATH_WORDS", forest.depth().div_ceil(32).next_power_of_two())
        .with(source!("shap"));
    for height in 2..=SHORT_HEIGHT {
        let level = source!("shap_level").replace("HEIGHT", &height.to_string());
        program = program.with(&level.replace("LOWER", &(height - 1).to_string()));
    }
    let parts = TreeParts::new(walks, explanation.outputs.clone());
    let arguments = [
        tables.borrow(&walks.forks),
        tables.borrow(&walks.sets),
        tables.copy(&parts.parts),
        tables.copy(&parts.edges),
        explanation.cells() as u32,
        per_unit(explanation),
    ];
    let work_factor =
        (parts.visits() + 1) as f64 / (walks.visits(explanation.outputs.clone()) + 1) as f64;
    Ok((Stage::new(gpu, tables, program, &[parts.groups], &arguments)?, work_factor))
}

/// The stage of approximate contributions, which takes a thread for each row.
pub(super) fn approximate(
    gpu: &Gpu,
    tables: &mut Tables,
    (forest, forest_tables): (&Forest, &ForestTables),
    explanation: &Explanation,
) -> Result<Stage> {
    let program = program(gpu, forest, 0).with(source!("forest")).with(source!("contributions"));
    let outputs = explanation.outputs.clone();
    let arguments = [&forest_tables.0[..], &[outputs.start as u32, per_unit(explanation)]].concat();
    let groups = outputs.flat_map(|output| predict::groups(forest, output, GROUP_STEPS)).collect();
    Stage::new(gpu, tables, program, &[groups], &arguments)
}

/// Makes what is wanted of `sums`, which are by explained output, cell and row.
pub(super) fn collect(
    explanation: &Explanation,
    rows: usize,
    sums: &[[u8; 8]],
    wanted: &RequestedScores,
    scores: &mut Scores,
) {
    let (cells, outputs) = (explanation.cells(), explanation.outputs.len());
    let value = |sum: &[u8; 8]| i64::from_le_bytes(*sum) as f64 * explanation.unit;
    let column = |output, cell| sums[(output * cells + cell) * rows..][..rows].iter().map(value);
    if wanted.values {
        let strides = explanation.strides(rows);
        scores.values = Floats::zeros(rows * outputs * explanation.width);
        for (cell, &place) in explanation.places.iter().enumerate() {
            for output in 0..outputs {
                let out =
                    &mut scores.values[place as usize * strides.place + output * strides.output..];
                for (row, value) in column(output, cell).enumerate() {
                    out[row * strides.row] = value;
                }
            }
        }
    }
    if let Some(top) = wanted.top.filter(|top| top.count > 0) {
        scores.top = bytemuck::zeroed_vec(rows * outputs * top.count);
        let mut scratch = Vec::new();
        for (list, out) in scores.top.chunks_mut(top.count).enumerate() {
            let first = list % outputs * cells * rows + list / outputs;
            top.select(
                sums[first..].iter().step_by(rows).take(cells).map(value),
                &mut scratch,
                out,
            );
        }
    }
    if wanted.magnitudes {
        let per_magnitude = 1.0 / (explanation.unit * MAGNITUDE_UNITS);
        let magnitude = |cell| {
            let values = (0..outputs).flat_map(|output| column(output, cell));
            values.map(|value| (value.abs() * per_magnitude) as u64).sum()
        };
        scores.magnitudes = (0..cells).map(magnitude).collect();
    }
}
