//! What a column's name says of whether it identifies rows.

use arrow::datatypes::Schema;

/// The names that tools and queries give to row numbers, in lower case and without separators: pandas'
/// `reset_index`, Polars' `with_row_index`, R's row names, SQL's `row_number()`.
const ROW_NUMBER_NAMES: &[&str] =
    &["index", "idx", "level0", "rn", "row", "rowindex", "rowidx", "rowname", "rownames"];

/// The names that readers give to a first column whose header is empty, as that of pandas' index and R's
/// row names is. Each comes with a name whose presence shows that the other columns are named so too,
/// and so that the first is ordinary data.
const FIRST_COLUMN_NAMES: &[(&str, &str)] = &[
    ("X", "Y"),
    ("X.1", "Y.1"),
    ("X.2", "Y.2"),
    ("X1", "X2"),
    ("V1", "V2"),
    ("_c0", "_c1"),
    ("C0", "C1"),
    ("column0", "column1"),
    ("column00", "column01"),
    ("column_1", "column_2"),
    ("Column1", "Column2"),
    ("field_1", "field_2"),
];

/// The words that name an identifier wherever they are in a name.
const ID_WORDS: &[&str] = &["id", "uid", "uuid", "guid", "pk"];

/// The endings that name an identifier only after one of [`RECORDS`]. `invoice_no` and `orderid` are
/// identifiers, and `week_no` and `paid` are not.
const ID_ENDINGS: &[&str] = &["id", "key", "no", "nr", "num", "number"];

/// Things of which a table has a row each.
#[rustfmt::skip]
const RECORDS: &[&str] = &[
    "account", "application", "booking", "case", "claim", "client", "contract", "cust", "customer",
    "employee", "event", "flight", "invoice", "item", "listing", "loan", "member", "order", "passenger",
    "patient", "payment", "person", "policy", "product", "record", "row", "sample", "serial", "session",
    "student", "subject", "ticket", "transaction", "trip", "user",
];

/// Whether only a tool would give `name`, and only to the index of a table.
pub(super) fn is_a_tools_name(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    level.is_some_and(|level| level.parse::<u32>().is_ok())
        || name.starts_with("row_number()")
        // Saving and reading a frame again gives `Unnamed: 0.1`, and R then reads `Unnamed..0`.
        || words(name).starts_with(&["unnamed".into(), "0".into()])
        || ["", "...1", "__null_dask_index__", "monotonically_increasing_id()"].contains(&name)
}

/// Whether `name`, of the column at `position`, is one that row numbers often have.
pub(super) fn is_named_like_row_numbers(name: &str, position: usize, schema: &Schema) -> bool {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let is_made_up = |name: &str| {
        // A table of just `X` and a label has no row numbers.
        let is_alone = |sibling| names().len() > 2 && names().all(|other| other != sibling);
        is_a_tools_name(name)
            || name.strip_prefix("...").is_some_and(|number| number.parse::<u32>().is_ok())
            || FIRST_COLUMN_NAMES.iter().any(|&(first, sibling)| name == first && is_alone(sibling))
    };
    is_a_tools_name(name)
        || ROW_NUMBER_NAMES.contains(&words(name).concat().as_str())
        || is_made_up(name) && names().take(position).all(is_made_up)
}

/// Whether `name` is like `id`, `order_id`, `PassengerId`, `orderid` or `invoice_no`.
pub(in crate::data) fn is_named_like_an_id(name: &str) -> bool {
    let words = words(name);
    let joined = words.concat();
    let mut stems = ID_ENDINGS.iter().filter_map(|ending| joined.strip_suffix(ending));
    words.iter().any(|word| ID_WORDS.contains(&word.as_str()))
        || stems.any(|stem| RECORDS.iter().any(|record| stem.ends_with(record)))
}

/// The words of `name`, in lower case. Punctuation ends a word, and so does a capital after a small letter.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
