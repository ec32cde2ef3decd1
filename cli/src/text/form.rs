//! The forms in which a cell spells a value. One piece of code recognises a form and reads it.

use std::fmt::{self, Write};

use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_time_nanoseconds};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use serde::{Deserialize, Serialize};

use super::{date, number};

/// What sort of value a cell or a column holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    Boolean,
    /// A date, with or without a time.
    Date,
    /// A time of day.
    Time,
}

impl Kind {
    /// The kind of a trimmed cell, in any form; `None` for text.
    pub fn of_cell(cell: &str) -> Option<Self> {
        let mut standard = String::new();
        Form::ALL.into_iter().find(|form| form.read(cell, &mut standard).is_some()).map(Form::kind)
    }

    pub fn of_type(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Boolean => Some(Self::Boolean),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Some(Self::Date),
            DataType::Time32(_) | DataType::Time64(_) => Some(Self::Time),
            other => other.is_numeric().then_some(Self::Number),
        }
    }
}

/// A local way to write numbers or dates. It settles what `1.234` or `01/02/2024` means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Convention {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl Convention {
    /// Stored models hold these names.
    pub const NAMES: [(Self, &str); 5] = [
        (Self::DecimalPoint, "decimal point"),
        (Self::DecimalComma, "decimal comma"),
        (Self::DayFirst, "day first"),
        (Self::MonthFirst, "month first"),
        (Self::YearFirst, "year first"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, known)| *known == name).map(|(convention, _)| convention)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::DecimalPoint | Self::DecimalComma => Kind::Number,
            Self::DayFirst | Self::MonthFirst | Self::YearFirst => Kind::Date,
        }
    }

    /// Reads a trimmed cell, and leaves its value in `standard`, as Arrow parses it. An infinite date,
    /// which Arrow does not parse, is left as it is.
    pub fn read<'a>(self, cell: &'a str, standard: &mut String) -> Option<Value<'a>> {
        let formats = match self {
            Self::DayFirst => date::DAY_FIRST,
            Self::MonthFirst => date::MONTH_FIRST,
            Self::YearFirst => date::YEAR_FIRST,
            Self::DecimalPoint | Self::DecimalComma => {
                let mark = if self == Self::DecimalPoint { '.' } else { ',' };
                let unit = number::standardise(cell, mark, standard)?;
                return Some(Value { number: Float64Type::parse(standard)?, unit });
            }
        };
        standard.clear();
        if let Some(sign) = date::infinite_sign(cell) {
            standard.push_str(cell);
            return Some(Value::plain(f64::from(sign) * f64::INFINITY));
        }
        let instant = date::parse(cell, formats)?;
        write!(standard, "{instant:?}").ok()?;
        Some(Value::plain(instant.and_utc().timestamp_micros() as f64))
    }
}

impl fmt::Display for Convention {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

/// A cell's value, in enough detail to tell two readings of it apart.
pub struct Value<'a> {
    /// The value as a number; for a date, in microseconds.
    pub number: f64,
    /// A currency or percent sign, or "".
    pub unit: &'a str,
}

impl Value<'_> {
    fn plain(number: f64) -> Self {
        Self { number, unit: "" }
    }
}

/// A way to spell values. Arrow parses all but the local ones as they stand.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Integer,
    Float,
    Boolean,
    IsoDate,
    Time,
    Local(Convention),
}

impl Form {
    /// Of several that fit a column, the first is the simplest.
    pub const ALL: [Self; 10] = [
        Self::Integer,
        Self::Float,
        Self::Boolean,
        Self::IsoDate,
        Self::Time,
        Self::Local(Convention::DecimalPoint),
        Self::Local(Convention::DecimalComma),
        Self::Local(Convention::DayFirst),
        Self::Local(Convention::MonthFirst),
        Self::Local(Convention::YearFirst),
    ];

    /// Reads a trimmed cell. `standard` is working space.
    pub fn read<'a>(self, cell: &'a str, standard: &mut String) -> Option<Value<'a>> {
        let number = match self {
            Self::Integer => Int64Type::parse(cell)? as f64,
            Self::Float => Float64Type::parse(cell)?,
            Self::Boolean => {
                ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word))? as f64
            }
            Self::IsoDate => date::parse_iso(cell)?.and_utc().timestamp_micros() as f64,
            Self::Time => string_to_time_nanoseconds(cell).ok()? as f64,
            Self::Local(convention) => return convention.read(cell, standard),
        };
        Some(Value::plain(number))
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Integer | Self::Float => Kind::Number,
            Self::Boolean => Kind::Boolean,
            Self::IsoDate => Kind::Date,
            Self::Time => Kind::Time,
            Self::Local(convention) => convention.kind(),
        }
    }

    pub fn convention(self) -> Option<Convention> {
        match self {
            Self::Local(convention) => Some(convention),
            _ => None,
        }
    }

    /// Whether `other` reads every cell of this form, and to the same value.
    pub fn implies(self, other: Self) -> bool {
        match self {
            Self::Integer | Self::IsoDate => self.kind() == other.kind(),
            Self::Float => [self, Self::Local(Convention::DecimalPoint)].contains(&other),
            Self::Boolean | Self::Time | Self::Local(_) => self == other,
        }
    }
}
