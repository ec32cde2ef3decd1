//! Whether a column that is no one form was meant as numbers or dates.

use std::sync::LazyLock;

use regex::RegexSet;

use super::form::Kind;

/// With more distinct notes than this, a column does not have just a few.
const FEW: usize = 10;

/// Once a column has this many notes, and they are most of it, it is plainly text.
const ENOUGH: usize = 1000;

/// Counts of a column's values. A note is a value that is neither a number nor a date.
#[derive(Clone, Default)]
pub struct Tally {
    pub values: usize,
    /// Numbers, then dates.
    exact: [usize; 2],
    /// Notes that resemble numbers, such as `5 kg`; then those that resemble dates.
    near: [usize; 2],
    /// The first distinct notes.
    notes: Vec<String>,
}

const KINDS: [Kind; 2] = [Kind::Number, Kind::Date];

impl Tally {
    pub fn add(&mut self, kind: Kind) {
        self.values += 1;
        if let Some(position) = KINDS.iter().position(|counted| *counted == kind) {
            self.exact[position] += 1;
        }
    }

    /// Adds a value whose kind is not known.
    pub fn add_any(&mut self, cell: &str) {
        static NEAR: LazyLock<RegexSet> = LazyLock::new(|| {
            let number = r"^[-+~<>]?\p{Sc}?\d[\d.,]*(\s[\p{L}°/²³]{1,5}|°[CF]?|[kKM]|[kmc][gm])$";
            let date = r"^(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[- ]\p{L}{3}[- ]\d{2,4}|\p{L}{3,9} \d\d?, \d{4})\b";
            RegexSet::new([number, date]).expect("the patterns are valid")
        });
        let alike: usize = self.exact.iter().chain(&self.near).sum();
        let is_plainly_text = self.values - alike > ENOUGH.max(2 * alike);
        if !is_plainly_text && cell.bytes().any(|byte| byte.is_ascii_digit()) {
            if let Some(kind) = Kind::of_cell(cell) {
                return self.add(kind);
            }
            if let Some(kind) = NEAR.matches(cell).iter().next() {
                self.near[kind] += 1;
            }
        }
        self.values += 1;
        if !is_plainly_text {
            self.note(cell);
        }
    }

    fn note(&mut self, cell: &str) {
        if self.notes.len() <= FEW && !self.notes.iter().any(|note| note == cell) {
            self.notes.push(cell.into());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        for kind in 0..KINDS.len() {
            self.exact[kind] += other.exact[kind];
            self.near[kind] += other.near[kind];
        }
        other.notes.iter().for_each(|note| self.note(note));
    }

    /// The kind that two thirds of the values have or resemble, and whether that is too marked for
    /// them to be categories.
    pub fn resemblance(&self) -> Option<(Kind, bool)> {
        let is_most = |count: usize| count > 0 && 3 * count >= 2 * self.values;
        (0..KINDS.len()).find_map(|kind| {
            let (exact, alike) = (self.exact[kind], self.exact[kind] + self.near[kind]);
            let is_marked = match self.notes.len() <= FEW {
                true => is_most(exact) || KINDS[kind] == Kind::Date,
                false => 10 * alike >= 9 * self.values,
            };
            is_most(alike).then_some((KINDS[kind], is_marked))
        })
    }
}
