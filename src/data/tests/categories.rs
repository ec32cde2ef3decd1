use arrow::array::{
    DictionaryArray, Float64Array, Int8Array, Int64Array, StringArray, UInt64Array,
};

use super::*;

fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    array(StringArray::from_iter_values(values.into_iter().collect::<Vec<_>>()))
}

fn warnings(name: &str, values: ArrayRef) -> String {
    discover_with(&[batch([(name, values)])], &[], 4096).unwrap().1.join("\n")
}

#[test]
fn every_encoding_of_text_gives_the_same_feature_and_codes() {
    let sorted = ["", "a", "a\0", "exactly 12 b", "exactly 13 by", "more than sixteen bytes", "é"];
    let mut rng = fastrand::Rng::with_seed(2);
    let codes: Vec<_> =
        (0..20_000).map(|_| Some(rng.usize(..8)).filter(|&code| code < 7)).collect();
    let plain = array(StringArray::from_iter(codes.iter().map(|code| code.map(|at| sorted[at]))));
    let features = discover(&[batch([("x", plain.clone())])]);
    assert_eq!(features[0].categories().unwrap().common, sorted);
    let expected: Vec<_> = codes[5..].iter().map(|code| code.map(|code| code as f64)).collect();
    for data_type in [
        "Utf8",
        "LargeUtf8",
        "Utf8View",
        "Dictionary(Int8, Utf8)",
        "Dictionary(UInt32, Utf8View)",
        "RunEndEncoded(\"run_ends\": non-null Int32, \"values\": Utf8)",
        "RunEndEncoded(\"run_ends\": non-null Int64, \"values\": Dictionary(Int16, LargeUtf8))",
    ] {
        // Each part is encoded by itself, so that dictionaries differ.
        let part = |start, rows| cast_to(&plain.slice(start, rows), data_type);
        let parts = [part(0, 100).slice(5, 95), part(100, 0), part(100, 19_900)];
        let batches = parts.map(|part| batch([("x", part)]));
        assert_eq!(discover(&batches), features, "{data_type}");
        assert!(read_grid(&features, &batches)[0] == expected, "{data_type}");
    }
}

#[test]
fn a_dictionary_counts_only_the_entries_that_rows_use() {
    let entries =
        array(StringArray::from(vec![Some("b"), Some("unused"), None, Some("a"), Some("b")]));
    let keys = Int8Array::from(vec![Some(0), Some(2), Some(3), None, Some(4)]);
    let batches = [batch([("x", array(DictionaryArray::new(keys, entries)))])];
    let features = discover(&batches);
    assert_eq!(features[0].categories().unwrap().common, ["a", "b"]);
    let strict = Binding::new(&features, &[true], &batches[0].schema(), Unseen::Error).unwrap();
    assert_eq!(
        grid(&strict.read(&batches).unwrap()),
        [[Some(1.0), None, Some(0.0), None, Some(1.0)]]
    );
}

#[test]
fn an_unseen_category_is_missing_or_an_error() {
    let features = discover(&[batch([("town", texts(["Oslo"]))])]);
    let batches = [batch([("town", texts(["Voss", "Oslo"]))])];
    assert_eq!(read_grid(&features, &batches), [[None, Some(0.0)]]);
    let strict = Binding::new(&features, &[true], &batches[0].schema(), Unseen::Error).unwrap();
    assert_error(strict.read(&batches), &["'town'", "'Voss'"]);
}

#[test]
fn the_rarest_share_a_code_whatever_the_order() {
    let mut letters = ["d", "d", "d", "b", "b", "c", "c", "e", "e", "a"];
    let mut rng = fastrand::Rng::with_seed(3);
    for cut in 0..10 {
        rng.shuffle(&mut letters);
        let batches = [&letters[..cut], &letters[cut..]].map(|part| batch([("x", texts(part))]));
        let (features, warnings) = discover_with(&batches, &[], 3).unwrap();
        let categories = features[0].categories().unwrap();
        assert_eq!(
            (categories.common.concat(), categories.rare.concat()),
            ("bd".into(), "ace".into())
        );
        assert!(warnings[0].contains("rarest 3"), "{warnings:?}");
        let probe = [batch([("x", texts(["a", "b", "d", "e", "f"]))])];
        assert_eq!(
            read_grid(&features, &probe),
            [[Some(2.0), Some(0.0), Some(1.0), Some(2.0), None]]
        );
        assert!(
            discover_with(&batches, &[], 5).unwrap().0[0].categories().unwrap().rare.is_empty()
        );
    }
}

#[test]
fn very_many_values_are_counted_in_parts_and_read_as_any_other_rows_are() {
    let word = |value: usize| format!("{value:0width$}", width = [6, 20][value % 2]);
    let frequent = [70_001, 8, 149_998];
    let words = (0..150_000).chain(frequent).map(word);
    let batches =
        [batch([("x", texts(words.chain([word(3), word(8)]).chain(frequent.map(word))))])];
    let features = discover_with(&batches, &["x"], 4).unwrap().0;
    let categories = features[0].categories().unwrap();
    assert_eq!(categories.common, frequent.map(word));
    assert!(categories.rare.len() == 149_997 && categories.rare.is_sorted());
    let own = Binding::of_discovered(&features, &batches[0].schema()).unwrap();
    assert!(grid(&own.read(&batches).unwrap()) == read_grid(&features, &batches));
}

#[test]
fn integer_codes_are_exact_and_ordered_by_value() {
    let large = 1 << 60;
    let codes = [batch([("Zip", array(Int64Array::from(vec![large + 1, 10, -3, 9, large])))])];
    let features = discover_with(&codes, &["zip"], 4096).unwrap().0;
    assert_eq!(features[0].categories().unwrap().common[..3], ["-3", "9", "10"]);
    assert_eq!(read_grid(&features, &codes), [[4.0, 2.0, 0.0, 1.0, 3.0].map(Some)]);
    let read_as = |values: ArrayRef| read(&features, &[batch([("Zip", values)])]).map(|t| grid(&t));
    let floats = |values: &[f64]| array(Float64Array::from(values.to_vec()));
    assert_eq!(read_as(floats(&[9.0, f64::NAN, 8.0])).unwrap(), [[Some(1.0), None, None]]);
    assert_eq!(
        read_as(array(UInt64Array::from(vec![10, -3i64 as u64]))).unwrap(),
        [[Some(2.0), None]]
    );
    assert_error(read_as(floats(&[9.5])), &["'Zip'", "9.5"]);
    assert_error(read_as(texts(["9"])), &["'Zip'", "Utf8", "Int64"]);
    assert_error(discover_with(&codes, &["zap"], 4096), &["categorical", "'zap'", "'Zip'"]);
    assert_error(discover_with(&codes, &[], 65_536), &["max_categories", "65535"]);
}

#[test]
fn identifiers_are_pointed_out() {
    let batches = [batch([("key", texts((0..100_000).map(|row| format!("customer {row}"))))])];
    let (features, found) = discover_with(&batches, &[], 4096).unwrap();
    assert_eq!(features[0].categories().unwrap().codes(), 4096);
    assert!(found[0].contains("'key' looks like an identifier"), "{found:?}");

    let integers = |f: fn(i64) -> i64| array(Int64Array::from_iter_values((0..5000).map(f)));
    assert!(warnings("n", integers(|row| 9000 - 3 * row)).contains("identifier"));
    assert!(warnings("order_id", integers(|row| row * row)).contains("identifier"));
    assert_eq!(warnings("income", integers(|row| row * row)), "");
    assert_eq!(warnings("n", integers(|row| row % 4500)), "");
    assert_eq!(warnings("store_id", integers(|row| row % 40)), "");
}

#[test]
fn numbers_stored_as_text_are_pointed_out() {
    for (values, cause) in [
        (["1.5", "2", "NA"], "'NA'"),
        (["1,5", "2,25", "0,5"], "'0,5'"),
        ([" 1", " 2", "30"], "' 1'"),
        (["1", "2", "3"], "stored as text,"),
    ] {
        assert!(warnings("x", texts(values)).contains(cause), "{values:?}");
    }
    assert_eq!(warnings("zip", texts(["02134", "90210", "10001"])), "");
    assert_eq!(warnings("carrier", texts(["9E", "AA", "1", "2"])), "");
    assert!(discover_with(&[batch([("x", texts(["1", "2"]))])], &["x"], 9).unwrap().1.is_empty());
}
