//! Adding arrays of integers over the shards, or taking their maxima.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use super::{Communicator, Operation, out_of_step, packing};
use crate::error::Result;

/// If a shard would send more words than this to give all of them to all others, each shard sums a part.
/// That takes two exchanges, and about two copies of the array whatever the number of shards.
const BROADCAST_WORDS: usize = 1 << 15;

impl Communicator {
    /// Replaces each 64-bit integer in `values` with its sum over the shards.
    pub fn all_reduce_sum<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        match self.count() {
            1 => Ok(()),
            _ => self.all_reduce(Operation::Add, cast_slice_mut(values), u64::wrapping_add),
        }
    }

    /// Replaces each of `values` with the greatest that any shard has.
    pub fn all_reduce_max(&self, values: &mut [u64]) -> Result<()> {
        match self.count() {
            1 => Ok(()),
            _ => self.all_reduce(Operation::Max, values, u64::max),
        }
    }

    /// `values` are rows, each of which `shares` divide among the shards. In this shard's share of each
    /// row, it replaces each 64-bit integer with its sum over the shards.
    pub fn reduce_scatter_sum<T: Pod>(
        &self,
        values: &mut [T],
        shares: &[Range<usize>],
    ) -> Result<()> {
        let words = size_of::<T>() / size_of::<u64>();
        let shares = Vec::from_iter(shares.iter().map(|it| it.start * words..it.end * words));
        self.reduce_scatter(Operation::Add, cast_slice_mut(values), &shares, u64::wrapping_add)
    }

    fn all_reduce(
        &self,
        operation: Operation,
        words: &mut [u64],
        fold: impl Fn(u64, u64) -> u64 + Copy + Send + Sync,
    ) -> Result<()> {
        let (count, rank, len) = (self.count(), self.rank(), words.len());
        if len == 0 {
            return Ok(());
        }
        if len * (count - 1) <= BROADCAST_WORDS {
            let mut others = self.broadcast(operation, packing::pack(&[words]))?;
            others.remove(rank);
            return packing::fold_into(&others, vec![words], fold).ok_or_else(out_of_step);
        }
        let shares = Vec::from_iter((0..count).map(|at| at * len / count..(at + 1) * len / count));
        self.reduce_scatter(operation, words, &shares, fold)?;
        let all = self.all_gather_words(&words[shares[rank].clone()])?.concat();
        (all.len() == len).then(|| words.copy_from_slice(&all)).ok_or_else(out_of_step)
    }

    fn reduce_scatter(
        &self,
        operation: Operation,
        words: &mut [u64],
        shares: &[Range<usize>],
        fold: impl Fn(u64, u64) -> u64 + Copy + Send + Sync,
    ) -> Result<()> {
        let (rank, row) = (self.rank(), shares[shares.len() - 1].end.max(1));
        let of_shard = |(other, share): (usize, &Range<usize>)| match other == rank {
            true => Vec::new(),
            false => Vec::from_iter(words.chunks(row).map(|row| &row[share.clone()])),
        };
        let messages = packing::pack_each(&Vec::from_iter(shares.iter().enumerate().map(of_shard)));
        let mut others = self.exchange(operation, messages)?;
        others.remove(rank);
        let own = words.chunks_mut(row).map(|row| &mut row[shares[rank].clone()]);
        packing::fold_into(&others, own.collect(), fold).ok_or_else(out_of_step)
    }
}
