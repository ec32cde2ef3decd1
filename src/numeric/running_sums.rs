//! Running sums on all cores, whose additions have one order on every device.

use rayon::prelude::*;

/// The terms that are summed apart from the rest: a block's in kernels/cuda/running_sums.cu.
pub(crate) const TILE: usize = 2048;

/// Likewise within a tile: a thread's.
pub(crate) const STRETCH: usize = 8;

/// The sums of the first 1, 2, ... terms of a series.
pub(crate) struct RunningSums {
    /// The running sums within each tile.
    values: Vec<f64>,
    /// The running sums of the tiles' totals.
    tiles: Vec<f64>,
}

impl RunningSums {
    pub fn of(terms: impl IndexedParallelIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = terms.with_min_len(TILE).collect();
        let mut tiles: Vec<f64> = values.par_chunks_mut(TILE).map(accumulate).collect();
        accumulate(&mut tiles);
        Self { values, tiles }
    }

    /// The sum of the terms up to and with the one `at`.
    pub fn through(&self, at: usize) -> f64 {
        (at / TILE).checked_sub(1).map_or(0.0, |tile| self.tiles[tile]) + self.values[at]
    }
}

/// Replaces `values` by their running sums, and gives their total.
fn accumulate(values: &mut [f64]) -> f64 {
    values.chunks_mut(STRETCH).fold(0.0, |before, stretch| {
        let mut running = 0.0;
        for value in stretch {
            running += *value;
            *value = before + running;
        }
        before + running
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_add_up_across_tiles() {
        let count = 3 * TILE + 5;
        let sums = RunningSums::of((0..count).into_par_iter().map(|term| term as f64));
        assert!((0..count).all(|at| sums.through(at) == (at * (at + 1) / 2) as f64));
    }
}
