//! Arrays of 64-bit integers, packed for the network.
//!
//! A block of 64 words lists which are not zero, and holds only those, each in as many bytes as the
//! largest needs. So an empty bin costs two bits, and a usual one about six bytes in place of
//! sixteen. Blocks lie in segments, which threads work on side by side.

use bytes::Bytes;

use crate::parallel;

const BLOCK_WORDS: usize = 64;
const SEGMENT_WORDS: usize = 1 << 13;

/// Words are loaded and stored whole, so a segment ends with room for one.
const WORD: usize = size_of::<u64>();

/// About the cycles that a word takes to pack or to unpack.
const WORD_CYCLES: usize = 3;

/// The count of the words of `parts`, and then each of their segments after its length.
pub(super) fn pack(parts: &[&[u64]]) -> Vec<u8> {
    pack_each(&[parts.to_vec()]).remove(0)
}

/// [`pack`] for each of several `lists` of parts.
pub(super) fn pack_each(lists: &[Vec<&[u64]>]) -> Vec<Vec<u8>> {
    fn segments<'a>(parts: &[&'a [u64]]) -> impl Iterator<Item = &'a [u64]> {
        parts.iter().flat_map(|part| part.chunks(SEGMENT_WORDS))
    }
    let count = |parts: &Vec<&[u64]>| parts.iter().map(|part| part.len()).sum::<usize>();
    let cycles = WORD_CYCLES * lists.iter().map(count).sum::<usize>();
    let packed = parallel::map(lists.iter().flat_map(|it| segments(it)), cycles, pack_segment);
    let mut rest = &packed[..];
    let own = lists.iter().flat_map(|it| rest.split_off(..segments(it).count()));
    parallel::map(own.zip(lists), cycles / 8, |(segments, parts)| {
        let length: usize = segments.iter().map(|segment| WORD + segment.len()).sum();
        // With room for the mark that a message ends with.
        let mut bytes = Vec::with_capacity(WORD + length + 1);
        bytes.extend_from_slice(&(count(parts) as u64).to_le_bytes());
        for segment in segments {
            bytes.extend_from_slice(&(segment.len() as u64).to_le_bytes());
            bytes.extend_from_slice(segment);
        }
        bytes
    })
}

/// The words that were packed as one part.
pub(super) fn unpack(bytes: &Bytes) -> Option<Vec<u64>> {
    let count = take_word(&mut &bytes[..])? as usize;
    let mut words = vec![0; Some(count).filter(|count| count / BLOCK_WORDS < bytes.len())?];
    fold_into(std::slice::from_ref(bytes), vec![&mut words], |_, word| word).map(|()| words)
}

/// Folds each of the packed `arrays` into `parts`, word by word. Zero must change nothing in `fold`. It
/// gives `None` unless they were packed from parts of those lengths.
pub(super) fn fold_into(
    arrays: &[Bytes],
    parts: Vec<&mut [u64]>,
    fold: impl Fn(u64, u64) -> u64 + Copy + Send + Sync,
) -> Option<()> {
    let count: usize = parts.iter().map(|part| part.len()).sum();
    let targets = Vec::from_iter(parts.into_iter().flat_map(|part| part.chunks_mut(SEGMENT_WORDS)));
    let arrays = arrays.iter().map(|array| split(array, count, targets.len()));
    let arrays = arrays.collect::<Option<Vec<_>>>()?;
    let segment = |(place, words): (usize, &mut [u64])| {
        arrays.iter().try_for_each(|array| unpack_segment(array[place], words, fold))
    };
    let cycles = WORD_CYCLES * count * arrays.len();
    parallel::map(targets.into_iter().enumerate(), cycles, segment).into_iter().collect()
}

/// The `segments` of an array that must have `count` words.
fn split(mut bytes: &[u8], count: usize, segments: usize) -> Option<Vec<&[u8]>> {
    (take_word(&mut bytes)? == count as u64).then_some(())?;
    let segment = |_| {
        let length = take_word(&mut bytes)? as usize;
        bytes.split_off(..length)
    };
    (0..segments).map(segment).collect()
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
            let mut sum = unpack(&pack(&[&a]).into()).unwrap();
            let (first, second) = sum.split_at_mut(count / 3);
            let packed = pack(&[&b[..count / 3], &b[count / 3..]]).into();
            fold_into(&[packed], vec![first, second], u64::wrapping_add).unwrap();
            assert!(a.iter().zip(&b).map(|(a, b)| a.wrapping_add(*b)).eq(sum));
        }
    }

    #[test]
    fn only_the_words_in_use_take_room() {
        let mut sparse = vec![0; SEGMENT_WORDS];
        sparse[100] = -300_i64 as u64;
        let (frame, widths) = (3 * WORD, SEGMENT_WORDS / BLOCK_WORDS);
        assert_eq!(pack(&[&sparse]).len(), frame + widths + WORD + 2);
    }

    #[test]
    fn another_length_or_a_cut_message_is_refused() {
        let packed = [Bytes::from(pack(&[&words(200, 1)]))];
        assert_eq!(fold_into(&packed, vec![&mut [0; 199]], u64::max), None);
        assert!((0..packed[0].len()).all(|end| unpack(&packed[0].slice(..end)).is_none()));
    }
}
