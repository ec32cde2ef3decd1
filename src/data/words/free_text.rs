//! Telling free text from categories.

use xxhash_rust::xxh3::xxh3_64;

use crate::collective::Communicator;
use crate::data::fields::LeafArray;
use crate::data::texts::{each_text, map_pieces, sum_texts};
use crate::error::Result;

/// The fewest texts in which words recur enough to learn from.
const MIN_TEXTS: u64 = 100;

/// The fewest words in the mean text.
const MIN_WORDS: u64 = 3;

/// Whether the texts of all shards' `cells` have several words, and too many values for categories:
/// over `max_categories`, or over half as many as there are texts.
pub(in crate::data) fn is_free_text(
    cells: &[LeafArray],
    max_categories: usize,
    communicator: &Communicator,
) -> Result<bool> {
    let mut sums = sum_texts(cells, |text| [u64::from(!text.is_empty()), spaced_words(text)])?;
    communicator.all_reduce_sum(&mut sums)?;
    let [texts, words] = sums;
    if texts < MIN_TEXTS || words < MIN_WORDS * texts {
        return Ok(false);
    }
    let enough = max_categories.min(texts as usize / 2) + 1;
    let some_distinct = |mut hashes: Vec<u64>| {
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(enough);
        hashes
    };
    let of_piece = |cells: &LeafArray, rows| {
        let mut hashes = Vec::new();
        each_text(cells, rows, |_, text| {
            hashes.push(xxh3_64(text.as_bytes()));
            Ok(())
        })?;
        Ok(some_distinct(hashes))
    };
    let own = some_distinct(map_pieces(cells, of_piece)?.concat());
    Ok(some_distinct(communicator.all_gather(own)?.concat()).len() == enough)
}

/// The words as spaces divide them, so that a key or a path is one. East Asia's scripts have no spaces,
/// and each of their letters counts.
fn spaced_words(text: &str) -> u64 {
    let ideographs = text.chars().filter(|&letter| letter >= '\u{3040}' && letter.is_alphabetic());
    (text.split_whitespace().count() + if text.is_ascii() { 0 } else { ideographs.count() }) as u64
}
