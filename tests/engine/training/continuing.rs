//! What a continued training takes from the first one.

use arrow_gbdt::{Device, GradientBits, GrowPolicy, Model, Params, SamplingMethod, Trainer};

use super::support::*;
use crate::import::Case;

on_every_device!(what_the_call_does_not_name_is_the_first_trainings);

/// Continues `first` for two rounds, with only what `edit` names.
fn continuing(device: Device, first: &Model, edit: impl FnOnce(&mut Params)) -> Trainer {
    let mut params = Params::default();
    params.rounds = Some(2);
    edit(&mut params);
    let reloaded = Model::from_bytes(&first.to_bytes()).unwrap();
    Trainer::new(params).device(device).init_model(reloaded)
}

fn recorded(model: &Model, name: &str) -> String {
    let record: serde_json::Value = serde_json::from_str(model.parameters()).unwrap();
    record[name].to_string()
}

fn what_the_call_does_not_name_is_the_first_trainings(device: Device) {
    let data = world(150, 5);
    let edits: [Edit; 10] = [
        |p| {
            (p.weight, p.eta) = (Some("weight".into()), Some(0.05));
            p.monotone_constraints = vec![("a".into(), -1)];
        },
        |p| p.interaction_constraints = vec![vec!["a".into(), "c".into()]],
        |p| {
            (p.colsample_bynode, p.seed, p.num_parallel_tree) = (Some(0.5), Some(u64::MAX), Some(2))
        },
        |p| (p.max_leaves, p.grow_policy) = (Some(5), Some(GrowPolicy::Lossguide)),
        |p| (p.lambda, p.gamma, p.min_child_weight) = (Some(9.0), Some(0.5), Some(7.0)),
        |p| (p.max_bin, p.gradient_bits) = (Some(4), Some(GradientBits::ThirtyTwo)),
        |p| (p.label, p.scale_pos_weight) = ("flag".into(), Some(3.0)),
        |p| for_objective(p, ("reg:quantileerror", "y")),
        |p| for_objective(p, ("survival:aft", "positive")),
        |p| {
            for_objective(p, ("rank:ndcg", "grade"));
            (p.ndcg_exp_gain, p.lambdarank_num_pair_per_sample) = (Some(false), Some(30));
        },
    ];
    for (case, edit) in edits.into_iter().enumerate() {
        let in_one_go = |rounds| {
            let trained = train(device, &data, |p| {
                in_world(p, "y");
                (p.rounds, p.max_depth) = (Some(rounds), Some(3));
                edit(p);
            });
            trained.model
        };
        let first = in_one_go(2);
        let continued = continuing(device, &first, |_| {}).train([&data]).unwrap().model;
        assert_eq!(continued.parameters(), first.parameters(), "case {case}");
        // Ranking breaks ties by the rows' keys, which the scores that it starts from change.
        if !first.parameters().contains("rank:") {
            assert_close(&raw_scores(&continued, &data), &raw_scores(&in_one_go(4), &data), 1e-6);
        }
    }
}

#[test]
fn what_the_call_names_or_clears_is_the_calls() {
    let data = world(100, 6);
    let first = train(Device::Cpu, &data, |p| {
        in_world(p, "y");
        (p.eta, p.subsample, p.weight) = (Some(0.05), Some(0.8), Some("weight".into()));
        p.sampling_method = Some(SamplingMethod::GradientBased);
        p.monotone_constraints = vec![("a".into(), 1)];
        p.interaction_constraints = vec![vec!["a".into(), "b".into()]];
    });
    let unweighted = data.project(&[0, 1, 2, 3]).unwrap();
    let plain = continuing(Device::Cpu, &first.model, |_| {});
    assert_refused(&plain, &unweighted, "trained with the weight column 'weight', which the input");

    let trainer = continuing(Device::Cpu, &first.model, |p| {
        (p.eta, p.rounds) = (Some(0.3), None);
        p.clear("weight").unwrap();
        p.clear("monotone_constraints").unwrap();
        p.set("interaction_constraints", Vec::<String>::new()).unwrap();
    });
    let model = trainer.train([&unweighted]).unwrap().model;
    let names = ["eta", "subsample", "rounds", "monotone_constraints", "interaction_constraints"];
    assert_eq!(names.map(|name| recorded(&model, name)), ["0.3", "0.8", "100", "null", "null"]);
}

#[test]
fn validation_is_kept_as_far_as_the_call_leaves_room_for_it() {
    let data = world(100, 7);
    let first = train(Device::Cpu, &data, |p| {
        in_world(p, "y");
        (p.validation_fraction, p.order_by) = (Some(0.25), Some("day".into()));
        p.early_stopping_rounds = Some(3);
        set_metrics(p, &["mae"]);
    });
    let settings = |trainer: Trainer| {
        let model = trainer.train([&data]).unwrap().model;
        let names = ["validation", "order_by", "early_stopping_rounds", "eval_metric"];
        names.map(|name| recorded(&model, name)).join(" ")
    };
    let with = |edit: Edit| continuing(Device::Cpu, &first.model, edit);
    assert_eq!(settings(with(|_| {})), r#"0.25 "day" 3 ["mae"]"#);
    assert_eq!(settings(with(|p| p.set("validation", 0.1).unwrap())), r#"0.1 "day" 3 ["mae"]"#);
    assert_eq!(settings(with(|_| {}).validation([data.clone()])), r#"null null 3 ["mae"]"#);
    assert_eq!(settings(with(|p| p.clear("validation").unwrap())), r#"null null null ["mae"]"#);
}

#[test]
fn naming_the_objective_again_keeps_its_own_parameters() {
    let data = world(50, 8);
    let first = train(Device::Cpu, &data, |p| for_objective(p, ("reg:quantileerror", "y"))).model;
    let again = |p: &mut Params| p.set("objective", "reg:quantileerror").unwrap();
    let model = continuing(Device::Cpu, &first, again).train([&data]).unwrap().model;
    assert_eq!(recorded(&model, "quantile_alpha"), "[0.1,0.5,0.9]");
    let median = continuing(Device::Cpu, &first, |p| {
        again(p);
        p.set("quantile_alpha", 0.5).unwrap();
    });
    assert_refused(&median, &data, "and init_model's is");
}

#[test]
fn a_default_that_follows_another_parameter_goes_on_following_it() {
    let data = world(50, 9);
    let depth = |before: Edit, after: Edit| {
        let first = train(Device::Cpu, &data, |p| {
            in_world(p, "y");
            before(p);
        });
        let trained = continuing(Device::Cpu, &first.model, after).train([&data]).unwrap();
        recorded(&trained.model, "max_depth")
    };
    assert_eq!(depth(|_| {}, |p| p.max_leaves = Some(255)), "0");
    assert_eq!(depth(|p| p.max_leaves = Some(255), |p| p.max_leaves = Some(0)), "6");
    assert_eq!(depth(|p| (p.max_leaves, p.max_depth) = (Some(255), Some(6)), |_| {}), "6");
    assert_eq!(depth(|p| p.max_depth = Some(2), |p| p.max_leaves = Some(255)), "2");
}

/// Continues the model of a file under tests/exchange/fixtures, after some `changes` to its text.
fn continued_import(file: &str, changes: &[(&str, &str)], label: fn(f64) -> f64) -> Model {
    let case = Case::named(file);
    let mut text = String::from_utf8(case.bytes()).unwrap();
    for (old, new) in changes {
        assert!(text.contains(old), "{file} has no {old}");
        text = text.replace(old, new);
    }
    let first = Model::import(text.as_bytes(), &case.options()).unwrap().model;
    let labels = (0..case.rows().num_rows()).map(|row| label(row as f64));
    let trainer = continuing(Device::Cpu, &first, |p| p.label = "y".into());
    trainer.train([with(&case.rows(), "y", numbers(labels))]).unwrap().model
}

#[test]
fn an_imported_model_keeps_the_parameters_that_its_file_tells() {
    let changes = [
        ("[monotone_constraints: ]", "[monotone_constraints: -1,0]"),
        ("[interaction_constraints: ]", "[interaction_constraints: [0,1]]"),
        ("[lambda_l2: 0]", "[lambda_l2: 2.5]"),
    ];
    let model = continued_import("lightgbm-4.7.0/plain.txt", &changes, |row| row);
    let names = ["eta", "lambda", "grow_policy", "max_depth"];
    assert_eq!(names.map(|name| recorded(&model, name)), ["0.1", "2.5", r#""lossguide""#, "0"]);
    let [a, b, ..] = Vec::from_iter(model.feature_names())[..] else { panic!() };
    assert_eq!(recorded(&model, "monotone_constraints"), format!(r#"{{"{a}":-1}}"#));
    assert_eq!(recorded(&model, "interaction_constraints"), format!(r#"[["{a}","{b}"]]"#));

    let changes = [("0.699999988", "0.200000003")];
    let model = continued_import("xgboost-3.4.1/count-poisson.json", &changes, |row| row % 3.0);
    assert_eq!(recorded(&model, "max_delta_step"), "0.2");
}

#[test]
fn an_offset_cannot_be_cleared() {
    let data = world(20, 10);
    let first = train(Device::Cpu, &data, |p| {
        in_world(p, "y");
        p.offset = Some("offset".into());
    });
    let cleared = continuing(Device::Cpu, &first.model, |p| p.clear("offset").unwrap());
    assert_refused(&cleared, &data, "need its offset, 'offset'");
}
