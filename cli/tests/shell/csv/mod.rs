//! CSV and JSON files as people save them.

mod as_trained;
mod cells;
mod json;
mod layout;
mod writing;

use std::fmt::Write;
use std::fs;

use crate::{Outcome, gbdt_in};

const CLEAN: &str = "day,city,price,count,sold
2024-01-15,Zürich,1234.5,3,true
2024-02-01,,,,false
2024-03-01,New York,7.25,5000,true
";

/// Runs `script` beside these files.
fn run(files: &[(&str, impl AsRef<[u8]>)], script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    gbdt_in(folder.path(), script, &["--format", "csv"])
}

/// The result of a script on `t.csv`, which must give no warning.
#[track_caller]
fn quietly(file: &str, script: &str) -> String {
    let outcome = run(&[("t.csv", file)], script);
    assert_eq!(outcome.stderr, "", "{file}");
    outcome.stdout
}

/// The error of a script on `t.csv`.
#[track_caller]
fn refusal(file: impl AsRef<[u8]>, script: &str) -> String {
    let outcome = run(&[("t.csv", file)], script);
    assert!(!outcome.succeeded, "{script}: {}", outcome.stdout);
    outcome.stderr
}

/// The result of `query` on each file, for which `{}` stands. One process runs them all.
#[track_caller]
fn each(ending: &str, files: &[impl AsRef<[u8]>], query: &str) -> Vec<String> {
    let names: Vec<_> = (0..files.len()).map(|i| format!("{i}.{ending}")).collect();
    let query = |name: &String| query.replace("{}", &format!("'{name}'")) + "; SELECT 1 AS \"=\";";
    let script: String = names.iter().map(query).collect();
    let outcome = run(&Vec::from_iter(names.iter().map(String::as_str).zip(files)), &script);
    assert!(outcome.succeeded, "{}", outcome.stderr);
    outcome.stdout.split_terminator("=\n1\n").map(String::from).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

const ALL: &str = "SELECT * FROM 't.csv'";

fn external(options: &str) -> String {
    let options = if options.is_empty() { String::new() } else { format!("OPTIONS ({options})") };
    format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' {options};")
}

#[test]
fn each_way_of_saving_gives_the_same_table_and_model() {
    let semicolons = CLEAN.replace(',', ";");
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    let files = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.lines().map(quoted).collect(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234", "1.234"),
        semicolons.replace('.', ",").replace("1234", "1\u{a0}234"),
        semicolons,
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace(",,,,", ",NA,NA,NA,"),
        CLEAN.replace(",,,,", ",NULL,null,\\N,"),
        CLEAN.replace(",,,,", ",#N/A,?,None,"),
        CLEAN.replace(',', " , "),
        CLEAN.replace("true\n", "TRUE\n\n   \n,,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("e\n", "e,\n"),
        CLEAN
            .replace("2024-01-15", "15/01/2024")
            .replace("2024-02-01", "1/2/2024")
            .replace("2024-03-01", "01/03/2024"),
        CLEAN
            .replace("2024-01-15", "1/15/2024")
            .replace("2024-02-01", "2/1/2024")
            .replace("2024-03-01", "3/1/2024"),
    ];
    let files: Vec<_> = files.iter().zip(0..).map(|(text, i)| (format!("{i}.csv"), text)).collect();
    let (mut script, mut expected) = (String::new(), String::new());
    for (i, (name, _)) in files.iter().enumerate() {
        write!(
            script,
            "SELECT * FROM '{name}';
             CREATE EXTERNAL TABLE t{i} STORED AS CSV LOCATION '{name}'; SELECT * FROM t{i};
             SELECT features FROM gbdt_train('m{i}', '{name}', label => sold, rounds => 2, min_child_weight => 0);"
        )
        .unwrap();
        write!(expected, "{CLEAN}{CLEAN}features\n4\n").unwrap();
    }
    script += "SELECT count(DISTINCT checksum) AS models FROM gbdt_models();
               SELECT type FROM gbdt_features('m0')";
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text)).collect();
    let outcome = run(&files, &script);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.stdout, expected + "models\n1\ntype\nDate32\nUtf8\nFloat64\nInt64\n");
}

#[test]
fn what_happens_far_down_counts() {
    let file = format!("a,b,c,d\n{}1.5,7,NA,x\n", "1,,2,3\n".repeat(20_000));
    let query = "SELECT sum(a) a, sum(b) b, sum(c) c, max(d) d FROM 't.csv'";
    let outcome = run(&[("t.csv", file)], query);
    assert_eq!(outcome.stdout, "a,b,c,d\n20001.5,7,40000,x\n");
    assert!(outcome.stderr.contains("column 'd' is read as text"), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("line 20002 has 'x'"), "{}", outcome.stderr);
}

#[test]
fn a_file_is_split_among_threads_only_between_rows() {
    let split = "SET datafusion.optimizer.repartition_file_min_size = 1;
                 SET datafusion.execution.target_partitions = 7;";
    for row in ["1; x\n", "1;\"x\n5;x\n5;x\"\n"] {
        let file = format!("a;b\n{}", row.repeat(100));
        assert_eq!(quietly(&file, &format!("{split} SELECT sum(a) a FROM 't.csv'")), "a\n100\n");
    }
}

#[test]
fn what_is_no_table_is_refused_with_the_cause() {
    let cases: [(Vec<u8>, &str); 10] = [
        (b"a,,c\nx,1,y\nz,2,w\n".into(), "column 2 has no name in the header, line 1"),
        (b"a\nSmith, J\nDoe, J\n".into(), "line 1 ('a'), has 1. If a title"),
        (b"a,b\r\n1,x\r\n2,y\r\n3\r\n4,z\r\n".into(), "line 4 ('3') has 1 cells"),
        (b"a,b\r1,x\r\r3\r4,z\r".into(), "line 4 ('3') has 1 cells"),
        (b"a,b\n1,x\n2,Z\xfcrich\n".into(), "line 3 is not UTF-8 text. Save the file as UTF-8"),
        (utf16(CLEAN, u16::to_le_bytes)[2..].into(), "'format.encoding'"),
        (b"a,b\n1,x\n2,Paris, FR\n".into(), "put quotes around each cell"),
        (b"a,b,c\n1,x,2\n3,y\n4,z,5\n".into(), "line 3 ('3 | y') has 2 cells"),
        (b"a,b\n1,\"x\n2,y\n3,z\n".into(), "a quote on line 2 is never closed"),
        (b"a,b,a \n1,2,3\n".into(), "two columns are named 'a'"),
    ];
    for (file, cause) in cases {
        for script in [&external(""), "SELECT * FROM gbdt_train('m', 't.csv', label => a)"] {
            let outcome = run(&[("t.csv", &file)], script);
            assert!(!outcome.succeeded && outcome.stderr.contains(cause), "{}", outcome.stderr);
        }
    }
}

#[test]
fn numbers_and_dates_that_stay_text_get_one_warning() {
    for (cells, cause) in [
        ("1\n2\nabout 3", "line 4 has 'about 3'. If it holds quantities"),
        ("kg\n1.5\n2.5", "line 2 has 'kg'. If it holds quantities"),
        ("$1\n€2", "line 3 has '€2'. If it holds quantities"),
        ("5 kg\n6 kg", "line 2 has '5 kg'. If it holds quantities"),
        ("10001\n02134", "line 3 has '02134'. If it holds quantities"),
        ("01/31/24\n31/01/24", "line 3 has '31/01/24'. If it holds dates"),
    ] {
        let outcome =
            run(&[("t.csv", format!("a\n{cells}\n"))], &"SELECT * FROM 't.csv';".repeat(2));
        assert_eq!(outcome.stdout, format!("a\n{cells}\n").repeat(2));
        assert_eq!(outcome.stderr.matches(cause).count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn both_readings_that_a_warning_offers_work() {
    for (file, values) in [
        ("a;b\n01/02/2024;x\n", "2024-02-01,2024-01-02"),
        ("a;b\n1,234;x\n", "1234.0,1.234"),
        ("a;b\n12.500;x\n", "12.5,12500.0"),
        ("a;b\n(1,234 €);x\n", "-1234.0,-1.234"),
        ("a;b\n21-02-03;x\n", "2003-02-21,2021-02-03"),
        ("a;b\n1/2/24 2:05 PM;x\n", "2024-02-01T14:05:00,2024-01-02T14:05:00"),
    ] {
        let warning = run(&[("t.csv", file)], "SELECT * FROM 't.csv'").stderr;
        let (one, other) = warning.split_once("Use ").unwrap().1.split_once(" or ").unwrap();
        let outcome = run(&[("t.csv", file)], &format!("SELECT {one} p, {other} q FROM 't.csv'"));
        assert_eq!(outcome.stdout, format!("p,q\n{values}\n"));
    }
}

#[test]
fn other_columns_settle_what_a_separator_means() {
    assert_eq!(quietly("a;b;c\n1,234;1.234;0,5\n", ALL), "a,b,c\n1.234,1234.0,0.5\n");
    assert_eq!(quietly("a;b;c\n1,234;1.234;0.5\n", ALL), "a,b,c\n1234.0,1.234,0.5\n");
    assert_eq!(quietly("a,b\n\"1,234\",1.234\n", ALL), "a,b\n1234.0,1.234\n");
}

#[test]
fn text_keeps_its_words() {
    let file = "\"\",garage,age,tags\n1,None,18-25,a;b\n2,None,26-35,c;d\n";
    assert_eq!(quietly(file, "SELECT * FROM 't.csv'"), file.replace("\"\"", "column_1"));
}

#[test]
fn the_options_of_an_external_table_apply() {
    for (file, options, rows) in [
        ("a,b\nNA,NA\nUS,1\n", "'format.null_regex' '^$'", "a,b\nNA,\nUS,1\n"),
        ("a,b\nx,-999\n-999,1\n", "'format.null_regex' '^-999$'", "a,b\nx,\n,1\n"),
        ("a,b\n1\n2,3\n", "'format.truncated_rows' 'true'", "a,b\n1,\n2,3\n"),
        ("# notes\na,b\n1,2\n", "'format.comment' '#'", "a,b\n1,2\n"),
        ("\u{feff}1;2\n3;4\n", "'format.has_header' 'false'", "column_1,column_2\n1,2\n3,4\n"),
        ("a;b:c\n1;2:3\n", "'format.delimiter' ':'", "a;b,c\n1;2,3\n"),
        ("a,b\n1,x\nNA, y\n", "'format.schema_infer_max_rec' '1'", "a,b\n1,x\n,y\n"),
    ] {
        assert_eq!(quietly(file, &format!("{} SELECT * FROM t", external(options))), rows);
    }
}

#[test]
fn declared_types_win() {
    let script = "CREATE EXTERNAL TABLE t (x INT NOT NULL, y DOUBLE, z VARCHAR, w INT)
                  STORED AS CSV LOCATION 't.csv';
                  SELECT * FROM t; SELECT sum(x) x, sum(y) y FROM t";
    let rows = quietly("a;b;c;d\n1;0,5;1,5;007\n2;NA; 2;8\n", script);
    assert_eq!(rows, "x,y,z,w\n1,0.5,\"1,5\",7\n2,,2,8\nx,y\n3,0.5\n");
}

#[test]
fn a_table_follows_its_file() {
    let script = "SELECT * FROM t; COPY (SELECT 'NA' AS a, ' y' AS b) TO 't.csv'; SELECT * FROM t";
    assert_eq!(quietly("a;b\n1;x\n", &(external("") + script)), "a,b\n1,x\ncount\n1\na,b\n, y\n");
}

#[test]
fn the_files_of_a_folder_are_one_table() {
    let files = [("d/year=1/a.csv", "a,b\n1,\n"), ("d/year=2/a.csv", "a,b\n2.5, x\n")];
    let outcome = run(&files, "SELECT * FROM 'd/' ORDER BY a; SELECT b FROM 'd/' WHERE year = '2'");
    assert_eq!(outcome.stdout, "a,b,year\n1.0,,1\n2.5,x,2\nb\nx\n", "{}", outcome.stderr);
    let outcome =
        run(&[("d/1.csv", "a,b\n1,2\n"), ("d/2.csv", "b,a\n2,1\n")], "SELECT * FROM 'd/'");
    assert!(outcome.stderr.contains("UNION ALL BY NAME"), "{}", outcome.stderr);
}

#[test]
fn a_compressed_file_is_read_alike() {
    let script = "COPY (SELECT '1,5' AS a, 'NA' AS b) TO 'z.csv.gz' STORED AS CSV
                  OPTIONS ('format.compression' 'gzip', 'format.delimiter' ';');
                  SELECT * FROM 'z.csv.gz'";
    assert_eq!(quietly("", script), "count\n1\na,b\n1.5,NA\n");
}

#[test]
fn a_part_of_a_folder_is_read_as_the_whole_is() {
    let files =
        [("d/k=1/a.csv", "a;b\n0,5;25/03/2021\n"), ("d/k=2/a.csv", "a;b\n1.250;01/02/2021\n")];
    let outcome = run(&files, "SELECT a, b FROM 'd/' WHERE k = '2'");
    assert_eq!(outcome.stdout, "a,b\n1250.0,2021-02-01\n", "{}", outcome.stderr);
}

#[test]
fn a_recursive_query_can_start_from_a_file_or_join_it() {
    let script = "WITH RECURSIVE r AS (SELECT id FROM 't.csv' UNION ALL SELECT id + 1 FROM r WHERE id < 3)
                  SELECT sum(id) n FROM r;
                  WITH RECURSIVE r AS (SELECT 0 AS id UNION ALL SELECT t.id FROM 't.csv' t JOIN r ON boss = r.id)
                  SELECT sum(id) n FROM r";
    assert_eq!(quietly("id,boss\n1,0\n2,1\n", script), "n\n11\nn\n3\n");
}
