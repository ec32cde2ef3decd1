//! What `COPY` writes is read back the same.

use super::*;

#[test]
fn text_that_looks_missing_or_padded_comes_back() {
    let texts = [
        "'NA'",
        "'NULL'",
        "'nan'",
        "'n/a'",
        "'\\N'",
        "''",
        "' x '",
        "' a,\"b\"\n'",
        "NULL",
        "'US'",
        "'Total'",
    ];
    let rows = texts.iter().zip(0..).map(|(text, id)| format!("({text}, {id})"));
    let script = format!(
        "CREATE TABLE t (a VARCHAR, \"2024\" BIGINT) AS VALUES {};
         COPY t TO 'o.csv'; COPY t TO 'o.tsv';
         SELECT count(*) n FROM (SELECT * FROM t INTERSECT SELECT * FROM 'o.csv' INTERSECT SELECT * FROM 'o.tsv')",
        rows.collect::<Vec<_>>().join(",")
    );
    assert_eq!(quietly("", &script), "count\n11\ncount\n11\nn\n11\n");
}

#[test]
fn a_lone_column_and_numeric_names_come_back() {
    let script = "COPY (SELECT unnest(['NA', NULL]) AS a) TO 'a.csv'; SELECT count(*) n, count(a) m FROM 'a.csv';
                  COPY (SELECT 5 AS \"2022\", 6 AS \"2023\") TO 'b.csv'; SELECT * FROM 'b.csv'";
    assert_eq!(quietly("", script), "count\n2\nn,m\n2,1\ncount\n1\n2022,2023\n5,6\n");
}

#[test]
fn the_region_na_scores_the_same_from_a_copy() {
    let script = "CREATE TABLE t AS SELECT ['NA', 'EU', NULL][value % 3 + 1] AS region,
                    [100, 10, 10][value % 3 + 1] * 1.0 AS y FROM range(90);
                  CREATE TABLE m AS SELECT * FROM gbdt_train('m', t, label => y, objective => 'reg:squarederror');
                  COPY t TO 'o.csv';
                  SELECT DISTINCT round(prediction) p FROM gbdt_predict('m', 'o.csv') WHERE y = 100";
    assert_eq!(quietly("", script), "count\n90\np\n100.0\n");
}

#[test]
fn quotes_mean_what_their_writer_means() {
    let files = [
        // R, and then a writer that quotes every cell.
        "\"a\",\"b\"\n\"NA\",1\nNA,NA\n\" US\",2\n\"\",3\n",
        "\"a\",\"b\"\n\"NA\",\"1\"\n\"NA\",\"NA\"\n\" US\",\"2\"\n\"\",\"3\"\n",
        "a,b\n\"Smith, J \",1\n",
    ];
    let found = each("csv", &files, "SELECT coalesce(a, '?') a, b FROM {}");
    assert_eq!(
        found,
        ["a,b\nNA,1\n?,\nUS,2\n?,3\n", "a,b\n?,1\n?,\nUS,2\n?,3\n", "a,b\n\"Smith, J\",1\n"]
    );
}

#[test]
fn the_options_of_copy_apply() {
    let folder = tempfile::tempdir().unwrap();
    let script = "COPY (SELECT DATE '2024-03-25' AS d, NULL::INT AS n, 'a\"b' AS s) TO 'o.csv'
                  OPTIONS ('format.date_format' '%b %d, %Y', 'format.null_value' 'NULL',
                           'format.double_quote' 'false', 'format.has_header' 'false')";
    assert!(gbdt_in(folder.path(), script, &[]).succeeded);
    let written = fs::read_to_string(folder.path().join("o.csv")).unwrap();
    assert_eq!(written, "\"Mar 25, 2024\",NULL,\"a\\\"b\"\n");
}

#[test]
fn the_fields_of_a_null_struct_are_empty() {
    let script = "SELECT value AS n, nullif({a: value, b: {c: [value], d: NULL}}, {a: 1, b: {c: [1], d: NULL}}) AS s,
                         {e: 'x'} AS t FROM range(3)";
    assert_eq!(quietly("", script), "n,s.a,s.b.c,s.b.d,t.e\n0,0,[0],,x\n1,,,,x\n2,2,[2],,x\n");
}

#[test]
fn columns_of_one_name_stay_beside_a_struct() {
    let script =
        "CREATE TABLE t AS SELECT 1 AS a, {x: DATE '2024-02-29'} AS s; SELECT * FROM t, t AS u";
    assert_eq!(quietly("", script), "a,s.x,a,s.x\n1,2024-02-29,1,2024-02-29\n");
}
