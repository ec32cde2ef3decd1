//! Cross-validation, which trains many times on one quantised input.

use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::compute::concat_batches;
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{
    Cancel, CrossValidation, Device, Error, Flow, Fold, Folds, GrowPolicy, Model, Params,
    SamplingMethod, Trainer,
};

use super::support::*;

on_every_device!(
    a_folds_model_is_that_of_the_other_rows,
    a_candidate_is_not_changed_by_those_before_it,
    early_stopping_watches_only_the_rows_before_the_fold,
    a_folds_own_labels_do_not_change_its_model,
    nothing_depends_on_the_order_of_the_rows,
    progress_covers_every_fold_and_can_be_cancelled,
    the_warnings_of_the_input_and_of_the_fits_come_once,
);

const ROWS: usize = 400;

/// [`world`], with an `id` that is the row's position.
fn numbered_world() -> RecordBatch {
    with(&world(ROWS, 3), "id", numbers(0..ROWS as u32))
}

fn folds(by: Option<&str>) -> Folds {
    let mut folds = Folds::new(3);
    folds.by = by.map(Into::into);
    folds
}

/// Each fold's model and the `id`s of its rows, ascending.
fn run(
    trainer: &Trainer,
    candidates: &[Params],
    folds: Folds,
    data: &RecordBatch,
) -> Vec<(Model, Vec<usize>)> {
    let all = CrossValidation::new(candidates.to_vec(), folds, &data.schema()).unwrap();
    let parts = [data.slice(0, 150), data.slice(150, ROWS - 150)];
    let keep = |Fold { model, rows, .. }| {
        let ids = column(&concat_batches(&data.schema(), &rows)?, "id");
        let mut ids: Vec<usize> = ids.into_iter().map(|id| id as usize).collect();
        ids.sort_unstable();
        Ok((model, ids))
    };
    trainer.cross_validate(&all, parts, keep).unwrap().folds
}

fn on(device: Device) -> Trainer {
    trainer(device, |_| {})
}

fn checksums(results: &[(Model, Vec<usize>)]) -> Vec<(String, &[usize])> {
    results.iter().map(|(model, ids)| (model.checksum(), &ids[..])).collect()
}

/// Every value of the features is among any two thirds of the rows, so the bins are the same.
fn a_folds_model_is_that_of_the_other_rows(device: Device) {
    let data = numbered_world();
    // Ranking breaks its first ties by the rows' keys, which differ.
    for objective in OBJECTIVES.into_iter().filter(|(name, _)| !name.starts_with("rank")) {
        let params = params(|p| {
            for_objective(p, objective);
            (p.weight, p.rounds, p.max_depth) = (Some("weight".into()), Some(3), Some(2));
            p.offset = (objective.0 == "count:poisson").then(|| "offset".into());
        });
        let results = run(&on(device), std::slice::from_ref(&params), folds(None), &data);
        let mut all: Vec<usize> = results.iter().flat_map(|(_, ids)| ids).copied().collect();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..ROWS));
        for (model, ids) in results {
            let others = rows(&data, (0..ROWS).filter(|id| !ids.contains(id)));
            let alone = Trainer::new(params.clone()).device(Device::Cpu).train([&others]).unwrap();
            assert_close(&raw_scores(&model, &others), &raw_scores(&alone.model, &others), 1e-6);
        }
    }
}

fn a_candidate_is_not_changed_by_those_before_it(device: Device) {
    let edits: [Edit; 7] = [
        |p| (p.rounds, p.eta, p.early_stopping_rounds) = (Some(30), Some(2.0), Some(1)),
        |p| (p.max_depth, p.subsample) = (Some(10), Some(0.2)),
        |p| {
            (p.max_depth, p.max_leaves, p.grow_policy) =
                (Some(0), Some(5), Some(GrowPolicy::Lossguide))
        },
        |p| (p.subsample, p.sampling_method) = (Some(0.5), Some(SamplingMethod::GradientBased)),
        |p| (p.colsample_bytree, p.num_parallel_tree) = (Some(0.6), Some(2)),
        |p| p.monotone_constraints = vec![("a".into(), -1)],
        |p| p.max_depth = Some(1),
    ];
    let (data, paged) = (numbered_world(), Budget { page_rows: Some(90), ..Budget::default() });
    let streamed = Budget { resident_pages: Some(1), ..paged };
    for objective in [OBJECTIVES[0], OBJECTIVES[7], OBJECTIVES[14]] {
        let candidates = edits.map(|edit| {
            params(|p| {
                for_objective(p, objective);
                (p.rounds, p.max_depth) = (Some(2), Some(3));
                edit(p);
            })
        });
        let alone =
            candidates.chunks(1).flat_map(|one| run(&on(Device::Cpu), one, folds(None), &data));
        let alone: Vec<_> = alone.collect();
        assert!(alone[0].0.history()[0].values.len() < 30, "early stopping must leave work undone");
        for budget in [Budget::default(), streamed, Budget { side_by_side: Some(5), ..streamed }] {
            let together = run(&with_budget(on(device), budget), &candidates, folds(None), &data);
            assert_eq!(checksums(&together), checksums(&alone), "{objective:?}");
        }
    }
}

fn early_stopping_watches_only_the_rows_before_the_fold(device: Device) {
    let data = numbered_world();
    let days = column(&with(&data, "day", typed(data["day"].clone(), DataType::Int32)), "day");
    for metrics in [["error", "logloss"], ["logloss", "auc"]] {
        let params = params(|p| {
            in_world(p, "flag");
            set_metrics(p, &metrics);
            (p.order_by, p.validation_fraction) = (Some("day".into()), Some(0.3));
            (p.rounds, p.early_stopping_rounds, p.max_depth) = (Some(20), Some(2), Some(2));
            // Held rows are then routed alike, whichever values the bins were made from.
            p.features = Some(vec!["a".into()]);
        });
        for (model, ids) in run(&on(device), std::slice::from_ref(&params), folds(None), &data) {
            let start = ids.iter().map(|&id| days[id]).fold(f64::INFINITY, f64::min);
            let earlier = rows(&data, (0..ROWS).filter(|&id| days[id] < start));
            let alone = Trainer::new(params.clone()).device(Device::Cpu).train([earlier]).unwrap();
            assert_eq!(model.history(), alone.model.history());
            assert_eq!(model.best_round(), alone.report.best_round);
        }
    }
}

fn a_folds_own_labels_do_not_change_its_model(device: Device) {
    let data = numbered_world();
    let candidates = [params(|p| {
        in_world(p, "flag");
        (p.rounds, p.early_stopping_rounds, p.subsample) = (Some(20), Some(2), Some(0.8));
    })];
    let before = run(&on(device), &candidates, folds(Some("query")), &data);
    let flags = column(&data, "flag").into_iter().enumerate();
    let flipped = flags.map(|(id, flag)| if before[1].1.contains(&id) { 1.0 - flag } else { flag });
    let after =
        run(&on(device), &candidates, folds(Some("query")), &with(&data, "flag", numbers(flipped)));
    let same = checksums(&before).into_iter().zip(checksums(&after)).map(|(a, b)| a == b);
    assert_eq!(same.collect::<Vec<_>>(), [false, true, false]);
}

/// Many of the rows have the same features and label, and differ only in other columns.
fn nothing_depends_on_the_order_of_the_rows(device: Device) {
    let (data, mut order) = (numbered_world(), Vec::from_iter(0..ROWS));
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    for (by, order_by) in [(None, None), (Some("query"), None), (None, Some("day"))] {
        let candidates = [params(|p| {
            in_world(p, "flag");
            (p.features, p.order_by) = (Some(vec!["b".into()]), order_by.map(Into::into));
            (p.subsample, p.early_stopping_rounds) = (Some(0.5), Some(2));
        })];
        let [first, second] = [data.clone(), rows(&data, order.clone())]
            .map(|data| run(&on(device), &candidates, folds(by), &data));
        assert_eq!(checksums(&first), checksums(&second));
    }
}

fn progress_covers_every_fold_and_can_be_cancelled(device: Device) {
    let (data, seen, cancel) = (numbered_world(), Arc::new(Mutex::new(Vec::new())), Cancel::new());
    let (record, stop) = (Arc::clone(&seen), cancel.clone());
    let trainer = on(device).cancel(cancel).on_round(move |progress| {
        record.lock().unwrap().push((progress.round, progress.rounds));
        if progress.round == 17 {
            stop.cancel();
        }
    });
    let candidates = vec![params(|p| in_world(p, "y")); 2];
    let all = CrossValidation::new(candidates, folds(None), &data.schema()).unwrap();
    assert!(matches!(trainer.cross_validate(&all, [data], |_| Ok(())), Err(Error::Cancelled)));
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter((1..=17).map(|round| (round, 30))));
}

fn the_warnings_of_the_input_and_of_the_fits_come_once(device: Device) {
    let labels = (0..ROWS).map(|row| if row < 7 { f64::NAN } else { (row % 5) as f64 });
    let data = with(&numbered_world(), "y", numbers(labels));
    let candidates = vec![params(|p| {
        in_world(p, "y");
        (p.gamma, p.group) = (Some(1e9), Some("query".into()));
    })];
    let all = CrossValidation::new(candidates, folds(None), &data.schema()).unwrap();
    let warnings = on(device).cross_validate(&all, [data], |_| Ok(())).unwrap().warnings;
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("7 of 400 training rows were skipped"), "{warnings:?}");
    assert!(warnings[1].contains("no tree has a split"), "{warnings:?}");
}

#[test]
fn a_callback_or_a_fold_that_fails_ends_every_fit() {
    let data = numbered_world();
    let endless = |rounds| {
        params(|p| {
            in_world(p, "y");
            p.rounds = Some(rounds);
        })
    };
    let candidates = vec![endless(1), endless(usize::MAX)];
    let all = CrossValidation::new(candidates, folds(None), &data.schema()).unwrap();
    let message = |trainer: Trainer, failing_fold: usize| {
        let each = |fold: Fold| match fold.number == failing_fold {
            true => Err(Error::Data("the fold is refused".into())),
            false => Ok(()),
        };
        trainer.threads(4).cross_validate(&all, [&data], each).unwrap_err().to_string()
    };
    assert_eq!(message(on(Device::Cpu), 2), "the fold is refused");
    let failing = on(Device::Cpu).on_round(|it| if it.round < 9 { Ok(()) } else { Err("no more") });
    assert_eq!(message(failing, 3), "no more");
    assert_eq!(message(on(Device::Cpu).on_round(|_| Flow::Stop), 3), "cancelled");
}
