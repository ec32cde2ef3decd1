//! Parameters and inputs that are errors, and what the errors say.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::error::ArrowError;
use arrow_gbdt::{Device, Metric, Objective, Trainer};

use super::support::*;

type Case = (Edit, &'static str);

fn edited(edit: Edit) -> Trainer {
    trainer(Device::Cpu, |p| {
        in_world(p, "y");
        edit(p);
    })
}

#[test]
fn the_schema_is_enough_to_refuse_these() {
    let cases: &[Case] = &[
        (|p| p.eta = Some(0.0), "eta must be a number above 0, not 0"),
        (|p| p.lambda = Some(f64::NAN), "lambda must be a number of at least 0, not NaN"),
        (|p| p.subsample = Some(1.5), "subsample must be above 0 and at most 1"),
        (|p| p.rounds = Some(0), "rounds must be at least 1"),
        (|p| p.max_bin = Some(70_000), "max_bin must be at most 65536"),
        (|p| p.num_parallel_tree = Some(100_001), "num_parallel_tree must be at most 100000"),
        (|p| p.lambdarank_num_pair_per_sample = Some(1_000_001), "must be at most 1000000"),
        (|p| p.label = "shar".into(), "did you mean 'share'"),
        (|p| p.label = "day".into(), "the label column 'day' is Date32"),
        (|p| p.weight = Some("c".into()), "the weight column 'c' is Utf8"),
        (|p| p.label = "a".into(), "the label column 'a' cannot also be a feature"),
        (|p| p.features = Some(Vec::new()), "no features"),
        (|p| p.exclude = vec!["a".into()], "features or exclude"),
        (
            |p| (p.features, p.exclude) = (None, vec!["z".into()]),
            "exclude: the input has no column 'z'",
        ),
        (|p| p.validation_fraction = Some(1.0), "validation must be above 0 and below 1"),
        (|p| p.early_stopping_rounds = Some(3), "early_stopping_rounds needs validation"),
        (|p| p.order_by = Some("day".into()), "order_by chooses the rows of a validation fraction"),
        (|p| p.monotone_constraints = vec![("c".into(), 1)], "'c' is categorical"),
        (|p| p.monotone_constraints = vec![("a".into(), 2)], "on 'a' is 2; use 1, -1 or 0"),
        (|p| p.monotone_constraints = vec![("a".into(), 1), ("A".into(), -1)], "two directions"),
        (|p| p.interaction_constraints = vec![vec!["day".into()]], "'day' is not a feature"),
        (|p| p.interaction_constraints = vec![vec!["a".into(), "b".into()]; 257], "limit is 256"),
        (|p| p.eval_metric = vec![Metric::Mae; 2], "'mae' twice"),
        (|p| set_objective(p, "rank:ndcg"), "needs group"),
        (|p| p.objective = Some(Objective::Custom), "needs Trainer::custom_objective"),
        (|p| p.objective = Some(Objective::PseudoHuber { slope: 0.0 }), "huber_slope"),
        (
            |p| p.objective = Some(Objective::Tweedie { variance_power: 2.0 }),
            "tweedie_variance_power",
        ),
        (|p| p.objective = Some(Objective::Quantile { levels: vec![0.9, 0.1] }), "must ascend"),
        (|p| p.objective = Some(Objective::Quantile { levels: vec![0.5; 33] }), "at most 32"),
        (|p| (p.objective, p.base_score) = (Some(Objective::Gamma), Some(0.0)), "base_score"),
        (
            |p| (p.objective, p.event) = (Some(Objective::Gamma), Some("event".into())),
            "event needs",
        ),
        (
            |p| (p.objective, p.offset) = (Some(Objective::Softmax), Some("offset".into())),
            "the same to every class",
        ),
        (
            |p| (p.objective, p.eval_metric) = (Some(Objective::Softmax), vec![Metric::LogLoss]),
            "whose usual one is 'mlogloss'",
        ),
        (
            |p| (p.objective, p.eval_metric) = (Some(Objective::Logistic), vec![Metric::Map(None)]),
            "'map' needs group",
        ),
    ];
    let data = world(20, 1);
    edited(|_| {}).check(data.schema_ref(), None).unwrap();
    for &(edit, words) in cases {
        let error = edited(edit).check(data.schema_ref(), None).expect_err(words).to_string();
        assert!(error.contains(words), "{words:?} is not in {error:?}");
        assert_refused(&edited(edit), &data, words);
    }
}

#[test]
fn bad_values_in_a_role_are_named() {
    let [weight, offset, group, event, upper]: [Edit; 5] = [
        |p| p.weight = Some("z".into()),
        |p| p.offset = Some("z".into()),
        |p| p.group = Some("z".into()),
        |p| (p.objective, p.event) = (Some(Objective::Cox), Some("z".into())),
        |p| (p.objective, p.label_upper) = ("survival:aft".parse().ok(), Some("z".into())),
    ];
    let cases: [(Edit, [f64; 2], &str); 14] = [
        (weight, [1.0, -2.0], "the weight column 'z' has a negative value, -2"),
        (weight, [1.0, f64::NAN], "the weight column 'z' is NULL or NaN in 1 rows"),
        (weight, [1.0, f64::INFINITY], "an infinite value"),
        (weight, [1.0, 1e-60], "1e-60, which is too small"),
        (weight, [0.0, 0.0], "is 0 in every row"),
        (offset, [1.0, f64::NAN], "the offset column 'z' is NULL"),
        (group, [1.0, f64::NAN], "the group column 'z' is NULL"),
        (event, [1.0, 2.0], "the event column 'z' has the value 2"),
        (event, [0.0, 0.0], "needs an event among the train rows"),
        (upper, [2.0, 2.5], "'z' is 2.5 in a row where the label column 'y' is 3"),
        (|p| p.label = "z".into(), [f64::NAN; 2], "NULL or NaN in every row"),
        (|p| p.scale_pos_weight = Some(2.0), [1.0; 2], "the objective is 'reg:squarederror'"),
        (
            |p| (p.label, p.eval_metric) = ("z".into(), vec![Metric::Mape]),
            [0.0, 2.0],
            "other than 0",
        ),
        (
            |p| {
                (p.objective, p.group) = (Some(Objective::RankNdcg), Some("same".into()));
                p.weight = Some("z".into());
            },
            [1.0, 2.0],
            "ranking weighs whole groups",
        ),
    ];
    for (edit, z, words) in cases {
        let data = with(&with(&world(2, 1), "y", numbers([2, 3])), "same", numbers([1, 1]));
        assert_refused(&edited(edit), &with(&data, "z", numbers(z)), words);
    }
}

#[test]
fn an_input_that_is_empty_or_inconsistent_is_refused() {
    let (data, trainer) = (world(20, 1), edited(|_| {}));
    let message = |batches: Vec<RecordBatch>| trainer.train(batches).unwrap_err().to_string();
    assert!(message(Vec::new()).contains("no rows"));
    assert!(message(vec![data.slice(0, 0)]).contains("no rows"));
    assert!(message(vec![data.clone(), with(&data, "y", texts(["1"; 20]))]).contains("one schema"));
    assert!(message(vec![data.clone(), with(&data, "z", numbers(0..20))]).contains("one schema"));

    let failing = [Ok(data), Err(ArrowError::CsvError("a torn line".into()))];
    assert!(trainer.train(failing).unwrap_err().to_string().contains("a torn line"));
}

#[test]
fn a_loss_that_diverges_is_an_error() {
    let trainer = edited(|p| (p.eta, p.rounds) = (Some(1e10), Some(20)));
    assert_refused(&trainer, &world(50, 1), "finite");
}

#[test]
fn objectives_parse_from_their_names() {
    for (name, _) in OBJECTIVES {
        assert_eq!(name.parse::<Objective>().unwrap().to_string(), name);
    }
    let error = "reg:squarederor".parse::<Objective>().unwrap_err().to_string();
    assert!(error.contains("did you mean 'reg:squarederror'"), "{error}");
}
