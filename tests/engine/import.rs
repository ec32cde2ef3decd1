//! Imported models against what their own libraries scored. tests/exchange/make_fixtures.py made both.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_gbdt::arrow::array::{
    ArrayRef, AsArray, Float64Array, ListArray, RecordBatch, StringArray,
};
use arrow_gbdt::arrow::compute::cast;
use arrow_gbdt::arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::{
    Device, ImportOptions, ImportRounds, Model, Objective, Result, ScoreColumn, ScoreOptions,
};
use serde_json::Value;

pub fn fixtures() -> PathBuf {
    PathBuf::from("tests/exchange/fixtures")
}

/// A line of a `cases.jsonl`.
pub struct Case {
    /// The path of the model, under the folder of fixtures.
    pub file: String,
    json: Value,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for folder in fixtures().read_dir().unwrap().map(Result::unwrap) {
            for line in std::fs::read_to_string(folder.path().join("cases.jsonl")).unwrap().lines()
            {
                let json: Value = serde_json::from_str(line).unwrap();
                let file =
                    format!("{}/{}", folder.file_name().display(), json["file"].as_str().unwrap());
                cases.push(Self { file, json });
            }
        }
        assert!(cases.len() > 80);
        cases
    }

    pub fn named(file: &str) -> Self {
        Self::all().into_iter().find(|case| case.file == file && case.error().is_none()).unwrap()
    }

    pub fn error(&self) -> Option<&str> {
        self.json["error"].as_str()
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(fixtures().join(&self.file)).unwrap()
    }

    pub fn options(&self) -> ImportOptions {
        let (json, mut options) = (&self.json["options"], ImportOptions::default());
        options.features = serde_json::from_value(json["features"].clone()).unwrap();
        options.missing = json["missing"].as_f64();
        options.rounds = json["rounds"].as_str().map(|rounds| rounds.parse().unwrap());
        options.offset = json["offset"].as_str().map(str::to_owned);
        options
    }

    pub fn model(&self) -> Model {
        self.import_with(|_| {}).unwrap_or_else(|error| panic!("{}: {error}", self.file))
    }

    fn import_with(&self, change: impl FnOnce(&mut ImportOptions)) -> Result<Model> {
        let mut options = self.options();
        change(&mut options);
        Ok(Model::import(&self.bytes(), &options)?.model)
    }

    pub fn rows(&self) -> RecordBatch {
        batch_of(&self.json["columns"])
    }

    fn expected(&self, name: &str) -> Vec<f64> {
        serde_json::from_value(self.json[name].clone()).unwrap()
    }
}

/// From a JSON object of columns.
pub fn batch_of(json: &Value) -> RecordBatch {
    let column = |values: &[Value]| -> ArrayRef {
        if values.iter().any(Value::is_string) {
            Arc::new(StringArray::from_iter(values.iter().map(Value::as_str)))
        } else {
            Arc::new(Float64Array::from_iter(values.iter().map(Value::as_f64)))
        }
    };
    let columns = json.as_object().unwrap().iter();
    RecordBatch::try_from_iter(columns.map(|(name, v)| (name, column(v.as_array().unwrap()))))
        .unwrap()
}

/// The leaves, the raw scores and the responses of `rows`, each row after row.
pub fn scores(model: &Model, rows: &RecordBatch, device: Device) -> [Vec<f64>; 3] {
    let mut options =
        ScoreOptions::new([ScoreColumn::Leaves, ScoreColumn::RawScores, ScoreColumn::Responses]);
    options.device = device;
    let results = model.scorer(rows.schema(), options).unwrap().score(rows).unwrap();
    [0, 1, 2].map(|column| {
        let values = cast(results.column(column).as_fixed_size_list().values(), &DataType::Float64);
        values.unwrap().as_primitive::<Float64Type>().values().to_vec()
    })
}

/// To 1e-5 of the largest.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], what: &str) {
    let largest = expected.iter().fold(0f64, |largest, value| largest.max(value.abs()));
    assert_eq!(found.len(), expected.len(), "{what}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= 1e-5 * largest,
            "{what}, at {at}: {found}, not {expected}"
        );
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(
        message.as_ref().is_some_and(|text| text.contains(words)),
        "{message:?} lacks {words:?}"
    );
}

on_every_device!(scoring: imported_models_score_as_their_libraries_do);
fn imported_models_score_as_their_libraries_do(device: Device) {
    for case in Case::all().iter().filter(|case| case.error().is_none()) {
        let model = Model::from_bytes(&case.model().to_bytes()).unwrap();
        let [leaves, raw, responses] = scores(&model, &case.rows(), device);
        assert_eq!(leaves, case.expected("leaves"), "{}", case.file);
        assert_close(&raw, &case.expected("raw"), &case.file);
        assert_close(&responses, &case.expected("predictions"), &case.file);
    }
}

#[test]
fn what_cannot_be_represented_is_refused_by_name() {
    for case in Case::all() {
        if let Some(words) = case.error() {
            assert_refused(case.import_with(|_| {}), words);
        }
    }
    for (bytes, words) in [
        (&b""[..], "empty"),
        (b"\x80\x04\x95", "pickle"),
        (b"[{\"nodeid\": 0}]", "dump"),
        (b"binf\0\0\0?", "old binary format"),
        (b"{\"Config\": {}}", "save_model"),
    ] {
        assert_refused(Model::import(bytes, &ImportOptions::default()), words);
    }
}

fn strings<const N: usize>(values: [&str; N]) -> Vec<String> {
    values.map(str::to_owned).to_vec()
}

#[test]
fn features_without_names_bind_to_columns_or_to_one_list() {
    for file in ["xgboost-3.4.1/plain.json", "lightgbm-4.7.0/plain.txt"] {
        let case = Case::named(file);
        assert_refused(case.import_with(|o| o.features = None), "set features to a list");
        assert_refused(case.import_with(|o| o.features = Some(strings(["a", "b"]))), "2 names");
        assert_refused(
            case.import_with(|o| o.features = Some(strings(["a", "b", "a"]))),
            "'a' twice",
        );

        let model = case.import_with(|o| o.features = Some(strings(["x"]))).unwrap();
        let rows = case.rows();
        let column = |name| rows[name].as_primitive::<Float64Type>().iter().collect::<Vec<_>>();
        let columns = ["a", "b", "c"].map(column);
        let lists =
            (0..rows.num_rows()).map(|row| Some(columns.each_ref().map(|column| column[row])));
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists));
        let rows = RecordBatch::try_from_iter([("x", lists)]).unwrap();
        assert_eq!(scores(&model, &rows, Device::Cpu)[0], case.expected("leaves"));
    }
}

#[test]
fn categories_give_codes_their_names() {
    let case = Case::named("xgboost-2.1.4/codes.json");
    let named = |name: &str, count| {
        let values = (0..count).map(|code| format!("v{code}")).collect();
        case.import_with(|options| options.categories = vec![(name.to_owned(), values)])
    };
    assert_refused(named("code", 3), "3 categories");
    assert_refused(named("kode", 3), "no feature 'kode'");

    let rows = case.rows();
    let codes = rows["code"].as_primitive::<Float64Type>().iter();
    let texts = StringArray::from_iter(codes.map(|code| Some(format!("v{}", code?))));
    let mut columns = ["a", "b", "c"].map(|name| (name, rows[name].clone())).to_vec();
    columns.push(("code", Arc::new(texts)));
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    assert_eq!(
        scores(&named("CODE", 1001).unwrap(), &rows, Device::Cpu)[0],
        case.expected("leaves")
    );
    assert_refused(case.model().predict(&rows), "`categories`");
}

#[test]
fn classes_label_and_rounds_are_applied() {
    let case = Case::named("xgboost-3.4.1/forest.json");
    let with_classes = |case: &Case, names: &[&str]| {
        case.import_with(|options| {
            options.classes = Some(Arc::new(StringArray::from(names.to_vec())));
            (options.label, options.rounds) = (Some("y".to_owned()), Some(ImportRounds::First(1)));
        })
    };
    let model = with_classes(&case, &["low", "mid", "high"]).unwrap();
    assert_eq!(model.output_names(), ["low", "mid", "high"]);
    assert_eq!((model.label_column(), model.rounds(), case.model().rounds()), (Some("y"), 1, 2));
    assert_refused(case.import_with(|o| o.offset = Some("a".to_owned())), "every class");
    assert_refused(with_classes(&case, &["low", "high"]), "2 values");
    assert_refused(with_classes(&case, &["a", "b", "a"]), "'a' occurs twice");
    assert_refused(
        case.import_with(|o| o.rounds = Some(ImportRounds::First(3))),
        "from 1 to the model's 2",
    );
    assert_refused(case.import_with(|o| o.rounds = Some(ImportRounds::Best)), "no best");

    let quantiles = Case::named("xgboost-2.1.4/quantile.json");
    assert_eq!(
        *quantiles.model().objective(),
        Objective::Quantile { levels: vec![0.025, 0.5, 0.9] }
    );
    assert_eq!(quantiles.model().output_names(), ["p2_5", "p50", "p90"]);
    assert_refused(with_classes(&quantiles, &["a", "b"]), "for classifiers");
}

#[test]
fn a_file_that_an_editor_saved_gives_the_same_model() {
    for file in ["xgboost-1.7.6/codes.json", "lightgbm-4.7.0/pandas.txt"] {
        let case = Case::named(file);
        let text = String::from_utf8(case.bytes()).unwrap();
        let saved = format!("\u{feff}{text}\n").replace("],\"", "],\n  \"").replace('\n', "\r\n");
        let model = Model::import(saved.as_bytes(), &case.options()).unwrap().model;
        assert_eq!(model.checksum(), case.model().checksum());
    }
}

#[test]
fn a_lightgbm_file_needs_no_parameters() {
    let cases = Case::all().into_iter().filter(|case| case.file.starts_with("lightgbm-4"));
    for case in cases.filter(|case| case.error().is_none()) {
        let text = String::from_utf8(case.bytes()).unwrap();
        let (trees, rest) = text.split_once("\nparameters:").unwrap();
        let (_, pandas) = rest.split_once("end of parameters").unwrap();
        let bare = format!("{trees}{pandas}");
        let imported = Model::import(bare.as_bytes(), &case.options()).unwrap();
        let [leaves, _, responses] = scores(&imported.model, &case.rows(), Device::Cpu);
        assert_eq!(leaves, case.expected("leaves"), "{}", case.file);
        assert_close(&responses, &case.expected("predictions"), &case.file);
        if case.file.ends_with("quantile.txt") {
            assert!(imported.warnings[0].contains("which quantile"), "{:?}", imported.warnings);
        }
    }
}

#[test]
fn an_early_xgboost_forest_keeps_its_rounds() {
    for file in ["xgboost-1.3.0/forest.json", "xgboost-1.5.2/forest.json"] {
        let case = Case::named(file);
        let imported = Model::import(&case.bytes(), &case.options()).unwrap();
        assert_eq!((imported.model.rounds(), imported.warnings.len()), (2, 0), "{file}");
    }
}

#[test]
fn categorical_splits_that_xgboost_itself_reads_in_two_ways_come_with_a_warning() {
    let case = Case::named("xgboost-1.7.6/codes.json");
    let warnings = |version| {
        let text = String::from_utf8(case.bytes()).unwrap().replace("[1,7,6]", version);
        Model::import(text.as_bytes(), &case.options()).unwrap().warnings.concat()
    };
    assert_eq!(warnings("[1,7,6]"), "");
    assert!(warnings("[1,6,2]").contains("a code of 32 or more"));
}
