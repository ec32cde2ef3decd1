//! One pass over a CSV file, which finds how to read it or says why it is not a table.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, Read};

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion_gbdt::arrow_gbdt::field_metadata::ROW_INDEX;

use super::Csv;
use super::head::Head;
use super::quoting::{QuoteCensus, Quoting, after_total};
use super::records::{Record, Records};
use super::rows::{ABOVE_THE_HEADER, Layout, Rows, pass};
use crate::text::bytes::{Text, not_utf8};
use crate::text::column::ColumnProfile;
use crate::text::form::Kind;
use crate::text::format::Profile;
use crate::text::missing::Missing;
use crate::text::typing::Typing;

/// How many bytes the delimiter and the header are chosen on.
const HEAD_BYTES: u64 = 1 << 20;

/// The name of a first column that has none, as pandas and R save their row index.
pub const INDEX_NAME: &str = "column_1";

#[derive(Clone, Default)]
pub struct CsvProfile {
    pub columns: Vec<ColumnProfile>,
    /// Each file's layout, by path. An empty file has none.
    pub layouts: HashMap<String, Layout>,
    /// Whether a file has more than rows of one width, under at most a header, as its own bytes.
    pub is_irregular: bool,
    /// Whether a file must be read from its start to its end.
    pub is_indivisible: bool,
    /// The delimiter of the first file.
    delimiter: u8,
    has_unnamed_index: bool,
}

impl CsvProfile {
    pub fn of(path: String, mut text: Text, csv: &Csv) -> Result<Self, String> {
        let mut start = Vec::new();
        text.reader
            .by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut start)
            .map_err(|why| why.to_string())?;
        let choose = if csv.has_given_delimiter { Head::new } else { Head::with_any_delimiter };
        let has_header = csv.options.has_header;
        let head =
            choose(&String::from_utf8_lossy(&start), csv.dialect(), has_header != Some(false));
        let has_header = has_header.map_or_else(|| head.has_header(), Ok)?;

        let mut records = Records::new(start.chain(text.reader), head.dialect);
        let first = pass(&mut records, head.titles + 1)?;
        if first.is_blank() {
            return Ok(Self { is_irregular: true, ..Self::default() });
        }
        if first.cells().any(|(cell, _)| cell.contains('\0')) {
            return Err(not_utf8(format_args!("line {}", first.line)));
        }
        if !has_header {
            records.put_back(first.clone());
        }
        let is_truncated = csv.options.truncated_rows == Some(true);
        let mut layout = Layout {
            dialect: head.dialect,
            quoting: Quoting::Verbatim,
            above: head.titles + usize::from(has_header),
            below: csv.text.skip_footer.unwrap_or(0),
            narrowest: if is_truncated { 0 } else { first.filled_len() },
            width: first.len(),
            first_row: first.describe(),
            positions: Vec::new(),
        };
        let is_framed = !text.is_raw || first.line > 1 || layout.below > 0;
        let mut profile = Self {
            columns: vec![ColumnProfile::default(); first.len()],
            is_irregular: is_framed,
            is_indivisible: is_framed
                || first.has_line_break()
                || head.dialect.terminator.is_some(),
            delimiter: head.dialect.delimiter,
            ..Self::default()
        };
        let header = Some(&first).filter(|_| has_header);
        layout.quoting = profile.read_rows(Rows::new(records, &layout), header, csv, &text.name)?;
        layout.positions = profile.name_columns(header)?;
        profile.is_irregular |= layout.positions.len() < layout.width;
        profile.layouts.insert(path, layout);
        Ok(profile)
    }

    /// Profiles the columns, and says what the file's quotes mean.
    fn read_rows(
        &mut self,
        mut rows: Rows<impl BufRead>,
        header: Option<&Record>,
        csv: &Csv,
        file: &str,
    ) -> Result<Quoting, String> {
        let (missing, width) = (Missing::new(csv.text.null_regex.as_deref())?, self.columns.len());
        let (dialect, mut census) = (rows.layout.dialect, QuoteCensus::default());
        let names = header.into_iter().flat_map(Record::cells);
        names
            .filter(|(name, _)| Kind::of_cell(name).is_none())
            .for_each(|name| census.add(name, &dialect));
        let mut has_quoted_text = vec![false; width];
        let (mut row, mut last) = (Record::default(), Record::default());
        let mut wanted = csv.options.schema_infer_max_rec.unwrap_or(usize::MAX);
        while wanted > 0 && rows.read(&mut row)? {
            self.is_irregular |= row.len() != width;
            self.is_indivisible |= row.has_line_break();
            let place = || format!("in '{file}', line {}", row.line);
            for (position, cell @ (text, is_quoted)) in row.cells().take(width).enumerate() {
                self.columns[position].add(text, &missing, place);
                has_quoted_text[position] |= is_quoted && !text.is_empty();
                census.add(cell, &dialect);
            }
            // A note under the table has one cell.
            if row.filled().nth(usize::from(width > 1)).is_some() {
                std::mem::swap(&mut row, &mut last);
            }
            wanted -= 1;
        }
        let is_numeric = |column: &ColumnProfile| {
            column.tally.resemblance().is_some_and(|(kind, _)| kind == Kind::Number)
        };
        let has_index = header.is_some_and(|header| header.trimmed(0).is_empty());
        let quoting = census.quoting(self.columns.iter().skip(has_index.into()).any(is_numeric));
        for (column, has_quoted_text) in self.columns.iter_mut().zip(has_quoted_text) {
            column.has_placeholders |=
                has_quoted_text && quoting != Quoting::Ignored && column.is_untidy;
        }
        self.is_irregular |= rows.has_blank_rows || quoting == Quoting::Verbatim || wanted == 0;
        if wanted > 0 && csv.text.skip_footer.is_none() {
            self.refuse_total(&last, quoting)?;
        }
        Ok(quoting)
    }

    fn refuse_total(&self, last: &Record, quoting: Quoting) -> Result<(), String> {
        let Some(label) = last.filled().next() else { return Ok(()) };
        let Some(rest) = after_total(last.trimmed(label)) else { return Ok(()) };
        // `Total sales` needs more to show for it than `Total`, since it could be a name.
        let is_total = !rest.contains(char::is_alphabetic)
            || self.columns.iter().any(ColumnProfile::ends_in_its_sum)
            || last.filled().count() < self.columns.iter().filter(|c| !c.is_empty()).count();
        if !is_total || quoting == Quoting::Verbatim && last.get(label).1 {
            return Ok(());
        }
        Err(format!(
            "{} looks like a total, not like data. Delete it, or use CREATE EXTERNAL TABLE with \
             OPTIONS ('format.skip_footer' '1') to leave it out, or '0' to keep it",
            last.describe()
        ))
    }

    /// Drops the columns that only a trailing delimiter makes. Gives the positions of the others.
    fn name_columns(&mut self, header: Option<&Record>) -> Result<Vec<usize>, String> {
        let (mut positions, mut taken) = (Vec::new(), HashSet::new());
        for (position, column) in self.columns.iter_mut().enumerate() {
            let number = position + 1;
            let refuse = |what: String, advice: &str| {
                let header = header.map(Record::describe).unwrap_or_default();
                Err(format!(
                    "{what} in the header, {header}. {ABOVE_THE_HEADER}; otherwise {advice}"
                ))
            };
            column.name = match header.map(|header| header.trimmed(position)) {
                None => format!("column_{number}"),
                Some("") if column.is_empty() => continue,
                Some("") if position == 0 => {
                    self.has_unnamed_index = true;
                    INDEX_NAME.into()
                }
                Some("") => {
                    return refuse(format!("column {number} has no name"), "name the column");
                }
                Some(name) => name.into(),
            };
            if !taken.insert(column.name.clone()) {
                return refuse(format!("two columns are named '{}'", column.name), "rename one");
            }
            positions.push(position);
        }
        self.columns.retain(|column| !column.name.is_empty());
        Ok(positions)
    }

    pub fn typing(&self) -> Typing {
        Typing::new(self.columns.iter(), self.delimiter)
    }
}

impl Profile for CsvProfile {
    fn merge(&mut self, other: &Self) -> Result<(), String> {
        if self.layouts.is_empty() {
            *self = Self { is_irregular: self.is_irregular || other.is_irregular, ..other.clone() };
            return Ok(());
        }
        if other.layouts.is_empty() {
            self.is_irregular = true;
            return Ok(());
        }
        let [ours, theirs] =
            [&*self, other].map(|profile| Vec::from_iter(profile.columns.iter().map(|c| &*c.name)));
        if ours != theirs {
            return Err(format!(
                "its columns are '{}', but those of the files before it are '{}'. Read them apart, \
                 and combine them with UNION ALL BY NAME",
                theirs.join(","),
                ours.join(",")
            ));
        }
        self.columns.iter_mut().zip(&other.columns).for_each(|(ours, theirs)| ours.merge(theirs));
        self.layouts.extend(other.layouts.clone());
        self.is_irregular |= other.is_irregular;
        self.is_indivisible |= other.is_indivisible;
        Ok(())
    }

    fn fields(&self) -> Vec<Field> {
        let typing = self.typing();
        let mut fields: Vec<_> = self.columns.iter().map(|column| typing.field(column)).collect();
        if self.has_unnamed_index && *fields[0].data_type() == DataType::Int64 {
            fields[0].metadata_mut().insert(ROW_INDEX.into(), "true".into());
        }
        fields
    }

    fn warnings(&self) -> HashMap<&str, String> {
        let typing = self.typing();
        self.columns.iter().filter_map(|c| Some((&*c.name, typing.problem(c)?.0))).collect()
    }
}
