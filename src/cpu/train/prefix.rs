//! Running sums of a feature's cells, and dropping the empty ones before that.

use super::cells::Cell;
#[cfg(target_arch = "x86_64")]
use crate::numeric::simd::{Instructions, instructions};

/// Left sides come in a multiple of this, which leaves a vector loop no remainder.
pub(super) const LANES: usize = 16;

/// Fills `lefts` with the sums up to each cell, and then with the last of them, which it gives.
#[inline]
pub(super) fn accumulate<C: Cell>(cells: &[C], lefts: &mut [C]) -> C {
    #[cfg(target_arch = "x86_64")]
    if instructions() == Instructions::Avx512 {
        // SAFETY: the processor has the instructions.
        unsafe { by_vectors(cells, lefts) };
        return lefts[lefts.len() - 1];
    }
    let mut sum = C::zeroed();
    for (left, &cell) in lefts.iter_mut().zip(cells) {
        sum = sum.plus(cell);
        *left = sum;
    }
    lefts[cells.len()..].fill(sum);
    sum
}

/// A cell is one or two 64-bit integers, which add on their own.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn by_vectors<C: Cell>(cells: &[C], lefts: &mut [C]) {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice, cast_slice_mut};

    let (blocks, rest) = cast_slice::<C, u64>(cells).as_chunks::<8>();
    let (outs, after) =
        cast_slice_mut::<C, u64>(lefts).as_chunks_mut().0.split_at_mut(blocks.len());
    let last = cast(if C::IS_PACKED { [7_u64; 8] } else { [6, 7, 6, 7, 6, 7, 6, 7] });
    let (zero, mut before) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    let mut step = |mut sums: __m512i| -> [u64; 8] {
        if C::IS_PACKED {
            sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<7>(sums, zero));
        }
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<6>(sums, zero));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<4>(sums, zero));
        sums = _mm512_add_epi64(sums, before);
        before = _mm512_permutexvar_epi64(last, sums);
        cast(sums)
    };
    outs.iter_mut().zip(blocks).for_each(|(out, &block)| *out = step(cast(block)));
    // SAFETY: the mask covers only the elements of `rest`.
    let mut rest = unsafe { _mm512_maskz_loadu_epi64((1 << rest.len()) - 1, rest.as_ptr().cast()) };
    after.iter_mut().for_each(|out| *out = step(std::mem::replace(&mut rest, zero)));
}

/// The `cells` that are not zero, at the start of `room`, whose length is a multiple of [`LANES`].
#[inline]
pub(super) fn without_empty<'a, C: Cell>(cells: &[C], room: &'a mut [C]) -> &'a [C] {
    let (mut count, mut rest) = (0, cells);
    #[cfg(target_arch = "x86_64")]
    if C::IS_PACKED && instructions() == Instructions::Avx512 {
        let blocks = bytemuck::cast_slice(cells).as_chunks().0;
        // SAFETY: the processor has the instructions.
        count = unsafe { compress(blocks, bytemuck::cast_slice_mut(room)) };
        rest = &cells[8 * blocks.len()..];
    }
    for &cell in std::mem::take(&mut rest) {
        room[count] = cell;
        count += usize::from(cell != C::zeroed());
    }
    &room[..count]
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
fn compress(blocks: &[[u64; 8]], room: &mut [u64]) -> usize {
    use std::arch::x86_64::*;

    let mut count = 0;
    for &block in blocks {
        let block = bytemuck::cast(block);
        let filled = _mm512_test_epi64_mask(block, block);
        let kept: [u64; 8] = bytemuck::cast(_mm512_maskz_compress_epi64(filled, block));
        room[count..count + 8].copy_from_slice(&kept);
        count += filled.count_ones() as usize;
    }
    count
}
