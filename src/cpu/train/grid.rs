//! Finding the bins of many values.

use std::hint::select_unpredictable;

use crate::data::cuts::{Bin, Cuts};

const SLOTS: usize = 1024;

/// Several searches advance together, so that none waits for its loads.
const LANES: usize = 8;

/// Equal slots over a feature's range, which leave only the cuts in a value's own slot to search:
/// mostly one, and at worst all.
pub(super) struct Grid {
    low: f64,
    per_unit: f64,
    /// By slot: the cuts in earlier ones.
    before: [Bin; SLOTS],
    /// The most cuts in a slot.
    window: usize,
    /// Followed by a window of NaN, which no value reaches.
    cuts: Vec<f64>,
}

impl Grid {
    pub fn new(cuts: &Cuts) -> Self {
        let cuts = cuts.values();
        let (low, high) = (cuts[1.min(cuts.len() - 1)], cuts[cuts.len() - 1]);
        // The first slot is for minus infinity and NaN.
        // A factor of 0, times an infinite distance, would send the largest values there too.
        let per_unit = ((SLOTS - 3) as f64 / (high - low)).max(f64::MIN_POSITIVE);
        let mut grid = Self { low, per_unit, before: [0; SLOTS], window: 0, cuts: cuts.to_vec() };
        cuts.iter().for_each(|&cut| grid.before[grid.slot(cut)] += 1);
        let mut seen = 0;
        for count in &mut grid.before {
            grid.window = grid.window.max(usize::from(*count));
            (*count, seen) = (seen, seen + *count);
        }
        grid.cuts.resize(cuts.len() + grid.window, f64::NAN);
        grid
    }

    /// A value's slot. It never falls as the value rises, even if the range is empty or infinite.
    #[inline(always)]
    fn slot(&self, value: f64) -> usize {
        // Adding this rounds to an integer, which is then in the sum's lowest bits.
        const ROUND: f64 = (1_u64 << 52) as f64;
        let slot = (value - self.low) * self.per_unit + 1.0;
        let slot = if slot > 0.0 { slot } else { 0.0 };
        let slot = if slot < (SLOTS - 1) as f64 { slot } else { (SLOTS - 1) as f64 };
        (slot + ROUND).to_bits() as usize % SLOTS
    }

    /// [`Cuts::bin`] of each value.
    pub fn bins(&self, values: &[f64], bins: &mut [Bin]) {
        let (blocks, rest) = values.as_chunks::<LANES>();
        let (bin_blocks, bin_rest) = bins[..values.len()].as_chunks_mut::<LANES>();
        bin_blocks.iter_mut().zip(blocks).for_each(|(bins, values)| self.search(values, bins));
        bin_rest.iter_mut().zip(rest).for_each(|(bin, &value)| {
            self.search(&[value], std::array::from_mut(bin));
        });
    }

    #[inline(always)]
    fn search<const N: usize>(&self, values: &[f64; N], bins: &mut [Bin; N]) {
        let (mut places, mut size) = ([0; N], self.window);
        for lane in 0..N {
            places[lane] = usize::from(self.before[self.slot(values[lane])]);
        }
        while size > 1 {
            let half = size / 2;
            for (place, &value) in places.iter_mut().zip(values) {
                let middle = *place + half;
                *place = select_unpredictable(self.cuts[middle] <= value, middle, *place);
            }
            size -= half;
        }
        for lane in 0..N {
            bins[lane] = places[lane] as Bin + Bin::from(self.cuts[places[lane]] <= values[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_are_those_of_the_cuts_whatever_their_spread() {
        let distributions: [Vec<f64>; _] = [
            vec![],
            vec![3.0],
            vec![f64::INFINITY],
            vec![0.0, 5e-324, 1e-323],
            vec![f64::MIN, 0.0, f64::MAX],
            vec![-1.0, 2.0, f64::INFINITY],
            (0..254).map(|cut| f64::from(cut) / 7.0).collect(),
            (-300..300).map(|cut| 1.5_f64.powi(cut)).collect(),
            (1..Bin::MAX).map(f64::from).collect(),
        ];
        for cuts in distributions.map(Cuts::new) {
            let near = cuts.values().iter().flat_map(|&cut| [cut.next_down(), cut, cut.next_up()]);
            let values: Vec<_> = near.chain([f64::NAN, -0.0, f64::MAX, f64::INFINITY]).collect();
            let mut bins = vec![0; values.len()];
            Grid::new(&cuts).bins(&values, &mut bins);
            assert!(values.iter().map(|&value| cuts.bin(value)).eq(bins), "{}", cuts.bins());
        }
    }
}
