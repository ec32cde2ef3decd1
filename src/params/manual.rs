//! A test that keeps the tables of docs/parameters.md equal to the declarations.
//!
//! In that page, a table follows a line such as `<!-- generated: Trees -->`, which names a
//! [`Section`](super::parameter::Section) or is `<!-- generated: Aliases -->`.

use std::{env, fs};

use super::parameter::Parameter;
use super::range::Range;
use super::value::ParamValue;

const PAGE: &str = "docs/parameters.md";

fn range_cell(range: Range) -> String {
    match range {
        Range::Any => String::new(),
        Range::Positive => "above 0".into(),
        Range::NotNegative => "0 or more".into(),
        Range::Share => "above 0, up to 1".into(),
        Range::Between(low, high) => format!("above {low}, below {high}"),
        Range::AtLeast(least) => format!("{least} or more"),
        Range::Within(least, most) => format!("{least} to {most}"),
    }
}

fn default_cell(parameter: &Parameter) -> String {
    match parameter.default_value() {
        Some(ParamValue::Text(choice)) => format!("`{choice}`"),
        None => String::new(),
        Some(value) => value.to_string(),
    }
}

/// A Markdown table, without the columns that are empty in every row.
fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    let used = Vec::from_iter((0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())));
    let line = |row: &[String; N]| {
        format!("| {} |\n", Vec::from_iter(used.iter().map(|&at| &row[at][..])).join(" | "))
    };
    let rule = format!("|{}\n", "---|".repeat(used.len()));
    line(&header.map(String::from)) + &rule + &String::from_iter(rows.iter().map(line))
}

fn generated(title: &str) -> String {
    let code = |name: &str| format!("`{name}`");
    if title == "Aliases" {
        let rows = Parameter::all()
            .filter(|it| !it.options.aliases.is_empty())
            .map(|it| [code(it.name()), Vec::from_iter(it.names().skip(1).map(code)).join(", ")]);
        return table(["parameter", "also"], rows.collect());
    }
    let rows =
        Parameter::all().filter(|it| format!("{:?}", it.options.section) == title).map(|it| {
            [code(it.name()), default_cell(it), range_cell(it.options.range), it.meaning().into()]
        });
    table(["parameter", "default", "range", "meaning"], rows.collect())
}

#[test]
fn the_manuals_tables_are_current() {
    let (stored, mut page) = (fs::read_to_string(PAGE).unwrap(), String::new());
    let mut lines = stored.lines().peekable();
    while let Some(line) = lines.next() {
        page += &format!("{line}\n");
        if let Some(title) = line.strip_prefix("<!-- generated: ") {
            while lines.next_if(|line| line.starts_with('|')).is_some() {}
            page += &generated(title.trim_end_matches(" -->"));
        }
    }
    for parameter in Parameter::all() {
        assert!(page.contains(parameter.meaning()), "{PAGE} has no table for {}", parameter.name());
    }
    if env::var_os("GBDT_BLESS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap().lines().eq(page.lines()),
        "{PAGE} is stale. Edit src/params/declarations.rs, and then run\n\
         GBDT_BLESS=1 cargo test -p arrow-gbdt --lib the_manuals_tables"
    );
}
