//! Sorting items by a 32-bit key, within segments: kernels/cuda/sort.cu.

use std::ops::Range;

use bytemuck::NoUninit;

use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;

/// Also the number of a digit's values.
const THREADS: usize = 256;

/// The items of one block.
const TILE: usize = 4096;

const KEY_DIGITS: u32 = 4;

/// `Item` in kernels/cuda/sort.cuh.
type Item = u64;

pub(super) fn program() -> Program {
    Program::new("sort.cu")
}

/// `Segments` in kernels/cuda/sort.cuh.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub(super) struct Segments {
    starts: Address,
    count: u32,
    items: u32,
}

pub(super) struct Sorter {
    pub segments: Segments,
    /// Each pass moves the items from one to the other.
    items: [Buffer<Item>; 2],
    counts: Buffer<u32>,
    totals: Buffer<u32>,
    _starts: Buffer<u32>,
    stream: Stream,
    kernels: [Kernel; 3],
}

impl Sorter {
    /// A sorter of the items of `segments`, which are adjacent.
    pub fn new(stream: &Stream, segments: &[Range<usize>]) -> Result<Self> {
        let (starts, items) =
            (super::starts(stream, segments)?, segments.last().map_or(0, |it| it.end));
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            segments: Segments {
                starts: starts.address(),
                count: segments.len() as u32,
                items: items as u32,
            },
            items: [stream.alloc(items)?, stream.alloc(items)?],
            counts: stream.alloc(items.div_ceil(TILE) * THREADS)?,
            totals: stream.alloc(THREADS)?,
            _starts: starts,
            stream: stream.clone(),
            kernels: [kernel("count_digits")?, kernel("sum_counts")?, kernel("move_items")?],
        })
    }

    /// Where a kernel puts the items, each with its own position.
    pub fn input(&self) -> Address {
        self.items[0].address()
    }

    /// Sorts the input, and says where the result is.
    pub fn sort(&self) -> Result<Address> {
        let segment_bits = u32::BITS - (self.segments.count - 1).leading_zeros();
        self.sort_digits(KEY_DIGITS + segment_bits.div_ceil(8))
    }

    /// Sorts the input in place by its keys alone, which mixes the segments until the next [`Self::sort`].
    pub fn sort_keys(&self) -> Result<()> {
        self.sort_digits(KEY_DIGITS).map(drop)
    }

    fn sort_digits(&self, digits: u32) -> Result<Address> {
        let ([count, sum, scatter], Self { stream, segments, .. }) = (self.kernels, self);
        let (counts, totals) = (self.counts.address(), self.totals.address());
        let tiles = self.counts.len() / THREADS;
        let (by_tile, by_digit) = (Grid::new(tiles, THREADS), Grid::new(THREADS, THREADS));
        let [mut from, mut to] = self.items.each_ref().map(Buffer::address);
        for pass in 0..digits {
            // SAFETY: as the kernels declare; `counts` has a place for each digit and tile.
            unsafe {
                stream.launch(count, by_tile, &[&from, segments, &pass, &counts])?;
                stream.launch(sum, by_digit, &[&counts, &(tiles as u32), &totals])?;
                stream.launch(
                    scatter,
                    by_tile,
                    &[&from, segments, &pass, &counts, &totals, &to],
                )?;
            }
            (from, to) = (to, from);
        }
        Ok(from)
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "sort.cu";
    struct Segments { starts, count, items }
    const THREADS => "THREADS";
    const TILE => "TILE";
    const size_of::<Item>() => "sizeof(Item)";
}
