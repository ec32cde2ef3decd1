//! Delta Lake, Iceberg and Hudi tables, whose folders are not the rows of the table.
//!
//! Such a folder keeps the files of rows that were replaced or deleted. Only its log says which
//! files count, and the shell does not read logs.

use datafusion::common::{Result, plan_err};
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectMeta, ObjectStore};

use super::location::Location;

#[derive(PartialEq)]
struct TableFormat {
    name: &'static str,
    /// The log's folder, within the table's.
    log: &'static str,
    /// How the name of a file that every such log has starts and ends.
    entry: (&'static str, &'static str),
    /// A pattern for the data files, within the table's folder.
    data: &'static str,
}

static FORMATS: [TableFormat; 3] = [
    TableFormat {
        name: "Delta Lake",
        log: "_delta_log",
        entry: ("", ".json"),
        data: "**/*.parquet",
    },
    TableFormat {
        name: "Iceberg",
        log: "metadata",
        entry: ("snap-", ".avro"),
        data: "data/**/*.parquet",
    },
    TableFormat {
        name: "Hudi",
        log: ".hoodie",
        entry: ("hoodie", ".properties"),
        data: "**/*.parquet",
    },
];

/// Refuses a folder if any of its `files` is in such a table. `others` are those that it passes over.
pub async fn check(
    location: &Location,
    store: &dyn ObjectStore,
    files: &[ObjectMeta],
    others: &[ObjectMeta],
) -> Result<()> {
    let root = location.root.prefix();
    if location.is_pattern() || files.iter().all(|file| file.location == *root) {
        return Ok(());
    }
    let above = logs_above(root, store).await;
    let logs = files.iter().chain(others).chain(&above).filter_map(|it| log_of(&it.location));
    // A log itself may be read, as the files that it is.
    let mut logs: Vec<_> = logs.filter(|(log, _)| log != root).collect();
    logs.dedup();
    for (log, TableFormat { name, data, .. }) in logs {
        let table = log.parent().unwrap_or_default();
        if files.iter().any(|file| file.location.prefix_matches(&table)) {
            let (text, table) = (&location.text, table.filename().unwrap_or_default());
            return plan_err!(
                "'{text}' has files of the {name} table '{table}'. They may hold rows that were \
                 replaced or deleted, and gbdt does not read the log that says which. Save the \
                 table as Parquet with a tool that does. If rows were only ever added, choose the \
                 files with a pattern, such as '{table}/{data}'"
            );
        }
    }
    Ok(())
}

/// The folder and format of the log that has the file at `path`.
fn log_of(path: &Path) -> Option<(Path, &'static TableFormat)> {
    let (name, log) = (path.filename()?, path.parent()?);
    let format =
        FORMATS.iter().find(|TableFormat { log: folder, entry: (start, end), .. }| {
            log.filename() == Some(folder) && name.starts_with(start) && name.ends_with(end)
        })?;
    Some((log, format))
}

/// What may be logs beside `folder`, if it is named like a part of a table: `year=2024`, or `data`.
async fn logs_above(folder: &Path, store: &dyn ObjectStore) -> Vec<ObjectMeta> {
    let (mut folder, mut logs) = (folder.clone(), Vec::new());
    while folder.filename().is_some_and(|name| name.contains('=') || name == "data") {
        folder = folder.parent().unwrap_or_default();
        for format in &FORMATS {
            // The user may have no right to list anything but the folder that they named.
            let listing = store.list_with_delimiter(Some(&folder.clone().join(format.log))).await;
            logs.extend(listing.into_iter().flat_map(|listing| listing.objects));
        }
    }
    logs
}
