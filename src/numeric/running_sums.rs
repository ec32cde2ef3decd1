//! Running sums on all cores, whose additions have one order on every device.

use std::ops::DerefMut;

use rayon::prelude::*;

/// The terms that are summed apart from the rest: a block's in kernels/cuda/running_sums.cu.
pub(crate) const TILE: usize = 2048;

/// Likewise within a tile: a thread's.
pub(crate) const STRETCH: usize = 8;

/// The sums of the first 1, 2, ... terms of a series.
pub(crate) struct RunningSums<V> {
    /// The running sums within each tile.
    values: V,
    /// The running sums of the tiles' totals.
    tiles: Vec<f64>,
}

impl<V: DerefMut<Target = [f64]>> RunningSums<V> {
    /// The sums of as many terms as `values` has room for, of which `fill(first, out)` gives some from
    /// the `first` on.
    pub fn of(mut values: V, fill: impl Fn(usize, &mut [f64]) + Sync) -> Self {
        let of_tile = |(tile, values): (usize, &mut [f64])| {
            fill(tile * TILE, values);
            accumulate(values)
        };
        let mut tiles: Vec<f64> = values.par_chunks_mut(TILE).enumerate().map(of_tile).collect();
        accumulate(&mut tiles);
        Self { values, tiles }
    }

    /// The sum of the terms up to and with the one `at`.
    #[inline]
    pub fn through(&self, at: usize) -> f64 {
        (at / TILE).checked_sub(1).map_or(0.0, |tile| self.tiles[tile]) + self.values[at]
    }
}

/// The last of the [`RunningSums`] of those terms, which are not kept.
pub(crate) fn total(count: usize, fill: impl Fn(usize, &mut [f64]) + Sync) -> f64 {
    let of_tile = |first: usize| {
        let values = &mut [0.0; TILE][..TILE.min(count - first)];
        fill(first, values);
        accumulate(values)
    };
    let mut tiles: Vec<f64> = (0..count).into_par_iter().step_by(TILE).map(of_tile).collect();
    let last = tiles.pop().unwrap_or(0.0);
    accumulate(&mut tiles) + last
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
        let fill = |first, out: &mut [f64]| (first..).zip(out).for_each(|(at, it)| *it = at as f64);
        let sums = RunningSums::of(vec![0.0; count], fill);
        assert!((0..count).all(|at| sums.through(at) == (at * (at + 1) / 2) as f64));
    }

    #[test]
    fn a_total_has_the_bits_of_the_last_sum() {
        let fill = |first: usize, out: &mut [f64]| {
            (first..).zip(out).for_each(|(at, it)| *it = 1.0 / (at % 77 + 3) as f64)
        };
        for count in [1, TILE, 9 * TILE, 20 * TILE + 5] {
            assert_eq!(
                total(count, fill),
                RunningSums::of(vec![0.0; count], fill).through(count - 1)
            );
        }
    }
}
