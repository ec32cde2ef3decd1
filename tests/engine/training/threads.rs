//! The threads that the engine's work runs on.

use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{
    CrossValidation, Dataset, Device, EvalOptions, Folds, Model, ScoreColumn, ScoreOptions,
};

use super::support::*;

#[test]
fn training_runs_in_the_pool_that_it_is_called_in() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let trainer = trainer(Device::Cpu, |p| in_world(p, "y")).on_round(move |_| {
        log.lock().unwrap().push(std::thread::current().name().map(str::to_owned))
    });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).thread_name(|_| "caller".into());
    pool.build().unwrap().install(|| trainer.train([world(100, 1)])).unwrap();
    assert_eq!(*seen.lock().unwrap(), vec![Some("caller".to_owned()); 5]);
}

/// Does each kind of parallel work, on enough rows to share it out, and gives the results.
fn all_work(data: &RecordBatch, dataset: &Dataset) -> (String, Vec<RecordBatch>) {
    let params = params(|p| in_world(p, "flag"));
    let trainer = trainer(Device::Cpu, |p| in_world(p, "flag"));
    trainer.check(&data.schema(), None).unwrap();
    let all = CrossValidation::new(vec![params.clone()], Folds::new(2), &data.schema()).unwrap();
    trainer.cross_validate(&all, [data], |_| Ok(())).unwrap();
    let trained = dataset.booster(params).unwrap().finish().unwrap().model;
    let model = Model::from_bytes(&trained.to_bytes()).unwrap();
    let mut options = ScoreOptions::new([ScoreColumn::Contributions]);
    options.background = vec![data.slice(0, 50)];
    let results = [
        model.predict(data),
        model.explain(data),
        model.scorer(data.schema(), options).unwrap().score(data),
        model.evaluate([data], EvalOptions::default()),
    ];
    (model.checksum(), results.map(Result::unwrap).into())
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_trains_and_scores_and_the_global_pool_is_never_started() {
    if !is_alone("a_forked_child_trains_and_scores_and_the_global_pool_is_never_started") {
        return;
    }
    let data = world(70_000, 1);
    let dataset = trainer(Device::Cpu, |p| in_world(p, "flag")).dataset([&data]).unwrap();
    let expected = all_work(&data, &dataset);
    rayon::ThreadPoolBuilder::new().build_global().unwrap();

    // SAFETY: the other threads are idle. The child never returns, and is ended if it hangs.
    let status = unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(300);
            let work = std::panic::AssertUnwindSafe(|| all_work(&data, &dataset) == expected);
            libc::_exit(i32::from(!std::panic::catch_unwind(work).unwrap_or(false)));
        }
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
