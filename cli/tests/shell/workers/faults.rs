//! Workers that die, freeze or panic.
//!
//! A test here runs itself again in a child process, where it is a [`faulty_worker`] and nothing else.

use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion_gbdt::arrow_gbdt::Progress;
use futures::TryStreamExt;
use nix::sys::signal::{Signal, raise};

use super::*;

const FAULT: &str = "GBDT_TEST_FAULT";
const FAULTS: [&str; 3] = ["die", "freeze", "panic"];

fn strike() {
    match env::var(FAULT).as_deref() {
        Ok("die") => raise(Signal::SIGKILL).unwrap(),
        Ok("freeze") => raise(Signal::SIGSTOP).unwrap(),
        Ok("panic") => panic!("struck"),
        _ => {}
    }
}

/// Registers `trip(x)`, which is `x`, but strikes at its fifth batch.
fn register_trip(context: &SessionContext) {
    let batches = AtomicUsize::new(0);
    let trip = move |arguments: &[ColumnarValue]| {
        if batches.fetch_add(1, Ordering::Relaxed) == 4 {
            strike();
        }
        Ok(arguments[0].clone())
    };
    let (from, to) = (vec![DataType::Float64], DataType::Float64);
    context.register_udf(create_udf("trip", from, to, Volatility::Volatile, Arc::new(trip)));
}

/// In a child, serves until it is killed. It strikes after the first round of a training.
async fn faulty_worker() {
    if env::var_os(FAULT).is_none() {
        return;
    }
    let session = Coordinator::alone(Gbdt::new());
    register_trip(&session.context);
    let worker = datafusion_gbdt::distributed::Worker::new(&session.context, Access::new());
    let worker = worker.unwrap().log(|line| {
        eprintln!("{line}");
        if line.starts_with("boosting") {
            strike();
        }
    });
    let (address, serving) = worker.listen(([127, 0, 0, 1], 0).into()).unwrap();
    eprintln!("listening on http://{address}");
    serving.await.unwrap();
}

fn start(test: &str, fault: &str) -> Worker {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("workers::faults::{test}"), "--nocapture"]);
    Worker::start(command.env(FAULT, fault))
}

fn impatient() -> Access {
    Access::new().timeout(Duration::from_secs(8))
}

/// A session, and the warnings that it and those made from it give.
fn with_warnings(gbdt: Gbdt) -> (Coordinator, Arc<Mutex<String>>) {
    let warnings = Arc::new(Mutex::new(String::new()));
    let heard = Arc::clone(&warnings);
    (
        Coordinator::alone(gbdt.on_warning(move |text| heard.lock().unwrap().push_str(text))),
        warnings,
    )
}

#[tokio::test]
async fn a_training_goes_on_without_a_lost_worker_and_a_panic_stores_nothing() {
    faulty_worker().await;
    let (single, warnings) = with_warnings(Gbdt::new());
    let (files, mut sound) = (Files::write(&single).await, [(); 2].map(|()| Worker::on_cpu()));
    let model = single.train(&files.even, "").await;
    for fault in FAULTS {
        let faulty =
            start("a_training_goes_on_without_a_lost_worker_and_a_panic_stores_nothing", fault);
        let cluster = single.on([&sound[0], &faulty, &sound[1]], impatient());
        let versions = single.run("SELECT version FROM gbdt_models()").await;
        let ran = cluster.try_run(&format!("EXPLAIN ANALYZE {}", training(&files.even, ""))).await;
        if fault == "panic" {
            assert!(ran.unwrap_err().to_string().contains(&faulty.url));
            assert_eq!(single.run("SELECT version FROM gbdt_models()").await, versions);
            single.on(&sound, Access::new()).train(&files.even, "").await;
        } else {
            assert!(ran.unwrap().contains("replayed_trees="));
            assert!(warnings.lock().unwrap().contains(&format!("{} does not answer", faulty.url)));
            assert_ne!(single.run("SELECT version FROM gbdt_models()").await, versions);
        }
        assert!(single.gbdt.get_model("m").unwrap().to_bytes() == model, "{fault}");
        for worker in &mut sound {
            let mut ends = [(); 2].map(|()| worker.wait_for("training "));
            ends.sort();
            assert_eq!(ends, ["ended, and its memory is free", "stopped, and its memory is free"]);
        }
    }
}

const ROUNDS: usize = 40;

fn long_training(input: &str, arguments: &str) -> String {
    training(input, arguments).replace("rounds => 4", &format!("rounds => {ROUNDS}"))
}

#[tokio::test]
async fn the_rounds_before_a_loss_are_neither_searched_nor_reported_again() {
    let victim = Arc::new(Mutex::new(Worker::on_cpu()));
    let (to_kill, rounds) = (Arc::clone(&victim), Arc::new(Mutex::new(Vec::new())));
    let heard = Arc::clone(&rounds);
    let watched = Coordinator::alone(Gbdt::new().watch_training(move |_| {
        let (victim, rounds) = (Arc::clone(&to_kill), Arc::clone(&heard));
        move |progress: &Progress| {
            rounds.lock().unwrap().push(progress.round);
            if progress.round == 10 {
                victim.lock().unwrap().process.kill().unwrap();
            }
        }
    }));
    let (single, sound) = (Coordinator::alone(Gbdt::new()), Worker::on_cpu());
    let files = Files::write(&single).await;
    let cluster = watched.on([&sound, &*victim.lock().unwrap()], impatient());
    let train = long_training(&files.even, "");
    let plan = cluster.run(&format!("EXPLAIN ANALYZE {train}")).await;
    let replayed =
        plan.split("replayed_trees=").nth(1).unwrap().split(|it: char| !it.is_numeric()).next();
    assert!(replayed.unwrap().parse::<usize>().unwrap() >= 10, "{plan}");
    assert_eq!(*rounds.lock().unwrap(), Vec::from_iter(1..=ROUNDS));
    single.run(&train).await;
    let [found, expected] = [watched, single].map(|it| it.gbdt.get_model("m").unwrap().to_bytes());
    assert!(found == expected);
}

#[tokio::test]
async fn a_worker_that_is_killed_at_any_moment_changes_no_result() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, sound) = (Files::write(&single).await, [(); 2].map(|()| Worker::on_cpu()));
    let (file, mut random) = (&files.even, 0x2545_f491_u32);
    let ranked =
        format!("(SELECT x, z, colour, id / 23 AS query, floor(abs(y) / 9) AS y FROM {file})");
    let checksum = |train: String| train.replacen('*', "train_score", 1);
    for query in [
        checksum(long_training(&ranked, ", objective => 'rank:ndcg', group => query")),
        checksum(long_training(file, ", subsample => 0.8")),
        format!("SELECT * FROM gbdt_cv({file}, label => y, rounds => 5, folds => 3)"),
        format!("SELECT * FROM gbdt_evaluate('m', {file})"),
        format!("SELECT z, max(contribution) FROM gbdt_explain('m', {file}) GROUP BY z ORDER BY z"),
    ] {
        let model = || single.gbdt.get_model("m").unwrap().to_bytes();
        let (expected, mut usual) = ((single.run(&query).await, model()), Duration::ZERO);
        // The first run is only timed.
        for is_killed in [false, true, true, true] {
            let mut victim = Worker::on_cpu();
            let cluster = single.on([&sound[0], &victim, &sound[1]], impatient());
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let (moment, start) =
                (usual.mul_f64(f64::from(random) / f64::from(u32::MAX)), Instant::now());
            let killer = std::thread::spawn(move || {
                std::thread::sleep(moment);
                is_killed.then(|| victim.process.kill().unwrap());
                victim
            });
            let found = cluster.run(&query).await;
            usual = if is_killed { usual } else { start.elapsed() };
            assert!((found, model()) == expected, "after {moment:?}: {query}");
            killer.join().unwrap();
        }
    }
}

#[tokio::test]
async fn a_fault_in_mid_scoring_never_gives_other_rows() {
    faulty_worker().await;
    let test = "a_fault_in_mid_scoring_never_gives_other_rows";
    let single = Coordinator::alone(Gbdt::new());
    let (files, sound) = (Files::write(&single).await, start(test, "none"));
    single.train(&files.even, "").await;
    let query = format!("SELECT trip(prediction) AS p FROM gbdt_predict('m', {})", files.even);
    for (fault, order) in FAULTS.into_iter().flat_map(|fault| [(fault, ""), (fault, " ORDER BY p")])
    {
        let faulty = start(test, fault);
        let cluster = single.on([&sound, &faulty], impatient());
        register_trip(&cluster.context);
        cluster.run("SET datafusion.execution.batch_size = 100").await;
        let frame = cluster.context.sql(&format!("{query}{order}")).await.unwrap();
        let (stream, mut rows) = (frame.execute_stream().await.unwrap(), 0);
        let count = |batch: RecordBatch| {
            rows += batch.num_rows();
            std::future::ready(Ok(()))
        };
        match stream.try_for_each(count).await {
            Ok(()) => assert!(rows == ROWS && fault != "panic", "{fault}{order}: {rows} rows"),
            Err(error) => {
                assert!(error.to_string().contains(&faulty.url), "{fault}{order}: {error}");
                // A sort sends no row before it has them all.
                assert!(
                    fault == "panic" || rows > 0 && order.is_empty(),
                    "{fault}{order}: {error}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_worker_that_is_gone_is_named_and_is_used_again_once_it_is_back() {
    let (single, warnings) = with_warnings(Gbdt::new());
    let (files, mut workers) = (Files::write(&single).await, [(); 2].map(|()| Worker::on_cpu()));
    let (model, cluster) =
        (single.train(&files.even, "").await, single.on(&workers, Access::new()));
    let stop = |worker: &mut Worker| {
        worker.process.kill().unwrap();
        worker.process.wait().unwrap();
    };
    let devices = || cluster.run("SELECT '<' || device || '>' FROM gbdt_models() WHERE is_current");
    stop(&mut workers[1]);
    for _ in 0..2 {
        assert!(cluster.train(&files.even, "").await == model);
        let warned = std::mem::take(&mut *warnings.lock().unwrap());
        assert!(warned.contains(&format!("{} does not answer", workers[1].url)), "{warned}");
        assert!(devices().await.contains("<workers: cpu>"));
    }
    let (mut command, address) =
        (crate::command(Path::new(".")), workers[1].url.replace("http://", ""));
    workers[1] =
        Worker::start(command.env_remove("GBDT_TOKEN").args(["worker", "--listen", &address]));
    assert!(cluster.train(&files.even, ", device => 'cpu'").await == model);
    assert!(devices().await.contains("<workers: cpu cpu>"));

    workers.iter_mut().for_each(stop);
    let error = cluster.try_run(&training(&files.even, "")).await.unwrap_err().to_string();
    assert!(error.contains("does not answer"), "{error}");
}
