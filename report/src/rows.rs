//! Small tables, as rows of text.

use std::collections::HashMap;

use arrow_gbdt::Result;
use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::SchemaRef;
use arrow_gbdt::arrow::util::display::array_value_to_string;

pub struct TextRow {
    schema: SchemaRef,
    cells: Vec<Option<String>>,
}

impl TextRow {
    /// The last column of that name: the columns that a table is divided by come first.
    fn position(&self, column: &str) -> usize {
        self.schema.fields().iter().rposition(|it| it.name() == column).expect("the table has it")
    }

    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells[self.position(column)].as_deref()
    }

    /// A column's value, which is empty for NULL.
    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// A column's value as a number, or `None` if it has no place on an axis.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.get(column)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The values that come before `column`, which say whose the row is.
    pub fn before(&self, column: &str) -> Vec<&str> {
        self.cells[..self.position(column)]
            .iter()
            .map(|it| it.as_deref().unwrap_or("NULL"))
            .collect()
    }
}

pub fn rows(batch: &RecordBatch) -> Result<Vec<TextRow>> {
    let row = |row: usize| {
        let cells = batch.columns().iter().map(|column| {
            let is_valid = column.slice(row, 1).logical_null_count() == 0;
            is_valid.then(|| array_value_to_string(column, row)).transpose()
        });
        Ok(TextRow { schema: batch.schema(), cells: cells.collect::<Result<_, _>>()? })
    };
    (0..batch.num_rows()).map(row).collect()
}

/// The rows that have each value of a column, in the order in which the values first appear.
pub fn groups<'a>(
    rows: impl IntoIterator<Item = &'a TextRow>,
    column: &str,
) -> Vec<(&'a str, Vec<&'a TextRow>)> {
    groups_by(rows, |row| row.text(column))
}

pub fn groups_by<'a>(
    rows: impl IntoIterator<Item = &'a TextRow>,
    key: impl Fn(&'a TextRow) -> &'a str,
) -> Vec<(&'a str, Vec<&'a TextRow>)> {
    let (mut groups, mut places) = (Vec::<(_, Vec<_>)>::new(), HashMap::new());
    for row in rows {
        let place = *places.entry(key(row)).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (key(row), Vec::new())));
        groups[place].1.push(row);
    }
    groups
}

pub fn points(rows: &[&TextRow], x: &str, y: &str) -> Vec<(f64, f64)> {
    rows.iter().filter_map(|row| row.number(x).zip(row.number(y))).collect()
}

/// The points of the rows that have each value of the column `name`.
pub fn curves<'a>(
    rows: &'a [TextRow],
    name: &str,
    x: &str,
    y: &str,
) -> Vec<(&'a str, Vec<(f64, f64)>)> {
    groups(rows, name).into_iter().map(|(name, rows)| (name, points(&rows, x, y))).collect()
}

pub fn four_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e9 => format!("{value:.0$}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}
