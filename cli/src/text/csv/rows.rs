//! The rows of data among a CSV file's records. The profile and the scan both read them so.

use std::collections::VecDeque;
use std::io::BufRead;

use serde::{Deserialize, Serialize};

use super::quoting::Quoting;
use super::records::{Dialect, Record, Records};

pub const ABOVE_THE_HEADER: &str = "If a title or notes stand above the column names, delete them";

/// Where the table is in one file, and how it is written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub dialect: Dialect,
    pub quoting: Quoting,
    /// How many records that are not blank come before the data: the titles and the header.
    pub above: usize,
    /// How many rows at the end are not data.
    pub below: usize,
    /// The fewest cells that a row may have.
    pub narrowest: usize,
    /// The count of cells in the table's first row.
    pub width: usize,
    /// The table's first row, for messages.
    pub first_row: String,
    /// Where each column of the table is in a row.
    pub positions: Vec<usize>,
}

pub struct Rows<'a, R> {
    records: Records<R>,
    pub layout: &'a Layout,
    /// The rows that were read, and may yet turn out to be the footer.
    ahead: VecDeque<Record>,
    /// Whether a record was passed over as blank.
    pub has_blank_rows: bool,
}

impl<'a, R: BufRead> Rows<'a, R> {
    /// `records` starts at the data.
    pub fn new(records: Records<R>, layout: &'a Layout) -> Self {
        Self { records, layout, ahead: VecDeque::new(), has_blank_rows: false }
    }

    /// Reads the next row into `row`, and says whether there was one.
    pub fn read(&mut self, row: &mut Record) -> Result<bool, String> {
        while self.records.read(row)? {
            let has_empty_text = || {
                self.layout.quoting == Quoting::Verbatim && row.cells().any(|(_, quoted)| quoted)
            };
            // In a table of one column, a blank cell is a NULL.
            if self.layout.width > 1 && row.is_blank() && !has_empty_text() {
                self.has_blank_rows = true;
                continue;
            }
            if self.layout.below > 0 {
                self.ahead.push_back(std::mem::take(row));
                if self.ahead.len() <= self.layout.below {
                    continue;
                }
                *row = self.ahead.pop_front().unwrap_or_default();
            }
            return self.check_width(row).map(|()| true);
        }
        Ok(false)
    }

    fn check_width(&self, row: &Record) -> Result<(), String> {
        let Layout { width, narrowest, first_row, .. } = self.layout;
        // Delimiters at the end of a line make no difference.
        let advice = if row.len() > *width && row.filled_len() > *width {
            "put quotes around each cell that holds the delimiter, with no space before them"
        } else if row.len() < *narrowest && !row.is_blank() {
            "delete or complete the line, or use CREATE EXTERNAL TABLE with OPTIONS \
             ('format.truncated_rows' 'true') to read absent cells as missing, or \
             ('format.skip_footer' '1') to leave out a last line"
        } else {
            return Ok(());
        };
        Err(format!(
            "{} has {} cells, but the header, {first_row}, has {width}. {ABOVE_THE_HEADER}; \
             otherwise {advice}",
            row.describe(),
            row.len(),
        ))
    }
}

/// Reads `count` records that are not blank. Gives the last of them.
pub fn pass(records: &mut Records<impl BufRead>, count: usize) -> Result<Record, String> {
    let (mut last, mut record, mut passed) = (Record::default(), Record::default(), 0);
    while passed < count && records.read(&mut record)? {
        if !record.is_blank() {
            std::mem::swap(&mut last, &mut record);
            passed += 1;
        }
    }
    Ok(last)
}
