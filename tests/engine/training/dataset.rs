//! Many trainings on one quantised input.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{Device, Params, RowUse, SamplingMethod, Trainer};

use super::support::*;

on_every_device!(
    boosters_that_share_a_dataset_give_their_own_models,
    a_booster_can_be_read_between_rounds,
    each_row_is_learned_validated_or_ignored,
);

fn candidates() -> [Params; 5] {
    let edits: [Edit; 5] = [
        |p| p.max_depth = Some(2),
        |p| (p.subsample, p.seed) = (Some(0.5), Some(3)),
        |p| (p.subsample, p.sampling_method) = (Some(0.4), Some(SamplingMethod::GradientBased)),
        |p| (p.colsample_bytree, p.rounds) = (Some(0.6), Some(9)),
        |p| set_objective(p, "count:poisson"),
    ];
    edits.map(|edit| {
        params(|p| {
            in_world(p, "count");
            p.weight = Some("weight".into());
            edit(p);
        })
    })
}

fn boosters_that_share_a_dataset_give_their_own_models(device: Device) {
    let (data, candidates) = (world(9000, 1), candidates());
    let alone = |params: &Params| Trainer::new(params.clone()).device(Device::Cpu).train([&data]);
    let expected = candidates.each_ref().map(|params| alone(params).unwrap().model.checksum());
    let paged = Budget { page_rows: Some(4000), resident_pages: Some(1), ..Budget::default() };
    let trainer = Trainer::new(candidates[0].clone()).device(device);
    for trainer in [trainer.clone(), with_budget(trainer.clone(), paged), spilling(trainer, paged)]
    {
        let dataset = trainer.dataset([&data]).unwrap();
        let start = || candidates.clone().map(|params| dataset.booster(params).unwrap());

        let mut in_turn = start();
        while in_turn.iter_mut().filter_map(|booster| booster.step().unwrap()).count() > 0 {}
        assert_eq!(in_turn.map(|booster| booster.model().unwrap().checksum()), expected);

        let at_once = start();
        drop(dataset);
        let threads = at_once.map(|booster| std::thread::spawn(|| booster.finish().unwrap()));
        assert_eq!(threads.map(|thread| thread.join().unwrap().model.checksum()), expected);
    }
}

/// `trainer`, with too little of the host's memory for its pages.
fn spilling(trainer: Trainer, budget: Budget) -> Trainer {
    struct NoMemory;
    impl arrow_gbdt::internal::MemoryPool for NoMemory {
        fn limit(&self) -> Option<usize> {
            None
        }

        fn try_grow(&self, _: usize) -> bool {
            false
        }

        fn shrink(&self, _: usize) {}

        fn spill_folder(&self) -> arrow_gbdt::Result<std::path::PathBuf> {
            Ok(std::env::temp_dir())
        }
    }
    arrow_gbdt::internal::with_memory_pool(
        with_budget(trainer, budget),
        std::sync::Arc::new(NoMemory),
    )
}

fn a_booster_can_be_read_between_rounds(device: Device) {
    let (data, [params, ..]) = (world(300, 2), candidates());
    let trainer = Trainer::new(params.clone()).device(device);
    let mut booster = trainer.dataset([&data]).unwrap().booster(params.clone()).unwrap();
    assert_eq!(booster.model().unwrap().rounds(), 0);
    for round in 1..=3 {
        let progress = booster.step().unwrap().unwrap();
        let mut short = params.clone();
        short.rounds = Some(round);
        let short = Trainer::new(short).train([&data]).unwrap();
        assert_eq!((progress.round, progress.score), (round, short.report.score));
        assert_eq!(predict(&booster.model().unwrap(), &data), predict(&short.model, &data));
    }
    let whole = trainer.train([&data]).unwrap().model;
    assert_eq!(booster.finish().unwrap().model.checksum(), whole.checksum());
}

/// Every value of the features is among the rows that are learned, so the bins are the same.
fn each_row_is_learned_validated_or_ignored(device: Device) {
    let data = world(900, 3);
    let flags = column(&data, "flag").into_iter().enumerate();
    let data =
        with(&data, "flag", numbers(flags.map(|(row, y)| if row < 5 { f64::NAN } else { y })));
    let uses = Vec::from_iter([RowUse::Learn, RowUse::Validate, RowUse::Ignore].repeat(300));
    let of_use =
        |wanted| -> RecordBatch { rows(&data, (0..900).filter(|&row| uses[row] == wanted)) };
    for metrics in [["error", "logloss"], ["logloss", "auc"]] {
        let plain = params(|p| {
            in_world(p, "flag");
            set_metrics(p, &metrics);
            (p.features, p.max_depth) = (Some(vec!["a".into()]), Some(2));
        });
        let dataset = Trainer::new(plain.clone()).device(device).dataset([&data]).unwrap();
        let mut stopping = plain;
        (stopping.rounds, stopping.early_stopping_rounds) = (Some(30), Some(2));
        let shared = dataset.booster_on_rows(stopping.clone(), &uses).unwrap().finish().unwrap();
        let alone = Trainer::new(stopping).validation([of_use(RowUse::Validate)]);
        let alone = alone.train([of_use(RowUse::Learn)]).unwrap();
        assert_eq!((shared.report.rows, shared.report.validation_rows), (298, 298));
        assert_eq!(shared.model.history(), alone.model.history());
        assert_eq!(predict(&shared.model, &data), predict(&alone.model, &data));
    }
}

#[test]
fn parameters_and_uses_that_do_not_suit_the_dataset_are_refused() {
    let plain = || params(|p| in_world(p, "y"));
    let dataset = Trainer::new(plain()).dataset([world(50, 4)]).unwrap();
    let edits: [(Edit, &str); 5] = [
        (|p| p.max_bin = Some(8), "cannot vary max_bin"),
        (|p| p.label = "count".into(), "cannot vary label"),
        (|p| set_objective(p, "multi:softprob"), "cannot vary objective"),
        (|p| p.validation_fraction = Some(0.2), "must be the dataset's"),
        (|p| set_objective(p, "reg:gamma"), "needs values above 0"),
    ];
    for (edit, words) in edits {
        let mut params = plain();
        edit(&mut params);
        let error = dataset.booster(params).unwrap_err().to_string();
        assert!(error.contains(words), "{words:?} is not in {error:?}");
    }
    let error = |uses: &[RowUse]| dataset.booster_on_rows(plain(), uses).unwrap_err().to_string();
    assert_eq!(error(&[RowUse::Learn; 49]), "there are 49 uses for 50 rows");
    assert!(error(&[RowUse::Ignore; 50]).contains("marked to learn from"));
}
