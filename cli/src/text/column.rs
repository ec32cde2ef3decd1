//! What all the cells of a column have in common.

use super::form::{Convention, Form, Kind};
use super::missing::{Missing, trim};
use super::number::{is_address, is_code};
use super::tally::Tally;

#[derive(Clone)]
pub struct ColumnProfile {
    pub name: String,
    /// Whether any cell has padding, or a word for missing.
    pub is_untidy: bool,
    /// Whether any cell is missing among values, but not among text.
    pub has_placeholders: bool,
    /// Whether any date has a time.
    pub has_times: bool,
    /// The currency or percent sign of every number but zero, or "". `None` until there is one.
    pub unit: Option<String>,
    /// The value that left no form, or the first that two forms read differently, and its place.
    pub example: Option<String>,
    /// The first value that would lose digits as a number, and its place.
    pub code: Option<String>,
    pub tally: Tally,
    /// The forms that fit every value, each with a hash of the values that it gives.
    candidates: Vec<(Form, u64)>,
    has_only_addresses: bool,
    /// The sum of the numbers, and the last of them.
    sum: (f64, f64),
    standard: String,
}

/// How the values of a column can be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// No form fits them all, or there are none.
    Text,
    As(Form),
    /// Both fit, and give different values.
    Ambiguous(Convention, Convention),
}

impl Default for ColumnProfile {
    fn default() -> Self {
        Self {
            name: String::new(),
            is_untidy: false,
            has_placeholders: false,
            has_times: false,
            unit: None,
            example: None,
            code: None,
            tally: Tally::default(),
            candidates: Form::ALL.map(|form| (form, 0)).into(),
            has_only_addresses: true,
            sum: (0.0, 0.0),
            standard: String::new(),
        }
    }
}

impl ColumnProfile {
    /// `place` says where the cell is, as in "in 'a.csv', line 4".
    pub fn add(&mut self, raw: &str, missing: &Missing, place: impl Fn() -> String) {
        let cell = trim(raw);
        self.is_untidy |= cell.len() < raw.len();
        if missing.among_values(cell) {
            self.is_untidy |= !cell.is_empty();
            self.has_placeholders |= !missing.among_text(cell);
            return;
        }
        let located = || {
            let start: String = cell.chars().take(60).collect();
            format!("{} has '{}'", place(), start.escape_debug())
        };
        if self.code.is_none() && is_code(cell) {
            self.code = Some(located());
        }
        self.has_only_addresses = self.has_only_addresses && is_address(cell);
        let had_form = !self.candidates.is_empty();
        if had_form && !self.fits_simplest(cell) {
            self.narrow(cell);
            let is_lost = self.candidates.is_empty();
            if is_lost || self.example.is_none() && self.rival().is_some() {
                self.example = Some(located());
            }
        }
        let Some(&(form, _)) = self.candidates.first() else { return self.tally.add_any(cell) };
        self.tally.add(form.kind());
        self.has_times |= form.kind() == Kind::Date
            && (cell.contains(':') || form == Form::IsoDate && cell.len() > "yyyy-mm-dd".len());
    }

    /// Whether the cell has the simplest form, and so leaves every other in the running.
    fn fits_simplest(&mut self, cell: &str) -> bool {
        let simplest = self.candidates[0].0;
        let decides = self.unit.is_some()
            && simplest.convention().is_none()
            && self.candidates.iter().all(|(other, _)| simplest.implies(*other));
        let value = if decides { simplest.read(cell, &mut self.standard) } else { None };
        value.map(|value| self.sum = (self.sum.0 + value.number, value.number)).is_some()
    }

    /// Drops the forms that the cell does not have.
    fn narrow(&mut self, cell: &str) {
        let mut simplest = None;
        self.candidates.retain_mut(|(form, hash)| {
            let Some(value) = form.read(cell, &mut self.standard) else { return false };
            // Adding zero makes -0 the same as 0.
            *hash = mix(*hash, (value.number + 0.0).to_bits());
            simplest.get_or_insert(value);
            true
        });
        let Some(value) = simplest else { return };
        self.sum = (self.sum.0 + value.number, value.number);
        if value.number != 0.0 {
            self.require_unit(value.unit);
        }
    }

    fn require_unit(&mut self, unit: &str) {
        if self.unit.get_or_insert_with(|| unit.into()) != unit {
            self.candidates.clear();
        }
    }

    /// Takes in the same column of another file.
    pub fn merge(&mut self, other: &Self) {
        self.candidates.retain_mut(|(form, hash)| {
            let theirs = other.candidates.iter().find(|(other, _)| other == form);
            theirs.map(|(_, theirs)| *hash = mix(*hash, *theirs)).is_some()
        });
        other.unit.iter().for_each(|unit| self.require_unit(unit));
        if self.example.is_none() || other.candidates.is_empty() {
            self.example.clone_from(&other.example);
        }
        self.tally.merge(&other.tally);
        self.is_untidy |= other.is_untidy;
        self.has_placeholders |= other.has_placeholders;
        self.has_times |= other.has_times;
        self.code = self.code.take().or_else(|| other.code.clone());
        self.has_only_addresses &= other.has_only_addresses;
    }

    pub fn is_empty(&self) -> bool {
        self.tally.values == 0 && !self.has_placeholders
    }

    /// Whether some of its values, though they may look like numbers, are codes.
    pub fn has_codes(&self) -> bool {
        self.code.is_some() || self.has_addresses()
    }

    pub fn has_addresses(&self) -> bool {
        self.has_only_addresses && self.tally.values > 0
    }

    pub fn fits(&self, form: Form) -> bool {
        self.tally.values > 0 && self.candidates.iter().any(|(known, _)| *known == form)
    }

    /// Whether its last number is, but for rounding, the sum of the others.
    pub fn ends_in_its_sum(&self) -> bool {
        let (sum, last) = self.sum;
        matches!(self.candidates.first(), Some((form, _)) if form.kind() == Kind::Number)
            && (sum - 2.0 * last).abs() < 1e-3 * last.abs()
    }

    /// The convention that its values show: the only one that fits them.
    pub fn convention(&self) -> Option<Convention> {
        let mut fitting = self.candidates.iter().filter_map(|(form, _)| form.convention());
        fitting.next().filter(|_| fitting.next().is_none() && !self.has_addresses())
    }

    /// How to read its values. Of two readings, the first in `preferred` is taken.
    pub fn reading(&self, preferred: &[Option<Convention>]) -> Reading {
        let Some(&(simplest, _)) = self.candidates.first().filter(|_| self.tally.values > 0) else {
            return Reading::Text;
        };
        let Some(rival) = self.rival() else { return Reading::As(simplest) };
        let first = simplest.convention().unwrap_or(Convention::DecimalPoint);
        match preferred.iter().flatten().find(|wanted| self.fits(Form::Local(**wanted))) {
            Some(&wanted) if wanted == first => Reading::As(simplest),
            Some(&wanted) => Reading::As(Form::Local(wanted)),
            None => Reading::Ambiguous(first, rival),
        }
    }

    /// A convention that fits, and gives other values than the simplest form does.
    fn rival(&self) -> Option<Convention> {
        let (_, simplest) = self.candidates.first()?;
        self.candidates.iter().find(|(_, hash)| hash != simplest)?.0.convention()
    }
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
