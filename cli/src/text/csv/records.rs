//! Splitting CSV text into records. Unlike Arrow's reader, this tells which cells were quoted.

use std::io::BufRead;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};
use serde::{Deserialize, Serialize};

use crate::text::bytes::not_utf8;
use crate::text::missing::trim;

/// The characters that have a meaning in a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: u8,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// What ends a line: by default, any of LF, CRLF and CR.
    pub terminator: Option<u8>,
}

impl Dialect {
    /// Whether a cell with this text cannot do without quotes.
    pub fn needs_quotes(&self, cell: &str) -> bool {
        cell.bytes().any(|byte| [self.delimiter, self.quote, b'\n', b'\r'].contains(&byte))
    }

    fn ends_line(&self, byte: u8) -> bool {
        self.terminator.map_or(byte == b'\n' || byte == b'\r', |terminator| byte == terminator)
    }
}

#[derive(Clone, Default)]
pub struct Record {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The cells, with a space after each.
    text: String,
    /// Where each cell is in `text`, and whether it was quoted.
    cells: Vec<(Range<usize>, bool)>,
}

impl Record {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// A cell's text, and whether it was quoted. Past the record's end, it is empty.
    pub fn get(&self, position: usize) -> (&str, bool) {
        self.cells
            .get(position)
            .map_or(("", false), |(at, quoted)| (&self.text[at.clone()], *quoted))
    }

    pub fn trimmed(&self, position: usize) -> &str {
        trim(self.get(position).0)
    }

    pub fn cells(&self) -> impl Iterator<Item = (&str, bool)> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The positions of the cells that are not blank.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.len()).filter(|&position| !self.trimmed(position).is_empty())
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }

    /// The count of its cells, without the blank ones at its end.
    pub fn filled_len(&self) -> usize {
        self.filled().next_back().map_or(0, |last| last + 1)
    }

    pub fn has_line_break(&self) -> bool {
        self.text.contains('\n')
    }

    /// The record's place and how it starts, for a message.
    pub fn describe(&self) -> String {
        let cells = self.cells().map(|(cell, _)| cell).collect::<Vec<_>>().join(" | ");
        let start: String = cells.trim_end_matches([' ', '|']).chars().take(40).collect();
        format!("line {} ('{}')", self.line, start.escape_debug())
    }
}

/// What follows a cell.
#[derive(PartialEq)]
enum Next {
    Cell,
    Line,
    End,
}

pub struct Records<R> {
    text: R,
    dialect: Dialect,
    parser: csv_core::Reader,
    line: u64,
    /// The last byte that was taken from `text`.
    last: u8,
    /// Where the parser leaves the cells of a record.
    output: Vec<u8>,
    /// A record to give again before any other.
    returned: Option<Record>,
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quote(dialect.quote)
            .escape(dialect.escape)
            .terminator(dialect.terminator.map_or(Terminator::CRLF, Terminator::Any))
            .build();
        Self { text, dialect, parser, line: 1, last: 0, output: vec![0; 1024], returned: None }
    }

    pub fn put_back(&mut self, record: Record) {
        self.returned = Some(record);
    }

    /// Reads the next record into `record`, and says whether there was one.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, String> {
        if let Some(returned) = self.returned.take() {
            *record = returned;
            return Ok(true);
        }
        if !self.skip_to_record()? {
            return Ok(false);
        }
        record.line = self.line;
        record.cells.clear();
        let (mut end, mut has_quotes) = (0, false);
        loop {
            let (start, is_quoted) = (end, self.peek()? == Some(self.dialect.quote));
            let next = self.read_cell(&mut end)?;
            if is_quoted && next == Next::End && self.last != self.dialect.quote {
                return Err(format!("a quote on line {} is never closed", record.line));
            }
            record.cells.push((start..end, is_quoted));
            has_quotes |= is_quoted;
            self.output[end] = b' ';
            end += 1;
            if next != Next::Cell {
                break;
            }
        }
        // Writers quote a lone NULL, so that its line is not empty.
        if end == 1 {
            record.cells[0].1 = false;
        }
        let text = str::from_utf8(&self.output[..end])
            .map_err(|_| not_utf8(format_args!("line {}", record.line)))?;
        self.line += 1 + if has_quotes { text.matches('\n').count() as u64 } else { 0 };
        text.clone_into(&mut record.text);
        Ok(true)
    }

    /// Appends a cell to the output at `end`, leaving room for one more byte.
    fn read_cell(&mut self, end: &mut usize) -> Result<Next, String> {
        loop {
            if *end + 2 > self.output.len() {
                self.output.resize(2 * self.output.len(), 0);
            }
            let input = self.text.fill_buf().map_err(|why| why.to_string())?;
            let room = *end..self.output.len() - 1;
            let (result, read, written) = self.parser.read_field(input, &mut self.output[room]);
            let is_over = input.is_empty();
            self.last = input[..read].last().copied().unwrap_or(self.last);
            self.text.consume(read);
            *end += written;
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end: false } => return Ok(Next::Cell),
                _ => return Ok(if is_over { Next::End } else { Next::Line }),
            }
        }
    }

    fn peek(&mut self) -> Result<Option<u8>, String> {
        Ok(self.text.fill_buf().map_err(|why| why.to_string())?.first().copied())
    }

    /// Passes empty lines and comments, and says whether anything follows them.
    fn skip_to_record(&mut self) -> Result<bool, String> {
        let mut is_comment = false;
        while let Some(byte) = self.peek()? {
            let ends_line = self.dialect.ends_line(byte);
            is_comment = !ends_line && (is_comment || Some(byte) == self.dialect.comment);
            if !ends_line && !is_comment {
                return Ok(true);
            }
            self.line += u64::from(ends_line && (self.last, byte) != (b'\r', b'\n'));
            self.last = byte;
            self.text.consume(1);
        }
        Ok(false)
    }
}
