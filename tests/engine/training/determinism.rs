//! A model's bytes depend on its rows and parameters, and on nothing else.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{
    AftDistribution, Device, GradientBits, GrowPolicy, Objective, PairMethod, Params,
    SamplingMethod, Trainer,
};

use super::support::*;

on_every_device!(
    every_objective,
    every_objective_with_weights_offsets_and_sampling,
    every_way_to_grow,
    every_way_to_validate,
    ranking_and_survival_options,
    depth_12,
    custom_objectives_and_initial_models,
);

fn shuffled(data: &RecordBatch, batch_rows: usize) -> Vec<RecordBatch> {
    let mut order: Vec<usize> = (0..data.num_rows()).collect();
    fastrand::Rng::with_seed(batch_rows as u64).shuffle(&mut order);
    order.chunks(batch_rows).map(|part| rows(data, part.iter().copied())).collect()
}

/// Compares one thread of the CPU, on one batch and one page, with everything changed.
#[track_caller]
fn assert_repeats(
    device: Device,
    trainer: Trainer,
    data: &RecordBatch,
    validation: Option<&RecordBatch>,
) {
    let mut plain = trainer.clone().device(Device::Cpu).threads(1);
    let mut other = trainer.device(device).threads(3);
    if let Some(validation) = validation {
        plain = plain.validation([validation.clone()]);
        other = other.validation(shuffled(validation, 41));
    }
    let expected = plain.train([data]).unwrap().model;
    assert!(
        expected.trees_table().unwrap().num_rows() > 3 * expected.rounds() * expected.outputs()
    );
    let budget = Budget { page_rows: Some(data.num_rows() / 3 + 1), ..Budget::default() };
    let found = with_budget(other, budget).train(shuffled(data, 97)).unwrap().model;
    let parameters = expected.parameters();
    assert_eq!(
        format!("{:?}", found.history()),
        format!("{:?}", expected.history()),
        "{parameters}"
    );
    assert!(found.to_bytes() == expected.to_bytes(), "the bytes differ with {parameters}");
}

fn small(edit: impl FnOnce(&mut Params)) -> Trainer {
    Trainer::new(params(|p| {
        in_world(p, "y");
        (p.rounds, p.max_depth, p.min_child_weight) = (Some(3), Some(3), Some(0.1));
        edit(p);
    }))
}

fn assert_each_repeats(device: Device, edits: &[Edit]) {
    let data = world(400, 1);
    edits.iter().for_each(|&edit| assert_repeats(device, small(edit), &data, None));
}

fn every_objective(device: Device) {
    let data = world(400, 1);
    for objective in OBJECTIVES {
        assert_repeats(device, small(|p| for_objective(p, objective)), &data, None);
    }
}

fn every_objective_with_weights_offsets_and_sampling(device: Device) {
    let data = world(400, 2);
    for objective in OBJECTIVES {
        let trainer = small(|p| {
            for_objective(p, objective);
            p.weight = Some(if p.group.is_some() { "query_weight" } else { "weight" }.into());
            p.offset = (p.objective != Some(Objective::Softmax)).then(|| "offset".into());
            (p.subsample, p.validation_fraction) = (Some(0.7), Some(0.2));
        });
        assert_repeats(device, trainer, &data, None);
    }
}

fn every_way_to_grow(device: Device) {
    assert_each_repeats(
        device,
        &[
            |p| {
                (p.grow_policy, p.max_leaves, p.max_depth) =
                    (Some(GrowPolicy::Lossguide), Some(9), Some(0))
            },
            |p| p.max_leaves = Some(6),
            |p| p.gradient_bits = Some(GradientBits::Sixteen),
            |p| p.gradient_bits = Some(GradientBits::ThirtyTwo),
            |p| {
                (p.alpha, p.gamma, p.max_delta_step, p.max_bin) =
                    (Some(2.0), Some(0.5), Some(0.4), Some(4))
            },
            |p| (p.max_cat_to_onehot, p.max_categories) = (Some(8), Some(3)),
            |p| p.monotone_constraints = vec![("a".into(), 1), ("b".into(), -1)],
            |p| p.interaction_constraints = vec![vec!["a".into(), "c".into()]],
            |p| {
                (p.num_parallel_tree, p.subsample, p.colsample_bynode) =
                    (Some(3), Some(0.6), Some(0.7))
            },
            |p| (p.subsample, p.sampling_method) = (Some(0.4), Some(SamplingMethod::GradientBased)),
            |p| (p.colsample_bytree, p.colsample_bylevel, p.seed) = (Some(0.7), Some(0.7), Some(9)),
            |p| (p.label, p.scale_pos_weight) = ("flag".into(), Some(3.0)),
        ],
    );
}

fn every_way_to_validate(device: Device) {
    assert_each_repeats(
        device,
        &[
            |p| {
                (p.validation_fraction, p.early_stopping_rounds) = (Some(0.3), Some(2));
                (p.rounds, p.eta) = (Some(30), Some(1.0));
            },
            |p| {
                (p.validation_fraction, p.validation_by) = (Some(0.3), Some("query".into()));
                p.subsample = Some(0.6);
                set_metrics(p, &["mae", "mphe"]);
            },
            |p| {
                (p.validation_fraction, p.order_by) = (Some(0.3), Some("day".into()));
                (p.label, p.subsample) = ("positive".into(), Some(0.6));
                set_metrics(p, &["mape", "gamma-nloglik", "rmsle"]);
            },
            |p| {
                (p.label, p.weight) = ("flag".into(), Some("weight".into()));
                p.validation_fraction = Some(0.3);
                set_metrics(p, &["auc", "error@0.4", "aucpr", "rmse"]);
            },
            |p| {
                for_objective(p, ("multi:softprob", "grade"));
                set_metrics(p, &["merror", "auc"]);
            },
        ],
    );
    let trainer = small(|p| p.subsample = Some(0.6));
    assert_repeats(device, trainer, &world(400, 3), Some(&world(150, 4)));
}

fn ranking_and_survival_options(device: Device) {
    fn intervals(p: &mut Params, distribution: AftDistribution) {
        (p.label, p.label_upper, p.subsample) =
            ("positive".into(), Some("until".into()), Some(0.8));
        p.objective = Some(Objective::Aft { distribution, scale: 0.7 });
        set_metrics(p, &["interval-regression-accuracy", "aft-nloglik"]);
    }
    assert_each_repeats(
        device,
        &[
            |p| {
                for_objective(p, ("rank:ndcg", "grade"));
                (p.lambdarank_pair_method, p.ndcg_exp_gain) = (Some(PairMethod::Mean), Some(false));
            },
            |p| {
                for_objective(p, ("rank:map", "flag"));
                p.lambdarank_num_pair_per_sample = Some(3);
                set_metrics(p, &["pre@2", "auc", "map"]);
            },
            |p| intervals(p, AftDistribution::Logistic),
            |p| intervals(p, AftDistribution::Extreme),
        ],
    );
}

fn depth_12(device: Device) {
    let mut random = fastrand::Rng::with_seed(5);
    let mut noise = || numbers((0..2000).map(|_| random.f64()));
    let data = batch([("a", noise()), ("b", noise()), ("c", noise()), ("y", noise())]);
    let deep = small(|p| {
        (p.rounds, p.max_depth, p.lambda, p.max_bin) = (Some(2), Some(12), Some(0.0), Some(300))
    });
    let trees = deep.train([&data]).unwrap().model.trees_table().unwrap();
    assert!(column(&trees, "depth").contains(&12.0));
    assert_repeats(device, deep, &data, None);
}

fn custom_objectives_and_initial_models(device: Device) {
    let data = world(400, 6);
    assert_repeats(device, small(|_| {}).custom_objective(Mirrored(2)), &data, None);
    // The first model's trees tell apart rows that the second's few bins do not.
    let first = small(|_| {}).train([&data]).unwrap().model;
    let second = small(|p| (p.subsample, p.max_bin) = (Some(0.5), Some(2))).init_model(first);
    assert_repeats(device, second, &data, Some(&world(100, 7)));
}
