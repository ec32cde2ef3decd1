//! Sums over the training or the validation rows of all shards, which do not depend on their order.

use bytemuck::NoUninit;
use rayon::prelude::*;

use super::scan;
use super::targets::Targets;
use crate::error::Result;
use crate::numeric::exact_sum::ExactSum;

/// What one training does with a row of a [`Dataset`](crate::Dataset).
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(u8)]
pub enum RowUse {
    /// The trees are fitted to the row.
    Learn = 0,
    /// The validation metrics, which early stopping watches, are computed on the row.
    Validate = 1,
    /// The row is neither learned from nor measured.
    Ignore = 2,
}

impl RowUse {
    /// `Validate` for a row that is `held` out, and otherwise `Learn`.
    pub(crate) fn of_held(held: bool) -> Self {
        if held { Self::Validate } else { Self::Learn }
    }

    /// How many of `uses` are this one.
    pub(crate) fn count(self, uses: &[Self]) -> usize {
        uses.iter().filter(|&&other| other == self).count()
    }
}

/// The rows that have one use.
#[derive(Clone, Copy)]
pub(crate) struct Subset<'a> {
    pub targets: &'a Targets,
    /// Each row's use; `None` if all are learned from.
    pub uses: Option<&'a [RowUse]>,
    pub with_use: RowUse,
}

/// The sums of a pass over the rows, to which one row adds its terms, times its weight.
pub(crate) struct RowSums<'a> {
    sums: &'a mut [ExactSum],
    weight: f64,
}

impl RowSums<'_> {
    #[inline]
    pub fn add(&mut self, sum: usize, term: f64) {
        self.sums[sum].add((term * self.weight) as f32);
    }
}

impl Subset<'_> {
    pub fn contains(self, row: usize) -> bool {
        self.uses.map_or(RowUse::Learn, |uses| uses[row]) == self.with_use
    }

    /// The number of the rows, in all shards.
    pub fn rows(self) -> Result<usize> {
        self.targets.communicator.total(match self.uses {
            Some(uses) => uses.par_chunks(1 << 16).map(|part| self.with_use.count(part)).sum(),
            None if self.with_use == RowUse::Learn => self.targets.rows(),
            None => 0,
        })
    }

    pub fn weight(self) -> Result<f64> {
        Ok(match self.targets.weights {
            None => self.rows()? as f64,
            Some(_) => self.sums(1, |_, _, sums| sums.add(0, 1.0))?[0],
        })
    }

    pub fn offset(self, row: usize) -> f64 {
        self.targets.offsets.as_ref().map_or(0.0, |offsets| offsets[row])
    }

    /// Takes `count` weighted sums, to which `terms(row, label, sums)` adds for each row.
    pub fn sums(
        self,
        count: usize,
        terms: impl Fn(usize, f64, &mut RowSums) + Send + Sync,
    ) -> Result<Vec<f64>> {
        self.block_sums(count, |sums, start, labels| {
            for (row, &label) in (start..).zip(labels).filter(|&(row, _)| self.contains(row)) {
                let weight = self.targets.weight(row);
                terms(row, label, &mut RowSums { sums, weight });
            }
        })
    }

    /// Like [`Self::sums`], for terms that are quicker to take of many rows at once: `terms(sum,
    /// values)` replaces labels, less their offsets, by their terms in that sum.
    pub fn residual_sums(
        self,
        count: usize,
        terms: impl Fn(usize, &mut [f64]) + Send + Sync,
    ) -> Result<Vec<f64>> {
        self.block_sums(count, |sums, start, labels| {
            let rows = || (start..).zip(labels).filter(|&(row, _)| self.contains(row));
            let (residuals, weights): (Vec<f64>, Vec<f64>) = rows()
                .map(|(row, label)| (label - self.offset(row), self.targets.weight(row)))
                .unzip();
            let mut values = Vec::new();
            for (at, sum) in sums.iter_mut().enumerate() {
                values.clone_from(&residuals);
                terms(at, &mut values);
                values
                    .iter()
                    .zip(&weights)
                    .for_each(|(term, weight)| sum.add((term * weight) as f32));
            }
        })
    }

    /// The sums of all shards, to which `add(sums, first row, labels)` adds for each block of rows.
    fn block_sums(
        self,
        count: usize,
        add: impl Fn(&mut Vec<ExactSum>, usize, &[f64]) + Send + Sync,
    ) -> Result<Vec<f64>> {
        let merge = |mut sums: Vec<ExactSum>, more: Vec<ExactSum>| {
            sums.iter_mut().zip(&more).for_each(|(sum, more)| sum.merge(more));
            sums
        };
        let empty = || vec![ExactSum::default(); count];
        let mut sums = scan::fold(&self.targets.labels.column, empty, add, merge);
        self.targets.communicator.all_reduce_sum(&mut sums)?;
        Ok(sums.iter().map(ExactSum::value).collect())
    }

    /// The least and the greatest label less its offset, in all shards.
    pub fn residual_range(self) -> Result<[f64; 2]> {
        const EMPTY: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];
        let merge = |a: [f64; 2], b: [f64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let step = |range: &mut [f64; 2], start: usize, labels: &[f64]| {
            for (row, label) in (start..).zip(labels).filter(|&(row, _)| self.contains(row)) {
                *range = merge(*range, [label - self.offset(row); 2]);
            }
        };
        let own = scan::fold(&self.targets.labels.column, || EMPTY, step, merge);
        let all = self.targets.communicator.all_gather(own.map(f64::to_bits))?;
        Ok(all.into_iter().map(|range| range.map(f64::from_bits)).fold(EMPTY, merge))
    }

    /// The weighted mean of `term(label, offset)`.
    pub fn mean(self, term: impl Fn(f64, f64) -> f64 + Send + Sync) -> Result<f64> {
        let sums = self.sums(1, |row, label, sums| sums.add(0, term(label, self.offset(row))))?;
        Ok(sums[0] / self.weight()?)
    }

    /// The weighted sum of the first of `terms(label, offset)`, over that of the second.
    pub fn ratio(self, terms: impl Fn(f64, f64) -> (f64, f64) + Send + Sync) -> Result<f64> {
        let sums = self.sums(2, |row, label, sums| {
            let (above, below) = terms(label, self.offset(row));
            sums.add(0, above);
            sums.add(1, below);
        })?;
        Ok(sums[0] / sums[1])
    }

    pub fn mean_label(self) -> Result<f64> {
        let (span, weights) = (self.targets.labels.span, &self.targets.weights);
        if span.counts_below(2) && weights.is_none() && self.uses.is_none() {
            return Ok((span.rows - span.zeros) as f64 / span.rows as f64);
        }
        // Terms are single precision, so they are measured from as near the labels as is safe.
        let origin = 0_f64.clamp(span.min, span.max);
        Ok(origin + self.mean(|label, _| label - origin)?)
    }

    pub fn mean_offset(self) -> Result<f64> {
        self.targets.offsets.as_ref().map_or(Ok(0.0), |_| self.mean(|_, offset| offset))
    }

    pub fn mean_residual(self) -> Result<f64> {
        match self.targets.offsets {
            None => self.mean_label(),
            Some(_) => self.mean(|label, offset| label - offset),
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "training.cuh";
    enum RowUse in "" { Learn, Validate, Ignore }
}
