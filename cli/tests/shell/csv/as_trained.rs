//! A file of new rows is read as the training file was.

use super::*;

/// Each feature has two values, of which only the first shows how to read it. The second values add
/// 1, 10 and 100 to `y`.
fn training() -> String {
    let row = |i: usize| {
        let [zip, price, day] = [i & 1, i >> 1 & 1, i >> 2 & 1];
        let y = zip + 10 * price + 100 * day;
        let (zip, price) = (["02134", "94110"][zip], ["999,5", "12.500"][price]);
        format!("{zip};{price};{};{y}\n", ["25/01/2024", "01/02/2024"][day])
    };
    format!("zip;price;day;y\n{}", (0..80).map(row).collect::<String>())
}

const NEW: &str = "zip,price,day,y\n94110,12.500,01/02/2024,111\n";

const TRAIN: &str = "label => y, objective => 'reg:squarederror'";

/// Trains in one process, and runs `script` in another.
fn with_stored_model(files: &[(&str, &str)], input: &str, script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let training = training();
    for (name, text) in [("train.csv", &*training), ("new.csv", NEW)].iter().chain(files) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let arguments = ["--format", "csv", "--models", "models"];
    let trained = gbdt_in(
        folder.path(),
        &format!("SELECT * FROM gbdt_train('m', {input}, {TRAIN})"),
        &arguments,
    );
    assert!(trained.succeeded, "{}", trained.stderr);
    gbdt_in(folder.path(), script, &arguments)
}

#[test]
fn every_way_to_score_a_file_reads_it_as_in_training() {
    let inputs = [
        "'new.csv'",
        "'semicolons.csv'",
        "'american.csv'",
        "'new.json'",
        "inferred",
        "declared",
        "renamed",
        "(SELECT * FROM 'new.csv' WHERE zip = 94110 ORDER BY y LIMIT 1)",
        "(SELECT DISTINCT * FROM (SELECT * FROM 'new.csv' UNION ALL SELECT * FROM 'new.csv'))",
        "(SELECT n.* FROM 'new.csv' n JOIN range(200) r ON y = value)",
        "(SELECT * FROM (SELECT zip FROM 'new.csv') k FULL JOIN 'new.csv' USING (zip))",
        "(SELECT zip, coalesce(price, 0) * 1.0 AS price, day, y FROM 'new.csv')",
    ];
    let mut script = "CREATE EXTERNAL TABLE inferred STORED AS CSV LOCATION 'new.csv';
        CREATE EXTERNAL TABLE lettered (a VARCHAR, b DOUBLE, c DATE, y INT) STORED AS CSV LOCATION 'new.csv';
        CREATE VIEW renamed AS SELECT a AS \"ZIP\", b AS price, c AS day, y FROM lettered;
        CREATE EXTERNAL TABLE declared (zip VARCHAR, price DOUBLE, day DATE, y INT)
          STORED AS CSV LOCATION 'new.csv';".to_owned();
    for input in inputs {
        write!(
            script,
            "SELECT round(prediction) p FROM gbdt_predict('m', {input});
             SELECT round(gbdt_predict('m', *)) p FROM {input};
             SELECT round(value) + 111 p FROM gbdt_evaluate('m', {input}, metrics => ['mae']);"
        )
        .unwrap();
    }
    let files = [
        ("semicolons.csv", &*NEW.replace(',', ";")),
        // A file that shows its own readings keeps them.
        ("american.csv", "zip,price,day,y\n94110,\"12,500.0\",2/13/2024,111\n"),
        ("new.json", r#"{"zip":94110,"price":12500.125,"day":"01/02/2024","y":111}"#),
    ];
    let outcome = with_stored_model(&files, "'train.csv'", &script);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.stdout, "p\n111.0\n".repeat(3 * inputs.len()));
}

#[test]
fn the_rest_of_the_query_sees_what_the_model_sees() {
    let script = "SELECT zip, price, day FROM gbdt_predict('m', 'new.csv');
        SELECT price, round(gbdt_predict('m', {zip: zip, price: price, day: day})) p FROM 'new.csv';
        CREATE TABLE o (zip BIGINT, p DOUBLE);
        INSERT INTO o SELECT zip, round(gbdt_predict('m', *)) FROM 'new.csv'; SELECT * FROM o;
        SELECT price FROM 'new.csv'";
    let outcome = with_stored_model(&[], "'train.csv'", script);
    let expected = "zip,price,day\n94110,12500.0,2024-02-01\nprice,p\n12500.0,111.0\n\
                    count\n1\nzip,p\n94110,111.0\nprice\n12.5\n";
    assert_eq!(outcome.stdout, expected, "{}", outcome.stderr);
}

#[test]
fn a_validation_file_and_more_training_are_read_alike() {
    let script = format!(
        "SELECT round(validation_score) e FROM gbdt_train('v', 'train.csv', {TRAIN}, validation => 'new.csv');
         SELECT round(train_score) e FROM gbdt_train('w', 'new.csv', {TRAIN}, init_model => 'm', rounds => 1)"
    );
    let outcome = with_stored_model(&[], "'train.csv'", &script);
    assert_eq!(outcome.stdout, "e\n0.0\n".repeat(2), "{}", outcome.stderr);
}

#[test]
fn a_random_split_of_a_file_is_drawn_once() {
    let rows: String = (0..200).map(|i| format!("k{},{i}\n", i % 3)).collect();
    let file = format!("c,y\n{rows}");
    let train = |input: &str, validation: &str| {
        format!(
            "SELECT rows FROM gbdt_train('m', {input}, {TRAIN}, rounds => 1, validation => {validation})"
        )
    };
    let parts = train("(SELECT c, y FROM s WHERE t)", "(SELECT c, y FROM s WHERE NOT t)");
    let explain = format!("EXPLAIN WITH s AS (SELECT *, random() < 0.8 AS t FROM 't.csv') {parts}");
    assert!(quietly(&file, &explain).contains("run_once"));
    let sample = "(SELECT * FROM 't.csv' WHERE random() < 0.5)";
    assert!(refusal(&file, &train(sample, sample)).contains("separate random samples"));
}

#[test]
fn a_table_in_memory_is_converted_where_that_is_exact_and_otherwise_refused() {
    let script = "CREATE TABLE a AS SELECT zip, 12500 AS price, day FROM 'new.csv';
                  SELECT round(prediction) p FROM gbdt_predict('m', a);
                  SELECT round(gbdt_predict('m', *)) p FROM a;
                  CREATE TABLE b AS SELECT * FROM 'new.csv'; SELECT * FROM gbdt_predict('m', b)";
    let outcome = with_stored_model(&[], "'train.csv'", script);
    assert_eq!(outcome.stdout, "p\n111.0\n".repeat(2), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("column 'price' has two readings"), "{}", outcome.stderr);
}

#[test]
fn a_model_keeps_the_reading_that_its_query_chose() {
    let input = "(SELECT zip, price, gbdt_parse(replace(day, '25/', '05/'), 'day first') AS day, y FROM text)";
    let script = format!(
        "CREATE EXTERNAL TABLE text (zip VARCHAR, price DOUBLE, day VARCHAR, y INT) STORED AS CSV LOCATION 'train.csv';
         CREATE TABLE trained AS SELECT * FROM gbdt_train('chosen', {input}, {TRAIN});
         SELECT round(prediction) p FROM gbdt_predict('chosen', 'whole.csv')"
    );
    let files = [("whole.csv", &*NEW.replace("12.500", "12500"))];
    let outcome = with_stored_model(&files, "'train.csv'", &script);
    assert_eq!(outcome.stdout, "p\n111.0\n", "{}", outcome.stderr);
}

#[test]
fn a_note_where_the_model_needs_a_number_is_refused_with_its_line() {
    let files = [
        ("notes.csv", "zip,price,day,y\n94110,ask,2024-02-01,soon\n"),
        ("later.csv", &NEW.replace("111", "soon")),
    ];
    let script = "SELECT y FROM gbdt_predict('m', 'later.csv'); SELECT * FROM gbdt_predict('m', 'notes.csv')";
    let outcome = with_stored_model(&files, "'train.csv'", script);
    assert_eq!(outcome.stdout, "y\nsoon\n");
    assert!(outcome.stderr.contains("line 2 has 'ask'"), "{}", outcome.stderr);
}

#[test]
fn a_report_reads_its_input_as_in_training() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("train.csv"), training()).unwrap();
    fs::write(folder.path().join("new.csv"), NEW).unwrap();
    let train = format!("SELECT * FROM gbdt_train('m', 'train.csv', {TRAIN}, rounds => 5)");
    let outcome = gbdt_in(folder.path(), "", &["-c", &train, "report", "m", "new.csv"]);
    assert!(outcome.succeeded, "{}", outcome.stderr);
    assert!(fs::read_to_string(folder.path().join("report.html")).unwrap().contains("2024-02-01"));
}

/// Commit 091b729 trained `as_text.gbdt` on `as_text.csv`, all of whose features it read as text, and
/// gave the predictions in the file's last column.
#[test]
fn a_column_that_a_stored_model_knows_as_text_reaches_it_as_text() {
    let script = "CREATE TABLE i AS SELECT * FROM gbdt_import('old', 'cli/tests/files/as_text.gbdt');
        CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'cli/tests/files/as_text.csv';
        CREATE TABLE j AS SELECT * FROM gbdt_train('new', t, label => y, exclude => expected, objective => 'reg:squarederror');
        SELECT max(abs(prediction - expected)) e FROM gbdt_predict('old', t);
        SELECT max(abs(gbdt_predict('old', *) - expected)) e, round(max(abs(gbdt_predict('new', *) - y))) f FROM t";
    let outcome = crate::gbdt(&["--format", "csv", "-c", script]);
    assert_eq!(outcome.stdout, "e\n0.0\ne,f\n0.0,0.0\n", "{}", outcome.stderr);
}
