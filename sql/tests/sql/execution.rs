//! How queries run: partitions, streams, threads and cancellation.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::{Device, Params, Trainer};
use futures::{StreamExt, stream};

use crate::session::{Session, cells};

const TRAIN: &str = "SELECT version FROM gbdt_train('m', points, label => 'y', exclude => ['id'],
                                                    rounds => 5, replace => true)";

on_every_device!(
    results_do_not_depend_on_partitions_or_batches,
    sql_trains_the_engines_model,
    dropping_a_query_stops_its_training,
    scoring_does_not_wait_for_an_endless_input,
);

async fn results_do_not_depend_on_partitions_or_batches(device: Device) {
    let mut outcomes = HashSet::new();
    for (partitions, batch_size) in [(1, 8192), (4, 100), (7, 13)] {
        let session = Session::on(device).await;
        session.run(&format!("SET datafusion.execution.target_partitions = {partitions}")).await;
        session.run(&format!("SET datafusion.execution.batch_size = {batch_size}")).await;
        session.create_points(1000).await;
        session.run(TRAIN).await;
        session
            .run(
                "SELECT * FROM gbdt_train('sampled', points, label => 'y', rounds => 3,
                                          subsample => 0.5, validation => 0.2)",
            )
            .await;
        let bytes = ["m", "sampled"].map(|name| session.gbdt.get_model(name).unwrap().to_bytes());
        let reasons = "SELECT id, feature, feature_value, contribution, feature_rank, prediction
                       FROM gbdt_explain('m', points, top_k => 2) ORDER BY id, feature_rank";
        let numbering = "SELECT count(DISTINCT input_row), count(*) FROM gbdt_explain('m', points)";
        assert_eq!(session.run(numbering).await, "1000 3000");
        outcomes.insert((bytes, session.run(reasons).await));
    }
    assert_eq!(outcomes.len(), 1);
}

async fn sql_trains_the_engines_model(device: Device) {
    let session = Session::on(device).await;
    session.create_points(500).await;
    session.run(TRAIN).await;
    let mut params = Params::new("y");
    params.exclude = vec!["id".into()];
    params.rounds = Some(5);
    let trained = Trainer::new(params).device(Device::Cpu).train(points(&session).await).unwrap();
    assert!(trained.model.to_bytes() == session.gbdt.get_model("m").unwrap().to_bytes());
}

async fn dropping_a_query_stops_its_training(device: Device) {
    // A training holds a share of the counter for as long as it runs.
    let rounds = Arc::new(AtomicUsize::new(0));
    let counter = Arc::downgrade(&rounds);
    let gbdt = Gbdt::new().watch_training(move |_| {
        let rounds = counter.upgrade().unwrap();
        move |progress| rounds.store(progress.round, Ordering::Relaxed)
    });
    let session = Session::around(SessionContext::new(), gbdt);
    session.run(&format!("SET gbdt.device = '{device}'")).await;
    session.create_points(1000).await;
    register_stalling(&session, false).await;
    session.run(TRAIN).await;
    let models = "SELECT version, checksum FROM gbdt_models()";
    let before = session.run(models).await;
    let pool = Arc::clone(&session.context.runtime_env().memory_pool);
    let is_running = || Arc::strong_count(&rounds) > 1;
    // One is stopped while it waits for its input, the other while it boosts.
    for (input, after_round) in [("stalling", 0), ("points", 1)] {
        rounds.store(0, Ordering::Relaxed);
        let sql = format!(
            "SELECT * FROM gbdt_train('m', {input}, label => 'y', rounds => 100000, replace => true)"
        );
        tokio::select! {
            result = session.try_run(&sql) => panic!("training ended: {result:?}"),
            // On a runtime of one thread, this also shows that training does not hold it.
            () = until(|| is_running() && rounds.load(Ordering::Relaxed) >= after_round) => {}
        }
        until(|| !is_running() && pool.reserved() == 0).await;
        assert_eq!(session.run(models).await, before);
    }
    assert!(rounds.load(Ordering::Relaxed) < 100_000);
    assert_eq!(session.run(TRAIN).await, "2");
}

async fn scoring_does_not_wait_for_an_endless_input(device: Device) {
    let session = Session::on(device).await;
    session.run("SET datafusion.execution.target_partitions = 1").await;
    session.run("SET datafusion.execution.batch_size = 10").await;
    session.create_points(100).await;
    session.run(TRAIN).await;
    register_stalling(&session, true).await;
    let query = session.context.sql("SELECT id, prediction FROM gbdt_predict('m', stalling)").await;
    let mut results = query.unwrap().execute_stream().await.unwrap();
    let mut ids = Vec::new();
    while ids.len() < 100 {
        let batch = tokio::time::timeout(PATIENCE, results.next()).await.unwrap().unwrap().unwrap();
        ids.extend(cells(&[batch]).iter().map(|row| row[0].parse::<usize>().unwrap()));
    }
    assert_eq!(ids, (0..100).collect::<Vec<_>>());
    let error = session.error("SELECT * FROM gbdt_train('n', stalling, label => 'y')").await;
    assert!(error.contains("never ends"), "{error}");
}

/// Only a test that would otherwise hang waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

async fn points(session: &Session) -> Vec<RecordBatch> {
    session.context.table("points").await.unwrap().collect().await.unwrap()
}

/// Registers `stalling`, which gives the rows of `points` and then nothing, without ending.
async fn register_stalling(session: &Session, endless: bool) {
    let batches = points(session).await;
    session.register_stream("stalling", Stalling(batches[0].schema(), batches), endless);
}

#[derive(Debug)]
struct Stalling(SchemaRef, Vec<RecordBatch>);

impl PartitionStream for Stalling {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.1.clone()).map(Ok).chain(stream::pending());
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
    }
}
