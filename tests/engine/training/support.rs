//! Small inputs, and short ways to train on them and read the results.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray, UInt32Array,
};
use arrow_gbdt::arrow::compute::{cast, take_record_batch};
use arrow_gbdt::arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::{
    CallbackError, Device, Flow, Model, Params, ScoreColumn, ScoreOptions, Trained, Trainer,
};

/// A change to the parameters.
pub type Edit = fn(&mut Params);

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

/// `data`, with a column added or replaced.
pub fn with(data: &RecordBatch, name: &str, column: ArrayRef) -> RecordBatch {
    let names = data.schema_ref().fields().iter().map(|field| field.name().as_str());
    let others = names.zip(data.columns().to_vec()).filter(|(other, _)| *other != name);
    RecordBatch::try_from_iter(others.chain([(name, column)])).unwrap()
}

pub fn rows(data: &RecordBatch, positions: impl IntoIterator<Item = usize>) -> RecordBatch {
    let positions = UInt32Array::from_iter_values(positions.into_iter().map(|row| row as u32));
    take_record_batch(data, &positions).unwrap()
}

/// NaN becomes NULL.
pub fn numbers(values: impl IntoIterator<Item: Into<f64>>) -> ArrayRef {
    let values = values.into_iter().map(Into::into);
    Arc::new(values.map(|value: f64| (!value.is_nan()).then_some(value)).collect::<Float64Array>())
}

pub fn texts(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.into_iter().collect::<Vec<_>>()))
}

pub fn typed(array: ArrayRef, data_type: DataType) -> ArrayRef {
    cast(&array, &data_type).unwrap()
}

/// NULL becomes NaN.
pub fn column(data: &RecordBatch, name: &str) -> Vec<f64> {
    let values = cast(&data[name], &DataType::Float64).unwrap();
    values.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect()
}

/// For the label `y`, with few rounds.
pub fn params(edit: impl FnOnce(&mut Params)) -> Params {
    let mut params = Params::new("y");
    params.rounds = Some(5);
    edit(&mut params);
    params
}

pub fn set_objective(params: &mut Params, name: &str) {
    params.objective = Some(name.parse().unwrap());
}

pub fn set_metrics(params: &mut Params, names: &[&str]) {
    params.eval_metric = names.iter().map(|name| name.parse().unwrap()).collect();
}

/// Makes one round fit every leaf's rows exactly.
pub fn exact_fit(params: &mut Params) {
    (params.rounds, params.eta, params.lambda, params.min_child_weight) =
        (Some(1), Some(1.0), Some(0.0), Some(0.0));
}

pub fn trainer(device: Device, edit: impl FnOnce(&mut Params)) -> Trainer {
    Trainer::new(params(edit)).device(device)
}

#[track_caller]
pub fn train(device: Device, data: &RecordBatch, edit: impl FnOnce(&mut Params)) -> Trained {
    trainer(device, edit).train([data]).unwrap()
}

#[track_caller]
pub fn assert_refused(trainer: &Trainer, data: &RecordBatch, words: &str) {
    let Err(error) = trainer.train([data]) else { panic!("no error, where {words:?} is expected") };
    assert!(error.to_string().contains(words), "{words:?} is not in {error:?}");
}

#[track_caller]
pub fn assert_warned(trained: &Trained, words: &str) {
    let warnings = &trained.report.warnings;
    assert!(warnings.iter().any(|text| text.contains(words)), "{words:?} is not in {warnings:?}");
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "at {at}: {found} is not {expected}");
    }
}

pub fn predict(model: &Model, data: &RecordBatch) -> Vec<f64> {
    column(&model.predict(data).unwrap(), "prediction")
}

/// A result that has a number for each output. A row's are adjacent.
pub fn per_output(model: &Model, data: &RecordBatch, result: ScoreColumn) -> Vec<f64> {
    let scorer = model.scorer(data.schema(), ScoreOptions::new([result])).unwrap();
    let results = scorer.score(data).unwrap();
    let lists = results.column(0).as_fixed_size_list();
    assert_eq!(lists.len(), data.num_rows());
    lists.values().as_primitive::<Float64Type>().values().to_vec()
}

pub fn raw_scores(model: &Model, data: &RecordBatch) -> Vec<f64> {
    per_output(model, data, ScoreColumn::RawScores)
}

pub fn curve<'a>(model: &'a Model, dataset: &str, metric: &str) -> &'a [f64] {
    let mut curves = model.history().iter();
    &curves.find(|curve| curve.dataset == dataset && curve.metric == metric).unwrap().values
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// Features `a`, `b` (with NULLs) and `c` (text), a noisy function of them as a label of every kind,
/// and a column for every other role. Values are coarse, so that many rows are alike.
pub fn world(count: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw =
        |values: u8| -> Vec<f64> { (0..count).map(|_| random.u8(..values).into()).collect() };
    let (a, b, c, noise, query) = (draw(12), draw(6), draw(5), draw(5), draw(30));
    let signal =
        |i: usize| a[i] / 4.0 - (b[i] - 2.0).abs() / 2.0 + c[i] % 2.0 + noise[i] / 4.0 - 1.5;
    let label = |f: fn(f64) -> f64| numbers((0..count).map(|i| f(signal(i))));
    let times = || (0..count).map(|i| signal(i).exp());
    batch([
        ("a", numbers(a.clone())),
        ("b", numbers(b.iter().map(|&b| if b == 5.0 { f64::NAN } else { b }))),
        ("c", texts(c.iter().map(|c| format!("kind {c}")))),
        ("y", label(|s| s)),
        ("positive", label(f64::exp)),
        ("count", label(|s| s.exp().floor())),
        ("share", label(|s| 1.0 / (1.0 + (-s).exp()))),
        ("flag", label(|s| f64::from(s > 0.5))),
        ("grade", label(|s| (s + 1.0).clamp(0.0, 3.0).floor())),
        ("weight", numbers(draw(3).iter().map(|w| w + 0.3))),
        ("offset", numbers(draw(3).iter().map(|o| o / 5.0))),
        ("query", typed(numbers(query.clone()), DataType::Int64)),
        ("query_weight", numbers(query.iter().map(|q| q % 3.0 + 1.0))),
        ("day", typed(typed(numbers(draw(20)), DataType::Int32), DataType::Date32)),
        ("event", typed(numbers(draw(4).iter().map(|&e| e.min(1.0))), DataType::Boolean)),
        ("until", numbers(times().zip(draw(3)).map(|(t, k)| [t, 2.0 * t, f64::NAN][k as usize]))),
    ])
}

/// Chooses the features of [`world`].
pub fn in_world(params: &mut Params, label: &str) {
    params.label = label.into();
    params.features = Some(["a", "b", "c"].map(String::from).into());
}

/// Each objective, with a label of [`world`] that suits it.
pub const OBJECTIVES: [(&str, &str); 16] = [
    ("reg:squarederror", "y"),
    ("reg:squaredlogerror", "positive"),
    ("reg:pseudohubererror", "y"),
    ("reg:absoluteerror", "y"),
    ("reg:quantileerror", "y"),
    ("binary:logistic", "flag"),
    ("reg:logistic", "share"),
    ("multi:softprob", "grade"),
    ("count:poisson", "count"),
    ("reg:gamma", "positive"),
    ("reg:tweedie", "count"),
    ("survival:cox", "positive"),
    ("survival:aft", "positive"),
    ("rank:pairwise", "grade"),
    ("rank:ndcg", "grade"),
    ("rank:map", "flag"),
];

/// Sets one of [`OBJECTIVES`], with the columns that it needs.
pub fn for_objective(params: &mut Params, (name, label): (&str, &str)) {
    in_world(params, label);
    set_objective(params, name);
    params.group = name.starts_with("rank").then(|| "query".into());
    params.event = name.starts_with("survival").then(|| "event".into());
    if let Some(arrow_gbdt::Objective::Quantile { levels }) = &mut params.objective {
        *levels = vec![0.1, 0.5, 0.9];
    }
}

/// Squared error about the label, and about its negative, as a custom objective.
pub struct Mirrored(pub usize);

impl arrow_gbdt::CustomObjective for Mirrored {
    fn outputs(&self) -> usize {
        self.0
    }

    fn gradients(
        &self,
        labels: &[f64],
        raw_scores: &[f64],
        out: &mut [(f64, f64)],
    ) -> Result<Flow, CallbackError> {
        for (at, (pair, score)) in out.iter_mut().zip(raw_scores).enumerate() {
            *pair = (score - labels[at / self.0] * [1.0, -1.0][at % self.0], 1.0);
        }
        Ok(Flow::Continue)
    }
}

/// Whether `test` is the only one in this process. If it is not, this runs it in one where it is.
pub fn is_alone(test: &str) -> bool {
    const ALONE: &str = "GBDT_TEST_ALONE";
    let is_alone = std::env::var_os(ALONE).is_some();
    if !is_alone {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.arg(test).env(ALONE, "1").env("RAYON_NUM_THREADS", "2").output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
    is_alone
}

/// Leaves the parameters to a short search.
pub fn automatic(params: &mut Params) {
    (params.rounds, params.effort) = (None, Some(arrow_gbdt::Effort::Low));
}

pub fn names(model: &Model) -> Vec<&str> {
    model.feature_names().collect()
}

/// The cells of the column `name`, as text. NULL is empty.
pub fn cells(table: &RecordBatch, name: &str) -> Vec<String> {
    let texts = cast(&table[name], &DataType::Utf8).unwrap();
    texts.as_string::<i32>().iter().map(|text| text.unwrap_or_default().into()).collect()
}
