//! Training and scoring on worker processes, over loopback.

mod access;
mod faults;
mod results;
mod slow_link;

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::distributed::{Access, Cluster};
use tempfile::TempDir;

const ROWS: usize = 6000;

struct Worker {
    process: Child,
    url: String,
    log: Lines<BufReader<ChildStderr>>,
}

impl Worker {
    fn command(device: &str) -> Command {
        let mut command = crate::command(Path::new("."));
        command.args(["worker", "--listen", "127.0.0.1:0", "--device", device]);
        command.env_remove("GBDT_TOKEN");
        command
    }

    fn on_cpu() -> Self {
        Self::start(&mut Self::command("cpu"))
    }

    fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut worker = Self { process, url: String::new(), log };
        worker.url = worker.wait_for("listening on ");
        worker
    }

    /// The rest of the next line of its log that starts with `words`.
    fn wait_for(&mut self, words: &str) -> String {
        let rest = self.log.find_map(|line| line.unwrap().strip_prefix(words).map(String::from));
        rest.unwrap_or_else(|| panic!("the worker ended before it said {words:?}"))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// A session that runs SQL, with or without workers.
struct Coordinator {
    context: SessionContext,
    gbdt: Gbdt,
}

impl Coordinator {
    fn alone(gbdt: Gbdt) -> Self {
        let mut config = SessionConfig::new().with_target_partitions(2).with_batch_size(500);
        config.options_mut().optimizer.repartition_file_min_size = 0;
        let context = SessionContext::new_with_config(config).enable_url_table();
        gbdt.register(&context);
        Self { context, gbdt }
    }

    /// Another session, with the same models.
    fn on<'a>(&self, workers: impl IntoIterator<Item = &'a Worker>, access: Access) -> Self {
        let (other, urls) = (Self::alone(self.gbdt.clone()), workers.into_iter().map(|it| &it.url));
        Cluster::new(urls, access).unwrap().register(&other.context).unwrap();
        other
    }

    async fn try_run(&self, sql: &str) -> Result<String> {
        Ok(pretty_format_batches(&self.context.sql(sql).await?.collect().await?)?.to_string())
    }

    async fn run(&self, sql: &str) -> String {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// The file of the model `m`, once it is trained on `input`.
    async fn train(&self, input: &str, arguments: &str) -> Vec<u8> {
        self.run(&training(input, arguments)).await;
        self.gbdt.get_model("m").unwrap().to_bytes()
    }
}

fn training(input: &str, arguments: &str) -> String {
    format!(
        "SELECT * FROM gbdt_train('m', {input}, label => y, features => ['x', 'z', 'colour'],
                                  rounds => 4, max_depth => 4, replace => true {arguments})"
    )
}

/// Parquet files of `(id, x, z, colour, y)`, in which only the first rows have the colour 'rare'.
struct Files {
    _folder: TempDir,
    /// Twelve row groups.
    even: String,
    /// One row group, so that all shards but one are empty.
    whole: String,
    /// A folder of a large row group and two small ones.
    skewed: String,
}

impl Files {
    async fn write(session: &Coordinator) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| format!("'{}/{name}'", folder.path().display());
        for (name, rows, group) in [
            ("even", 0..ROWS, ROWS / 12),
            ("whole", 0..ROWS, ROWS),
            ("skewed/a", 0..100, ROWS),
            ("skewed/b", 100..ROWS - 300, ROWS),
            ("skewed/c", ROWS - 300..ROWS, ROWS),
        ] {
            let (file, start, end) = (path(&format!("{name}.parquet")), rows.start, rows.end);
            let copy = format!(
                "COPY (SELECT *, x + 2 * coalesce(z, 9) + length(colour) + cos(id) AS y FROM (
                     SELECT value AS id, sin(value) * 10 AS x, nullif(value % 7, 3) AS z,
                            CASE WHEN value < 60 THEN 'rare' ELSE repeat('o', value % 5) END AS colour
                     FROM range({start}, {end})) ORDER BY id)
                 TO {file} OPTIONS ('format.max_row_group_size' {group})"
            );
            session.run(&copy).await;
        }
        let [even, whole, skewed] = ["even.parquet", "whole.parquet", "skewed/*.parquet"].map(path);
        Self { _folder: folder, even, whole, skewed }
    }
}
