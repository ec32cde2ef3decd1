//! The function reference, docs/functions.md, put together from the text beside each function.

use arrow_gbdt::Parameter;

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

/// The name of every function.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS
        .iter()
        .map(|it| it.name)
        .chain(scalar::ScalarKind::ALL.into_iter().map(|it| it.name()))
}

/// The arguments that the table function `name` takes by name, without their aliases.
pub fn argument_names(name: &str) -> Vec<&'static str> {
    let listed =
        FUNCTIONS.iter().filter(|it| it.name == name).flat_map(|it| it.named.split_whitespace());
    let expand = |name| match name {
        "..." => Parameter::all().map(Parameter::name).collect(),
        _ => vec![name],
    };
    let mut names = Vec::new();
    for name in listed.flat_map(expand) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

/// One function's part of the reference. That of a function which trains lists the parameters too.
pub fn reference_entry(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    if let Some(kind) = scalar::ScalarKind::ALL.into_iter().find(|kind| kind.name() == name) {
        return Some(format!("{name}(model, ...)\n\n{}\n{}", kind.summary(), scalar::DETAILS));
    }
    let function = FUNCTIONS.iter().find(|function| function.name == name)?;
    let mut entry = format!(
        "{name}({})\n\n{}\n{}",
        function.positional.join(", "),
        function.summary,
        function.details
    );
    if function.named.contains("...") {
        entry += "\nParameters:\n\n";
        entry.extend(Parameter::all().map(|it| format!("{}: {}\n", it.name(), it.meaning())));
    }
    Some(entry)
}
