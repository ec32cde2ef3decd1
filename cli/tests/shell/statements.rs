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
