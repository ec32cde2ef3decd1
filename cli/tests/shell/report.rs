//! `gbdt report`.

use std::fs;
use std::path::Path;

use crate::gbdt_in;

const ROWS: &str = "CREATE TABLE t AS
    SELECT value % 50 AS x, CASE WHEN value % 7 > 0 THEN value % 11 END AS gaps, chr(97 + value % 3) AS kind,
           DATE '2024-01-01' + value % 90 AS day, value % 50 + 20 * (value % 3) + value % 11 + value % 90 AS y
    FROM range(300);";

/// The page, after `script` has made the model `m` and the table `t`.
#[track_caller]
fn page_after(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    page_in(folder.path(), &["-c", script, "report", "m", "t"])
}

#[track_caller]
fn page_in(folder: &Path, arguments: &[&str]) -> String {
    let run = gbdt_in(folder, "", &[arguments, &["-o", "page.html"]].concat());
    assert!(run.succeeded, "{}", run.stderr);
    fs::read_to_string(folder.join("page.html")).unwrap()
}

/// What each element of this name holds.
fn contents<'a>(page: &'a str, name: &str) -> Vec<&'a str> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    page.split(&start).skip(1).map(|rest| rest.split_once(&end).unwrap().0).collect()
}

#[test]
fn each_kind_of_model_gets_its_pictures() {
    let classes = ["Learning curve", "ROC curve", "Lift", "Calibration"];
    let residuals = [
        "Learning curve",
        "Calibration",
        "Lift",
        "Actual against predicted",
        "Residuals",
        "SHAP summary",
    ];
    let plain = ["Learning curve", "SHAP summary"];
    for (label, arguments, figures) in [
        ("y > 90", "", [&classes[..], &["SHAP summary"]].concat()),
        ("chr(CAST(65 + y / 70 AS INT))", "", [&classes[..], &["A", "B", "C"]].concat()),
        ("y", "", residuals.to_vec()),
        ("y", ", objective => 'count:poisson'", residuals.to_vec()),
        (
            "y",
            ", objective => 'reg:quantileerror', quantile_alpha => [0.1, 0.9]",
            vec!["Learning curve", "Calibration", "p10", "p90"],
        ),
        ("y + 1", ", objective => 'survival:cox'", plain.to_vec()),
        ("y / 70", ", objective => 'rank:ndcg', group_column => 'kind'", plain.to_vec()),
    ] {
        let page = page_after(&format!(
            "{ROWS} CREATE OR REPLACE TABLE t AS SELECT * REPLACE ({label} AS y) FROM t;
             SELECT * FROM gbdt_train('m', t, label => y, rounds => 5 {arguments})"
        ));
        let captions = contents(&page, "figcaption");
        assert_eq!(captions[..figures.len()], figures, "{label}{arguments}");
        assert!(captions[figures.len()..].contains(&"day"), "{captions:?}");
        assert!(captions.contains(&"Dependence on day"), "{captions:?}");
        assert!(!contents(&page, "dd").is_empty() && !page.contains("NaN"), "{label}{arguments}");
    }
}

#[test]
fn the_metrics_and_the_order_of_features_are_the_models() {
    // One whole step on `big` leaves an error of 1 in every row.
    let page = page_after(
        "CREATE TABLE t AS SELECT value % 2 AS small, value / 2 % 2 AS big,
                                  2 * (value % 2) + 100 * (value / 2 % 2) AS y FROM range(40);
         SELECT * FROM gbdt_train('m', t, label => y, rounds => 1, eta => 1, lambda => 0, max_depth => 1)",
    );
    assert!(page.contains("<dt>rmse</dt>\n<dd>1.000</dd>"), "{:?}", contents(&page, "dl"));
    assert!(page.contains("1.000</dd>\n<dd class=\"remark\">a constant: 50.01</dd>"));
    assert_eq!(contents(&page, "figcaption")[5..], ["SHAP summary", "big", "Dependence on big"]);
    assert_eq!(contents(&page, "figure")[6].matches("<circle").count(), 40);
}

#[test]
fn names_and_values_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let odd = "<b>&amp;'\"";
    let (in_quotes, in_double_quotes) = (odd.replace('\'', "''"), odd.replace('"', "\"\""));
    for label in ["concat(value % 3, '{odd}')", "value % 3 + 0.5"] {
        let script = format!(
            "CREATE TABLE \"t{in_double_quotes}\" AS
             SELECT concat(value % 3, '{in_quotes}') AS \"x{in_double_quotes}\", 1 AS prediction,
                    {} AS \"y{in_double_quotes}\" FROM range(60);
             SELECT * FROM gbdt_train('m{in_quotes}', 't{in_quotes}', label => 'y{in_quotes}', rounds => 2)",
            label.replace("{odd}", &in_quotes)
        );
        let page = page_in(
            folder.path(),
            &["-c", &script, "report", &format!("m{odd}"), &format!("t{odd}")],
        );
        assert!(!page.contains("<b>"));
        assert_eq!(contents(&page, "h1"), ["m&lt;b&gt;&amp;amp;'\""]);
        assert_eq!(
            contents(&page, "figcaption").last(),
            Some(&"Dependence on x&lt;b&gt;&amp;amp;'\"")
        );
        assert!(page.contains("2&lt;b&gt;&amp;amp;&apos;&quot;"));
        assert_eq!(contents(&page, "figcaption").len(), if label.contains("odd") { 9 } else { 8 });
    }
}

#[test]
fn the_model_is_a_stored_version_or_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| gbdt_in(folder.path(), "", arguments);
    let script = format!(
        "{ROWS} COPY t TO 't.csv'; COPY (SELECT * EXCLUDE (y) FROM t) TO 'new.csv';
         SELECT * FROM gbdt_train('m', t, label => y, rounds => 2);
         SELECT * FROM gbdt_train('m', t, label => y, rounds => 3, replace => true);
         SELECT * FROM gbdt_export('m', 'm.gbdt')"
    );
    assert!(run(&["--models", "store", "-c", &script]).succeeded);
    let page = |arguments: &[&str]| page_in(folder.path(), arguments);
    assert!(page(&["--models", "store", "report", "m@1", "t.csv"]).contains("· 2 rounds"));
    let stored = page(&["report", "m", "t.csv", "--models", "store"]);
    let file = page(&["report", "m.gbdt", "t.csv", "--models", "store"]);
    assert!(stored.contains("· 3 rounds"));
    assert_eq!(contents(&stored, "dl"), contents(&file, "dl"));
    assert_eq!(folder.path().join("store").read_dir().unwrap().count(), 1);

    let unlabelled = page(&["report", "m.gbdt", "new.csv"]);
    assert!(unlabelled.contains("The report has no metrics"));
    assert_eq!(contents(&unlabelled, "h2")[0], "Drift");
    assert_eq!(contents(&unlabelled, "figcaption")[..2], ["Learning curve", "SHAP summary"]);

    for (arguments, cause) in [
        (&["report", "m", "t.csv"][..], "give its folder with --models"),
        (&["report", "n", "t.csv", "--models", "store"], "the models are m"),
        (&["report", "m.gbdt", "absent.csv"], "absent.csv"),
        (&["report", "m.gbdt", "t.csv", "--label", "absent"], "'absent'"),
        (&["report", "m.gbdt", "t.csv", "--by", "absent"], "'absent'"),
        (&["report", "m.gbdt", "t.csv", "-o", "t.csv"], "would overwrite t.csv"),
    ] {
        let outcome = run(arguments);
        assert!(!outcome.succeeded && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn a_reviewer_sees_the_threshold_segments_drift_and_how_the_model_was_made() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "{ROWS} SELECT * FROM gbdt_train('m', t, label => y > 90, rounds => 5, threshold => 0.3, monotone_constraints => {{x: 1}});
         SELECT * FROM gbdt_alias('m', 'prod'); SELECT checksum FROM gbdt_models();
         CREATE TABLE later AS SELECT * REPLACE (x + 100 AS x) FROM t"
    );
    let arguments =
        ["-c", &script, "report", "m@prod", "later", "--by", "kind", "-o", "page [1].html"];
    let run = gbdt_in(folder.path(), "", &arguments);
    assert!(run.succeeded, "{}", run.stderr);
    let page = fs::read_to_string(folder.path().join("page [1].html")).unwrap();
    assert_eq!(
        contents(&page, "h2")[..4],
        ["How well it fits", "Its decisions", "By kind", "Drift"]
    );
    for text in [
        "The threshold is 0.3",
        "<dt>recall</dt>",
        "<td>b</td>\n<td>100</td>",
        "<td>x</td>\n<td>yes</td>",
        "<th>trained</th>",
        r#"{"x":1}"#,
    ] {
        assert!(page.contains(text), "{text}");
    }
    let checksum = page.split("<th>checksum</th>\n<td>").nth(1).unwrap();
    assert!(run.stdout.contains(&checksum[..16]));
}

#[test]
fn models_of_several_targets_and_of_groups_have_reports() {
    for (arguments, text) in [
        ("label => [y > 90, y > 60]", "actual y &gt; 60"),
        ("label => [y, x]", "For each output"),
        ("label => y, partition_by => kind", "<td>a: "),
    ] {
        let page = page_after(&format!(
            "{ROWS} SELECT * FROM gbdt_train('m', t, {arguments}, rounds => 3)"
        ));
        assert!(page.contains(text) && page.contains("SHAP value"), "{arguments}");
    }
}
