//! Keeping a row's largest contributions.

use bytemuck::{Pod, Zeroable};

use super::method::Direction;

/// Which of a row's cells are kept: the `count` largest that have the right sign and are not zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TopK {
    pub count: usize,
    pub direction: Direction,
}

/// A kept cell. A value of zero marks a place that no cell took.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RankedCell {
    pub value: f64,
    pub cell: u64,
}

impl TopK {
    /// Fills `out`, which starts as zeros, from a row's `values` by cell. Ties go to the earlier cell.
    pub fn select(
        &self,
        values: impl Iterator<Item = f64>,
        scratch: &mut Vec<RankedCell>,
        out: &mut [RankedCell],
    ) {
        let kept = |ranked: &RankedCell| match self.direction {
            Direction::Both => ranked.value != 0.0,
            Direction::Up => ranked.value > 0.0,
            Direction::Down => ranked.value < 0.0,
        };
        let order = |a: &RankedCell, b: &RankedCell| {
            b.value.abs().total_cmp(&a.value.abs()).then(a.cell.cmp(&b.cell))
        };
        scratch.clear();
        scratch
            .extend(values.zip(0..).map(|(value, cell)| RankedCell { value, cell }).filter(kept));
        if scratch.len() > self.count {
            scratch.select_nth_unstable_by(self.count, order);
            scratch.truncate(self.count);
        }
        scratch.sort_unstable_by(order);
        out[..scratch.len()].copy_from_slice(scratch);
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "contributions.cu";
    struct RankedCell { value, cell }
}
