//! What stands around the table in a file: titles, headers, totals, row numbers and encodings.

use super::*;

#[test]
fn a_title_above_the_header_is_left_out() {
    let semicolons = CLEAN.replace(',', ";").replace('.', ",");
    let files = [
        format!("Sales\n{CLEAN}"),
        format!("Sales, by city\nPrinted:,2024-04-01\n\n{CLEAN}").replace('\n', "\r\n"),
        format!("\nSales,,,,\n,,,,\n{CLEAN}"),
        format!("# a\n# b\n# c\n# d\n# e\n{CLEAN}"),
        format!("Sales, by city\n\n{semicolons}"),
        format!("sep=;\n{semicolons}"),
    ];
    assert_eq!(each("csv", &files, "SELECT * FROM {}"), [CLEAN; 6]);
    let rows = "1,2\n".repeat(50);
    let split = "SET datafusion.optimizer.repartition_file_min_size = 1;
                 SET datafusion.execution.target_partitions = 40; SELECT sum(b) b FROM 't.csv'";
    assert_eq!(quietly(&format!("Sales of the year\n\na,b\n{rows}"), split), "b\n100\n");
}

#[test]
fn utf16_is_read_by_its_mark_and_other_encodings_by_name() {
    let tabs = CLEAN.replace(',', "\t").replace('\n', "\r\n");
    let files = [utf16(&tabs, u16::to_le_bytes), utf16(CLEAN, u16::to_be_bytes)];
    assert_eq!(each("csv", &files, "SELECT * FROM {}"), [CLEAN; 2]);

    let latin: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();
    assert!(refusal(&latin, ALL).contains("OPTIONS ('format.encoding' 'windows-1252')"));
    for option in ["'format.encoding' 'windows-1252'", "has_header true, encoding 'latin1'"] {
        let script = format!("{} SELECT * FROM t WHERE 'it''s' <> 'encoding'", external(option));
        let outcome = run(&[("t.csv", &latin)], &script);
        assert_eq!(outcome.stdout, CLEAN, "{}", outcome.stderr);
    }
    assert!(refusal(CLEAN, &external("'format.encoding' 'ansi'")).contains("'ansi' is not known"));
}

#[test]
fn a_total_is_refused_until_an_option_says_what_it_is() {
    let file = |last: &str| format!("shop,n,m\nx,1,5\ny,2,6\n{last}\n");
    for last in
        ["Total,3,11", "TOTAL:,9,9", "Grand Total,,4", "Total Sales,3,9", ",Total,11\nSource: us,,"]
    {
        let error = refusal(file(last), ALL);
        assert!(error.contains("line 4 (") && error.contains("format.skip_footer"), "{error}");
    }
    for (rows, sum) in [(1, 3), (0, 6)] {
        let script = external(&format!("'format.skip_footer' '{rows}'")) + "SELECT sum(n) n FROM t";
        assert_eq!(quietly(&file("Total,3,11"), &script), format!("n\n{sum}\n"));
    }
    for last in ["Total Recall,7,7", "Totally,3,11"] {
        assert_eq!(quietly(&file(last), ALL), file(last));
    }
}

#[test]
fn a_first_row_of_values_is_data() {
    let data = [
        "5.1,3.5,1\n4.9,3.0,0\n",
        "1,0,1\n2,3,4\n",
        "7,,3\n4,5,6\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "2024-01-15,x,3\n2024-01-16,y,4\n",
    ];
    let named = data.map(|rows| format!("column_1,column_2,column_3\n{rows}"));
    assert_eq!(each("csv", &data, "SELECT * FROM {}"), named);
    let headed =
        ["0,1,2\n5,3,1\n", "land,2022,2023\nx,1,2\n", "id,0.5,0.9\n1,2.5,3.5\n", "7,9\nx,y\n"];
    assert_eq!(each("csv", &headed, "SELECT * FROM {}"), headed);
}

#[test]
fn a_first_row_that_could_be_either_is_refused_until_an_option_says() {
    for file in ["2022,2023\n5,6\n", "x,7\ny,6\n"] {
        assert!(refusal(file, ALL).contains("'format.has_header'"));
        let read = |answer| {
            quietly(
                file,
                &(external(&format!("'format.has_header' '{answer}'")) + "SELECT * FROM t"),
            )
        };
        assert_eq!([read(true), read(false)], [file.into(), format!("column_1,column_2\n{file}")]);
    }
}

#[test]
fn a_row_index_is_no_feature_wherever_the_table_is_copied() {
    // Sorted by its label, and saved by pandas and by R.
    let rows = |quote: &str| -> String {
        let row = |i| format!("{quote}{}{quote},{},{}\n", 3 * i, i % 7, i / 100);
        format!("{quote}{quote},x,y\n{}", (0..200).map(row).collect::<String>())
    };
    let mut script = "CREATE TABLE c AS SELECT * FROM 't.csv';
                      COPY c TO 'c.parquet'; COPY (SELECT * FROM 't.csv') TO 'c.csv';"
        .to_owned();
    let inputs = [
        "(SELECT x, y FROM c)",
        "'t.csv'",
        "(SELECT * FROM 't.csv' WHERE x < 9)",
        "c",
        "'c.parquet'",
        "'c.csv'",
    ];
    for (i, input) in inputs.iter().enumerate() {
        write!(
            script,
            "SELECT features FROM gbdt_train('m{i}', {input}, label => y, rounds => 2);"
        )
        .unwrap();
    }
    for file in [rows(""), rows("\"")] {
        let outcome = run(&[("t.csv", file)], &script);
        assert_eq!(
            outcome.stdout.matches("features\n1\n").count(),
            inputs.len(),
            "{}",
            outcome.stderr
        );
    }
}
