//! Choosing the words that become features.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use super::split::Splitter;
use crate::collective::Communicator;
use crate::data::categories::count::count_keys;
use crate::data::categories::lookup::Key;
use crate::data::fields::{ColumnShape, LeafArray, LeafColumn, ValueKind};
use crate::data::texts::{each_text, sum_texts};
use crate::error::Result;

/// A rarer word says too little to be worth a feature.
pub(in crate::data) const MIN_OCCURRENCES: u64 = 3;

/// The words are counted in about so much of the text. More would only add rare ones.
const SAMPLE_BYTES: u64 = 16 << 20;

/// The commonest words of all shards' `cells`, at most `most`, ascending. Ties go to the lower word.
/// Those of a list are its items, as they are.
pub(in crate::data) fn choose(
    leaf: &LeafColumn,
    cells: &[LeafArray],
    most: usize,
    communicator: &Communicator,
) -> Result<Vec<String>> {
    let mut bytes = sum_texts(cells, |text| [text.len() as u64])?;
    communicator.all_reduce_sum(&mut bytes)?;
    // A text is drawn by its content, so the order of the rows does not matter.
    let highest_drawn = u64::MAX / bytes[0].div_ceil(SAMPLE_BYTES).max(1);
    let mut words =
        count_keys(leaf, ValueKind::Text, cells, communicator, |counts, cells, rows| {
            let mut splitter = Splitter::default();
            each_text(cells, rows, |_, text| {
                if leaf.shape == ColumnShape::TextList {
                    counts.count(Key::text(text));
                } else if xxh3_64(text.as_bytes()) <= highest_drawn {
                    splitter.each_word(text, |word| counts.count(Key::text(word)));
                }
                Ok(())
            })
        })?;
    words.retain(|&(_, count)| count >= MIN_OCCURRENCES);
    words.sort_by_key(|&(_, count)| Reverse(count));
    words.truncate(most);
    words.sort_unstable();
    Ok(words.into_iter().map(|(word, _)| word.into_string()).collect())
}
