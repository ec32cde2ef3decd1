//! The SQL of the README and of each page of the manual.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{gbdt_in, root};

const TUTORIAL: &str = "docs/tutorial.md";

fn folder_with_sample() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("examples")).unwrap();
    for sample in ["examples/flights.parquet", "examples/daily_flights.csv"] {
        fs::copy(root().join(sample), folder.path().join(sample)).unwrap();
    }
    folder
}

fn statements(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```sql").skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

#[test]
fn every_pages_sql_runs() {
    let (docs, mut blocks) = (root().join("docs"), 0);
    let tables = statements(&docs.join("sql.md")).remove(0);
    let pages = fs::read_dir(&docs).unwrap().map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    let pages = pages.filter(|page| !page.ends_with(TUTORIAL));
    for page in pages.chain([root().join("README.md")]) {
        let own = statements(&page);
        if own.is_empty() {
            continue;
        }
        let folder = folder_with_sample();
        let before = if own[0] == tables { "" } else { &tables };
        let run = gbdt_in(folder.path(), &format!("{before}{}", own.concat()), &[]);
        assert!(run.succeeded, "{}: {}", page.display(), run.stderr);
        blocks += own.len();
    }
    assert!(blocks > 30, "{blocks}");
}

/// A `text` block of the tutorial is what the `sql` block before it prints.
#[test]
fn the_tutorial_shows_its_output() {
    let (path, folder) = (root().join(TUTORIAL), folder_with_sample());
    let end_block = "SELECT 0 AS end_of_block;";
    let script = statements(&path).join(end_block);
    let run = gbdt_in(folder.path(), &script, &[]);
    assert!(run.succeeded && !run.stderr.contains("Warning"), "{}", run.stderr);
    let end_of_block = gbdt_in(folder.path(), end_block, &[]).stdout;
    let (mut outputs, mut output) = (run.stdout.split(&end_of_block), "");

    let shown = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let parts = shown.split("```").map(|part| {
        if part.starts_with("sql\n") {
            output = outputs.next().unwrap();
        }
        if part.starts_with("text\n") { format!("text\n{output}") } else { part.to_owned() }
    });
    let printed = parts.collect::<Vec<_>>().join("```");
    if std::env::var_os("GBDT_BLESS").is_some() {
        fs::write(&path, &printed).unwrap();
    } else {
        let advice = "GBDT_BLESS=1 cargo test the_tutorial_shows_its_output";
        assert!(shown == printed, "{TUTORIAL} is stale. Run {advice}, and reread its prose");
    }
}
