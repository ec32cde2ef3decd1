//! Small results of SQL queries, as rows of text.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;

/// One row of a query's result, with each value as text.
pub struct TextRow {
    schema: SchemaRef,
    cells: Vec<Option<String>>,
}

impl TextRow {
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells[self.schema.index_of(column).expect("the query selects it")].as_deref()
    }

    /// A column's value, which is empty for NULL.
    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// A column's value as a number, or `None` if it has no place on an axis.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.get(column)?.parse().ok().filter(|number: &f64| number.is_finite())
    }
}

pub async fn rows(context: &SessionContext, sql: &str) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    for batch in context.sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| {
                column.is_valid(row).then(|| array_value_to_string(column, row)).transpose()
            });
            rows.push(TextRow { schema: batch.schema(), cells: cells.collect::<Result<_, _>>()? });
        }
    }
    Ok(rows)
}

/// The rows that have each value of a column, in the order in which the values first appear.
pub fn groups<'a>(
    rows: impl IntoIterator<Item = &'a TextRow>,
    column: &str,
) -> Vec<(&'a str, Vec<&'a TextRow>)> {
    let mut groups: Vec<(&str, Vec<&TextRow>)> = Vec::new();
    for row in rows {
        let value = row.text(column);
        match groups.iter_mut().find(|(known, _)| *known == value) {
            Some((_, rows)) => rows.push(row),
            None => groups.push((value, vec![row])),
        }
    }
    groups
}

pub fn points(rows: &[&TextRow], x: &str, y: &str) -> Vec<(f64, f64)> {
    rows.iter().filter_map(|row| row.number(x).zip(row.number(y))).collect()
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
