//! Explanations, with rows in the SIMD lanes.

mod interventional;
mod shap;

use crate::backend::floats::Floats;
use crate::backend::score::{
    Algorithm, Explanation, MAGNITUDE_UNITS, RequestedScores, ScoreJob, Scores,
};
use crate::error::Result;
use crate::score::forest::Forest;
use crate::score::tiles::{TILE_ROWS, Tiles};

/// The rows that are explained together.
pub(super) const LANES: usize = 16;

/// One cell's sum, for each lane.
type Sums = [f64; LANES];

/// The codes of [`LANES`] rows.
#[derive(Clone, Copy)]
struct LaneCodes<'a> {
    slots: &'a [[u16; TILE_ROWS]],
    /// Which group of [`LANES`] rows of the tile these are.
    group: usize,
}

impl<'a> LaneCodes<'a> {
    #[inline(always)]
    fn of(self, slot: usize) -> &'a [u16; LANES] {
        &self.slots[slot].as_chunks().0[self.group]
    }
}

pub(super) fn explain(
    job: &ScoreJob,
    explanation: &Explanation,
    mut tiles: Tiles,
    wanted: &RequestedScores,
    scores: &mut Scores,
) -> Result<()> {
    let (cells, lists) = (explanation.cells(), tiles.rows() * explanation.outputs.len());
    scores.values = Floats::zeros(lists * explanation.width * usize::from(wanted.values));
    scores.top = bytemuck::zeroed_vec(lists * wanted.top.map_or(0, |top| top.count));
    scores.magnitudes = vec![0; cells * usize::from(wanted.magnitudes)];
    let strides = explanation.strides(tiles.rows());
    let (mut sums, mut scratch) = (vec![[0.0; LANES]; cells], Vec::new());
    let mut stack = shap::Stack::new(job.forest.depth());
    let per_magnitude = 1.0 / (explanation.unit * MAGNITUDE_UNITS);
    while let Some(tile) = tiles.advance() {
        for group in 0..tile.rows.div_ceil(LANES) {
            let codes = LaneCodes { slots: tile.slots, group };
            let (first_row, rows) =
                (tile.first_row + group * LANES, LANES.min(tile.rows - group * LANES));
            for (index, output) in explanation.outputs.clone().enumerate() {
                job.cancel.check()?;
                sums.fill([0.0; LANES]);
                match &explanation.algorithm {
                    Algorithm::Shap(walks) => {
                        shap::values(walks, output, codes, &mut stack, &mut sums)
                    }
                    Algorithm::Interactions { walks, pairs, taylor } => shap::interactions(
                        walks, pairs, *taylor, output, codes, &mut stack, &mut sums,
                    ),
                    Algorithm::Interventional(walks, background) => {
                        interventional::values(walks, background, index, codes, &mut sums)
                    }
                    Algorithm::Approximate => {
                        approximate(&job.forest, output, codes, rows, &mut sums)
                    }
                }
                if wanted.values {
                    for (sums, &place) in sums.iter().zip(&explanation.places) {
                        let start = place as usize * strides.place + index * strides.output;
                        let values = &mut scores.values[start + first_row * strides.row..];
                        match values.first_chunk_mut() {
                            Some(values) if strides.row == 1 && rows == LANES => *values = *sums,
                            _ => (0..rows).for_each(|row| values[row * strides.row] = sums[row]),
                        }
                    }
                }
                if let Some(top) = wanted.top {
                    for lane in 0..rows {
                        let list = (first_row + lane) * explanation.outputs.len() + index;
                        let out = &mut scores.top[list * top.count..][..top.count];
                        top.select(sums.iter().map(|sums| sums[lane]), &mut scratch, out);
                    }
                }
                for (magnitude, sums) in scores.magnitudes.iter_mut().zip(&sums) {
                    let sizes = sums[..rows].iter().map(|sum| (sum.abs() * per_magnitude) as u64);
                    *magnitude += sizes.sum::<u64>();
                }
            }
        }
    }
    Ok(())
}

/// Credits each split on a row's path with the change in the mean of the leaves below.
fn approximate(forest: &Forest, output: usize, codes: LaneCodes, rows: usize, sums: &mut [Sums]) {
    for root in forest.roots_of(output) {
        let mut nodes = [root.node as usize; LANES];
        for _ in 0..root.depth {
            for (lane, node) in nodes[..rows].iter_mut().enumerate() {
                let step = forest.steps[*node];
                let code = codes.of(step.slot())[lane];
                let child = match forest.has_categories() {
                    true => forest.child::<true>(*node, step, code),
                    false => forest.child::<false>(*node, step, code),
                };
                let change = f64::from(forest.values[child]) - f64::from(forest.values[*node]);
                sums[forest.cell(*node) as usize][lane] += change;
                *node = child;
            }
        }
    }
}
