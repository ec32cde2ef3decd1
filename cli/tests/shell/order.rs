//! A query that only scans, filters, projects and scores gives rows in the input's order.

use crate::files::Folder;

const ROWS: usize = 3000;

/// Cuts even small files into pieces, and has several threads on any machine.
const SETTINGS: &str = "
    SET datafusion.execution.target_partitions = 4;
    SET datafusion.execution.batch_size = 50;
    SET datafusion.optimizer.repartition_file_min_size = 1;
    CREATE TABLE trained AS SELECT * FROM gbdt_train('m',
        (SELECT sin(value) AS x, value % 2 AS y FROM range(50)), label => y, rounds => 2);";

/// The id of each row, in order. No sort would give this order.
fn ids() -> impl Iterator<Item = usize> {
    (0..ROWS).map(|row| row * 7 % ROWS)
}

/// Writes the rows `(id, x)` in each format, and as a folder of files that are each sorted.
fn inputs() -> Folder {
    let rows = |start: usize, end: usize| {
        format!("SELECT value * 7 % {ROWS} AS id, sin(value) AS x FROM range({start}, {end})")
    };
    let all = rows(0, ROWS);
    let mut script = format!(
        "SET datafusion.execution.target_partitions = 1; SET datafusion.execution.batch_size = 100;
         COPY ({all}) TO 't.csv'; COPY ({all}) TO 't.json'; COPY ({all}) TO 't.arrow';
         COPY ({all}) TO 't.csv.gz' STORED AS CSV OPTIONS ('format.compression' 'gzip');
         COPY ({all}) TO 't.parquet' OPTIONS ('format.max_row_group_size' 200);"
    );
    for part in 0..7 {
        let rows = rows((part * ROWS).div_ceil(7), ((part + 1) * ROWS).div_ceil(7));
        script += &format!("COPY ({rows} ORDER BY id) TO 'parts/{}/{part}.parquet';", part / 3);
    }
    let folder = Folder::new();
    folder.rows(&script);
    folder
}

/// Runs `script`, and checks that the last result that is headed `id` has the `expected` ids.
#[track_caller]
fn assert_order(folder: &Folder, script: &str, expected: impl Iterator<Item = usize>) {
    let lines = folder.rows(&format!("{SETTINGS} {script}"));
    let found = lines.rsplit(|line| line == "id").next().unwrap();
    let expected: Vec<_> = expected.map(|id| id.to_string()).collect();
    assert!(found == expected, "{script}: {} rows, from {:?}", found.len(), found.first());
}

#[test]
fn scores_of_every_kind_of_input_are_printed_in_order() {
    let folder = inputs();
    for input in ["'t.csv'", "'t.csv.gz'", "'t.json'", "'t.parquet'", "'t.arrow'", "'parts'", "t"] {
        let script = format!(
            "CREATE TABLE t AS SELECT * FROM 't.csv' WHERE x < 2;
             SELECT id + 0 * CAST(probability AS INT) AS id
             FROM gbdt_predict('m', {input}) WHERE id % 3 > 0 AND probability > 0"
        );
        assert_order(&folder, &script, ids().filter(|id| id % 3 > 0));
    }
}

#[test]
fn scores_are_copied_and_kept_in_order() {
    let folder = inputs();
    for (input, output) in [("t.csv", "o.csv"), ("parts", "o.parquet"), ("t.parquet", "o/")] {
        let format = if output == "o/" { "STORED AS JSON" } else { "" };
        let script = format!(
            "COPY (SELECT id, gbdt_predict_proba('m', *) AS p FROM '{input}') TO '{output}' {format};
             SET datafusion.execution.target_partitions = 1; SELECT id FROM '{output}'"
        );
        assert_order(&folder, &script, ids());
    }
    let script = "CREATE TABLE s AS SELECT id, probability FROM gbdt_predict('m', 't.csv');
                  INSERT INTO s SELECT id, x FROM 'parts'; SELECT id FROM s WHERE id % 2 = 0";
    assert_order(&folder, script, ids().chain(ids()).filter(|id| id % 2 == 0));
}

#[test]
fn a_limit_takes_the_first_rows() {
    let folder = inputs();
    for input in ["'t.csv'", "'t.parquet'", "'parts'", "gbdt_predict('m', 'parts')"] {
        assert_order(&folder, &format!("SELECT id FROM {input} LIMIT 5"), ids().take(5));
        let script = format!("SELECT id FROM {input} WHERE id % 5 = 1 LIMIT 300 OFFSET 20");
        assert_order(&folder, &script, ids().filter(|id| id % 5 == 1).skip(20).take(300));
    }
    let script = "SELECT sum(id) AS id FROM (SELECT * FROM 'parts' LIMIT 700)";
    assert_order(&folder, script, [ids().take(700).sum()].into_iter());
}

#[test]
fn unions_row_numbers_subqueries_and_reasons_keep_the_order() {
    let folder = inputs();
    let union = "SELECT id FROM 't.csv' UNION ALL SELECT id FROM 'parts' WHERE id < 9";
    assert_order(&folder, union, ids().chain(ids().filter(|&id| id < 9)));
    for script in [
        "SELECT id FROM (SELECT id, row_number() OVER () AS n FROM 't.parquet') ORDER BY n",
        "SELECT id FROM 't.csv' WHERE x >= (SELECT min(x) FROM 't.csv')",
        "SELECT id FROM gbdt_explain('m', 't.csv', top_k => 1) WHERE contribution < 99",
    ] {
        assert_order(&folder, script, ids());
    }
}

#[test]
fn an_order_by_still_decides() {
    let folder = inputs();
    assert_order(&folder, "SELECT id FROM 'parts' ORDER BY id", 0..ROWS);
    let script = "SELECT id FROM gbdt_predict('m', 't.csv') ORDER BY id DESC LIMIT 3";
    assert_order(&folder, script, (0..ROWS).rev().take(3));
}

#[test]
fn an_error_in_a_later_piece_fails_the_query() {
    let last = ids().last().unwrap();
    let script = format!("{SETTINGS} SELECT 1 / (id - {last}) FROM 't.csv'");
    inputs().assert_refuses(&script, &["Divide by zero"]);
}
