//! Numbers, dates and missing values as people write them.

use super::*;

/// Checks the type and the values of columns, each given with `|` between its cells.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let file = |cells: &str| {
        let rows: String = cells.split('|').map(|cell| format!("k,\"{cell}\"\n")).collect();
        format!("key,a\n{rows}")
    };
    let files: Vec<_> = cases.iter().map(|(cells, ..)| file(cells)).collect();
    let found = each("csv", &files, "SELECT arrow_typeof(a) = 'Utf8' AS is_text, a FROM {}");
    for ((cells, kind, values), found) in cases.iter().zip(found) {
        let rows = values.split('|').map(|value| format!("{},{value}\n", *kind == "text"));
        assert_eq!(found, format!("is_text,a\n{}", rows.collect::<String>()), "{cells}");
    }
}

#[test]
fn money_percentages_and_brackets_are_numbers() {
    check(&[
        ("$1,156.01|-$2|$-3|($4.50)|$ (5)|$-|0", "number", "1156.01|-2.0|-3.0|-4.5|-5.0|0.0|0.0"),
        ("1.156,01 €|-2 €", "number", "1156.01|-2.0"),
        ("R$ 1,5|R$ 2", "number", "1.5|2.0"),
        ("CHF 1'156.50|CHF 2", "number", "1156.5|2.0"),
        ("₹1,23,456|₹7", "number", "123456.0|7.0"),
        ("1.5%|-7 %|(2%)|0", "number", "0.015|-0.07|-0.02|0.0"),
        ("(1,200)|300|1,200.50-", "number", "-1200.0|300.0|-1200.5"),
        ("\u{2212}1.5|2", "number", "-1.5|2.0"),
        ("5%|0.05", "text", "5%|0.05"),
        ("0|7|$5", "text", "0|7|$5"),
        ("--5|1", "text", "--5|1"),
        ("2-|1+", "text", "2-|1+"),
    ]);
}

#[test]
fn errors_and_placeholders_are_null_among_values_only() {
    check(&[
        ("1|#DIV/0!|<NA>|#VALUE!|#REF!|n/A|Null|\u{2014}|2", "number", "1||||||||2"),
        ("2021-03-25|NaT|#NUM!", "date", "2021-03-25||"),
        ("true|<NA>", "boolean", "true|"),
        ("x|#DIV/0!|Na", "text", "x|#DIV/0!|Na"),
    ]);
}

#[test]
fn dates_are_read_in_the_order_that_the_column_shows() {
    check(&[
        ("25-03-2021|01-02-2021", "date", "2021-03-25|2021-02-01"),
        ("03-25-2021|01-02-2021", "date", "2021-03-25|2021-01-02"),
        ("3/25/21|1/2/99", "date", "2021-03-25|1999-01-02"),
        ("25/03/21|01.02.21", "date", "2021-03-25|2021-02-01"),
        ("3/25/2021 14:05|1/2/2021", "date", "2021-03-25T14:05:00|2021-01-02T00:00:00"),
        ("3/25/21 2:05:09 PM|1/2/21 12:00 AM", "date", "2021-03-25T14:05:09|2021-01-02T00:00:00"),
        ("2021-03-25 14:05|2021/3/5", "date", "2021-03-25T14:05:00|2021-03-05T00:00:00"),
        ("March 25, 2021|25-Mar-21|5 Mar 2021", "date", "2021-03-25|2021-03-25|2021-03-05"),
        ("01/01/2024|02/02/2024", "date", "2024-01-01|2024-02-02"),
        ("3/25/55|3/25/21", "text", "3/25/55|3/25/21"),
        ("1.2.10|1.3.11", "text", "1.2.10|1.3.11"),
    ]);
}

#[test]
fn times_of_day_are_times_unless_a_model_knows_them_as_text() {
    let files = ["t\n14:05\n9:30:15\n", "t\n2:05 PM\n 9:30:15 AM\n", "t\n14:05\n45:10\n"];
    let [times, text] = ["t\n14:05:00\n09:30:15\n", files[2]];
    assert_eq!(each("csv", &files, "SELECT * FROM {}"), [times, times, text]);
    assert_eq!(each("json", &[r#"{"t":"14:05"}"#], "SELECT * FROM {}"), ["t\n14:05:00\n"]);
    for (data_type, prediction) in [("TIME", "0.0"), ("TEXT", "9.0")] {
        // As text, `9:05` is not `09:05`.
        let script = format!(
            "CREATE TABLE trained AS SELECT * FROM gbdt_train('m', (
                 SELECT CAST(t AS {data_type}) AS t, y
                 FROM (VALUES ('09:05', 0.0), ('12:00', 9.0), ('13:00', 9.0)) v(t, y), range(5)
             ), label => y, eta => 1, lambda => 0);
             SELECT round(abs(prediction)) AS y FROM gbdt_predict('m', 't.csv')"
        );
        let outcome = run(&[("t.csv", "t\n9:05\n")], &script);
        assert_eq!(outcome.stdout, format!("y\n{prediction}\n"), "{}", outcome.stderr);
    }
}

#[test]
fn an_address_is_text() {
    check(&[
        ("192.168.100.200|10.100.100.100", "text", "192.168.100.200|10.100.100.100"),
        ("192.168.100.200|1.500", "number", "192168100200.0|1500.0"),
    ]);
    // Nor does it show that points group thousands.
    let file = "a\tb\n192.168.100.200\t1.234\n";
    assert_eq!(quietly(file, ALL), file.replace('\t', ","));
}

/// Sixty rows, in which `a` is `cell(row)`.
fn table(cell: impl Fn(usize) -> String) -> String {
    let rows: String =
        (0..60).map(|row| format!("{},{},{}\n", cell(row), row % 3, row % 7)).collect();
    format!("a,x,y\n{rows}")
}

fn train(input: &str, arguments: &str) -> String {
    format!("SELECT features FROM gbdt_train('m', {input}, label => y, rounds => 1{arguments});")
}

#[test]
fn a_doubtful_column_can_be_queried_but_is_refused_as_a_feature() {
    let with_note = |row: usize| if row == 40 { "see note".into() } else { (row % 9).to_string() };
    for (file, cause) in [
        (table(with_note), "line 42 has 'see note'"),
        (table(|row| format!("{}/2/2024", row % 12 + 1)), "line 2 has '1/2/2024', which can be"),
        (table(|row| format!("{} kg", row % 20)), "line 2 has '0 kg'"),
        (table(|row| format!("3/25/{}", 50 + row % 20)), "years of four digits"),
    ] {
        let allowed = [", exclude => a", ", categorical => a, replace => true"];
        let script = allowed.map(|arguments| train("'t.csv'", arguments)).concat();
        let outcome =
            run(&[("t.csv", &file)], &format!("SELECT count(a) n FROM 't.csv'; {script}"));
        assert_eq!(outcome.stdout, "n\n60\nfeatures\n1\nfeatures\n2\n", "{}", outcome.stderr);
        let copied = "CREATE TABLE c AS SELECT * FROM 't.csv';".to_owned() + &train("c", "");
        for script in [train("'t.csv'", ""), copied] {
            let error = refusal(&file, &script);
            assert!(error.lines().last().unwrap().contains(cause), "{error}");
        }
    }
    let declared = external("'format.null_regex' 'see note'") + &train("t", "");
    assert_eq!(quietly(&table(with_note), &declared), "features\n2\n");
    let cast = train("(SELECT TRY_CAST(a AS DOUBLE) AS a, y FROM 't.csv')", "");
    assert_eq!(run(&[("t.csv", table(with_note))], &cast).stdout, "features\n1\n");
}

#[test]
fn codes_and_a_few_sizes_train_as_categories() {
    let files = [
        table(|row| format!("0213{}", row % 5)),
        table(|row| format!("{} GB", 8 << (row % 3))),
        table(|row| format!("10.0.0.{}", row % 20)),
        table(|row| format!("1.{}.0", row % 20)),
    ];
    let found = each("csv", &files, train("{}", ", replace => true").trim_end_matches(';'));
    assert_eq!(found, ["features\n2\n"; 4]);
}
