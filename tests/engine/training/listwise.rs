//! Objectives and metrics that compare rows give the same model and history wherever they run.

use arrow::array::RecordBatch;
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{Device, Objective, PairMethod, Params};

use super::support::*;

on_every_device!(
    groups_of_every_size_rank_alike,
    areas_under_curves_are_alike,
    risk_sets_are_alike,
    smoothed_losses_are_alike,
);

/// A back end works on one page where it is, and on a copy of several.
fn assert_alike(device: Device, data: &RecordBatch, edit: impl Fn(&mut Params) + Copy) {
    let paged = Budget { page_rows: Some(data.num_rows() / 3), ..Budget::default() };
    let expected = with_budget(trainer(Device::Cpu, edit), paged).train([data]).unwrap().model;
    for trainer in [trainer(device, edit), with_budget(trainer(device, edit), paged)] {
        let model = trainer.train([data]).unwrap().model;
        assert_eq!(model.history(), expected.history(), "{}", model.parameters());
        assert_eq!(model.checksum(), expected.checksum(), "{}", model.parameters());
    }
}

/// With `query`, whose groups have from one row to hundreds, and a `weight` for each group.
fn grouped(rows: u32) -> RecordBatch {
    let queries =
        || (0..rows).map(|row| (rows / (row + 1)).min(row % (rows / 8) + 9)).map(f64::from);
    let data = with(&world(rows as usize, 1), "query", numbers(queries()));
    with(&data, "weight", numbers(queries().map(|it| it % 3.0 + 0.3)))
}

fn groups_of_every_size_rank_alike(device: Device) {
    // The largest group has half of the rows. A GPU counts the ranks of the first table and sorts the
    // others, and leaves it to the host to draw many pairs in the last.
    [900, 3000, 14_000].into_iter().for_each(|rows| rank_alike(device, grouped(rows)));
}

fn rank_alike(device: Device, data: RecordBatch) {
    let cases = [
        ("rank:ndcg", "grade", &["ndcg", "rmse", "ndcg@3"][..], PairMethod::Topk, 32),
        ("rank:ndcg", "grade", &["ndcg"], PairMethod::Mean, 3),
        ("rank:map", "flag", &["map", "auc", "map@5", "pre@2", "pre"], PairMethod::Topk, 200),
        ("rank:map", "flag", &["map"], PairMethod::Mean, 1),
        ("rank:pairwise", "y", &["mae"], PairMethod::Topk, 1),
        ("binary:logistic", "flag", &["ndcg@10", "logloss"], PairMethod::Topk, 32),
    ];
    for (objective, label, metrics, method, pairs) in cases {
        assert_alike(device, &data, |p| {
            for_objective(p, (objective, label));
            set_metrics(p, metrics);
            (p.group, p.weight) = (Some("query".into()), Some("weight".into()));
            (p.validation_fraction, p.lambdarank_pair_method) = (Some(0.2), Some(method));
            p.lambdarank_num_pair_per_sample = Some(pairs);
        });
    }
}

fn areas_under_curves_are_alike(device: Device) {
    let shares = numbers((0..30_000).map(|row| f64::from(row % 5) / 4.0));
    let data = with(&grouped(30_000), "share", shares);
    let cases = [
        ("binary:logistic", "flag", None, None),
        ("binary:logistic", "flag", Some("weight"), Some("query")),
        ("reg:logistic", "share", Some("weight"), None),
        ("multi:softprob", "grade", Some("weight"), None),
        ("multi:softprob", "grade", None, None),
    ];
    for (objective, label, weight, group) in cases {
        assert_alike(device, &data, |p| {
            for_objective(p, (objective, label));
            set_metrics(p, &["auc", "aucpr"]);
            (p.weight, p.group) = (weight.map(Into::into), group.map(Into::into));
            p.validation_fraction = Some(0.2);
        });
    }
}

fn risk_sets_are_alike(device: Device) {
    // Times that many rows share and times of one row.
    let time = |row: u32| f64::from(if row < 4000 { row % 50 + 1 } else { row });
    assert_alike(device, &with(&grouped(10_000), "time", numbers((0..10_000).map(time))), |p| {
        for_objective(p, ("survival:cox", "time"));
        (p.weight, p.validation_fraction) = (Some("weight".into()), Some(0.2));
    });
}

fn smoothed_losses_are_alike(device: Device) {
    let quantiles = Objective::Quantile { levels: vec![0.01, 0.5, 0.99] };
    for objective in [&Objective::AbsoluteError, &quantiles] {
        assert_alike(device, &grouped(3000), |p| {
            (p.objective, p.weight) = (Some(objective.clone()), Some("weight".into()));
        });
    }
}
