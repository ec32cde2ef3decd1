//! What the shell mends in a statement before DataFusion runs it.

use crate::{Outcome, gbdt_in};

fn run(script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    gbdt_in(folder.path(), script, &["--format", "csv"])
}

#[test]
fn a_key_that_three_tables_share_is_shown_once() {
    let join = "SELECT * FROM z LEFT JOIN a USING (k) LEFT JOIN b USING (k)";
    let run = run(&format!(
        "CREATE TABLE z AS SELECT 1 AS k;
         CREATE TABLE a AS SELECT 2 AS k, 'a' AS x;
         CREATE TABLE b AS SELECT 1 AS k, 'b' AS y;
         {join};
         WITH j AS ({join}) SELECT * FROM j;
         CREATE VIEW v AS {join};
         SELECT * FROM v;
         CREATE TABLE t AS {join};
         SELECT * FROM t;
         COPY ({join}) TO 'j.parquet';
         SELECT * FROM 'j.parquet'"
    ));
    let rows = "k,x,y\n1,,b\n";
    assert_eq!(run.stdout, format!("{}count\n1\n{rows}", rows.repeat(4)), "{}", run.stderr);
}

#[test]
fn a_training_in_a_cte_that_nothing_reads_is_refused() {
    let with = "WITH t AS (SELECT * FROM gbdt_train('m', (SELECT value AS x, value * 1.5 AS y FROM range(9)),
                                                    label => y, rounds => 1)),
                     u AS (SELECT rounds FROM t)";
    for unread in [format!("{with} SELECT 1 AS t"), format!("COPY ({with} SELECT 1) TO 'o.csv'")] {
        let run = run(&unread);
        let message = "gbdt_train would not run, since nothing reads the CTE t";
        assert!(!run.succeeded && run.stderr.contains(message), "{}", run.stderr);
    }
    assert_eq!(run(&format!("{with} SELECT * FROM U")).stdout, "rounds\n1\n");
}

/// A table `t` whose `day` and `at` are infinite where `y` is not 0.
const INFINITE_DATES: &str = "CREATE TABLE t AS
    SELECT arrow_cast(CAST(n * 2147483647 AS INT), 'Date32') AS day,
           arrow_cast(n * 9223372036854775807, 'Timestamp(Microsecond, None)') AS at, n * 1.5 AS y
    FROM (SELECT value % 3 - 1 AS n FROM range(30))";

#[test]
fn infinite_dates_are_explained_and_shown_by_name() {
    let run = run(&format!(
        "{INFINITE_DATES};
         SELECT rows FROM gbdt_train('m', t, label => y, rounds => 2);
         SELECT DISTINCT y, day, at, feature_value FROM gbdt_explain('m', t) WHERE feature = 'day' ORDER BY y"
    ));
    let expected = "rows\n30\ny,day,at,feature_value\n\
                    -1.5,-infinity,-infinity,-infinity\n\
                    0.0,1970-01-01,1970-01-01T00:00:00,1970-01-01\n\
                    1.5,infinity,infinity,infinity\n";
    assert_eq!(run.stdout, expected, "{}", run.stderr);
}

#[test]
fn infinite_dates_are_copied_by_name_and_others_in_the_format_asked() {
    let (folder, query) = (tempfile::tempdir().unwrap(), "SELECT day, at FROM t LIMIT 2");
    let script = format!(
        "{INFINITE_DATES};
         COPY ({query}) TO 't.csv' OPTIONS ('format.date_format' '%d/%m/%Y');
         COPY ({query}) TO 't.jsonl';
         SET datafusion.format.date_format = '%Y.%m.%d';
         {query}"
    );
    let run = gbdt_in(folder.path(), &script, &["--format", "table"]);
    assert!(run.stdout.contains("| -infinity  | -infinity "), "{}{}", run.stdout, run.stderr);
    assert!(run.stdout.contains("| 1970.01.01 | 1970-01-01T00:00:00 |"), "{}", run.stdout);
    let read = |file| std::fs::read_to_string(folder.path().join(file)).unwrap();
    assert_eq!(read("t.csv"), "day,at\n-infinity,-infinity\n01/01/1970,1970-01-01T00:00:00\n");
    let lines = [
        r#"{"day":"-infinity","at":"-infinity"}"#,
        r#"{"day":"1970-01-01","at":"1970-01-01T00:00:00"}"#,
    ];
    assert_eq!(read("t.jsonl").lines().collect::<Vec<_>>(), lines);
}

#[test]
fn infinite_dates_in_a_list_are_shown_by_name() {
    let run = run(&format!("{INFINITE_DATES}; SELECT [day, NULL] AS days FROM t LIMIT 2"));
    let expected = "days\n\"[-infinity, NULL]\"\n\"[1970-01-01, NULL]\"\n";
    assert_eq!(run.stdout, expected, "{}", run.stderr);
}

#[test]
fn infinite_dates_come_back_from_a_copy() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["t.csv", "t.jsonl"] {
        let script = format!(
            "{INFINITE_DATES}; COPY t TO '{file}';
             SELECT count(*) AS same FROM '{file}' JOIN (SELECT DISTINCT * FROM t) USING (day, at, y);
             SELECT arrow_typeof(day) AS type FROM '{file}' LIMIT 1"
        );
        let run = gbdt_in(folder.path(), &script, &["--format", "csv"]);
        assert_eq!(run.stdout + &run.stderr, "count\n30\nsame\n30\ntype\nDate32\n", "{file}");
    }
}
