//! Moving some rows of a list to its front.

use super::page::Row;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use crate::numeric::simd::{Instructions, instructions, prefetch};

/// How many rows ahead the loads start.
const AHEAD: usize = 64;

/// A list that is being divided, keeping the order on each side. Of the rows before `next`, those
/// that went left are the first `left` of `rows`, and the others are the first of `spare`.
pub(super) struct Partition<'a> {
    rows: &'a mut [Row],
    spare: &'a mut [Row],
    next: usize,
    left: usize,
}

impl<'a> Partition<'a> {
    pub fn new(rows: &'a mut [Row], spare: &'a mut [Row]) -> Self {
        Self { spare: &mut spare[..rows.len()], rows, next: 0, left: 0 }
    }

    /// [`advance`](Self::advance), by a table of the rows' `bins`, which three more bytes follow.
    pub fn advance_by_bins(&mut self, end: usize, bins: &[u8], goes_left: &[bool; 256]) -> usize {
        #[cfg(target_arch = "x86_64")]
        if instructions() == Instructions::Avx512 {
            // SAFETY: the processor has the instructions.
            return unsafe { self.advance_by_gathers(end, bins, goes_left) };
        }
        self.advance(end, |row| prefetch(bins, row), |row| goes_left[usize::from(bins[row])])
    }

    /// Divides the rows up to `end`, and gives how many of them went left. `load` is told of each
    /// row some time before `goes_left` is asked.
    #[inline(never)]
    pub fn advance(
        &mut self,
        end: usize,
        load: impl Fn(usize),
        goes_left: impl Fn(usize) -> bool,
    ) -> usize {
        let before = self.left;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if instructions() > Instructions::Plain {
            // SAFETY: the processor has the instructions.
            unsafe { self.advance_by_blocks(end, &load, &goes_left) };
        }
        let (rows, spare, mut left) = (&mut *self.rows, &mut *self.spare, self.left);
        for place in self.next..end {
            rows.get(place + AHEAD).into_iter().for_each(|&later| load(later.into()));
            // Writing to both sides costs less than a branch that cannot be predicted.
            let row = rows[place];
            (rows[left], spare[place - left]) = (row, row);
            left += usize::from(goes_left(row.into()));
        }
        (self.next, self.left) = (end, left);
        left - before
    }

    /// Puts the rows that went right after the others.
    pub fn finish(self) {
        let right = &mut self.rows[self.left..];
        right.copy_from_slice(&self.spare[..right.len()]);
    }

    /// Eight rows are one shuffle for each side. The ways of several blocks are found first, so that
    /// their loads overlap.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
    #[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
    fn advance_by_blocks(
        &mut self,
        end: usize,
        load: &impl Fn(usize),
        goes_left: &impl Fn(usize) -> bool,
    ) {
        #[cfg(target_arch = "aarch64")]
        use std::arch::aarch64::vqtbl1q_u8 as shuffle;
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::_mm_shuffle_epi8 as shuffle;

        use bytemuck::cast;

        /// By a mask of eight rows: the bytes of those whose bit is set.
        static SHUFFLES: [[u16; 8]; 256] = {
            let (mut shuffles, mut mask) = ([[0; 8]; 256], 0);
            while mask < 256 {
                let (mut taken, mut row) = (0, 0);
                while row < 8 {
                    shuffles[mask][taken] = 0x0100 + 0x0202 * row;
                    taken += mask >> row & 1;
                    row += 1;
                }
                mask += 1;
            }
            shuffles
        };
        let (rows, spare, mut next, mut left) =
            (&mut *self.rows, &mut *self.spare, self.next, self.left);
        while end - next >= 8 {
            let later = rows.get(next + AHEAD..).unwrap_or_default();
            later.iter().take(AHEAD).for_each(|&row| load(row.into()));
            let (mut masks, blocks) = ([0_u8; AHEAD / 8], rows[next..end].as_chunks::<8>().0);
            for (mask, block) in masks.iter_mut().zip(blocks) {
                for (bit, &row) in block.iter().enumerate() {
                    *mask |= u8::from(goes_left(row.into())) << bit;
                }
            }
            for mask in masks.into_iter().take(blocks.len()) {
                let block = cast(rows[next..].as_chunks::<8>().0[0]);
                let chosen = |mask: u8| -> [Row; 8] {
                    cast(shuffle(block, cast(SHUFFLES[usize::from(mask)])))
                };
                rows[left..][..8].copy_from_slice(&chosen(mask));
                spare[next - left..][..8].copy_from_slice(&chosen(!mask));
                (next, left) = (next + 8, left + mask.count_ones() as usize);
            }
        }
        (self.next, self.left) = (next, left);
    }

    /// Sixteen rows load their bins at once, and are compressed to each side.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,avx512vl,bmi2,popcnt")]
    fn advance_by_gathers(&mut self, end: usize, bins: &[u8], goes_left: &[bool; 256]) -> usize {
        use std::arch::x86_64::*;

        use bytemuck::{cast, cast_ref};

        let bits = cast_ref::<_, [[u8; 64]; 4]>(goes_left);
        let bits =
            [0, 1, 2, 3].map(|part| _mm512_test_epi8_mask(cast(bits[part]), cast(bits[part])));
        // Twice, since the byte after a bin lands in the index of its word.
        let (set, one) = (cast([bits; 2]), _mm512_set1_epi32(1));
        let last = _mm512_set1_epi32(bins.len().checked_sub(4).expect("it is padded") as i32);
        let (rows, spare) = (self.rows[..end].as_mut_ptr(), self.spare[..end].as_mut_ptr());
        let first = |count: usize| _bzhi_u32(u32::MAX, count as u32) as u16;
        let (before, mut left) = (self.left, self.left);
        for next in (self.next..end).step_by(16) {
            let taken = first((end - next).min(16));
            // SAFETY: the masks keep to the rows before `end`, and since `left <= next`, so do the
            // stores on both sides. No word is loaded beyond `last`.
            unsafe {
                let block =
                    _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(taken, rows.add(next).cast()));
                let bins = _mm512_i32gather_epi32::<1>(
                    _mm512_min_epu32(block, last),
                    bins.as_ptr().cast(),
                );
                let words = _mm512_permutexvar_epi32(_mm512_srli_epi32::<5>(bins), set);
                let lefts = _mm512_mask_test_epi32_mask(taken, _mm512_rorv_epi32(words, bins), one);
                for (side, out) in
                    [(lefts, rows.add(left)), (taken ^ lefts, spare.add(next - left))]
                {
                    let side_rows = _mm512_cvtepi32_epi16(_mm512_maskz_compress_epi32(side, block));
                    _mm256_mask_storeu_epi16(out.cast(), taken, side_rows);
                }
                left += lefts.count_ones() as usize;
            }
        }
        (self.next, self.left) = (end, left);
        left - before
    }
}
