//! Workers give what one machine does.

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use super::*;

async fn workers_train_one_machines_model(device: &str) {
    let single = Coordinator::alone(Gbdt::new());
    let Files { _folder, even, whole, skewed } = Files::write(&single).await;
    let workers = [device, device, "cpu"].map(|on| Worker::start(&mut Worker::command(on)));
    let relation = format!(", validation => (SELECT * FROM {skewed} WHERE id % 9 = 0)");
    for (input, arguments) in [
        (&even, ""),
        (&whole, ""),
        (&skewed, ""),
        (&even, ", subsample => 0.5, sampling_method => 'gradient_based', colsample_bynode => 0.7"),
        (&even, ", validation => 0.2, early_stopping_rounds => 1, eta => 1.9, subsample => 0.8"),
        (&even, &relation),
    ] {
        let expected = single.train(input, arguments).await;
        for count in 1..=3 {
            let cluster = single.on(&workers[..count], Access::new());
            let found = cluster.train(input, arguments).await;
            assert!(found == expected, "{count} workers, {input}{arguments}");
            let devices = cluster.run("SELECT device FROM gbdt_models() WHERE is_current").await;
            assert!(devices.contains("workers: "), "{devices}");
            assert!(input != &even || devices.contains(device), "{devices}");
        }
    }
}

mod workers_train_one_machines_model {
    #[tokio::test]
    async fn cpu() {
        super::workers_train_one_machines_model("cpu").await;
    }

    #[tokio::test]
    #[ignore = "needs a GPU"]
    async fn cuda() {
        super::workers_train_one_machines_model("cuda:0").await;
    }
}

#[tokio::test]
async fn groups_are_spread_over_the_workers() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, workers) = (Files::write(&single).await, [(); 3].map(|()| Worker::on_cpu()));
    let cluster = single.on(&workers, Access::new());
    let input = format!("(SELECT *, nullif(id % 20, 7) AS store FROM {})", files.even);
    let narrow =
        format!("(SELECT *, CAST(nullif(id % 20, 7) AS INT) AS store FROM {})", files.skewed);
    for more in [String::new(), format!(", validation => {narrow}")] {
        let arguments = format!(", partition_by => store{more}");
        assert!(single.train(&input, &arguments).await == cluster.train(&input, &arguments).await);
        let devices = cluster.run("SELECT device FROM gbdt_models() WHERE is_current").await;
        assert!(devices.contains("workers: cpu cpu"), "{devices}");
    }
    let scores = format!("SELECT id, prediction FROM gbdt_predict('m', {input}) ORDER BY id");
    assert!(cluster.run(&scores).await == single.run(&scores).await);
}

/// Each has the columns of `t`, and an `id` that is unique.
const INPUTS: [&str; 10] = [
    "SELECT * FROM t WHERE id % 3 > 0",
    "SELECT * FROM t ORDER BY id LIMIT 700",
    "SELECT * FROM t ORDER BY x DESC, id LIMIT 900 OFFSET 50",
    "SELECT id % 500 AS id, max(x) AS x, count(z) AS z, min(colour) AS colour, min(y) AS y
     FROM t GROUP BY 1",
    "SELECT id, x - (SELECT max(x) FROM t) AS x, z, colour, y FROM t",
    "SELECT id, x, row_number() OVER (ORDER BY id) AS z, colour, y FROM t",
    "SELECT id, lag(x) OVER (PARTITION BY colour ORDER BY id) AS x, z, colour, y FROM t",
    "SELECT a.id, b.x, a.z, b.colour, a.y FROM t a JOIN t b ON a.id = b.id + 1",
    "SELECT id, x, n AS z, colour, y FROM t LEFT JOIN (VALUES (1, 10), (2, 20)) AS v(k, n) ON z = k",
    "SELECT * FROM t WHERE id < 900 UNION ALL
     SELECT -count(*), max(x), max(z), max(colour), max(y) FROM t",
];

#[tokio::test]
async fn joins_aggregates_windows_and_limits_give_one_machines_rows() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, workers) = (Files::write(&single).await, [(); 3].map(|()| Worker::on_cpu()));
    let cluster = single.on(&workers, Access::new());
    for file in [&files.even, &files.skewed] {
        for session in [&single, &cluster] {
            session.run(&format!("CREATE OR REPLACE VIEW t AS SELECT * FROM {file}")).await;
        }
        for input in INPUTS.map(|input| format!("({input})")) {
            assert!(cluster.train(&input, "").await == single.train(&input, "").await, "{input}");
            let scores =
                format!("SELECT id, prediction FROM gbdt_predict('m', {input}) ORDER BY id");
            assert!(cluster.run(&scores).await == single.run(&scores).await, "{input}");
        }
    }
}

#[tokio::test]
async fn every_kind_of_scoring_runs_on_the_workers() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, mut workers) = (Files::write(&single).await, [(); 2].map(|()| Worker::on_cpu()));
    single.train(&files.even, "").await;
    let cluster = single.on(&workers, Access::new());
    let queries = [
        "SELECT * FROM gbdt_predict('m', FILE) ORDER BY id",
        "SELECT id, feature, contribution FROM gbdt_explain('m', FILE, top_k => 1) ORDER BY id",
        "SELECT id, feature, contribution FROM gbdt_explain('m', FILE, top_k => 1,
             background => (SELECT * FROM FILE WHERE id % 500 = 0)) ORDER BY id",
        "SELECT id, contribution FROM gbdt_interactions('m', FILE, top_k => 1) ORDER BY id",
        "SELECT count(DISTINCT input_row) FROM gbdt_explain('m', FILE)",
        "SELECT id, gbdt_shap('m', *) FROM FILE ORDER BY id",
        "SELECT colour, max(gbdt_predict('m', *)) FROM FILE GROUP BY colour ORDER BY colour",
    ];
    for query in queries.map(|query| query.replace("FILE", &files.even)) {
        assert!(cluster.run(&query).await == single.run(&query).await, "{query}");
    }
    let plan =
        format!("EXPLAIN ANALYZE SELECT max(raw_score) FROM gbdt_predict('m', {})", files.even);
    let plan = cluster.run(&plan).await;
    assert!(
        plan.lines().any(|it| it.contains("GbdtScoreExec") && it.contains("scoring_time")),
        "{plan}"
    );
    for worker in &mut workers {
        worker.process.kill().unwrap();
        let log: Vec<_> = worker.log.by_ref().map(Result::unwrap).collect();
        assert_eq!(log, ["scoring with m@1"; 8], "the model comes once for each query");
    }
}

#[tokio::test]
async fn the_workers_hold_the_rows_and_the_coordinator_none() {
    let single = Coordinator::alone(Gbdt::new().cap_host_memory(1));
    let (files, mut workers) = (Files::write(&single).await, [(); 3].map(|()| Worker::on_cpu()));
    let cluster = single.on(&workers, Access::new());
    for session in [&single, &cluster] {
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(no_disk).build_arc();
        let state = SessionStateBuilder::new_from_existing(session.context.state());
        *session.context.state_ref().write() = state.with_runtime_env(runtime.unwrap()).build();
    }
    let train = training(&files.even, "");
    let error = single.try_run(&train).await.unwrap_err().to_string();
    assert!(error.contains("DiskManager is disabled"), "{error}");

    let plan = cluster.run(&format!("EXPLAIN ANALYZE {train}")).await;
    let mut total = 0;
    for worker in &mut workers {
        let rows = worker.wait_for("boosting on ");
        assert!(plan.contains(&format!("{} {rows} on cpu", worker.url)), "{plan}");
        total += rows.trim_end_matches(" rows").parse::<usize>().unwrap();
    }
    assert_eq!(total, ROWS);
}

#[tokio::test]
async fn ranking_survival_and_every_metric_run_on_the_workers() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, workers) = (Files::write(&single).await, [(); 3].map(|()| Worker::on_cpu()));
    let cluster = single.on(&workers, Access::new());
    let rank = ", objective => 'rank:ndcg', group => query";
    let held = format!(
        "(SELECT *, id % 3 AS y, 'q' || (id / 9) AS query FROM (SELECT * EXCLUDE (y) FROM {}))",
        files.skewed
    );
    for (label, arguments) in [
        ("exp(y / 9)", ", objective => 'survival:cox', validation => 0.2".to_owned()),
        ("exp(y / 9)", ", objective => 'survival:aft'".to_owned()),
        ("y > 9", ", eval_metric => ['aucpr', 'auc'], validation => 0.2".to_owned()),
        ("floor(abs(y) / 9)", format!("{rank}, eval_metric => ['ndcg@5'], subsample => 0.7")),
        ("floor(abs(y) / 9)", format!("{rank}, validation => 0.2, order_by => id")),
        ("floor(abs(y) / 9)", format!("{rank}, validation => {held}")),
    ] {
        let columns = format!("id, x, z, colour, id / 23 AS query, {label} AS y");
        let input = format!("(SELECT {columns} FROM {})", files.even);
        let found = cluster.train(&input, &arguments).await;
        let devices = cluster.run("SELECT device FROM gbdt_models() WHERE is_current").await;
        assert!(devices.contains("workers: cpu cpu cpu"), "{devices}");
        assert!(found == single.train(&input, &arguments).await, "{arguments}");
    }
}

#[tokio::test]
async fn workers_cross_validate_as_one_machine_does() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, mut workers) = (Files::write(&single).await, [(); 3].map(|()| Worker::on_cpu()));
    let cluster = single.on(&workers, Access::new());
    let input =
        format!("(SELECT id, x, z, colour, id % 40 AS store, y > 9 AS y FROM {})", files.even);
    let call =
        format!("{input}, label => y, features => ['x', 'z', 'colour'], rounds => 2, folds => 3");
    for query in [
        format!("SELECT * FROM gbdt_cv({call}, grid => {{max_depth: [1, 3]}})"),
        format!("SELECT * FROM gbdt_cv({call}, fold_by => store, by => colour, metrics => 'auc')"),
        format!("SELECT * FROM gbdt_cv({call}, partition_by => store, order_by => id)"),
        format!("SELECT * FROM gbdt_cv_predict({call}) ORDER BY id"),
    ] {
        assert_eq!(cluster.run(&query).await, single.run(&query).await, "{query}");
        workers.iter_mut().for_each(|worker| drop(worker.wait_for("boosting on ")));
    }
}

#[test]
fn workers_read_untidy_text_files_themselves() {
    let folder = tempfile::tempdir().unwrap();
    let rows = |row: fn(usize) -> String| (0..300).map(row).collect::<String>();
    let csv = rows(|i| format!("{},5 €;{};{}\n", i % 11, ["NA", "x"][i % 2], i % 7));
    let json = rows(|i| format!("{{\"a\":\"3/25/202{}\",\"y\":{}}}\n", i % 5, i % 7));
    std::fs::write(folder.path().join("t.csv"), format!("a;b;y\n{csv}")).unwrap();
    std::fs::write(folder.path().join("t.json"), json).unwrap();
    let workers = [(); 2].map(|()| Worker::on_cpu());
    let urls = format!("{},{}", workers[0].url, workers[1].url);
    for file in ["t.csv", "t.json"] {
        let script = format!(
            "SELECT device LIKE '%workers%' AS shared FROM gbdt_train('m', '{file}', label => y, rounds => 2);
             SELECT checksum FROM gbdt_models();
             SELECT min(raw_score), count(a) FROM gbdt_predict('m', '{file}')"
        );
        let alone = crate::gbdt_in(folder.path(), &script, &["--format", "csv"]);
        let shared =
            crate::gbdt_in(folder.path(), &script, &["--format", "csv", "--workers", &urls]);
        assert!(shared.stdout.starts_with("shared\ntrue\n"), "{}{}", shared.stdout, shared.stderr);
        assert_eq!(shared.stdout.replace("true", "false"), alone.stdout);
    }
}

#[test]
fn dates_and_lists_that_workers_give_are_printed() {
    let folder = tempfile::tempdir().unwrap();
    let rows: String = (0..300).map(|i| format!("2024-01-0{},{}\n", 1 + i % 2, i % 2)).collect();
    for file in ["a.csv", "b.csv"] {
        std::fs::write(folder.path().join(file), format!("day,y\n{rows}")).unwrap();
    }
    let mut workers = [(); 2].map(|()| Worker::on_cpu());
    let urls = format!("{},{}", workers[0].url, workers[1].url);
    let script =
        "CREATE TABLE t AS SELECT * FROM gbdt_train('m', '*.csv', label => y, rounds => 2);
                  SELECT day, [prediction] AS list FROM gbdt_predict('m', '*.csv')";
    let run = crate::gbdt_in(folder.path(), script, &["--format", "csv", "--workers", &urls]);
    for row in ["2024-01-01,[0]", "2024-01-02,[1]"] {
        assert_eq!(run.stdout.lines().filter(|line| *line == row).count(), 300, "{}", run.stderr);
    }
    workers[0].process.kill().unwrap();
    assert!(workers[0].log.any(|line| line.unwrap() == "scoring with m@1"));
}
