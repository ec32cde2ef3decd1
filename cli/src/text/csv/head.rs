//! What the first rows of a CSV file show: its delimiter, any title, and whether it has a header.

use super::records::{Dialect, Record, Records};
use crate::text::form::Kind;
use crate::text::missing::{Missing, is_word};

/// A file with commas seldom has the same number of another of these on each line, so they go last.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];

/// How many rows are looked at.
const ROWS: usize = 60;

/// The first rows of a file that are not blank, as one dialect splits them.
pub struct Head {
    pub dialect: Dialect,
    /// How many of the rows are a title or notes, above the table.
    pub titles: usize,
    rows: Vec<Record>,
}

impl Head {
    /// Rows count as titles only if a header is expected below them.
    pub fn new(start: &str, dialect: Dialect, may_have_header: bool) -> Self {
        let (mut records, mut row) = (Records::new(start.as_bytes(), dialect), Record::default());
        let mut rows = Vec::new();
        // The pass over the whole file reports what is wrong.
        while rows.len() < ROWS && records.read(&mut row) == Ok(true) {
            rows.extend(Some(&row).filter(|row| !row.is_blank()).cloned());
        }
        let titles = if may_have_header { count_titles(&rows).unwrap_or(0) } else { 0 };
        Self { dialect, titles, rows }
    }

    /// With the delimiter that splits the table's first row as it splits most rows; or else with
    /// the one that splits the later rows most, so that an error can say what is wrong.
    pub fn with_any_delimiter(start: &str, dialect: Dialect, may_have_header: bool) -> Self {
        let heads = DELIMITERS
            .map(|delimiter| Self::new(start, Dialect { delimiter, ..dialect }, may_have_header));
        let rank = |head: &Self| {
            let table = &head.rows[head.titles..];
            let width = table.first().map_or(0, Record::len);
            let agreeing = table.iter().filter(|row| row.len() == width).count();
            let later = table[table.len() / 2..].iter().map(Record::len).min();
            let is_comma = head.dialect.delimiter == b',';
            match width > 1 && 2 * agreeing > table.len() {
                true => (false, table.len() - agreeing, head.titles),
                false => (true, usize::MAX - later.unwrap_or(0), usize::from(!is_comma)),
            }
        };
        heads.into_iter().min_by_key(rank).expect("there are delimiters")
    }

    /// Whether the table's first row is its header. It is an error if that cannot be told.
    pub fn has_header(&self) -> Result<bool, String> {
        let Some((first, below)) = self.rows[self.titles..].split_first() else { return Ok(true) };
        is_header(first, below).ok_or_else(|| {
            format!(
                "{} could be the columns' names, or data. Say which, with CREATE EXTERNAL TABLE and \
                 OPTIONS ('format.has_header' 'true') or 'false'",
                first.describe()
            )
        })
    }
}

/// The count of rows above the first that names every column, if they are plainly not of the table.
fn count_titles(rows: &[Record]) -> Option<usize> {
    let later = &rows[rows.len() / 2..];
    let width = later.iter().map(Record::len).max()?;
    let is_used = |&column: &usize| {
        2 * later.iter().filter(|row| !row.trimmed(column).is_empty()).count() > later.len()
    };
    // The first column may be a row index, which has no name.
    let used: Vec<_> = (1..width).filter(is_used).collect();
    let count = rows.iter().position(|row| {
        row.filled_len() <= width && used.iter().all(|&column| !row.trimmed(column).is_empty())
    })?;
    let (titles, header, below) = (&rows[..count], &rows[count], &rows[count + 1..]);
    let (last, is_over_values) = (titles.last()?, below.iter().any(has_values));
    let is_plain = if titles.iter().all(|title| title.filled().count() == 1) {
        // Over text alone, a title could be the name of one column whose cells hold the delimiter.
        let stands_apart = header.line > last.line + 1 || last.len() == width && width > 2;
        (is_over_values || stands_apart) && is_header(header, below) == Some(true)
    } else {
        is_over_values && !has_values(header)
    };
    (is_plain && !below.is_empty() && !has_only_values(last)).then_some(count)
}

/// Whether a row holds values alone, and so is more likely data with gaps than a title.
fn has_only_values(row: &Record) -> bool {
    row.filled().all(|column| Kind::of_cell(row.trimmed(column)).is_some())
}

fn has_values(row: &Record) -> bool {
    let is_value = |cell| is_word(cell) || Kind::of_cell(cell).is_some();
    row.filled().any(|column| is_value(row.trimmed(column)))
}

/// Whether `first` names the columns of the rows `below`; `None` if it could as well be one of them.
fn is_header(first: &Record, below: &[Record]) -> Option<bool> {
    let missing = Missing::default();
    let cells = first.filled().map(|column| (column, first.trimmed(column)));
    let cells = cells.filter(|(_, cell)| !missing.among_values(cell));
    let (values, texts): (Vec<_>, Vec<_>) =
        cells.partition(|(_, cell)| Kind::of_cell(cell).is_some());
    let stands_out = |&(column, cell): &(usize, &str)| {
        let (kind, is_quoted) = (Kind::of_cell(cell), first.get(column).1);
        let rows = || below.iter().filter(|row| !missing.among_values(row.trimmed(column)));
        let unlike = rows().filter(|row| Kind::of_cell(row.trimmed(column)) != kind).count();
        let is_quoted_alone = || rows().next().is_some() && rows().all(|row| !row.get(column).1);
        2 * unlike > rows().count()
            || kind.is_some() && is_quoted && !cell.contains(',') && is_quoted_alone()
    };
    if values.is_empty() || texts.iter().chain(&values).any(stands_out) {
        return Some(true);
    }
    let has_data = |column| below.iter().any(|row| !row.trimmed(column).is_empty());
    let is_gap = |column| missing.among_values(first.trimmed(column)) && has_data(column);
    let recurs =
        |&(column, cell): &(usize, &str)| below.iter().any(|row| row.trimmed(column) == cell);
    let mut distinct: Vec<_> = values.iter().map(|(_, cell)| *cell).collect();
    distinct.sort_unstable();
    distinct.dedup();
    if distinct.len() < values.len()
        || distinct.iter().any(|cell| Kind::of_cell(cell) != Some(Kind::Number))
        || (1..first.len()).any(is_gap)
        || texts.iter().any(recurs)
    {
        return Some(false);
    }
    let integers: Option<Vec<i64>> = values.iter().map(|(_, cell)| cell.parse().ok()).collect();
    let Some(integers) = integers else { return texts.is_empty().then_some(false) };
    let counts_from =
        |start: i64| integers.iter().zip(0..).all(|(n, i)| n.checked_sub(i) == Some(start));
    let is_series = integers.len() > 1 && counts_from(integers[0])
        || integers.iter().all(|year| (1900..2100).contains(year));
    // pandas numbers its columns from 0, and a wide table has years or periods beside a name.
    (if texts.is_empty() { counts_from(0) } else { is_series }).then_some(true)
}
