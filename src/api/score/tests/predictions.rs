use ScoreColumn::*;
use arrow::array::{Float64Builder, Int32Array, Int32Builder, Int64Array, MapBuilder, NullArray};
use arrow::compute::concat_batches;

use super::definitions::raw_score;
use super::*;
use crate::data::feature::{ColumnPart, FeatureKind, SourceColumn};
use crate::data::fields::ValueKind;
use crate::internal::feature_values;
use crate::testing::on_every_device;
use crate::{Error, Method, Offset, Unseen, Value};

on_every_device!(
    scoring:
    raw_scores_and_leaves_are_exact,
    responses_are_the_same_bits_with_or_without_raw_scores,
    close_and_extreme_values_fall_on_the_right_side,
    a_feature_may_have_more_thresholds_than_codes,
    sparse_input_scores_as_dense_does,
    offsets_are_added_before_the_leaves,
    sums_of_any_size_round_as_doubles_do,
    a_model_may_use_20_000_features,
);

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn doubles(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

fn on_x(outputs: usize, trees: Vec<Tree>) -> Ensemble {
    regressor(vec![Feature::numeric("x")], outputs, trees)
}

fn raw_scores_and_leaves_are_exact(device: Device) {
    let mut rng = Rng::with_seed(1);
    for shape in [
        Shape { features: 2, rounds: 9, depth: 8, branching: 0.95, outputs: 1 },
        Shape { outputs: 3, rounds: 5, ..SMALL },
        Shape { depth: 60, branching: 0.3, ..SMALL },
        Shape { features: 2000, rounds: 10, ..SMALL },
    ] {
        let (model, rows) = (shape.model(&mut rng), shape.rows(&mut rng, 270));
        for rounds in [shape.rounds, 2] {
            let mut first = Ensemble::clone(model.ensemble());
            first.trees.truncate(rounds * shape.outputs);
            let options =
                ScoreOptions { rounds: Some(rounds), ..options(device, &[RawScores, Leaves]) };
            let got = score(&model, &to_batch(&rows), options);
            let (mut raw, mut leaves) = (Vec::new(), Vec::new());
            for row in &rows {
                raw.extend((0..shape.outputs).map(|output| raw_score(&first, output, row)));
                leaves.extend(
                    first.trees.iter().map(|tree| f64::from(tree.leaf(|id| row[id as usize]).0)),
                );
            }
            assert_eq!(numbers(got.column(0)), raw, "{shape:?}");
            assert_eq!(numbers(got.column(1)), leaves, "{shape:?}");
            // The CPU takes other routes without leaves, and for a few rows.
            for count in [rows.len(), 2] {
                let options =
                    ScoreOptions { rounds: Some(rounds), ..super::options(device, &[RawScores]) };
                let got = score(&model, &to_batch(&rows[..count]), options);
                assert_eq!(numbers(got.column(0)), raw[..count * shape.outputs], "{shape:?}");
            }
        }
    }
}

fn responses_are_the_same_bits_with_or_without_raw_scores(device: Device) {
    let mut rng = Rng::with_seed(6);
    let (ensemble, input) =
        (SMALL.model(&mut rng).ensemble().clone(), to_batch(&SMALL.rows(&mut rng, 50)));
    for objective in [Objective::LogisticRegression, Objective::Poisson, Objective::SquaredError] {
        let model = Model::new(Ensemble { objective, ..Ensemble::clone(&ensemble) });
        for offset in [0.0, -740.0, 720.0].map(Offset::Constant) {
            let with =
                |columns| ScoreOptions { offset: offset.clone(), ..options(device, columns) };
            let mut wanted = numbers(score(&model, &input, with(&[RawScore])).column(0));
            model.objective().link().apply(&mut wanted);
            assert_eq!(numbers(score(&model, &input, with(&[Prediction])).column(0)), wanted);
            assert_eq!(
                numbers(score(&model, &input, with(&[Responses, RawScore])).column(0)),
                wanted
            );
        }
    }
}

/// A model that counts the thresholds at or below `x`.
fn counter(thresholds: &[f64]) -> Model {
    Model::new(on_x(
        1,
        thresholds.iter().map(|&threshold| stump(0, 0, threshold, [0.0, 1.0])).collect(),
    ))
}

fn close_and_extreme_values_fall_on_the_right_side(device: Device) {
    let tiny = f64::from_bits(1);
    let thresholds = [
        f64::NEG_INFINITY,
        f64::MIN,
        -0.0,
        0.0,
        tiny,
        0.1,
        1.0 + 1e-10,
        20240132.0,
        f64::MAX,
        f64::INFINITY,
    ];
    let model = counter(&thresholds);
    let values: Vec<f64> =
        thresholds.iter().flat_map(|t| [t.next_down(), *t, t.next_up()]).collect();
    let narrow = values.iter().map(|&value| value as f32).chain([0.1_f32.next_down(), f32::MAX]);
    let columns: [ArrayRef; 4] = [
        doubles(&values),
        Arc::new(Float32Array::from_iter_values(narrow)),
        Arc::new(Int32Array::from(vec![20240131, 20240132])),
        Arc::new(Int64Array::from(vec![20240131, 20240132, i64::MIN])),
    ];
    for column in columns {
        let count =
            |value: &f64| thresholds.iter().filter(|&threshold| threshold <= value).count() as f64;
        let wanted: Vec<_> = numbers(&column).iter().map(count).collect();
        assert_eq!(
            numbers(score(&model, &batch([("x", column)]), options(device, &[RawScore])).column(0)),
            wanted
        );
    }
}

fn a_feature_may_have_more_thresholds_than_codes(device: Device) {
    let model = counter(&(0..70_000).map(f64::from).collect::<Vec<_>>());
    let input = batch([("x", doubles(&[-1.0, 65_530.5, 65_531.0, 65_532.0, 69_998.0, f64::NAN]))]);
    let got = score(&model, &input, options(device, &[RawScore]));
    assert_eq!(numbers(got.column(0)), [0.0, 65_531.0, 65_532.0, 65_533.0, 69_999.0, 70_000.0]);
}

fn sparse_input_scores_as_dense_does(device: Device) {
    let (mut rng, shape) = (Rng::with_seed(2), Shape { features: 2, ..SMALL });
    let (dense, rows) = (shape.model(&mut rng), shape.rows(&mut rng, 140));
    let source =
        Arc::new(SourceColumn { column: "m".into(), kind: ValueKind::Number, data_type: None });
    let keyed =
        |key| Feature::new(source.clone(), ColumnPart::IntegerKey(key), FeatureKind::Numeric);
    let sparse = Model::new(Ensemble {
        features: vec![keyed(0), keyed(1)],
        ..Ensemble::clone(dense.ensemble())
    });
    let mut maps = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    for row in &rows {
        for (key, value) in (0..).zip(row).filter(|(_, value)| !value.is_nan()) {
            maps.keys().append_value(key);
            maps.values().append_value(*value);
        }
        maps.append(true).unwrap();
    }
    let all = |model, input| {
        let results = score(model, &input, options(device, &[RawScore, Contributions]));
        [0, 1].map(|column| numbers(results.column(column)))
    };
    assert_eq!(all(&sparse, batch([("m", Arc::new(maps.finish()))])), all(&dense, to_batch(&rows)));
}

fn offsets_are_added_before_the_leaves(device: Device) {
    let ensemble = on_x(1, vec![stump(0, 0, 0.0, [0.0, 1.0])]);
    let model =
        Model::new(Ensemble { offset: Some("base".into()), intercepts: vec![0.25], ..ensemble });
    let input = batch([
        ("other", doubles(&[7.0, f64::NAN])),
        ("x", doubles(&[-1.0, 1.0])),
        ("base", doubles(&[10.0, 20.0])),
    ]);
    let with = |offset| ScoreOptions { offset, ..options(device, &[RawScore, Baseline]) };
    let got = |offset| {
        [0, 1].map(|column| {
            numbers(score(&model, &input, with(Offset::clone(offset))).column(column))
        })
    };
    assert_eq!(got(&Offset::AsTrained), [[10.25, 21.25], [10.75, 20.75]]);
    assert_eq!(got(&Offset::Constant(1.0)), [[1.25, 2.25], [1.75, 1.75]]);
    assert_eq!(
        model.scorer(input.schema(), with(Offset::AsTrained)).unwrap().input_columns(),
        [1, 2]
    );
    assert!(
        failure(&model, &input, with(Offset::Column("other".into())))
            .contains("'other' holds NULL")
    );
    assert!(
        failure(&model, &input.project(&[1]).unwrap(), with(Offset::AsTrained)).contains("'base'")
    );
}

fn sums_of_any_size_round_as_doubles_do(device: Device) {
    let mut rng = Rng::with_seed(7);
    // Zeros, subnormal and extreme leaves, powers of two, and any bits at all.
    let mut leaves = vec![0.0, -0.0, f32::from_bits(1), -1e-40, f32::MAX, f32::MIN, 1.0, -0.5];
    leaves.extend((0..40).map(|_| f32::from_bits(rng.u32(..))).filter(|leaf| leaf.is_finite()));
    let trees = leaves.iter().zip(0..).map(|(&leaf, output)| stump(output, 0, 0.0, [leaf; 2]));
    let intercepts = vec![-0.0; leaves.len()];
    let model = Model::new(Ensemble { intercepts, ..on_x(leaves.len(), trees.collect()) });
    // Offsets at every distance from each leaf's exponent, which cancel it, tie, or carry.
    let mut offsets = vec![0.0, -0.0, f64::from_bits(1), f64::MAX, f64::MIN];
    for leaf in leaves.iter().map(|&leaf| f64::from(leaf)) {
        offsets.extend([-leaf, -leaf.next_up(), -leaf.next_down(), -leaf * (1.0 + 1e-11)]);
        for distance in -66..66 {
            let fraction = [1.0, 2.0_f64.next_down(), 1.0 + rng.f64(), leaf / 2.0][rng.usize(..4)];
            let size = libm::scalbn(fraction, libm::ilogb(leaf).max(-160) + distance);
            offsets.push(if rng.bool() { size } else { -size });
        }
    }
    let input = batch([("x", doubles(&offsets))]);
    let options =
        ScoreOptions { offset: Offset::Column("x".into()), ..options(device, &[RawScores]) };
    let got = numbers(score(&model, &input, options).column(0));
    for (got, offset) in got.chunks(leaves.len()).zip(offsets) {
        for (got, &leaf) in got.iter().zip(&leaves) {
            assert_eq!(
                got.to_bits(),
                (offset + f64::from(leaf)).to_bits(),
                "{offset:e} + {leaf:e}"
            );
        }
    }
}

fn a_model_may_use_20_000_features(device: Device) {
    let features = (0..20_000).map(|id| Feature::numeric(format!("f{id}")));
    let trees = (0..20_000).map(|id| stump(0, id, 0.5, [0.0, id as f32]));
    let model = Model::new(regressor(features.collect(), 1, trees.collect()));
    let column = |id| (format!("f{id}"), doubles(&[f64::from(id == 3), f64::from(id == 19_999)]));
    let input = RecordBatch::try_from_iter((0..20_000).map(column)).unwrap();
    let got = score(&model, &input, options(device, &[RawScore]));
    assert_eq!(numbers(got.column(0)), [3.0, 19_999.0]);
}

fn classifier(objective: Objective, classes: ArrayRef, trees: Vec<Tree>) -> Model {
    let label = Label { name: None, classes: Some(classes) };
    Model::new(Ensemble { objective, label, ..on_x(trees.len(), trees) })
}

#[test]
fn two_classes_report_the_positive_one() {
    let classes: ArrayRef = Arc::new(StringArray::from(vec!["no", "yes"]));
    let (input, p) = (batch([("x", doubles(&[-1.0, 1.0]))]), |raw: f64| 1.0 / (1.0 + (-raw).exp()));
    let tree = |output| stump(output, 0, 0.0, [-1.0, 2.0]);
    let logistic = classifier(Objective::Logistic, classes.clone(), vec![tree(0)]);
    let softmax =
        classifier(Objective::Softmax, classes.clone(), vec![stump(0, 0, 0.0, [0.0; 2]), tree(1)]);
    for model in [&logistic, &softmax] {
        let got = model.predict(&input).unwrap();
        assert_eq!(&got["prediction"], &classes);
        assert_close(&numbers(&got["probability"]), &[p(-1.0), p(2.0)], model.objective());
        assert_eq!(numbers(&got["raw_score"]), [-1.0, 2.0]);
        let strict = ScoreOptions { threshold: Some(0.9), ..ScoreOptions::new([Prediction]) };
        assert_eq!(
            score(model, &input, strict)["prediction"].as_string(),
            &StringArray::from(vec!["no"; 2])
        );
    }
    let all = score(&logistic, &input, ScoreOptions::new([Probabilities]))
        .column(0)
        .as_list::<i32>()
        .value(1);
    assert_eq!(all.as_struct().column(0), &classes);
    assert_close(&numbers(all.as_struct().column(1)), &[p(-2.0), p(2.0)], "both");
    assert_eq!(numbers(all.as_struct().column(2)), [-2.0, 2.0]);
}

#[test]
fn more_classes_report_the_predicted_one() {
    let trees = [[1.0, 0.0], [1.0, 0.0], [0.0, 2.0]]
        .into_iter()
        .zip(0..)
        .map(|(leaves, k)| stump(k, 0, 0.0, leaves));
    let model =
        classifier(Objective::Softmax, Arc::new(Int32Array::from(vec![3, 7, 42])), trees.collect());
    let (input, e) = (batch([("x", doubles(&[-1.0, 1.0]))]), std::f64::consts::E);
    let got = model.predict(&input).unwrap();
    assert_eq!(got["prediction"].as_primitive(), &Int32Array::from(vec![3, 42]));
    assert_close(
        &numbers(&got["probability"]),
        &[e / (2.0 * e + 1.0), e * e / (e * e + 2.0)],
        "softmax",
    );
    assert_eq!(numbers(score(&model, &input, ScoreOptions::new([RawScore])).column(0)), [1.0, 2.0]);
}

#[test]
fn quantiles_are_sorted_in_predictions_only() {
    let ensemble = on_x(2, vec![stump(0, 0, 0.0, [1.0, 5.0]), stump(1, 0, 0.0, [2.0, 4.0])]);
    let model = Model::new(Ensemble {
        objective: Objective::Quantile { levels: vec![0.025, 0.9] },
        ..ensemble
    });
    let got = model.predict(&batch([("x", doubles(&[1.0]))])).unwrap();
    let names = ["prediction_p2_5", "prediction_p90", "raw_score_p2_5", "raw_score_p90"];
    assert_eq!(names.map(|name| numbers(&got[name])[0]), [4.0, 5.0, 5.0, 4.0]);
}

#[test]
fn input_is_bound_by_name_and_type() {
    let (mut rng, shape) = (Rng::with_seed(3), Shape { features: 3, rounds: 10, ..SMALL });
    let model = shape.model(&mut rng);
    let wanted = model.predict(&to_batch(&[vec![1.0, f64::NAN, f64::NAN]])).unwrap();
    let text = |value| Arc::new(StringArray::from(vec![value])) as ArrayRef;
    let (one, null) =
        (Arc::new(Int32Array::from(vec![1])) as ArrayRef, Arc::new(NullArray::new(1)) as ArrayRef);
    let input = batch([
        ("extra", text("a")),
        ("F2", text("unseen")),
        ("f1", null.clone()),
        ("f0", one.clone()),
    ]);
    assert_eq!(model.predict(&input).unwrap(), wanted);

    let scorer = model.scorer(input.schema(), ScoreOptions::default()).unwrap();
    let (texts, values) = feature_values(&scorer, &input, &[0; 3], &[0, 1, 2]).unwrap();
    assert_eq!(texts, StringArray::from(vec![Some("1"), None, Some("unseen")]));
    assert_eq!(values, Float64Array::from(vec![Some(1.0), None, None]));

    let strict = ScoreOptions { unseen: Unseen::Error, ..ScoreOptions::default() };
    assert!(failure(&model, &input, strict).contains("unseen"));
    for (input, cause) in [
        (input.project(&[1, 2]).unwrap(), "'f0'"),
        (batch([("f0", text("1")), ("f1", null.clone()), ("f2", text("c1"))]), "'f0' is Utf8"),
        (batch([("f0", one.clone()), ("f1", null), ("f2", one)]), "'f2' is Int32"),
    ] {
        let message = failure(&model, &input, ScoreOptions::default());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_single_row_scores_as_a_batch_does() {
    let mut rng = Rng::with_seed(5);
    for shape in [
        Shape { outputs: 2, rounds: 11, ..SMALL },
        Shape { features: 2, depth: 20, branching: 0.4, ..SMALL },
    ] {
        let ensemble = Ensemble::clone(shape.model(&mut rng).ensemble());
        let model = Model::new(Ensemble {
            objective: Objective::Poisson,
            offset: Some("f1".into()),
            ..ensemble
        });
        let mut scorer = model.row_scorer(Unseen::Missing).unwrap();
        for mut row in shape.rows(&mut rng, 40) {
            row[1] = rng.f64();
            let names: Vec<_> = row.iter().map(|code| format!("c{code}")).collect();
            let value = |id: usize| match is_categorical(id) {
                _ if row[id].is_nan() => Value::Missing,
                true => Value::Text(&names[id]),
                false => Value::Number(row[id]),
            };
            let values: Vec<_> = (0..shape.features).chain([1]).map(value).collect();
            let wanted =
                score(&model, &to_batch(&[row.clone()]), ScoreOptions::new([RawScores, Responses]));
            assert_eq!(scorer.raw_scores(&values).unwrap(), numbers(wanted.column(0)));
            assert_eq!(scorer.responses(&values).unwrap(), numbers(wanted.column(1)));
        }
    }
    let mut scorer = counter(&[0.0]).row_scorer(Unseen::Missing).unwrap();
    assert!(scorer.responses(&[]).unwrap_err().to_string().contains("takes 1"));
    assert!(scorer.responses(&[Value::Text("1")]).unwrap_err().to_string().contains("'x'"));
}

#[test]
fn bad_options_name_their_cause() {
    let (model, input) = (counter(&[0.0, 1.0]), batch([("x", doubles(&[1.0]))]));
    let of = |column| ScoreOptions::new([column]);
    let background = |batch| ScoreOptions { background: vec![batch], ..of(Contributions) };
    for (options, cause) in [
        (of(Probability), "not a classifier"),
        (ScoreOptions::new([Leaves, Leaves]), "twice"),
        (ScoreOptions::new([Reasons, Interactions]), "not both"),
        (ScoreOptions { rounds: Some(3), ..of(Leaves) }, "from 1 to the model's 2"),
        (ScoreOptions { threshold: Some(0.5), ..of(Prediction) }, "two classes"),
        (ScoreOptions { top_k: Some(0), ..of(Reasons) }, "top_k"),
        (ScoreOptions { output: Some(1), ..of(Reasons) }, "no output 1"),
        (ScoreOptions { offset: Offset::Constant(f64::NAN), ..of(Prediction) }, "finite"),
        (ScoreOptions { method: Some(Method::Taylor), ..of(Reasons) }, "for interactions"),
        (
            ScoreOptions { method: Some(Method::Approximate), ..of(Interactions) },
            "'shap' or 'taylor'",
        ),
        (
            ScoreOptions { method: Some(Method::Interventional), ..of(Reasons) },
            "needs a background",
        ),
        (
            ScoreOptions { method: Some(Method::Shap), ..background(input.clone()) },
            "only for the method",
        ),
        (background(input.slice(0, 0)), "at least one row"),
        (background(batch([("y", doubles(&[1.0]))])), "in the background"),
    ] {
        let message = failure(&model, &input, options);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_stream_is_scored_in_order_a_call_at_a_time() {
    let model = counter(&[1000.0, 30_000.0]);
    let scorer =
        model.scorer(batch([("x", doubles(&[]))]).schema(), options(Device::Cpu, &[])).unwrap();
    let call = scorer.batch_rows().unwrap();
    let whole = batch([(
        "x",
        Arc::new(Float64Array::from_iter_values((0..2 * call + 9).map(|x| x as f64))),
    )]);
    let parts = [(0, 5), (5, 0), (5, 2 * call), (2 * call + 5, 4)]
        .map(|(start, len)| whole.slice(start, len));
    let read = std::cell::Cell::new(0);
    let mut stream =
        scorer.score_stream(parts.iter().inspect(|_| read.set(read.get() + 1))).peekable();
    assert_eq!((stream.peek().is_some(), read.get()), (true, 3));
    let (inputs, results): (Vec<_>, Vec<_>) = stream.map(Result::unwrap).unzip();
    assert!(
        inputs.iter().zip(&results).all(|(input, results)| input.num_rows() == results.num_rows())
    );
    assert_eq!(concat_batches(&whole.schema(), &inputs).unwrap(), whole);
    assert_eq!(concat_batches(&scorer.schema(), &results).unwrap(), model.predict(&whole).unwrap());
    assert_eq!(scorer.score(&parts[1]).unwrap(), RecordBatch::new_empty(scorer.schema()));

    scorer.options.cancel.cancel();
    assert!(matches!(scorer.score_stream(&parts).collect::<Vec<_>>()[..], [Err(Error::Cancelled)]));
}
