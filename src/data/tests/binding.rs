use arrow::array::{Int64Array, NullArray, StringArray, new_null_array};

use super::*;
use crate::data::feature::Sentinel;
use crate::data::names::{find_column, nearest};

fn number(value: i64) -> ArrayRef {
    array(Int64Array::from(vec![value]))
}

fn text(value: &str) -> ArrayRef {
    array(StringArray::from(vec![value]))
}

fn trained() -> Vec<Feature> {
    discover(&[batch([("Âge \"x\".y", number(1)), ("zip", text("02134"))])])
}

#[test]
fn columns_bind_by_name_in_any_order_case_and_width() {
    let blob = new_null_array(&DataType::Binary, 1);
    let input = batch([
        ("ZIP", text("02134")),
        ("extra", blob),
        ("âge \"X\".y", cast_to(&number(7), "Int32")),
    ]);
    let binding = Binding::new(&trained(), &[true; 2], &input.schema(), Unseen::Error).unwrap();
    assert_eq!(binding.columns(), [0, 2]);
    assert_eq!(grid(&binding.read(&[input]).unwrap()), [[Some(7.0)], [Some(0.0)]]);
    assert_eq!(binding.read(&[]).unwrap().rows, 0);
}

#[test]
fn a_column_of_type_null_is_missing() {
    let blank = || array(NullArray::new(1));
    let input = [batch([("Âge \"x\".y", blank()), ("zip", blank())])];
    assert_eq!(read_grid(&trained(), &input), [[None], [None]]);
    let later = [batch([("Âge \"x\".y", number(1)), ("zip", text("a"))])];
    assert_eq!(read_grid(&discover(&input), &later), [[Some(1.0)], [None]]);
}

#[test]
fn a_wrong_type_names_the_column_and_both_types() {
    let input = |age, zip| read(&trained(), &[batch([("Âge \"x\".y", age), ("zip", zip)])]);
    assert_error(input(text("1"), text("a")), &["'Âge \"x\".y' is Utf8", "Int64"]);
    assert_error(input(number(1), number(2134)), &["'zip' is Int64", "Utf8", "leading zeros"]);
    let at = |data_type| [batch([("at", cast_to(&number(86_400_000), data_type))])];
    let features = discover(&at("Timestamp(ms)"));
    assert_eq!(read_grid(&features, &at("Date64")), [[Some(86_400e6)]]);
    assert_error(read(&features, &at("Int64")), &["'at' is Int64", "Timestamp"]);
    assert_error(read(&features, &at("Duration(ms)")), &["'at' is Duration", "Timestamp"]);
}

#[test]
fn only_a_required_feature_must_be_there() {
    let input = batch([("Âge \"x\".y", number(1)), ("zipp", text("a"))]);
    assert_error(
        read(&trained(), std::slice::from_ref(&input)),
        &["no column 'zip'", "'zipp'", "Utf8"],
    );
    let binding =
        Binding::new(&trained(), &[true, false], &input.schema(), Unseen::Missing).unwrap();
    assert!(matches!(binding.read(&[input]).unwrap().dense[..], [Some(_), None]));
}

#[test]
fn names_that_differ_only_in_case_are_never_guessed() {
    let both = [batch([("ab", number(1)), ("AB", number(2))])];
    assert_eq!(read_grid(&discover(&both), &both), [[Some(1.0)], [Some(2.0)]]);
    assert_error(read(&discover(&both), &[batch([("AB", number(2))])]), &["'ab'", "'AB'"]);
    assert_error(read(&[Feature::numeric("Ab")], &both), &["ambiguous", "'ab', 'AB'"]);
    assert_eq!(find_column(&both[0].schema(), "AB", "label").unwrap(), 1);
    assert_error(find_column(&both[0].schema(), "other", "label"), &["label", "'ab', 'AB'"]);
    assert_eq!(nearest("max_dpeth", ["max_bin", "max_depth"]), Some("max_depth"));
    assert_eq!(nearest("y", ["x", "weight"]), None);
}

#[test]
fn batches_of_another_schema_are_refused() {
    let first = batch([("a", number(1)), ("b", number(2))]);
    let features = discover(std::slice::from_ref(&first));
    for (other, words) in [
        (batch([("b", number(2)), ("a", number(1))]), "one schema"),
        (batch([("a", number(1))]), "one schema"),
        (batch([("a", number(1)), ("b", text("2"))]), "Int64 in one batch and Utf8"),
    ] {
        assert_error(read(&features, &[first.clone(), other]), &[words]);
    }
}

#[test]
fn a_sentinel_is_missing() {
    let missing = Some(Sentinel { low: -999.0, high: -999.0 });
    let features = [Feature { missing, ..Feature::numeric("x") }];
    let batches = [-999, -998].map(|value| batch([("x", number(value))]));
    assert_eq!(read_grid(&features, &batches), [[None, Some(-998.0)]]);
}

#[test]
fn unusable_columns_are_refused_by_name() {
    for data_type in ["Binary", "List(Binary)", "Interval(DayTime)", "List(List(Int8))"] {
        let input = batch([("x", new_null_array(&data_type.parse().unwrap(), 1))]);
        assert_error(discover_with(&[input], &[], 9), &["'x'", data_type, "exclude"]);
    }
    let twice = batch([("a", number(1)), ("a", number(2))]);
    assert_error(discover_with(&[twice], &[], 9), &["two features", "'a'"]);
    let dates = batch([("d", cast_to(&number(0), "Date64"))]);
    assert_error(discover_with(&[dates], &["d"], 9), &["categorical", "'d'", "Date64"]);
}
