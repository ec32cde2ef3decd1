//! Warnings reach standard error, once, whatever the query selects.

use crate::gbdt_in;

/// A table in which `answer` gives the label away.
const LEAKY: &str =
    "(SELECT value % 2 AS answer, sin(value) AS x, value % 2 = 0 AS y FROM range(400))";

/// The warnings on standard error after `script`, and its standard output.
fn run(script: &str) -> (Vec<String>, String) {
    let folder = tempfile::tempdir().unwrap();
    let run = gbdt_in(folder.path(), script, &["--format", "csv"]);
    assert!(run.succeeded, "{}", run.stderr);
    let warnings = run.stderr.lines().filter_map(|line| line.strip_prefix("Warning: "));
    (warnings.map(String::from).collect(), run.stdout)
}

#[test]
fn a_trainings_warnings_are_printed_once() {
    let (warnings, stdout) = run(&format!(
        "WITH t AS (SELECT rounds FROM gbdt_train('m', {LEAKY}, label => y, rounds => 3))
         SELECT * FROM t UNION ALL SELECT * FROM t;
         SELECT rounds FROM gbdt_models()"
    ));
    assert_eq!(stdout, "rounds\n3\n3\nrounds\n3\n");
    assert!(matches!(&warnings[..], [only] if only.contains("answer")), "{warnings:?}");
}

#[test]
fn a_cross_validations_warnings_are_printed_once_for_all_its_fits() {
    for function in ["gbdt_cv", "gbdt_cv_predict"] {
        let (warnings, _) = run(&format!(
            "SELECT max(fold) FROM {function}({LEAKY}, label => y, rounds => 3, folds => 3,
                                              grid => {{max_depth: [1, 2]}})"
        ));
        assert!(matches!(&warnings[..], [only] if only.contains("answer")), "{warnings:?}");
    }
}

#[test]
fn an_exports_warnings_are_printed() {
    let (warnings, _) =
        run("SELECT rounds FROM gbdt_train('m', (SELECT sin(value) AS x, 0.5 AS o, cos(value) AS y
                                             FROM range(50)), label => y, offset => o, rounds => 1);
         SELECT bytes FROM gbdt_export('m', 'm.json')");
    assert_eq!(warnings.iter().filter(|it| it.contains("base_margin")).count(), 1, "{warnings:?}");
}
