//! Explanations, with a row to a thread. An algorithm adds to integer sums, and only what the host
//! asked for of them leaves the card.

mod interventional;
mod shap;

use bytemuck::{Pod, Zeroable};

use super::codes::DeviceCodes;
use super::predict::DeviceForest;
use crate::backend::floats::Floats;
use crate::backend::score::{
    Algorithm, Explanation, MAGNITUDE_UNITS, RequestedScores, Scores, Strides,
};
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;
use crate::score::forest::Forest;
use crate::score::shap::method::Direction;
use crate::score::shap::top_k::{RankedCell, TopK};
use interventional::Interventional;
use shap::Shap;

const THREADS: usize = 128;

/// The card scans a row's cells once for each that it keeps. Longer rankings are sorted on the host.
const MOST_SELECTED: usize = 64;

fn program() -> Program {
    Program::new("contributions.cu")
}

/// The integer sums that an algorithm adds to: `Sums` in sums.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sums {
    values: Address,
    cells: u32,
    rows: u32,
    unit: f32,
    per_unit: f32,
}

enum Stage {
    Shap(Shap),
    Interventional(Interventional),
    Approximate { forest: DeviceForest, cell_of_slot: Buffer<u32>, kernel: Kernel },
}

pub(super) struct Explainer {
    stage: Stage,
    places: Buffer<u64>,
    arrange: Kernel,
    select_top: Kernel,
    add_magnitudes: Kernel,
}

impl Explainer {
    pub fn new(stream: &Stream, forest: &Forest, explanation: &Explanation) -> Result<Self> {
        let kernel = |name| stream.gpu().kernel(&program(), name);
        let outputs = explanation.outputs.clone();
        let stage = match &explanation.algorithm {
            Algorithm::Shap(walks) => Stage::Shap(Shap::new(stream, forest, walks, None, outputs)?),
            Algorithm::Interactions { walks, pairs, taylor } => {
                Stage::Shap(Shap::new(stream, forest, walks, Some((pairs, *taylor)), outputs)?)
            }
            Algorithm::Interventional(walks, background) => {
                Stage::Interventional(Interventional::new(stream, walks, background)?)
            }
            Algorithm::Approximate => {
                let cells: Vec<_> = forest.coding.slots.iter().map(|slot| slot.cell).collect();
                Stage::Approximate {
                    forest: DeviceForest::new(stream, forest)?,
                    cell_of_slot: stream.upload(&cells)?,
                    kernel: kernel("approximate")?,
                }
            }
        };
        Ok(Self {
            stage,
            places: stream.upload(&explanation.places)?,
            arrange: kernel("arrange")?,
            select_top: kernel("select_top")?,
            add_magnitudes: kernel("add_magnitudes")?,
        })
    }

    pub fn explain(
        &self,
        stream: &Stream,
        explanation: &Explanation,
        codes: &DeviceCodes,
        wanted: &RequestedScores,
        scores: &mut Scores,
    ) -> Result<()> {
        let (rows, cells, outputs) = (codes.rows, explanation.cells(), explanation.outputs.len());
        let buffer = stream.zeros::<i64>(outputs * cells * rows)?;
        let sums = Sums {
            values: buffer.address(),
            cells: cells as u32,
            rows: rows as u32,
            unit: explanation.unit as f32,
            per_unit: (1.0 / explanation.unit) as f32,
        };
        self.add_up(stream, explanation, codes, sums)?;
        if wanted.values {
            let len = rows * outputs * explanation.width;
            let values =
                if cells < explanation.width { stream.zeros(len) } else { stream.alloc(len) }?;
            self.arrange(
                stream,
                sums,
                outputs,
                self.places.address(),
                explanation.strides(rows),
                &values,
            )?;
            scores.values = Floats::faulted_in(len);
            values.fetch_into(&mut scores.values)?;
        }
        if let Some(top) = wanted.top {
            scores.top = self.select(stream, sums, outputs, top)?;
        }
        if wanted.magnitudes {
            let magnitudes = stream.zeros::<u64>(cells)?;
            let per_magnitude = 1.0 / (explanation.unit * MAGNITUDE_UNITS);
            // SAFETY: `sums` has these outputs, and `magnitudes` an element for each block.
            unsafe {
                stream.launch(
                    self.add_magnitudes,
                    Grid::new(cells, THREADS),
                    &[&sums, &(outputs as u32), &per_magnitude, &magnitudes.address()],
                )
            }?;
            scores.magnitudes = magnitudes.fetch()?;
        }
        Ok(())
    }

    fn add_up(
        &self,
        stream: &Stream,
        explanation: &Explanation,
        codes: &DeviceCodes,
        sums: Sums,
    ) -> Result<()> {
        match &self.stage {
            Stage::Shap(shap) => shap.add_up(stream, codes, sums),
            Stage::Interventional(interventional) => interventional.add_up(stream, codes, sums),
            // SAFETY: `codes` and `sums` have this forest's slots and cells, for the same rows.
            Stage::Approximate { forest, cell_of_slot, kernel } => unsafe {
                stream.launch(
                    *kernel,
                    Grid::covering(codes.rows, THREADS).y(explanation.outputs.len()),
                    &[
                        &forest.argument(),
                        &cell_of_slot.address(),
                        &(explanation.outputs.start as u32),
                        &codes.address(),
                        &sums,
                    ],
                )
            },
        }
    }

    /// Converts the sums to the result's layout in `values`, which must be large enough for `places` at
    /// `strides`.
    fn arrange(
        &self,
        stream: &Stream,
        sums: Sums,
        outputs: usize,
        places: Address,
        strides: Strides,
        values: &Buffer<f64>,
    ) -> Result<()> {
        let grid = Grid::covering(sums.cells as usize * sums.rows as usize, THREADS);
        // SAFETY: `sums` has these outputs, and both callers size `values` by their strides.
        unsafe {
            stream.launch(
                self.arrange,
                grid,
                &[&sums, &(outputs as u32), &places, &strides, &values.address()],
            )
        }
    }

    fn select(
        &self,
        stream: &Stream,
        sums: Sums,
        outputs: usize,
        top: TopK,
    ) -> Result<Vec<RankedCell>> {
        let (rows, cells) = (sums.rows as usize, sums.cells as usize);
        if top.count > MOST_SELECTED {
            let values = stream.alloc(rows * outputs * cells)?;
            let strides = Strides { place: 1, row: outputs * cells, output: cells };
            self.arrange(stream, sums, outputs, Address::NULL, strides, &values)?;
            let (mut ranked, mut scratch) =
                (bytemuck::zeroed_vec(rows * outputs * top.count), Vec::new());
            for (values, out) in values.fetch()?.chunks(cells).zip(ranked.chunks_mut(top.count)) {
                top.select(values.iter().copied(), &mut scratch, out);
            }
            return Ok(ranked);
        }
        let ranked = stream.zeros::<RankedCell>(rows * outputs * top.count)?;
        let sign: i32 = match top.direction {
            Direction::Both => 0,
            Direction::Up => 1,
            Direction::Down => -1,
        };
        // SAFETY: `ranked` has `count` elements for each row and output of `sums`.
        unsafe {
            stream.launch(
                self.select_top,
                Grid::covering(rows, THREADS).y(outputs),
                &[&sums, &(top.count as u32), &sign, &ranked.address()],
            )
        }?;
        ranked.fetch()
    }
}

#[cfg(test)]
pub(super) fn programs() -> Vec<Program> {
    let variant =
        |depth, tiled, categories, pairs| shap::Variant { depth, tiled, categories, pairs };
    vec![
        program(),
        variant(8, true, false, false).program(),
        variant(64, false, true, false).program(),
        variant(8, false, true, true).program(),
        interventional::program(8),
        interventional::program(64),
    ]
}

#[cfg(test)]
crate::shared_with_kernels! { "shap.cu";
    struct Sums { values, cells, rows, unit, per_unit }
    const THREADS => "THREADS";
}
