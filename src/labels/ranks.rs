//! Finding a value by its rank among the rows of all shards, which exchange only sums.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::collective::Communicator;
use crate::data::sketch::{WeightUnits, ordered_key, value_of};
use crate::error::Result;
use crate::memory::{Memory, Stored};

/// The bits of a key that one pass of the radix selection settles.
const DIGIT_BITS: u32 = 8;
const DIGITS: usize = 1 << DIGIT_BITS;

/// The fewest points that are worth a task.
const TASK_POINTS: usize = 1 << 16;

/// A key and its weight.
type Point = (u64, u64);

/// Weighted keys, of which this shard has some.
pub(crate) struct Ranks<'a> {
    points: Stored<Point>,
    communicator: &'a Communicator,
}

impl<'a> Ranks<'a> {
    /// Ranks this shard's `points`, each a key and its weight.
    pub fn new(points: Stored<Point>, communicator: &'a Communicator) -> Self {
        Self { points, communicator }
    }

    /// For each of a few `keys`, the weight of all rows at or below it.
    pub fn weights_through(&self, keys: &[u64]) -> Result<Vec<u64>> {
        let own = |&key: &u64| {
            let points = self.points.par_iter().with_min_len(TASK_POINTS);
            points.map(|point| if point.0 <= key { point.1 } else { 0 }).sum()
        };
        let mut weights: Vec<u64> = keys.iter().map(own).collect();
        self.communicator.all_reduce_sum(&mut weights).map(|()| weights)
    }

    /// For each share, the least key that has that share of the weight at or below it.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<u64>> {
        let total = self.weights_through(&[u64::MAX])?[0];
        // For each share, the digits of its key so far, and the weight of the keys below them.
        let mut found = vec![(0_u64, 0_u64); shares.len()];
        let (mut points, mut weight) = (Cow::Borrowed(&self.points[..]), total);
        for shift in (0..u64::BITS).step_by(DIGIT_BITS as usize).rev() {
            let mut prefixes: Vec<u64> = found.iter().map(|&(prefix, _)| prefix).collect();
            prefixes.sort_unstable();
            prefixes.dedup();
            let place = |key: u64| prefixes.binary_search(&(key >> shift >> DIGIT_BITS)).ok();
            let mut sums = histogram(&points, prefixes.len() * DIGITS, |key| {
                Some(place(key)? * DIGITS + (key >> shift) as usize % DIGITS)
            });
            self.communicator.all_reduce_sum(&mut sums)?;

            for ((prefix, below), share) in found.iter_mut().zip(shares) {
                let sums = &sums[prefixes.partition_point(|other| other < prefix) * DIGITS..];
                let mut digit = 0;
                while digit + 1 < DIGITS && ((*below + sums[digit]) as f64) < share * total as f64 {
                    *below += sums[digit];
                    digit += 1;
                }
                *prefix = *prefix << DIGIT_BITS | digit as u64;
            }
            // A copy pays once it leaves out nearly all of the points.
            let counted: u64 = sums.iter().sum();
            if counted < weight / 16 {
                let all = points.par_iter().with_min_len(TASK_POINTS).copied();
                (points, weight) = (all.filter(|it| place(it.0).is_some()).collect(), counted);
            }
        }
        Ok(found.into_iter().map(|(key, _)| key).collect())
    }
}

/// The weight of the `points` in each of so many `bins`.
fn histogram(points: &[Point], bins: usize, bin: impl Fn(u64) -> Option<usize> + Sync) -> Vec<u64> {
    let count = |points: &[Point]| {
        let mut sums = vec![0; bins];
        for &(key, weight) in points {
            if let Some(bin) = bin(key) {
                sums[bin] += weight;
            }
        }
        sums
    };
    let merge = |mut sums: Vec<u64>, more: Vec<u64>| {
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        sums
    };
    points.par_chunks(TASK_POINTS).map(count).reduce_with(merge).unwrap_or_else(|| vec![0; bins])
}

/// For each level, the least of the (value, weight) `points` that has that share of the weight at or
/// below it. A point without weight does not count.
pub(crate) fn weighted_quantiles(
    points: impl IndexedParallelIterator<Item = (f64, f64)>,
    levels: &[f64],
    communicator: &Communicator,
    memory: &Memory,
) -> Result<Vec<f64>> {
    // A point has its weight's bits until the unit is known.
    let mut points =
        memory.collect(points.map(|(value, weight)| (ordered_key(value), weight.to_bits())))?;
    let weight = |point: &Point| f64::from_bits(point.1) as f32;
    let weights = points.par_iter().with_min_len(TASK_POINTS).map(weight);
    let units = WeightUnits::of_weights(communicator, weights)?;
    let counted = points.par_iter_mut().with_min_len(TASK_POINTS).filter(|point| point.1 != 0);
    counted.for_each(|point| point.1 = units.of(weight(point)));
    let keys = Ranks::new(points, communicator).quantiles(levels)?;
    Ok(keys.into_iter().map(value_of).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_sorted_keys() {
        let mut random = fastrand::Rng::with_seed(7);
        let shares = [0.9, 1e-9, 0.5, 0.25, 0.5, 0.500_1, 1.0];
        for count in [1, 2, 300, 2 * TASK_POINTS + 5] {
            // Keys that differ in every digit, in the last, in the first, and in none.
            for varying in [u64::MAX, 0x3ff, 0x81 << 56, 0] {
                let point = |_| (random.u64(..) | !varying, random.u64(1..1000));
                let mut points: Vec<Point> = (0..count).map(point).collect();
                let found =
                    Ranks::new(points.clone().into(), Communicator::LOCAL).quantiles(&shares);

                points.sort_unstable();
                (1..count).for_each(|at| points[at].1 += points[at - 1].1);
                let expected = shares.map(|share| {
                    let weight = share * points[count - 1].1 as f64;
                    points[points.partition_point(|point| (point.1 as f64) < weight)].0
                });
                assert_eq!(found.unwrap(), expected, "{count} keys, varying in {varying:x}");
            }
        }
    }
}
