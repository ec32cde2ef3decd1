//! Choosing the weights of a blend, by greedy selection with repeats (Caruana and others, 2004).

use crate::error::Result;
use crate::memory::{Memory, Stored};

/// The weights of `count` candidates, after the number of picks, up to `picks`, that has the least
/// loss. Only the `finalists` are picked, of which the first is the best alone.
pub(super) fn choose(
    finalists: &[usize],
    count: usize,
    picks: usize,
    loss: impl Fn(&[f64]) -> Result<f64>,
) -> Result<Vec<f64>> {
    let shares = |times: &[usize]| {
        let all: usize = times.iter().sum();
        Vec::from_iter(times.iter().map(|&own| own as f64 / all as f64))
    };
    let mut times = vec![0; count];
    times[finalists[0]] = 1;
    let mut best = (loss(&shares(&times))?, shares(&times));
    for _ in 1..picks {
        let mut next = (f64::INFINITY, finalists[0]);
        for &candidate in finalists {
            times[candidate] += 1;
            let with = loss(&shares(&times))?;
            times[candidate] -= 1;
            next = if with < next.0 { (with, candidate) } else { next };
        }
        times[next.1] += 1;
        if next.0 < best.0 {
            best = (next.0, shares(&times));
        }
    }
    Ok(best.1)
}

/// The sum of some raw scores, each times its weight.
pub(super) fn weighted_sum<'a>(
    parts: impl Iterator<Item = (&'a [f64], f64)>,
    memory: &Memory,
) -> Result<Stored<f64>> {
    let mut parts = parts.peekable();
    let mut sums = memory.zeros(parts.peek().map_or(0, |part| part.0.len()))?;
    for (scores, weight) in parts {
        sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += weight * score);
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(errors: &[f64], picks: usize) -> Vec<f64> {
        let loss = |weights: &[f64]| {
            Ok(weights.iter().zip(errors).map(|(weight, error)| weight * error).sum::<f64>().abs())
        };
        choose(&Vec::from_iter(0..errors.len()), errors.len(), picks, loss).unwrap()
    }

    #[test]
    fn errors_that_cancel_are_blended_and_others_are_not() {
        assert_eq!(weights(&[1.0, 2.0, -3.0], 6), [0.75, 0.0, 0.25]);
        assert_eq!(weights(&[1.0, 2.0, 3.0], 6), [1.0, 0.0, 0.0]);
        assert_eq!(weights(&[1.0, -1.0], 1), [1.0, 0.0]);
    }
}
