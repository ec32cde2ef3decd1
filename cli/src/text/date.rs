//! Dates as people write them: `25-03-2021`, `3/25/21 2:05 PM`, `25 March 2021`.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;

pub const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"];
pub const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y"];
pub const YEAR_FIRST: &[&str] = &["%Y-%m-%d"];

/// Formats whose order shows, if the year has four digits.
const FULL_YEAR_FIRST: &[&str] = &["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d"];

const NAMED_MONTH: &[&str] =
    &["%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%B %d, %Y", "%B %d %Y", "%B-%d-%Y"];

const TIMES: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// The sign of a date that DuckDB and PostgreSQL write as `infinity` or `-infinity`.
pub fn infinite_sign(cell: &str) -> Option<i8> {
    match cell {
        "infinity" => Some(1),
        "-infinity" => Some(-1),
        _ => None,
    }
}

/// A date or a timestamp as Arrow parses it.
pub fn parse_iso(cell: &str) -> Option<NaiveDateTime> {
    static UTC: LazyLock<Tz> = LazyLock::new(|| "+00:00".parse().expect("an offset"));
    (cell.as_bytes().get(4) == Some(&b'-')).then_some(())?;
    string_to_datetime(&*UTC, cell).ok().map(|instant| instant.naive_utc())
}

/// A date, with or without a time, in one of `formats` or in any format that shows its order.
pub fn parse(cell: &str, formats: &[&str]) -> Option<NaiveDateTime> {
    cell.matches(['/', '-', '.', ' ']).nth(1)?;
    let with = |formats: &[&str], takes_short_year| {
        formats.iter().find_map(|format| parse_as(cell, format, takes_short_year))
    };
    parse_iso(cell)
        .or_else(|| with(formats, true))
        .or_else(|| with(FULL_YEAR_FIRST, false))
        .or_else(|| with(NAMED_MONTH, true))
}

fn parse_as(cell: &str, format: &str, takes_short_year: bool) -> Option<NaiveDateTime> {
    let (mut date, time) = NaiveDate::parse_and_remainder(cell, format).ok()?;
    if date.year() < 1000 {
        let text = &cell[..cell.len() - time.len()];
        (takes_short_year && has_short_year(text, format)).then_some(())?;
        date = date.with_year(full_year(date.year())?)?;
    }
    if time.is_empty() {
        return Some(date.into());
    }
    let time = time.strip_prefix([' ', 'T', ','])?.trim_start();
    let time = TIMES.iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok());
    time.map(|time| date.and_time(time))
}

/// Whether a date has a year of two digits, and is no version or code such as `1.2.10`.
fn has_short_year(date: &str, format: &str) -> bool {
    let digits = date.bytes().rev().take_while(u8::is_ascii_digit).count();
    digits == 2 && (date.len() == "dd.mm.yy".len() || format.contains(['/', 'B']))
}

/// The year of two digits, where Excel's rule and POSIX's agree on its century.
fn full_year(year: i32) -> Option<i32> {
    match year {
        0..30 => Some(2000 + year),
        69..100 => Some(1900 + year),
        _ => None,
    }
}
