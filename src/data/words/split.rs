//! Splitting a text into words.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// A longer run of letters is a key or encoded data.
const MAX_WORD_BYTES: usize = 64;

/// Keeps its buffers from one text to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Splitter {
    folded: String,
    pair: String,
}

impl Splitter {
    /// Calls `visit` with each word of `text`, and with each two adjacent ones, joined by a space. They
    /// are in lower case and in Unicode's form NFKC, and have the keyboard's apostrophe.
    pub fn each_word(&mut self, text: &str, mut visit: impl FnMut(&str)) {
        let Self { folded, pair } = self;
        folded.clear();
        if text.is_ascii() {
            folded.push_str(text);
            folded.make_ascii_lowercase();
        } else {
            let letters = text.nfkc().flat_map(char::to_lowercase);
            folded.extend(letters.map(|letter| if letter == '’' { '\'' } else { letter }));
        }
        let mut last = None;
        for word in folded.unicode_words() {
            let word = Some(word).filter(|word| word.len() <= MAX_WORD_BYTES);
            word.into_iter().for_each(&mut visit);
            if let Some((first, second)) = std::mem::replace(&mut last, word).zip(word) {
                pair.clear();
                pair.extend([first, " ", second]);
                visit(pair);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        let mut words = Vec::new();
        Splitter::default().each_word(text, |word| words.push(word.to_owned()));
        words.join("|")
    }

    /// Stored models score by these rules, so a new release of the Unicode crates must keep to them.
    #[test]
    fn words_and_pairs_are_the_same_however_they_are_typed() {
        assert_eq!(words("Not GOOD!  <br/>"), "not|good|not good|br|good br");
        assert_eq!(words("don’t pay $3.50"), "don't|pay|don't pay|3.50|pay 3.50");
        assert_eq!(words("Cafe\u{301}"), words("CAFÉ"));
        assert_eq!(words("ｆｕｌｌ ﬁt"), "full|fit|full fit");
        assert_eq!(words("好吃"), "好|吃|好 吃");
        assert_eq!(words(&format!("a {} b", "x".repeat(65))), "a|b");
        assert_eq!(words(" ... "), "");
    }
}
