//! Sending values over the bus without their NULLs, which kernels/cuda/unpack.cu puts back.

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::runtime::{Buffer, Grid, Piece, Program, Stream};
use crate::error::Result;
use crate::numeric::simd::vectorised;

const THREADS: usize = 128;
const TILE_WORDS: usize = THREADS * u32::BITS as usize;

/// A NULL is read as a float that has every bit set.
const ABSENT: u32 = !0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PackedTile {
    /// A bit for each word.
    present: [u64; THREADS / 2],
    /// Those that are present, and then anything.
    words: [u32; TILE_WORDS],
}

pub(super) fn program() -> Program {
    Program::new("unpack.cu")
}

/// Enqueues filling `buffer`, which is on the card, with the floats that `fill(first byte, out)` makes.
pub(super) fn upload(
    stream: &Stream,
    buffer: &Buffer<u8>,
    fill: impl Fn(usize, &mut [u8]) + Sync,
) -> Result<()> {
    let (kernel, words) = (stream.gpu().kernel(&program(), "unpack")?, buffer.len() / 4);
    let tiles = Piece::capacity::<PackedTile>();
    stream.through_slots(words.div_ceil(tiles * TILE_WORDS), |piece, slot, address| {
        let first = piece * tiles * TILE_WORDS;
        let count = (tiles * TILE_WORDS).min(words - first);
        let packed = cast_slice_mut(&mut slot[..tiles * size_of::<PackedTile>()]);
        let mut plain = [0_u64; TILE_WORDS / 2];
        for (start, packed) in (0..count).step_by(TILE_WORDS).zip(packed) {
            let len = TILE_WORDS.min(count - start);
            fill(4 * (first + start), &mut cast_slice_mut(&mut plain)[..4 * len]);
            pack(bytemuck::cast_slice(&plain), packed);
        }
        let (grid, out) = (Grid::new(count.div_ceil(TILE_WORDS), THREADS), buffer.at(4 * first));
        // SAFETY: as the kernel declares; the slot has these tiles, and the buffer their words.
        unsafe { stream.launch(kernel, grid, &[&address, &out, &(count as u32)]) }
    })
}

vectorised!(
    fn pack(plain: &[u32], packed: &mut PackedTile) {
        let mut count = 0;
        for (words, present) in plain.as_chunks::<64>().0.iter().zip(&mut packed.present) {
            let mut left = 0;
            for (bit, &word) in words.iter().enumerate() {
                left |= u64::from(word != ABSENT) << bit;
            }
            *present = left;
            while left != 0 {
                packed.words[count % TILE_WORDS] = words[left.trailing_zeros() as usize % 64];
                (count, left) = (count + 1, left & (left - 1));
            }
        }
    }
);

#[cfg(test)]
crate::shared_with_kernels! { "unpack.cu";
    struct PackedTile { present, words }
    const THREADS => "THREADS";
    const ABSENT => "ABSENT";
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::runtime::Gpu;

    #[test]
    #[ignore = "needs a GPU"]
    fn words_arrive_as_they_were_however_many_are_absent() {
        let stream = Stream::new(&Gpu::open(0).unwrap()).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 33, TILE_WORDS, TILE_WORDS + 1, 3 * Piece::capacity::<u32>() + 7] {
            for share in [0.0, 0.2, 1.0] {
                let word = |_| if random.f64() < share { random.u32(..) } else { ABSENT };
                let words = Vec::from_iter((0..count).map(word));
                let bytes: &[u8] = bytemuck::cast_slice(&words);
                let buffer = stream.zeros(bytes.len()).unwrap();
                let fill =
                    |first, out: &mut [u8]| out.copy_from_slice(&bytes[first..][..out.len()]);
                upload(&stream, &buffer, fill).unwrap();
                assert!(buffer.to_vec().unwrap() == bytes, "{count} words, {share} present");
            }
        }
    }
}
