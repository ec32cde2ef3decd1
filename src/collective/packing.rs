//! Arrays of 64-bit integers, packed for the network.
//!
//! A block of 64 words lists which are not zero, and holds only those, each in as many bytes as the
//! largest needs. So an empty bin costs two bits, and a usual one about six bytes in place of
//! sixteen. Blocks lie in segments, which threads work on side by side.

use rayon::prelude::*;

const BLOCK_WORDS: usize = 64;
const SEGMENT_WORDS: usize = 1 << 13;

/// Words are loaded and stored whole, so a segment ends with room for one.
const WORD: usize = size_of::<u64>();

/// `head`, the count of `words`, and then each segment after its length.
pub(super) fn pack(head: &[u8], words: &[u64]) -> Vec<u8> {
    let segments: Vec<_> = words.par_chunks(SEGMENT_WORDS).map(pack_segment).collect();
    join(head, words.len(), &segments)
}

/// `None` unless `bytes` hold as many words as `words` has room for.
pub(super) fn unpack(bytes: &[u8], words: &mut [u64]) -> Option<()> {
    let (_, segments) = split(bytes).filter(|(count, _)| *count == words.len())?;
    words.par_chunks_mut(SEGMENT_WORDS).zip(segments).try_for_each(|(words, segment)| {
        words.fill(0);
        unpack_segment(segment, words, |_, word| word)
    })
}

/// Folds packed arrays of one length, word by word. Zero must change nothing in `fold`.
pub(super) fn reduce(
    parts: &[&[u8]],
    fold: impl Fn(u64, u64) -> u64 + Copy + Sync,
) -> Option<Vec<u8>> {
    let parts = parts.iter().map(|part| split(part)).collect::<Option<Vec<_>>>()?;
    let count = parts.first()?.0;
    parts.iter().all(|part| part.0 == count).then_some(())?;
    let segment = |place: usize| {
        let mut words = vec![0; SEGMENT_WORDS.min(count - place * SEGMENT_WORDS)];
        parts.iter().try_for_each(|part| unpack_segment(part.1[place], &mut words, fold))?;
        Some(pack_segment(&words))
    };
    let segments = (0..count.div_ceil(SEGMENT_WORDS)).into_par_iter().map(segment);
    Some(join(&[], count, &segments.collect::<Option<Vec<_>>>()?))
}

fn join(head: &[u8], count: usize, segments: &[Vec<u8>]) -> Vec<u8> {
    let length: usize = segments.iter().map(|segment| WORD + segment.len()).sum();
    let mut bytes = Vec::with_capacity(head.len() + WORD + length);
    bytes.extend_from_slice(head);
    bytes.extend_from_slice(&(count as u64).to_le_bytes());
    for segment in segments {
        bytes.extend_from_slice(&(segment.len() as u64).to_le_bytes());
        bytes.extend_from_slice(segment);
    }
    bytes
}

fn split(mut bytes: &[u8]) -> Option<(usize, Vec<&[u8]>)> {
    let count = take_word(&mut bytes)? as usize;
    let segment = |_| {
        let length = take_word(&mut bytes)? as usize;
        bytes.split_off(..length)
    };
    Some((count, (0..count.div_ceil(SEGMENT_WORDS)).map(segment).collect::<Option<_>>()?))
}

fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    bytes.split_off(..WORD)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// Numbers near zero, of either sign, become small.
#[inline]
fn zigzag(word: u64) -> u64 {
    word << 1 ^ (word as i64 >> 63) as u64
}

#[inline]
fn unzigzag(code: u64) -> u64 {
    code >> 1 ^ (code & 1).wrapping_neg()
}

fn pack_segment(words: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(words.len() * WORD / 2);
    let mut codes = [0; (BLOCK_WORDS + 1) * WORD];
    for block in words.chunks(BLOCK_WORDS) {
        let bits = block.iter().fold(0, |bits, &word| bits | zigzag(word));
        let width = WORD - bits.leading_zeros() as usize / 8;
        bytes.push(width as u8);
        if width == 0 {
            continue;
        }
        let (mut present, mut end) = (0_u64, 0);
        for (place, &word) in block.iter().enumerate() {
            codes[end..][..WORD].copy_from_slice(&zigzag(word).to_le_bytes());
            present |= u64::from(word != 0) << place;
            end += width * usize::from(word != 0);
        }
        bytes.extend_from_slice(&present.to_le_bytes());
        bytes.extend_from_slice(&codes[..end]);
    }
    bytes.extend_from_slice(&[0; WORD]);
    bytes
}

/// Folds the segment's words that are not zero into `words`.
fn unpack_segment(
    mut bytes: &[u8],
    words: &mut [u64],
    fold: impl Fn(u64, u64) -> u64,
) -> Option<()> {
    for block in words.chunks_mut(BLOCK_WORDS) {
        let width = usize::from(*bytes.split_off_first()?);
        if width == 0 {
            continue;
        }
        let mask = u64::MAX >> (8 * WORD.checked_sub(width)?);
        let mut present = take_word(&mut bytes)?;
        while present != 0 {
            let word = block.get_mut(present.trailing_zeros() as usize)?;
            *word = fold(*word, unzigzag(u64::from_le_bytes(*bytes.first_chunk()?) & mask));
            (present, bytes) = (present & (present - 1), &bytes[width..]);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of zeros, and of numbers of every width and both signs.
    fn words(count: usize, seed: u64) -> Vec<u64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let word = |place: usize| match (place / 100 % 66, random.bool()) {
            (64.., _) | (_, false) => 0,
            (shift, true) => (random.i64(..) >> shift) as u64,
        };
        (0..count).map(word).collect()
    }

    #[test]
    fn packed_arrays_add_as_plain_ones_do() {
        for count in [1, 63, 64, 65, SEGMENT_WORDS, 2 * SEGMENT_WORDS + 7] {
            let [a, b] = [1, 2].map(|seed| words(count, seed));
            let sum = reduce(&[&pack(&[], &a), &pack(&[], &b)], u64::wrapping_add).unwrap();
            let mut found = vec![7; count];
            unpack(&sum, &mut found).unwrap();
            assert!(a.iter().zip(&b).map(|(a, b)| a.wrapping_add(*b)).eq(found));
        }
    }

    #[test]
    fn only_the_words_in_use_take_room() {
        let mut sparse = vec![0; SEGMENT_WORDS];
        sparse[100] = -300_i64 as u64;
        let (frame, widths) = (3 * WORD, SEGMENT_WORDS / BLOCK_WORDS);
        assert_eq!(pack(&[], &sparse).len(), frame + widths + WORD + 2);
    }

    #[test]
    fn another_length_or_a_cut_message_is_refused() {
        let packed = pack(&[], &words(200, 1));
        assert_eq!(unpack(&packed, &mut [0; 199]), None);
        assert_eq!(reduce(&[&packed, &pack(&[], &words(201, 1))], u64::max), None);
        assert!((0..packed.len()).all(|end| unpack(&packed[..end], &mut [0; 200]).is_none()));
    }
}
