//! Ranking gives the same model and history wherever its groups are ranked.

use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{Device, Params};

use super::support::*;

on_every_device!(groups_of_every_size_rank_alike_in_one_page_and_in_several);

/// A back end may rank the rows of one page itself, and leaves those of several to the host.
fn groups_of_every_size_rank_alike_in_one_page_and_in_several(device: Device) {
    let data = world(3000, 1);
    // Groups of one row to over a thousand. Some have no relevant row.
    let queries = || (0..3000).map(|row| f64::from(3000 / (row + 1)).min(f64::from(row % 97 + 40)));
    let data = with(
        &with(&data, "query", numbers(queries())),
        "weight",
        numbers(queries().map(|it| it % 3.0 + 0.5)),
    );
    let cases = [
        ("rank:ndcg", "grade", &["ndcg", "rmse", "ndcg@3"][..], 32),
        ("rank:map", "flag", &["map", "map@5", "pre@2", "pre"], 200),
        ("rank:pairwise", "y", &["mae"], 1),
        ("binary:logistic", "flag", &["ndcg@10", "logloss"], 32),
    ];
    for (objective, label, metrics, pairs) in cases {
        let edit = |p: &mut Params| {
            for_objective(p, (objective, label));
            set_metrics(p, metrics);
            (p.group, p.weight) = (Some("query".into()), Some("weight".into()));
            (p.validation_fraction, p.lambdarank_num_pair_per_sample) = (Some(0.2), Some(pairs));
        };
        let paged = Budget { page_rows: Some(1000), ..Budget::default() };
        let expected = with_budget(trainer(Device::Cpu, edit), paged).train([&data]).unwrap().model;
        for trainer in [trainer(device, edit), with_budget(trainer(device, edit), paged)] {
            let model = trainer.train([&data]).unwrap().model;
            assert_eq!(model.history(), expected.history(), "{objective}");
            assert_eq!(model.checksum(), expected.checksum(), "{objective}");
        }
    }
}
