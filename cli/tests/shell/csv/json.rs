//! JSON files.

use super::*;

#[test]
fn types_and_columns_come_from_all_of_every_file() {
    let ones = "{\"x\":1,\"s\":{\"a\":1}}\n".repeat(1000);
    let last = "{\"x\":2.75,\"promo\":1,\"s\":{\"a\":0.5,\"b\":[2]}}\n";
    let files =
        [("t.json", format!("{ones}{last}")), ("d/1.json", ones), ("d/2.json", last.into())];
    for table in ["t.json", "d/"] {
        let query = format!(
            "SET datafusion.optimizer.repartition_file_min_size = 1;
             SELECT sum(x) x, sum(promo) p, sum(s.a) a, sum(s.b[1]) b FROM '{table}'"
        );
        let outcome = run(&files, &query);
        assert_eq!(outcome.stdout, "x,p,a,b\n1002.75,1,1000.5,2\n", "{}", outcome.stderr);
    }
    let declared =
        "CREATE EXTERNAL TABLE t (x INT) STORED AS JSON LOCATION 't.json'; SELECT * FROM t";
    assert!(run(&files, declared).stderr.contains("2.75"));
}

#[test]
fn each_way_of_saving_gives_the_same_table() {
    let lines = "{\"a\":1.5,\"b\":\"é\"}\n{\"a\":null,\"b\":\"NA\"}\n";
    let files = [
        lines.into(),
        format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")).into_bytes(),
        utf16(lines, u16::to_le_bytes),
        lines.replace(',', ",\n  ").into(),
        format!(" [\n{}]\n", lines.replacen('\n', ",\n", 1)).into(),
        lines.replace("null", "\"#DIV/0!\"").into(),
        lines.replace("1.5", "\"$1.50\"").into(),
    ];
    assert_eq!(each("json", &files, "SELECT a + 0 AS a, b FROM {}"), ["a,b\n1.5,é\n,NA\n"; 7]);
}

#[test]
fn strings_are_dates_but_not_integers() {
    let file = r#"{"day":"3/25/21","iso":"2021-03-25","zip":"94110","id":18446744073709551615}"#;
    let query = "SELECT day, arrow_typeof(iso) iso, arrow_typeof(zip) zip, id FROM {}";
    let expected = "day,iso,zip,id\n2021-03-25,Date32,Utf8,18446744073709551615\n";
    assert_eq!(each("json", &[file], query), [expected]);
}

#[test]
fn decimals_in_strings_are_numbers_and_so_are_integers_where_no_number_is_bare() {
    let files = [
        r#"{"price":"14.70","count":"3","zip":"02134"}"#,
        r#"{"price":"14.70","count":"3","zip":"02134","y":1}"#,
        r#"{"price":"14","count":"3","zip":"02134"}"#,
    ];
    let query = "SELECT price, arrow_typeof(count) count, zip FROM {}";
    let expected = ["14.7,Int64", "14.7,Utf8", "14,Utf8"];
    assert_eq!(
        each("json", &files, query),
        expected.map(|row| format!("price,count,zip\n{row},02134\n"))
    );
}

#[test]
fn numbers_with_a_note_are_refused_as_a_feature() {
    let file = "{\"x\":1,\"y\":1}\n".repeat(9) + "{\"x\":\"ask\",\"y\":0}\n";
    let script =
        "SELECT max(x) x FROM 't.json'; SELECT * FROM gbdt_train('m', 't.json', label => y)";
    let outcome = run(&[("t.json", file)], script);
    assert_eq!(outcome.stdout, "x\nask\n");
    assert!(
        !outcome.succeeded && outcome.stderr.contains("line 10 has 'ask'"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn what_is_no_table_gets_a_short_message() {
    let numbers = "1,".repeat(50_000);
    for (file, cause) in [
        (format!("[[{numbers}1]]").into_bytes(), "item 1 is not an object"),
        (
            format!("{{\"a\":{{}}}}\n{{\"a\":[{numbers}1]}}").into(),
            "line 2 has a value that is nested",
        ),
        (b"{\"a\":1}\n{\"a\":1,}\n".into(), "line 2 is not JSON"),
        (b"[{\"a\":1}]\n[{\"a\":2}]".into(), "or one array of objects"),
        (br#"{"a":{"0":1,"1":2},"b":{"0":3,"1":4}}"#.into(), "orient='records'"),
        (b"{\"a\":\"Z\xfcrich\"}".into(), "'format.encoding'"),
    ] {
        let error = run(&[("t.json", file)], "SELECT * FROM 't.json'").stderr;
        assert!(error.contains(cause) && error.len() < 400, "{error}");
    }
}
