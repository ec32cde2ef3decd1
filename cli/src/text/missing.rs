//! The ways in which a file spells a missing value.

use regex::Regex;

/// Around a cell or a name, these mean nothing.
const PADDING: [char; 3] = [' ', '\t', '\u{a0}'];

/// Missing in any column, unless `format.null_regex` says what is.
const WORDS: &[&str] = &["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"];

/// Missing, like [`WORDS`] in any letter case, only among numbers, booleans and dates.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "None", "nil", "undefined", "<NA>", "NaT", "<nil>", "(null)", "<null>", "[null]", "(blank)",
    "n.a.", "#NA", "-nan", "?", "-", "--", "---", "\u{2013}", "\u{2014}", ".", "..", "...",
    // Spreadsheets' errors, in English and then in German, French and Spanish.
    "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!",
    "#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#N/D", "#¡DIV/0!", "#¡VALOR!",
];

pub fn trim(cell: &str) -> &str {
    cell.trim_matches(PADDING)
}

/// Whether a trimmed cell is empty or one of the usual words for a missing value.
pub fn is_word(cell: &str) -> bool {
    cell.is_empty() || WORDS.contains(&cell)
}

/// Tells which trimmed cells are NULL.
#[derive(Default)]
pub struct Missing(Option<Regex>);

impl Missing {
    pub fn new(null_regex: Option<&str>) -> Result<Self, String> {
        let regex = null_regex.map(Regex::new).transpose();
        regex.map(Self).map_err(|why| format!("format.null_regex: {why}"))
    }

    /// Whether `format.null_regex` matches the cell.
    pub fn is_declared(&self, cell: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(cell))
    }

    /// Whether the cell is NULL in a column of text.
    pub fn among_text(&self, cell: &str) -> bool {
        cell.is_empty() || self.0.as_ref().map_or_else(|| is_word(cell), |r| r.is_match(cell))
    }

    /// Whether the cell is NULL in a column of numbers, booleans or dates.
    pub fn among_values(&self, cell: &str) -> bool {
        let is_listed = || WORDS.iter().chain(PLACEHOLDERS).any(|w| w.eq_ignore_ascii_case(cell));
        // No listed word ends in a digit, and most values do.
        cell.as_bytes().last().is_none_or(|last| !last.is_ascii_digit() && is_listed())
            || self.is_declared(cell)
    }
}
