//! Counting the thresholds at or below each of many values, with whole vectors of comparisons.

use crate::data::column::Float;
use crate::numeric::simd::{Instructions, instructions};

/// The thresholds that one step compares a value with.
const WAYS: usize = 16;

/// Up to this many thresholds, comparing many values with each in turn is faster than descending the tree.
const COUNTED_THRESHOLDS: usize = 2 * WAYS;

/// Ascending thresholds as a tree of [`WAYS`] branches, in the type of the values.
#[derive(Debug)]
pub(super) struct ThresholdSearch<T> {
    /// The tree's keys level by level, from the thresholds themselves. A level has the last of each
    /// full node of the one before, and is filled up with NaN, which no value reaches.
    keys: Vec<T>,
    /// The node at which each level starts. Empty if the thresholds are counted.
    levels: Vec<usize>,
}

impl<T: Float> ThresholdSearch<T> {
    pub fn new(thresholds: &[f64]) -> Self {
        let mut keys: Vec<T> = thresholds.iter().map(|&value| T::at_least(value)).collect();
        let (mut levels, mut start, mut len) = (Vec::new(), 0, thresholds.len());
        if len <= COUNTED_THRESHOLDS {
            return Self { keys, levels };
        }
        while len > WAYS {
            levels.push(start / WAYS);
            let next = start + (len + 1).next_multiple_of(WAYS);
            keys.resize(next, T::MISSING);
            for node in 1..=len / WAYS {
                keys.push(keys[start + node * WAYS - 1]);
            }
            (start, len) = (next, len / WAYS);
        }
        levels.push(start / WAYS);
        keys.resize(start + WAYS, T::MISSING);
        Self { keys, levels }
    }

    /// For each value, the count of thresholds at or below it: 0 for NaN.
    #[inline(always)]
    pub fn ranks<const N: usize>(&self, values: &[T; N]) -> [u32; N] {
        let (nodes, mut ranks) = (self.keys.as_chunks::<WAYS>().0, [0; N]);
        let (counted, below) = match self.levels.split_last() {
            Some((&top, below)) => (&nodes[top][..], below),
            None => (&self.keys[..], &[][..]),
        };
        for step in counted {
            for lane in 0..N {
                ranks[lane] += u32::from(*step <= values[lane]);
            }
        }
        for &level in below.iter().rev() {
            let (nodes, ranks) = (&nodes[level..], &mut ranks[..]);
            match instructions() {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the processor has the instructions.
                Instructions::Avx512 => unsafe { x86::step_avx512(nodes, values, ranks) },
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the processor has the instructions.
                Instructions::Avx2 => unsafe { x86::step_avx2(nodes, values, ranks) },
                #[cfg(target_arch = "aarch64")]
                Instructions::Neon => step(nodes, values, ranks, reached),
                Instructions::Plain => step(nodes, values, ranks, reached),
            }
        }
        ranks
    }
}

/// Takes each value down from the node that its rank names.
#[inline(always)]
fn step<T: Float>(
    nodes: &[[T; WAYS]],
    values: &[T],
    ranks: &mut [u32],
    reached: impl Fn(&[T; WAYS], T) -> u32,
) {
    for (rank, &value) in ranks.iter_mut().zip(values) {
        *rank = *rank * WAYS as u32 + reached(&nodes[*rank as usize], value);
    }
}

#[inline(always)]
fn reached<T: Float>(node: &[T; WAYS], value: T) -> u32 {
    node.iter().map(|&step| u32::from(step <= value)).sum()
}

/// A step of the search in x86 intrinsics. Left to itself, the compiler adds up a comparison's bits one
/// by one.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Float, WAYS, step};

    #[target_feature(enable = "avx512f,popcnt")]
    pub fn step_avx512<T: Float>(nodes: &[[T; WAYS]], values: &[T], ranks: &mut [u32]) {
        step(nodes, values, ranks, |&node, value| {
            if size_of::<T>() == 4 {
                let value = _mm512_set1_ps(cast(value));
                return _mm512_cmp_ps_mask::<_CMP_LE_OQ>(cast(node), value).count_ones();
            }
            let (value, parts): (_, [_; 2]) = (_mm512_set1_pd(cast(value)), cast(node));
            let count = |part| _mm512_cmp_pd_mask::<_CMP_LE_OQ>(part, value).count_ones();
            count(parts[0]) + count(parts[1])
        })
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub fn step_avx2<T: Float>(nodes: &[[T; WAYS]], values: &[T], ranks: &mut [u32]) {
        step(nodes, values, ranks, |&node, value| {
            if size_of::<T>() == 4 {
                let (value, parts): (_, [_; 2]) = (_mm256_set1_ps(cast(value)), cast(node));
                let mask = |part| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LE_OQ>(part, value));
                return mask(parts[0]).count_ones() + mask(parts[1]).count_ones();
            }
            let (value, parts): (_, [_; 4]) = (_mm256_set1_pd(cast(value)), cast(node));
            let mask = |part| _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LE_OQ>(part, value));
            parts.iter().map(|&part| mask(part).count_ones()).sum()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::simd::tests::with_each;

    fn check<T: Float>(thresholds: &[f64]) {
        let search = ThresholdSearch::<T>::new(thresholds);
        let near = thresholds.iter().flat_map(|&threshold| {
            let narrow = threshold as f32;
            let narrow = [narrow.next_down(), narrow, narrow.next_up()].map(f64::from);
            [threshold.next_down(), threshold].into_iter().chain(narrow)
        });
        for value in near.chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).map(T::from_f64) {
            let expected = thresholds.partition_point(|&threshold| threshold <= value.into());
            assert_eq!(search.ranks(&[value]), [expected as u32], "{}", value.into());
        }
    }

    #[test]
    fn ranks_are_those_of_a_search_in_doubles_at_every_height() {
        for len in [0, 1, 27, 28, 43, 250, 251, 266, 267, 4347, 9000] {
            let mut thresholds = vec![f64::NEG_INFINITY, -1e300, -1e-300, 1e-300];
            thresholds.extend((1..=len).map(|step| f64::from(step) / 10.0));
            thresholds.push(1e300);
            with_each(|| {
                check::<f32>(&thresholds);
                check::<f64>(&thresholds);
            });
        }
    }
}
