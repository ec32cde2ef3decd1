//! The `gbdt` binary, run as its users run it. `GBDT_BINARY` overrides where it is looked for.

mod csv;
mod files;
mod manual;
mod order;
mod report;
mod statements;
#[cfg(unix)]
mod terminal;
mod warnings;
#[cfg(all(unix, feature = "distributed"))]
mod workers;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

struct Outcome {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

/// The repository's root, at or above the working directory.
fn root() -> PathBuf {
    let here = std::env::current_dir().unwrap();
    let root = here.ancestors().find(|folder| folder.join("examples/flights.sql").exists());
    root.expect("tests run inside the repository").to_owned()
}

fn command(folder: &Path) -> Command {
    let binary = std::env::var_os("GBDT_BINARY");
    let binary = binary.unwrap_or_else(|| OsString::from(env!("CARGO_BIN_EXE_gbdt")));
    let mut command = Command::new(std::path::absolute(binary).unwrap());
    command.current_dir(folder);
    command
}

fn gbdt_in(folder: &Path, stdin: &str, arguments: &[&str]) -> Outcome {
    let mut child = command(folder)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    Outcome { succeeded: output.status.success(), stdout, stderr }
}

fn gbdt(arguments: &[&str]) -> Outcome {
    gbdt_in(&root(), "", arguments)
}

fn script(text: &str) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn flights_example(device: &str) {
    let set = format!("SET gbdt.device = '{device}'");
    let run = gbdt(&["--format", "csv", "-c", &set, "-f", "examples/flights.sql"]);
    assert!(run.succeeded, "{}", run.stderr);
    let lines: Vec<Vec<&str>> = run.stdout.lines().map(|line| line.split(',').collect()).collect();
    // Four headers, the model, the accuracy, five predictions and three reasons for each.
    assert_eq!(lines.len(), 4 + 1 + 1 + 5 + 15, "{}", run.stdout);
    assert!(lines[1].contains(&device), "{}", run.stdout);
    let [accuracy, always_on_time] = [1, 2].map(|column| lines[3][column].parse::<f64>().unwrap());
    assert!(accuracy > always_on_time + 0.01, "{}", run.stdout);
}

mod flights_example {
    #[test]
    fn cpu() {
        super::flights_example("cpu");
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn cuda() {
        super::flights_example("cuda:0");
    }
}

#[test]
fn commands_and_files_run_in_the_order_given() {
    let file =
        script("\u{feff}-- as Notepad saves it\r\nSELECT ';' AS b;\r\n\r\nSELECT 3 AS c -- end");
    let path = file.path().to_str().unwrap();
    let run = gbdt(&["--format", "csv", "-c", "SELECT 1 AS a", "-f", path, "-c", "SELECT 4 AS d"]);
    assert!(run.succeeded, "{}", run.stderr);
    assert_eq!(run.stdout, "a\n1\nb\n;\nc\n3\nd\n4\n");
}

#[test]
fn a_failing_statement_stops_everything() {
    let text = "SELECT 1 AS a;\nSELECT * FROM gbdt_trees('none');\nSELECT 2 AS b;";
    let file = script(text);
    for run in [
        gbdt(&["--format", "csv", "-c", text, "-c", "SELECT 3"]),
        gbdt(&["--format", "csv", "-f", file.path().to_str().unwrap(), "-c", "SELECT 3"]),
        gbdt_in(&root(), text, &["--format", "csv"]),
    ] {
        assert!(!run.succeeded);
        assert_eq!(run.stdout, "a\n1\n");
        assert!(run.stderr.contains("model 'none' not found"), "{}", run.stderr);
    }
}

#[test]
fn a_missing_file_is_reported_before_anything_runs() {
    let run = gbdt(&["-c", "SELECT 1", "-f", "absent.sql"]);
    assert!(!run.succeeded && run.stdout.is_empty());
    assert!(run.stderr.contains("cannot read absent.sql"), "{}", run.stderr);
}

#[test]
fn only_a_table_is_ever_cut_short() {
    let lines = |format| {
        let query = "SELECT * FROM range(30000)";
        gbdt(&["--format", format, "--maxrows", "5", "-c", query]).stdout.lines().count()
    };
    assert_eq!(lines("csv"), 30_001);
    assert!(lines("table") < 20);
}

#[test]
fn each_format_prints_the_result() {
    for (format, expected) in [
        ("table", "+---+------+\n| a | b    |\n+---+------+\n| , | NULL |\n+---+------+\n"),
        ("csv", "a,b\n\",\",\n"),
        ("tsv", "a\tb\n,\t\n"),
        ("json", "[{\"a\":\",\"}]\n"),
        ("nd-json", "{\"a\":\",\"}\n"),
    ] {
        let query = "SELECT ',' AS a, CAST(NULL AS INT) AS b";
        assert_eq!(gbdt(&["--format", format, "-c", query]).stdout, expected);
    }
}

#[test]
fn structs_and_lists_go_to_csv() {
    let folder = tempfile::tempdir().unwrap();
    let query = "SELECT value AS x, gbdt_shap('m', {x: value}) AS why, [{a: value}] AS list
                 FROM range(2) ORDER BY x DESC";
    let script = format!(
        "CREATE TABLE trained AS SELECT * FROM gbdt_train('m', (SELECT 1 AS x, 2.5 AS y), label => y);
         {query}; COPY ({query}) TO 'out.csv'"
    );
    let run = gbdt_in(folder.path(), &script, &["--format", "csv"]);
    let expected = "x,why.x,why.baseline,list\n1,0.0,2.5,[{a: 1}]\n0,0.0,2.5,[{a: 0}]\n";
    assert_eq!(run.stdout, format!("{expected}count\n2\n"), "{}", run.stderr);
    assert_eq!(std::fs::read_to_string(folder.path().join("out.csv")).unwrap(), expected);
}

#[test]
fn a_uuid_is_printed_and_copied_as_its_usual_text() {
    let (folder, id) = (tempfile::tempdir().unwrap(), "00112233-4455-6677-8899-aabbccddeeff");
    let script = format!(
        "CREATE TABLE t AS SELECT arrow_cast(x'{}', 'FixedSizeBinary(16)') AS id;
         COPY t TO 't.csv'; COPY t TO 't.jsonl'; COPY t TO 't.parquet';
         SELECT *, arrow_typeof(id) AS type FROM 't.parquet'",
        id.replace('-', "")
    );
    let run = gbdt_in(folder.path(), &script, &["--format", "csv"]);
    assert!(run.stdout.contains(id) && run.stdout.contains("FixedSize"), "{}", run.stderr);
    for file in ["t.csv", "t.jsonl"] {
        assert!(std::fs::read_to_string(folder.path().join(file)).unwrap().contains(id), "{file}");
    }
}

#[test]
fn what_is_copied_to_a_file_is_read_back_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["t.parquet", "t.csv", "t.tsv", "t.json", "t.arrow"] {
        let script =
            format!("COPY (SELECT 1 AS a, 'x, y' AS b) TO '{file}'; SELECT * FROM '{file}'");
        let run = gbdt_in(folder.path(), &script, &["--format", "csv"]);
        assert_eq!(run.stdout, "count\n1\na,b\n1,\"x, y\"\n", "{file}: {}", run.stderr);
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("t.tsv")).unwrap(), "a\tb\n1\tx, y\n");
}

#[test]
fn a_later_run_finds_the_models_of_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let run = |sql| gbdt_in(folder.path(), sql, &["--models", "models", "--format", "csv"]);
    let trained = run("SELECT * FROM gbdt_train('m', (SELECT 1 AS x, 2.5 AS y), label => 'y')");
    assert!(trained.succeeded, "{}", trained.stderr);
    assert_eq!(run("SELECT gbdt_predict('m', {x: 1}) AS y").stdout, "y\n2.5\n");
}

#[test]
fn the_doctor_names_the_device_that_sql_can_use() {
    let run = gbdt(&["doctor"]);
    assert!(run.succeeded, "{}", run.stderr);
    let on_gpu =
        "SELECT * FROM gbdt_train('m', (SELECT 1 AS x, 2 AS y), label => 'y', device => 'cuda')";
    let (reason, device) = match gbdt(&["-c", on_gpu]).succeeded {
        true => ("\ncuda:0: ", "cuda:0"),
        false => ("cannot use cuda:0: ", "cpu"),
    };
    assert!(run.stdout.contains(reason), "{}", run.stdout);
    assert!(run.stdout.ends_with(&format!(" large jobs run on {device}.\n")), "{}", run.stdout);
}

#[cfg(feature = "wgpu")]
mod scoring_on_an_adapter {
    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn wgpu() {
        let script = "SET gbdt.device = 'wgpu';
            CREATE VIEW t AS SELECT value AS x, value / 50 AS y FROM range(200);
            SELECT device FROM gbdt_train('m', t, label => y, eta => 1, lambda => 0);
            SELECT round(prediction) AS y FROM gbdt_predict('m', t) WHERE x = 170;
            EXPLAIN ANALYZE SELECT * FROM gbdt_explain('m', t)";
        let run = super::gbdt(&["--format", "csv", "-c", script]);
        assert!(run.stdout.starts_with("device\ncpu\ny\n3.0\n"), "{}{}", run.stdout, run.stderr);
        assert!(run.stdout.contains("device=wgpu:0"), "{}", run.stdout);
        assert!(super::gbdt(&["doctor"]).stdout.contains("\nwgpu:0: "));
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(gbdt(&["--version"]).stdout, concat!("gbdt ", env!("CARGO_PKG_VERSION"), "\n"));
}
