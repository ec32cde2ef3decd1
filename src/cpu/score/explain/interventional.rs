//! Interventional SHAP: each leaf against the patterns that [`crate::score::shap::background`] counted.

use super::{LANES, LaneCodes, Sums};
use crate::numeric::simd::vectorised;
use crate::score::shap::background::{Background, MAX_FEATURES};
use crate::score::shap::walks::Walks;

vectorised!(
    /// Adds the values of the explained output number `index`.
    pub(super) fn values(
        walks: &Walks,
        background: &Background,
        index: usize,
        codes: LaneCodes,
        sums: &mut [Sums],
    ) {
        let range = |[start, end]: [u32; 2]| start as usize..end as usize;
        let mut weights = [[0.0; LANES]; MAX_FEATURES + 1];
        let mut gains = [[0.0_f32; LANES]; MAX_FEATURES];
        for tree in &background.trees[index] {
            for leaf in &tree.leaves {
                let cells = &tree.cells[range(leaf.cells)];
                let mut failed = [0_u64; LANES];
                for turn in &tree.turns[range(leaf.turns)] {
                    let fork = &walks.forks[turn.fork as usize];
                    let first = fork.takes_first(&walks.sets, codes.of(fork.slot as usize));
                    for lane in 0..LANES {
                        failed[lane] |=
                            u64::from((first[lane] == 0) == (turn.branch == 0)) << turn.bit;
                    }
                }
                let failures = failed.map(|failed| failed.count_ones() as usize);
                for (weights, table) in weights[..=cells.len()].iter_mut().zip(&background.weights)
                {
                    *weights = failures.map(|failures| table[failures]);
                }
                gains[..cells.len()].fill([0.0; LANES]);
                let mut loss = [0.0_f32; LANES];
                for pattern in &tree.patterns[range(leaf.patterns)] {
                    let mut weight = weights[pattern.failed.count_ones() as usize];
                    for lane in 0..LANES {
                        weight[lane] =
                            if failed[lane] & pattern.failed == 0 { weight[lane] } else { 0.0 };
                        loss[lane] += weight[lane] * pattern.share;
                        weight[lane] *= pattern.share_each;
                    }
                    let mut bits = pattern.failed;
                    while bits != 0 {
                        let gain = &mut gains[bits.trailing_zeros() as usize];
                        (0..LANES).for_each(|lane| gain[lane] += weight[lane]);
                        bits &= bits - 1;
                    }
                }
                (0..LANES).for_each(|lane| loss[lane] /= failures[lane].max(1) as f32);
                for (bit, (&cell, gain)) in cells.iter().zip(&gains).enumerate() {
                    for (lane, sum) in sums[cell as usize].iter_mut().enumerate() {
                        let share =
                            if failed[lane] >> bit & 1 == 1 { -loss[lane] } else { gain[lane] };
                        *sum += f64::from(share * leaf.value);
                    }
                }
            }
        }
    }
);
