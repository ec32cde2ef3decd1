//! Which files a path means, and files that other libraries wrote, from cli/tests/files.

use std::fs;

use tempfile::TempDir;

use crate::{gbdt_in, root};

/// A temporary folder in which the shell runs.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Has a file for each name, in the format of its ending, whose one row has its place as `x`.
    fn with_tables(names: &[&str]) -> Self {
        let folder = Self::new();
        let copy = |(x, name)| format!("COPY (SELECT {x} AS x, 'a' AS s) TO '{name}';");
        folder.rows(&names.iter().enumerate().map(copy).collect::<String>());
        folder
    }

    fn with_fixture(name: &str) -> Self {
        let folder = Self::new();
        folder.write(name, fs::read(root().join("cli/tests/files").join(name)).unwrap());
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The lines that `script` prints as CSV, after the first.
    #[track_caller]
    pub fn rows(&self, script: &str) -> Vec<String> {
        let run = gbdt_in(self.0.path(), script, &["--format", "csv"]);
        assert!(run.succeeded, "{script}: {}", run.stderr);
        run.stdout.lines().skip(1).map(String::from).collect()
    }

    #[track_caller]
    fn xs(&self, path: &str) -> String {
        self.rows(&format!("SELECT x FROM '{path}' ORDER BY x")).join(" ")
    }

    #[track_caller]
    pub fn assert_refuses(&self, script: &str, words: &[&str]) {
        let run = gbdt_in(self.0.path(), script, &[]);
        assert!(!run.succeeded && !run.stderr.contains("panic"), "{script}: {}", run.stderr);
        assert!(words.iter().all(|word| run.stderr.contains(word)), "{script}: {}", run.stderr);
    }
}

#[test]
fn a_folder_is_all_the_files_below_it() {
    let folder = Folder::with_tables(&[
        "d/a.parquet",
        "d/2023/b.parquet",
        "d/2024/q1/c.PARQUET",
        "d/_e.pq",
        "d/_temporary/0/a.parquet",
        "d/.ipynb_checkpoints/a.parquet",
    ]);
    for name in ["d/README.md", "d/_SUCCESS", "d/.a.parquet.crc", "d/2023/._b.parquet"] {
        folder.write(name, "no rows");
    }
    for path in ["d", "d/", "./d/../d", "d/**/*"] {
        assert_eq!(folder.xs(path), "0 1 2 3", "{path}");
    }
    assert_eq!(folder.rows("SELECT count(*), max(x) FROM 'd'"), ["4,3"]);
    for columns in ["", "(x BIGINT)"] {
        let create = format!("CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET LOCATION 'd'");
        assert_eq!(folder.rows(&format!("{create}; SELECT count(*), sum(x) FROM t")), ["4,6"]);
    }
}

#[test]
fn a_star_stays_within_a_folder_and_two_cross_folders() {
    let folder = Folder::with_tables(&["d/a.csv", "d/old/b.csv", "d/old/older/c.csv", "d/e.json"]);
    assert_eq!(folder.xs("d/*.csv"), "0");
    assert_eq!(folder.xs("d/*/*.csv"), "1");
    assert_eq!(folder.xs("d/**/*.csv"), "0 1 2");
    assert_eq!(folder.xs("d/o*"), "1 2");
}

#[test]
fn endings_of_one_format_are_read_together() {
    let folder = Folder::with_tables(&["d/a.csv", "d/b.CSV", "j/a.json", "j/b.jsonl"]);
    assert_eq!(folder.xs("d"), "0 1");
    assert_eq!(folder.xs("j"), "2 3");
    folder.rows(
        "COPY (SELECT 2.5 AS x, 'a' AS s) TO 'd/c.csv.gz' STORED AS CSV
         OPTIONS ('format.compression' 'gzip')",
    );
    assert_eq!(folder.xs("d/c.csv.gz"), "2.5");
    assert_eq!(folder.xs("d"), "0.0 1.0 2.5");
}

#[test]
fn files_that_cannot_be_read_with_the_rest_are_named() {
    let folder = Folder::with_tables(&["d/a.csv", "d/b.csv", "d/c.parquet"]);
    folder.write("d/more/e.csv.zip", "PK");
    folder.assert_refuses("SELECT * FROM 'd'", &["'c.parquet', 'e.csv.zip'", "**/*.csv"]);
    folder.assert_refuses("SELECT * FROM 'd/more/e.csv.zip'", &["'e.csv.zip'", "STORED AS"]);
    let stated = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'd'; SELECT count(*) FROM t";
    assert_eq!(folder.rows(stated), ["2"]);
}

#[test]
fn folders_named_by_a_key_are_a_column() {
    let folder = Folder::with_tables(&["d/year=2023/a.parquet", "d/year=2024/q1/b.parquet"]);
    assert_eq!(folder.rows("SELECT x, year FROM 'd' ORDER BY x"), ["0,2023", "1,2024"]);
    assert_eq!(folder.rows("SELECT x FROM 'd' WHERE year = '2024'"), ["1"]);
    assert_eq!(folder.xs("d/*.parquet"), "0");
    folder.rows("COPY (SELECT 2 AS x, 'a' AS s) TO 'd/late.parquet'");
    folder.assert_refuses("SELECT * FROM 'd'", &["'late.parquet'", "year="]);

    // Polars writes the key into the files as well.
    assert_eq!(Folder::with_tables(&["d/x=0/a.parquet", "d/x=1/a.parquet"]).xs("d"), "0 1");
}

#[test]
fn a_folder_whose_log_says_which_files_count_is_refused() {
    for (format, log, part, pattern) in [
        ("Delta Lake", "_delta_log/00000000000000000001.json", "year=2024", "sales/**/*.parquet"),
        ("Iceberg", "metadata/snap-1-0-a.avro", "data/year=2024", "sales/data/**/*.parquet"),
        ("Hudi", ".hoodie/hoodie.properties", "year=2024/month=1", "sales/**/*.parquet"),
    ] {
        let [replaced, current] = ["a", "b"].map(|name| format!("d/sales/{part}/{name}.parquet"));
        let folder = Folder::with_tables(&[&replaced, &current, "d/data/c.parquet"]);
        folder.write(&format!("d/sales/{log}"), "{}");
        let words = [&format!("{format} table 'sales'"), pattern];
        for path in ["d", "d/sales", "d/sales/", &format!("d/sales/{part}")] {
            folder.assert_refuses(&format!("SELECT * FROM '{path}'"), &words);
            let create = format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'");
            folder.assert_refuses(&create, &words);
        }
        assert_eq!(folder.xs(&format!("d/{pattern}")), "0 1");
        assert_eq!(folder.xs(&current), "1");
        assert_eq!(folder.xs("d/data"), "2");
    }
}

#[test]
fn a_log_of_no_file_that_is_read_does_not_matter() {
    let folder = Folder::with_tables(&["d/a.parquet", "d/_old/b.parquet", "d/metadata/c.parquet"]);
    folder.write("d/_old/_delta_log/00000000000000000000.json", r#"{"x": 3}"#);
    assert_eq!(folder.xs("d"), "0 2");
    assert_eq!(folder.xs("d/_old/_delta_log"), "3");
}

#[test]
fn a_file_that_is_added_to_a_folder_is_seen_by_the_next_query() {
    let rows = Folder::with_tables(&["d/a.csv"]).rows(
        "CREATE VIEW v AS SELECT * FROM 'd'; SELECT count(*) AS n FROM v;
         COPY (SELECT 1 AS x, 'a' AS s) TO 'd/b.csv'; SELECT count(*) AS n FROM v",
    );
    assert_eq!(rows, ["1", "count", "1", "n", "2"]);
}

#[test]
fn an_external_table_takes_rows_into_its_folder() {
    let rows = Folder::new().rows(
        "CREATE EXTERNAL TABLE t (x INT, k VARCHAR) STORED AS PARQUET PARTITIONED BY (k) LOCATION 'd/';
         INSERT INTO t VALUES (1, 'a'), (2, 'b'); SELECT * FROM t WHERE k = 'b'",
    );
    assert_eq!(rows, ["2", "x,k", "2,b"]);
}

#[test]
fn every_usual_name_opens() {
    let names = ["a.jsonl", "a.ndjson", "a.feather", "a.pq", "data [1].csv", "[x]/what?.tsv"];
    let folder = Folder::with_tables(&names);
    for (x, name) in names.iter().enumerate() {
        assert_eq!(folder.xs(name), x.to_string());
    }
    let training = "SELECT rows FROM gbdt_train('m', 'data [1].csv', label => x)";
    assert_eq!(folder.rows(training), ["1"]);
    let create = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'data [1].csv'; SELECT x FROM t";
    assert_eq!(folder.rows(create), ["4"]);
    // pandas' manual names its Parquet files so.
    folder.write("b.parquet.gzip", fs::read(folder.0.path().join("a.pq")).unwrap());
    assert_eq!(folder.xs("b.parquet.gzip"), "3");
}

#[test]
fn a_file_that_does_not_exist_is_no_such_file() {
    let folder = Folder::new();
    for path in ["absent.csv", "d/absent", "d/", "*.parquet", "data [1].csv"] {
        for script in [
            format!("SELECT * FROM '{path}'"),
            format!("SELECT * FROM gbdt_train('m', '{path}', label => y)"),
            format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{path}'"),
        ] {
            folder.assert_refuses(&script, &["no such file", path]);
        }
    }
    folder.assert_refuses("SELECT * FROM absent", &["absent' not found"]);
}

#[test]
fn a_file_that_is_damaged_or_empty_is_named() {
    for (sound, damaged) in [("d/a.parquet", "b.parquet"), ("d/a.arrow", "b.feather")] {
        let folder = Folder::with_tables(&[sound]);
        folder.write(&format!("d/{damaged}"), "not a table at all");
        folder.assert_refuses("SELECT * FROM 'd/'", &[&format!("cannot read '{damaged}' as")]);
    }
    let folder = Folder::new();
    folder.write("t.csv", "");
    folder.assert_refuses("SELECT x FROM 't.csv'", &["'t.csv' is empty"]);
    assert_eq!(folder.rows("SELECT count(*) FROM 't.csv'"), ["0"]);
}

#[test]
fn a_table_can_have_the_name_of_a_folder() {
    let folder = Folder::with_tables(&["sales/a.csv", "sales/b.parquet"]);
    let script = "CREATE TABLE sales AS SELECT x FROM 'sales/b.parquet'; SELECT * FROM sales";
    assert_eq!(folder.rows(script), ["1"]);
}

#[test]
fn int96_timestamps_keep_their_years() {
    let folder = Folder::with_fixture("int96.parquet");
    let times = ["9999-12-31T00:00:00", "0001-01-01T00:00:00", "2024-02-29T01:02:03.456789"];
    assert_eq!(folder.rows("SELECT * FROM 'int96.parquet'"), times);
    assert_eq!(folder.rows("SELECT * FROM 'int96.parquet' WHERE until > '2025-01-01'"), times[..1]);
}

#[test]
fn pandas_categories_of_any_type_are_read() {
    let folder = Folder::with_fixture("categories.parquet");
    let rows = ["true,1.50,3,red", "false,2.25,4,blue", ",,,"];
    assert_eq!(folder.rows("SELECT * FROM 'categories.parquet'"), rows);
    assert_eq!(folder.rows("SELECT * FROM 'categories.parquet' WHERE NOT flag"), rows[1..2]);
    let feather = Folder::with_fixture("categories.feather");
    assert_eq!(feather.rows("SELECT * FROM 'categories.feather'"), ["true,red", "false,blue", ","]);
}

#[test]
fn categories_with_narrow_codes_are_sorted_across_row_groups() {
    let folder = Folder::new();
    folder.rows(
        "COPY (SELECT value * 7919 % 20000 AS n, code, {code: code} AS nested
               FROM (SELECT value, arrow_cast(concat('v', value * 7919 % 100), 'Dictionary(Int8, Utf8)') AS code
                     FROM range(20000)))
         TO 'a.parquet' OPTIONS ('format.max_row_group_size' 1000)",
    );
    let expected = Vec::from_iter((0..20_000).map(|n| format!("{n},v{0},v{0}", n % 100)));
    assert!(folder.rows("SELECT * FROM 'a.parquet' ORDER BY n") == expected);
}

#[test]
fn files_whose_category_codes_differ_in_width_are_one_table() {
    let folder = Folder::new();
    for (x, keys) in ["Int8", "Int16"].iter().enumerate() {
        let code = format!("arrow_cast('v{x}', 'Dictionary({keys}, Utf8)')");
        folder.rows(&format!("COPY (SELECT {code} AS x) TO 'd/{x}.parquet'"));
    }
    assert_eq!(folder.xs("d"), "v0 v1");
    folder.rows(
        "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'd/'; INSERT INTO t VALUES ('v2')",
    );
    assert_eq!(folder.xs("d"), "v0 v1 v2");
}

#[test]
fn a_column_of_128_bit_integers_is_named() {
    for name in ["int128.parquet", "int128.arrow", "int128_stream.arrow"] {
        let script = format!("SELECT * FROM '{name}'");
        Folder::with_fixture(name).assert_refuses(&script, &[name, "'digest'", "Int64"]);
    }
}

#[test]
fn our_notes_on_a_column_survive_parquet() {
    let rows = Folder::new().rows(
        "COPY (SELECT with_metadata(value, 'gbdt.note', 'kept') AS x FROM range(1)) TO 'a.parquet';
         CREATE TABLE t AS SELECT * FROM 'a.parquet';
         SELECT arrow_metadata(x, 'gbdt.note') AS note FROM t",
    );
    assert_eq!(rows, ["1", "note", "kept"]);
}
