//! Training within a memory limit.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_gbdt::arrow::array::{Float64Builder, Int32Builder, MapBuilder, RecordBatch};
use arrow_gbdt::internal::{Budget, MemoryPool, with_budget, with_memory_pool};
use arrow_gbdt::{Cancel, Device, Error, GradientBits, Metric, SamplingMethod, Trainer};

use super::support::*;

fn paged(edit: Edit) -> Trainer {
    let trainer = trainer(Device::Cpu, |p| {
        in_world(p, "y");
        (p.rounds, p.max_depth) = (Some(2), Some(5));
        edit(p);
    });
    with_budget(trainer, Budget { page_rows: Some(400), ..Budget::default() })
}

/// Some rows have no label, so their batches are copied without them.
fn input() -> Vec<RecordBatch> {
    let data = world(3000, 1);
    let mut labels = column(&data, "y");
    labels.iter_mut().step_by(701).for_each(|label| *label = f64::NAN);
    let data = with(&data, "y", numbers(labels));
    (0..10).map(|batch| data.slice(300 * batch, 300)).collect()
}

#[test]
fn the_model_is_the_same_at_every_limit() {
    let edits: [Edit; _] = [
        |p| p.max_bin = Some(16),
        |p| {
            (p.gradient_bits, p.max_bin, p.colsample_bytree) =
                (Some(GradientBits::ThirtyTwo), Some(300), Some(0.7))
        },
        |p| (p.subsample, p.sampling_method) = (Some(0.4), Some(SamplingMethod::GradientBased)),
        |p| (p.weight, p.validation_fraction) = (Some("weight".into()), Some(0.2)),
        |p| for_objective(p, ("multi:softprob", "grade")),
        |p| for_objective(p, ("rank:ndcg", "grade")),
        |p| for_objective(p, ("survival:cox", "positive")),
        |p| (p.label, p.eval_metric) = ("flag".into(), vec![Metric::Auc]),
        |p| (p.order_by, p.validation_fraction) = (Some("day".into()), Some(0.2)),
    ];
    let input = input();
    for trainer in edits.map(paged) {
        let expected = trainer.train(&input).unwrap().model;
        for limit in [0, 50_000, 150_000, 1_000_000] {
            let found = trainer.clone().memory_limit(limit).train(&input).unwrap().model;
            assert!(found.to_bytes() == expected.to_bytes(), "{limit}: {}", found.parameters());
        }
    }
}

/// A trainer with no limit, in a process that is told it may take so many `bytes`.
fn in_a_process_of(bytes: usize, trainer: Trainer) -> Trainer {
    with_budget(trainer, Budget { process_bytes: Some(bytes), ..Budget::default() })
}

#[test]
fn without_a_limit_what_the_process_may_not_take_goes_to_disk() {
    let (input, expected) = (input(), paged(|_| {}).train(input()).unwrap().model.to_bytes());
    let bytes = input[0].get_array_memory_size();
    for (process_bytes, spills) in [(bytes / 3, 1), (100 * bytes, 0)] {
        let pool = Arc::new(Pool { size: usize::MAX, ..Pool::default() });
        let trainer = with_memory_pool(in_a_process_of(process_bytes, paged(|_| {})), pool.clone());
        assert!(trainer.train(&input).unwrap().model.to_bytes() == expected);
        assert!(
            pool.spills.load(Relaxed).min(1) == spills && pool.peak.load(Relaxed) <= process_bytes
        );
    }
}

#[test]
fn many_classes_on_many_rows_are_refused_with_what_they_need() {
    let data =
        batch([("x", numbers(0..100_000)), ("y", numbers((0..100_000).map(|it| it % 10_000)))]);
    for rounds in [Some(1), None] {
        let trainer = trainer(Device::Cpu, |p| {
            (p.rounds, p.objective) = (rounds, "multi:softprob".parse().ok())
        });
        let needs = "100000 rows with 10000 classes or outputs need 14.9 GiB of memory, and the";
        assert_refused(
            &trainer.clone().memory_limit(1 << 30),
            &data,
            &format!("{needs} limit is 1.0 GiB"),
        );
        assert_refused(
            &in_a_process_of(1 << 29, trainer),
            &data,
            &format!("{needs} process may take 512 MiB"),
        );
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_an_error_only_beyond_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let trainer = paged(|_| {}).spill_folder(folder.path().join("absent"));
    trainer.clone().memory_limit(1 << 30).train(input()).unwrap();
    let error = trainer.memory_limit(50_000).train(input()).unwrap_err().to_string();
    assert!(error.contains("absent") && error.contains("beyond the memory limit"), "{error}");
}

/// The files have no names, so only the process's mappings show them.
#[cfg(target_os = "linux")]
#[test]
fn the_files_are_gone_however_training_ends() {
    fn files(folder: &std::path::Path) -> usize {
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
        mapped.matches(folder.to_str().unwrap()).count() + folder.read_dir().unwrap().count()
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_owned();
    let trainer = paged(|_| {}).memory_limit(50_000).spill_folder(&path);
    let seen = path.clone();
    let trained = trainer.clone().on_round(move |_| assert!(files(&seen) > 0)).train(input());
    assert_eq!((trained.unwrap().model.rounds(), files(&path)), (2, 0));

    let broken = std::iter::once_with(|| {
        assert!(files(&path) > 0);
        Err(Error::Data("broken".into()))
    });
    let failed = trainer.train(input().into_iter().map(Ok).chain(broken));
    assert_eq!((failed.unwrap_err().to_string(), files(&path)), ("broken".into(), 0));

    let cancel = Cancel::new();
    let stopped = trainer.cancel(cancel.clone()).on_round(move |_| cancel.cancel()).train(input());
    assert!(matches!(stopped, Err(Error::Cancelled)));
    assert_eq!(files(&path), 0);
}

/// Refuses beyond `size`, which it does not tell.
#[derive(Default)]
struct Pool {
    size: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
    spills: AtomicUsize,
}

impl MemoryPool for Pool {
    fn limit(&self) -> Option<usize> {
        None
    }

    fn try_grow(&self, bytes: usize) -> bool {
        let grown = |used| Some(used + bytes).filter(|&used| used <= self.size);
        let before = self.used.fetch_update(Relaxed, Relaxed, grown);
        before.map(|before| self.peak.fetch_max(before + bytes, Relaxed)).is_ok()
    }

    fn shrink(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn spill_folder(&self) -> arrow_gbdt::Result<PathBuf> {
        self.spills.fetch_add(1, Relaxed);
        Ok(std::env::temp_dir())
    }
}

#[test]
fn a_pool_is_kept_to_and_gets_everything_back() {
    let expected = paged(|_| {}).train(input()).unwrap().model.to_bytes();
    for (size, limit, spills) in
        [(60_000, usize::MAX, 1), (1 << 30, 60_000, 1), (1 << 30, 1 << 30, 0)]
    {
        let pool = Arc::new(Pool { size, ..Pool::default() });
        let trainer = with_memory_pool(paged(|_| {}).memory_limit(limit), pool.clone());
        assert!(trainer.train(input()).unwrap().model.to_bytes() == expected);
        assert_eq!((pool.used.load(Relaxed), pool.spills.load(Relaxed)), (0, spills));
        assert!((30_000..=size.min(limit)).contains(&pool.peak.load(Relaxed)));
    }
}

on_every_device!(pages_that_the_pool_refuses_go_to_disk);

fn pages_that_the_pool_refuses_go_to_disk(device: Device) {
    let data = world(900, 1);
    let mut maps = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    for (row, value) in (0..).zip(column(&data, "a")) {
        maps.keys().append_value(row % 2);
        maps.values().append_value(value);
        maps.append(true).unwrap();
    }
    let data = with(&data, "map", Arc::new(maps.finish()));
    let edits: [Edit; _] = [
        |_| {},
        |p| p.subsample = Some(0.5),
        |p| (p.subsample, p.sampling_method) = (Some(0.4), Some(SamplingMethod::GradientBased)),
        |p| (p.weight, p.validation_fraction) = (Some("weight".into()), Some(0.2)),
        |p| for_objective(p, ("multi:softprob", "grade")),
        |p| for_objective(p, ("rank:ndcg", "grade")),
        |p| (p.features, p.subsample) = (Some(vec!["map".into(), "b".into()]), Some(0.7)),
    ];
    for edit in edits {
        let trainer = trainer(Device::Cpu, |p| {
            in_world(p, "y");
            (p.rounds, p.max_depth) = (Some(2), Some(3));
            edit(p);
        });
        let expected = trainer.train([&data]).unwrap().model;
        let spills = |size, resident_pages, histogram_bytes| {
            let pool = Arc::new(Pool { size, ..Pool::default() });
            let budget = Budget {
                page_rows: Some(300),
                resident_pages,
                histogram_bytes,
                ..Budget::default()
            };
            let trainer = with_budget(trainer.clone().device(device), budget);
            let found = with_memory_pool(trainer, pool.clone()).train([&data]).unwrap().model;
            assert!(found.to_bytes() == expected.to_bytes(), "{size}: {}", found.parameters());
            assert!(pool.peak.load(Relaxed) <= size);
            assert_eq!(pool.used.load(Relaxed), 0);
            pool.spills.load(Relaxed) > 0
        };
        assert!(spills(0, Some(0), Some(1000)));
        // This holds the input, and at most one of a GPU's padded pages: only a page can have spilled.
        let size = 450_000;
        assert!(!spills(size, None, None));
        assert_eq!(spills(size, Some(1), None), device != Device::Cpu);
    }
}

on_every_device!(trainings_at_once_and_in_streamed_pages_give_one_model);

fn trainings_at_once_and_in_streamed_pages_give_one_model(device: Device) {
    let trainer = paged(|p| {
        for_objective(p, ("multi:softprob", "grade"));
        (p.subsample, p.validation_fraction) = (Some(0.5), Some(0.2));
    });
    let input = input();
    let expected = trainer.train(&input).unwrap().model.to_bytes();
    std::thread::scope(|scope| {
        for resident_pages in [None, None, Some(0), Some(2)] {
            let budget = Budget { page_rows: Some(900), resident_pages, ..Budget::default() };
            let trainer = with_budget(trainer.clone().device(device), budget);
            let (input, expected) = (&input, &expected);
            scope.spawn(move || {
                assert!(trainer.train(input).unwrap().model.to_bytes() == *expected)
            });
        }
    });
}
