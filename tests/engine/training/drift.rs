//! Comparing new rows with training's.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{
    Device, DriftOptions, Format, ImportOptions, Method, Model, ScoreColumn, ScoreOptions,
};

use super::support::*;

/// Loans. Most of the `user`s have one.
fn loans(count: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let [income, age, town, user] =
        [(); 4].map(|()| Vec::from_iter((0..count).map(|_| random.f64())));
    let y = numbers(
        (0..count).map(|row| 3.0 * income[row] + age[row] + (town[row] * 4.0).floor() + user[row]),
    );
    batch([
        ("income", numbers(income.iter().map(|it| (9.0 + 3.0 * it).exp()))),
        (
            "age",
            numbers(
                age.iter().map(|&it| if it < 0.1 { f64::NAN } else { (18.0 + 20.0 * it).floor() }),
            ),
        ),
        ("town", texts(town.iter().map(|it| format!("town {}", (it * it * 40.0).floor())))),
        ("user", texts(user.iter().map(|it| format!("user {}", (it * it * it * 9000.0).floor())))),
        ("y", y),
    ])
}

fn model(rows: usize) -> Model {
    let trained = train(Device::Cpu, &loans(rows, 0), |p| p.categorical = vec!["user".into()]);
    Model::from_bytes(&trained.model.to_bytes()).unwrap()
}

fn drifted(table: &RecordBatch) -> Vec<String> {
    let lines = cells(table, "feature").into_iter().zip(cells(table, "drifted"));
    lines.filter(|(_, flag)| flag == "true").map(|(name, _)| name).collect()
}

#[test]
fn a_fresh_sample_of_any_size_has_not_drifted() {
    for model in [model(150), model(3000), model(20_000)] {
        for (seed, rows) in (1..).zip([1, 5, 30, 200, 1000].repeat(8).into_iter().chain([70_000])) {
            let table = model.drift([loans(rows, seed)], DriftOptions::default()).unwrap();
            assert_eq!(cells(&table, "feature"), ["income", "age", "town", "user", "(prediction)"]);
            assert_eq!(drifted(&table), [""; 0], "{rows} rows: {:?}", column(&table, "psi"));
        }
    }
}

#[test]
fn other_units_an_empty_column_and_new_categories_have() {
    let (model, new) = (model(3000), loans(60, 1));
    let new = with(&new, "income", numbers(column(&new, "income").iter().map(|it| it / 1000.0)));
    let new = with(&with(&new, "age", numbers([f64::NAN; 60])), "town", texts(["elsewhere"; 60]));
    let table = model.drift([&new], DriftOptions::default()).unwrap();
    assert_eq!(drifted(&table), ["income", "age", "town", "(prediction)"]);
    let at = |name, row: usize| column(&table, name)[row];
    assert_eq!(
        [at("out_of_range_share", 0), at("missing_share", 1), at("unseen_share", 2)],
        [1.0; 3]
    );
    assert_eq!(
        [
            at("training_out_of_range_share", 0),
            at("missing_share", 2),
            at("training_unseen_share", 2)
        ],
        [0.0; 3]
    );
    let missing = mean(column(&loans(3000, 0), "age").into_iter().map(|it| f64::from(it.is_nan())));
    assert_close(&[at("training_missing_share", 1)], &[missing], 1e-9);

    let means = |data: &RecordBatch| {
        let mut options = ScoreOptions::new([ScoreColumn::Contributions, ScoreColumn::RawScore]);
        options.method = Some(Method::Approximate);
        let scores = model.scorer(data.schema(), options).unwrap().score(data).unwrap();
        let parts =
            RecordBatch::from(arrow_gbdt::arrow::array::AsArray::as_struct(scores.column(0)));
        let of_features = names(&model).into_iter().map(|name| mean(column(&parts, name)));
        Vec::from_iter(of_features.chain([mean(column(&scores, "raw_score"))]))
    };
    let expected = Vec::from_iter(
        means(&new).into_iter().zip(means(&loans(3000, 0))).map(|(new, old)| new - old),
    );
    assert_close(&column(&table, "contribution_shift"), &expected, 1e-5);
}

#[test]
fn the_psi_of_few_values_is_that_of_its_definition() {
    let table = |counts: [usize; 3]| {
        let x = numbers((0..3_u8).flat_map(|value| vec![value; counts[usize::from(value)]]));
        batch([("x", x.clone()), ("y", x)])
    };
    let model = train(Device::Cpu, &table([500, 300, 200]), |_| {}).model;
    let found = model.drift([table([20, 30, 50])], DriftOptions::default()).unwrap();
    assert_close(&column(&found, "psi")[..1], &[0.6 * 2.5_f64.ln()], 1e-12);
}

#[test]
fn segments_and_groups_are_compared_as_they_would_be_alone() {
    let month = |data: &RecordBatch| {
        with(data, "month", numbers((0..data.num_rows()).map(|row| row as u32 % 3)))
    };
    let (known, new) = (month(&loans(900, 0)), month(&loans(90_000, 1)));
    let batches = || (0..9).map(|part| new.slice(part * 10_000, 10_000));
    let mut options = DriftOptions::default();
    options.by = vec!["month".into()];
    let (whole, second) = (model(900), rows(&new, (1..90_000).step_by(3)));
    let by_month = whole.drift(batches(), options).unwrap().slice(5, 5);
    assert_eq!(cells(&by_month, "month"), ["1.0"; 5]);
    assert_eq!(
        column(&by_month, "psi"),
        column(&whole.drift([&second], DriftOptions::default()).unwrap(), "psi")
    );

    let groups = train(Device::Cpu, &known, |p| {
        (p.partition_by, p.exclude) = (vec!["month".into()], vec!["user".into()])
    })
    .model;
    let by_group = groups.drift(batches(), DriftOptions::default()).unwrap().slice(4, 4);
    let alone = groups.group(1).unwrap().drift([&second], DriftOptions::default()).unwrap();
    assert_eq!(
        (cells(&by_group, "month"), column(&by_group, "psi")),
        (vec!["1.0".into(); 4], column(&alone, "psi"))
    );
}

#[test]
fn an_imported_model_needs_a_baseline() {
    let file = model(3000).export(Format::Xgboost).unwrap().bytes;
    let imported = Model::import(&file, &ImportOptions::default()).unwrap().model;
    let error = imported.drift([loans(500, 1)], DriftOptions::default()).unwrap_err();
    assert!(error.to_string().contains("give such rows as baseline"), "{error}");

    let mut options = DriftOptions::default();
    options.baseline = Some(vec![loans(9000, 2)]);
    assert_eq!(drifted(&imported.drift([loans(500, 1)], options.clone()).unwrap()), [""; 0]);
    let table = imported.drift([with(&loans(500, 1), "age", numbers([99; 500]))], options).unwrap();
    assert_eq!(
        (&drifted(&table)[0], column(&table, "out_of_range_share")[1]),
        (&"age".to_owned(), 1.0)
    );
    assert_eq!(column(&table, "training_out_of_range_share")[..2], [0.0; 2]);
}
