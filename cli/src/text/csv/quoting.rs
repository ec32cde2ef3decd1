//! What the quotes around a cell of text say. It depends on which cells the file's writer quotes.

use serde::{Deserialize, Serialize};

use super::records::Dialect;
use crate::text::missing::{Missing, is_word, trim};

/// The first words of a row of sums, in lower case.
#[rustfmt::skip]
const TOTALS: &[&str] = &[
    "total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "gesamtergebnis",
    "totale", "totaal", "合計", "合计", "总计",
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Quoting {
    /// The writer quotes every cell, or only those that it must. Quotes say nothing.
    Ignored,
    /// The writer quotes all text, as R does. `"NA"` is text, and `NA` is missing.
    MarksText,
    /// The writer quotes what would be misread, as `COPY` does. A quoted cell is read as it stands.
    Verbatim,
}

impl Quoting {
    /// The value of a cell in a column of text.
    pub fn text<'a>(
        self,
        (cell, is_quoted): (&'a str, bool),
        missing: &Missing,
    ) -> Option<&'a str> {
        let trimmed = trim(cell);
        match self {
            _ if missing.is_declared(trimmed) => None,
            Self::Verbatim if is_quoted => Some(cell),
            Self::MarksText if is_quoted => Some(trimmed).filter(|text| !text.is_empty()),
            _ => Some(trimmed).filter(|text| !missing.among_text(text)),
        }
    }
}

/// Which sorts of cell a file has shown in quotes that it could have done without.
#[derive(Default)]
pub struct QuoteCensus {
    quotes_ordinary: bool,
    quotes_fragile: bool,
    has_bare_cells: bool,
}

impl QuoteCensus {
    pub fn add(&mut self, (cell, is_quoted): (&str, bool), dialect: &Dialect) {
        self.has_bare_cells |= !is_quoted && !cell.is_empty();
        if is_quoted && !self.quotes_ordinary && !dialect.needs_quotes(cell) {
            self.quotes_fragile |= is_fragile(cell);
            self.quotes_ordinary = !is_fragile(cell);
        }
    }

    pub fn quoting(&self, has_numbers: bool) -> Quoting {
        match (self.quotes_ordinary, self.quotes_fragile) {
            (true, _) if self.has_bare_cells || !has_numbers => Quoting::MarksText,
            (false, true) => Quoting::Verbatim,
            _ => Quoting::Ignored,
        }
    }
}

/// Whether text, if it is not quoted, may be read as something else.
pub fn is_fragile(text: &str) -> bool {
    is_word(text) || trim(text).len() < text.len() || after_total(text).is_some()
}

/// What follows the word `Total`, or one like it, if the cell starts with one.
pub fn after_total(cell: &str) -> Option<&str> {
    let mut rests = TOTALS.iter().filter_map(|word| {
        let (start, rest) = cell.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then_some(rest)
    });
    rests.find(|rest| !rest.starts_with(char::is_alphanumeric))
}
