//! The function reference, docs/functions.md, put together from the text beside each function.

use crate::functions::FUNCTIONS;
use crate::scalar;

const INTRODUCTION: &str = "\
<!-- Generated from sql/src. After a change there: GBDT_BLESS=1 cargo test the_reference_is_current -->

# Function reference

A table function stands in `FROM`, and gives rows. A scalar function stands in an expression, and gives a value for each row.
[sql.md](sql.md) says how arguments are written, and makes the tables that these examples use.
";

/// The Markdown of docs/functions.md. It is outside the compatibility promise.
pub fn reference() -> String {
    let mut page = format!("{INTRODUCTION}\n| table function | |\n|---|---|\n");
    for function in FUNCTIONS {
        let (name, arguments) = (function.name, function.positional.join(", "));
        page += &format!("| [`{name}({arguments})`](#{name}) | {} |\n", function.summary);
    }
    page += "\n| [scalar function](#scalar-functions) | |\n|---|---|\n";
    for kind in scalar::ScalarKind::ALL {
        page += &format!("| `{}(model, ...)` | {} |\n", kind.name(), kind.summary());
    }
    let sections = FUNCTIONS.iter().map(|it| (it.name, it.summary, it.details));
    for (title, summary, details) in
        sections.chain([("Scalar functions", scalar::SUMMARY, scalar::DETAILS)])
    {
        page += &format!("\n## {title}\n\n{summary}\n\n{}\n", details.trim());
    }
    page
}
