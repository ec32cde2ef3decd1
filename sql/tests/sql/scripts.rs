//! Runs the files of tests/slt, each in a new session after `tables.slt`. In them, `$TMP` is an
//! empty folder.

use async_trait::async_trait;
use datafusion::common::DataFusionError;
use datafusion_gbdt::arrow_gbdt::Device;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Record, Runner, parse_with_name};

use crate::repository;
use crate::session::Session;

macro_rules! scripts {
    ($($name:ident),+ $(,)?) => {
        $(async fn $name(device: Device) {
            run(device, concat!(stringify!($name), ".slt")).await
        })+
        on_every_device!($($name),+);
    };
}

scripts!(
    train,
    parameters,
    objectives,
    validation,
    columns,
    predict,
    scalar,
    search,
    explain,
    methods,
    models,
    files,
    exchange,
    plans,
    evaluate,
    cv,
    derived,
    expressions,
    groups,
    review,
    aliases,
    warnings,
    joins,
    side_effects,
    random,
);

fn read(name: &str) -> String {
    std::fs::read_to_string(repository().join("sql/tests/slt").join(name)).unwrap()
}

/// Reports every record that fails, not only the first.
async fn run(device: Device, name: &str) {
    let folder = tempfile::tempdir().unwrap();
    let text = read(name).replace("$TMP", folder.path().to_str().unwrap());
    let session = Session::on(device).await;
    let mut runner = Runner::new(|| async { Ok(session.clone()) });
    runner.run_script_async(&read("tables.slt")).await.unwrap();
    let records: Vec<Record<DefaultColumnType>> = parse_with_name(&text, name).unwrap();
    let mut failures = Vec::new();
    for record in records {
        failures.extend(runner.run_async(record).await.err().map(|e| e.display(false).to_string()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[async_trait]
impl AsyncDB for Session {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let rows = self.try_run(sql).await?;
        // A plan is one value of several lines.
        let lines = |row: Vec<String>| match row.iter().any(|value| value.contains('\n')) {
            true => {
                row.iter().flat_map(|value| value.lines()).map(|l| vec![l.to_owned()]).collect()
            }
            false => vec![row],
        };
        let types = vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)];
        Ok(DBOutput::Rows { types, rows: rows.into_iter().flat_map(lines).collect() })
    }

    async fn shutdown(&mut self) {}
}
