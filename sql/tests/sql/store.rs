//! Models in a folder or another object store.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::SessionContext;
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::{Device, Model};

use crate::repository;
use crate::session::Session;

/// A session that shares nothing with any other but the folder.
pub async fn session_on(folder: &Path) -> Session {
    let session = Session::on(Device::Cpu).await;
    session.run(&format!("SET gbdt.model_store = '{}'", folder.display())).await;
    session.create_points(50).await;
    session
}

pub fn train(name: &str, rounds: usize) -> String {
    let name = name.replace('\'', "''");
    format!(
        "SELECT version FROM gbdt_train('{name}', points, label => 'y', rounds => {rounds}, replace => true)"
    )
}

#[tokio::test]
async fn another_session_sees_each_change() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().join("not yet made");
    let (writer, reader) = (session_on(&folder).await, session_on(&folder).await);
    let trees = "SELECT max(cardinality(gbdt_leaves('m', *))) FROM points";
    assert!(reader.error(trees).await.contains("model 'm' not found"));
    writer.run(&train("m", 1)).await;
    assert_eq!(reader.run(trees).await, "1");
    writer.run(&train("m", 5)).await;
    assert_eq!(reader.run(trees).await, "5");
    let models = "SELECT version, is_current, device, seconds >= 0 FROM gbdt_models()";
    assert_eq!(reader.run(models).await, "1 false cpu true\n2 true cpu true");
    writer.run("SELECT * FROM gbdt_drop('m@2')").await;
    assert_eq!(reader.run(trees).await, "1");
    assert_eq!(reader.run(&train("m", 1)).await, "3");

    reader.run("SET gbdt.model_store = ''").await;
    assert_eq!(reader.run(models).await, "");
}

#[tokio::test]
async fn no_name_leads_out_of_the_store() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("models");
    let session = session_on(&folder).await;
    let names = ["..", "../x", "/x", "=41", "A", "a", "a/b", "it's", "収入"];
    for name in names {
        assert_eq!(session.run(&train(name, 1)).await, "1");
    }
    assert_eq!(session.run("SELECT model FROM gbdt_models()").await, names.join("\n"));
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    assert_eq!(fs::read_dir(folder).unwrap().count(), names.len());
}

#[tokio::test]
async fn writers_at_once_each_get_a_version_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let mut writers = Vec::new();
    for _ in 0..8 {
        writers.push(session_on(folder.path()).await);
    }
    let statements: Vec<_> = (1..=8).map(|rounds| train("m", rounds)).collect();
    let trainings = writers.iter().zip(&statements).map(|(writer, sql)| writer.run(sql));
    for (rounds, version) in (1..).zip(futures::future::join_all(trainings).await) {
        let sql = format!("SELECT rounds FROM gbdt_models() WHERE version = {version}");
        assert_eq!(writers[0].run(&sql).await, format!("{rounds}"));
    }

    let first = "SELECT * FROM gbdt_train('new', points, label => 'y', rounds => 1)";
    let outcomes =
        futures::future::join_all(writers.iter().map(|writer| writer.try_run(first))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
}

#[tokio::test]
async fn a_version_is_whole_before_its_second_file_is_written() {
    let folder = tempfile::tempdir().unwrap();
    session_on(folder.path()).await.run(&train("m", 1)).await;
    let (origin, aside) = (folder.path().join("m/1.json"), folder.path().join("aside"));
    fs::rename(&origin, &aside).unwrap();
    let session = session_on(folder.path()).await;
    let models = "SELECT version, rounds, device FROM gbdt_models()";
    assert_eq!(session.run(models).await, "1 1 NULL");
    fs::rename(aside, origin).unwrap();
    assert_eq!(session.run(models).await, "1 1 cpu");
}

#[tokio::test]
async fn a_training_that_fails_leaves_the_old_version() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_on(folder.path()).await;
    session.run(&train("m", 1)).await;
    for (input, arguments, cause) in [
        ("(SELECT x, 1 / (49 - id) AS y FROM points)", "", "Divide by zero"),
        ("points", ", eta => 1e10", "finite"),
    ] {
        let sql = format!(
            "SELECT * FROM gbdt_train('m', {input}, label => 'y', replace => true {arguments})"
        );
        let error = session.error(&sql).await;
        assert!(error.contains(cause), "{error}");
        assert_eq!(session.run("SELECT version, rounds FROM gbdt_models()").await, "1 1");
    }
    assert_eq!(session.run(&train("m", 2)).await, "2");
}

#[tokio::test]
async fn a_file_beyond_the_limit_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m/1.gbdt");
    fs::create_dir(folder.path().join("m")).unwrap();
    fs::File::create(&path).unwrap().set_len(1 << 40).unwrap();
    let session = session_on(folder.path()).await;
    for error in [
        session.error("SELECT * FROM gbdt_trees('m')").await,
        session.error(&format!("SELECT * FROM gbdt_import('n', '{}')", path.display())).await,
        Model::load(&path).unwrap_err().to_string(),
    ] {
        assert!(error.contains("the limit for a model is 8589934592"), "{error}");
    }
}

/// A store of each layout stays in sql/tests/stores for good. This one was written by `train`, as
/// `Kept €` with 1, 2 and 3 rounds, and then its third version was dropped.
#[tokio::test]
async fn a_store_of_layout_1_opens_scores_and_grows() {
    let folder = tempfile::tempdir().unwrap();
    let name = "=4bept=20=e2=82=ac";
    fs::create_dir(folder.path().join(name)).unwrap();
    for file in fs::read_dir(repository().join("sql/tests/stores/layout-1").join(name)).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path().join(name).join(file.file_name())).unwrap();
    }
    let session = session_on(folder.path()).await;
    let models =
        "SELECT model, version, is_current, rounds, device, seconds > 0 FROM gbdt_models()";
    assert_eq!(session.run(models).await, "Kept € 1 false 1 cpu true\nKept € 2 true 2 cpu true");
    // Its trees score the rows as they did when it was trained.
    let drift = "SELECT abs(rmse - train_score) < 1e-5 FROM gbdt_models(),
                     (SELECT sqrt(avg(pow(prediction - y, 2))) AS rmse FROM gbdt_predict('Kept €', points))
                 WHERE is_current";
    assert_eq!(session.run(drift).await, "true");
    assert_eq!(session.run(&train("Kept €", 1)).await, "4");
}

#[tokio::test]
async fn a_damaged_version_is_reported_and_can_be_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_on(folder.path()).await;
    session.run(&train("m", 1)).await;
    fs::write(folder.path().join("m/2.gbdt"), "not a model").unwrap();
    let scoring = "SELECT max(model_version) FROM gbdt_predict('m', points)";
    assert!(session.error(scoring).await.contains("cannot load 'm@2'"));
    session.run("SELECT * FROM gbdt_drop('m@2')").await;
    assert_eq!(session.run(scoring).await, "1");
}

#[tokio::test]
async fn a_write_that_fails_leaves_the_old_version() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_on(folder.path()).await;
    session.run(&train("m", 1)).await;
    fs::create_dir(folder.path().join("m/2.gbdt")).unwrap();
    let error = session.error(&train("m", 2)).await;
    assert!(error.contains("'m@2'"), "{error}");
    assert_eq!(session.run("SELECT version, rounds FROM gbdt_models()").await, "1 1");
}

#[tokio::test]
async fn an_embedder_chooses_the_store_for_a_read_only_session() {
    let store = Arc::new(InMemory::new());
    let open = || Gbdt::in_store(store.clone(), "models".into());
    let owner = Session::around(SessionContext::new(), open());
    owner.create_points(50).await;
    owner.run(&train("m", 1)).await;
    let guest = Session::around(SessionContext::new(), open().read_only());
    assert!(guest.error("SET gbdt.model_store = 'elsewhere'").await.contains("read-only"));
    assert_eq!(guest.run("SELECT model FROM gbdt_models()").await, "m");
}

#[tokio::test]
async fn a_version_that_is_emptied_or_lost_is_reported_and_can_be_dropped() {
    for (lost, state) in [(false, "is empty"), (true, "is missing")] {
        let folder = tempfile::tempdir().unwrap();
        let session = session_on(folder.path()).await;
        let scoring = "SELECT max(model_version) FROM gbdt_predict('m', points)";
        for sql in [&train("m", 1), &train("m", 2), scoring] {
            session.run(sql).await;
        }
        let file = folder.path().join("m/2.gbdt");
        if lost { fs::remove_file(file) } else { fs::write(file, "") }.unwrap();
        for sql in [scoring, "SELECT * FROM gbdt_trees('m@2')", "SELECT * FROM gbdt_models()"] {
            let error = session.error(sql).await;
            assert!(error.contains(state) && error.contains("gbdt_drop('m@2')"), "{error}");
        }
        session.run("SELECT * FROM gbdt_trees('m@1')").await;
        assert_eq!(session.run("SELECT * FROM gbdt_drop('m@2')").await, "m 2");
        assert_eq!(session.run(scoring).await, "1");
        assert_eq!(session.run(&train("m", 1)).await, "3");
    }
}

#[tokio::test]
async fn a_users_own_files_in_a_models_folder_are_left() {
    let folder = tempfile::tempdir().unwrap();
    let own = [("1.json", r#"{"device": "my laptop"}"#), ("7.json", "[]"), ("02.gbdt", "mine")];
    fs::create_dir(folder.path().join("m")).unwrap();
    for (name, text) in own {
        fs::write(folder.path().join("m").join(name), text).unwrap();
    }
    let session = session_on(folder.path()).await;
    assert_eq!(session.run(&train("m", 1)).await, "1");
    assert_eq!(session.run("SELECT version, device FROM gbdt_models()").await, "1 NULL");
    session.run("SELECT * FROM gbdt_drop('m')").await;
    assert_eq!(session.run("SELECT * FROM gbdt_models()").await, "");
    assert_eq!(session.run(&train("m", 1)).await, "2");
    for (name, text) in own {
        assert_eq!(fs::read_to_string(folder.path().join("m").join(name)).unwrap(), text);
    }
}

#[tokio::test]
async fn a_name_may_be_longer_than_a_folders() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["a".repeat(255), "a".repeat(256), "模".repeat(30), "模".repeat(100)];
    for name in &names {
        assert_eq!(session_on(folder.path()).await.run(&train(name, 1)).await, "1");
    }
    let session = session_on(folder.path()).await;
    assert_eq!(session.run("SELECT model FROM gbdt_models()").await, names.join("\n"));
    session.run(&format!("SELECT * FROM gbdt_drop('{}')", names[2])).await;
    assert_eq!(session.run("SELECT count(*) FROM gbdt_models()").await, "3");
}

#[tokio::test]
async fn a_long_name_that_a_bucket_holds_in_one_piece_opens_and_grows() {
    let (store, name) = (Arc::new(InMemory::new()), "a".repeat(300));
    let model = fs::read(repository().join("sql/tests/stores/layout-1/=4bept=20=e2=82=ac/1.gbdt"));
    store.put(&format!("models/{name}/1.gbdt").into(), model.unwrap().into()).await.unwrap();
    let gbdt = Gbdt::in_store(store.clone(), "models".into());
    let session = Session::around(SessionContext::new(), gbdt);
    session.create_points(50).await;
    assert_eq!(session.run(&train(&name, 2)).await, "2");
    assert_eq!(session.run("SELECT version, rounds FROM gbdt_models()").await, "1 1\n2 2");
}

#[tokio::test]
async fn brackets_in_a_path_are_no_pattern() {
    let folder = tempfile::tempdir().unwrap();
    let (store, file) = (folder.path().join("models [new]"), folder.path().join("m [1].gbdt"));
    let session = session_on(&store).await;
    session.run(&train("m", 1)).await;
    session.run(&format!("SELECT * FROM gbdt_export('m', '{}')", file.display())).await;
    session.run(&format!("SELECT * FROM gbdt_import('n', '{}')", file.display())).await;
    assert_eq!(fs::read(file).unwrap(), fs::read(store.join("n/1.gbdt")).unwrap());
}

#[tokio::test]
async fn another_session_follows_an_alias_and_cannot_drop_its_version() {
    let folder = tempfile::tempdir().unwrap();
    let (writer, reader) = (session_on(folder.path()).await, session_on(folder.path()).await);
    let trees = "SELECT max(cardinality(gbdt_leaves('m@Prod', *))) FROM points";
    for rounds in [1, 5] {
        writer.run(&train("m", rounds)).await;
    }
    for (version, expected) in [(2, "5"), (1, "1")] {
        writer.run(&format!("SELECT * FROM gbdt_alias('m@{version}', 'Prod')")).await;
        assert_eq!(reader.run(trees).await, expected);
    }
    assert!(reader.error("SELECT * FROM gbdt_drop('m')").await.contains("has the alias 'Prod'"));
    assert_eq!(reader.run("SELECT version, aliases FROM gbdt_models()").await, "1 Prod\n2 NULL");

    fs::write(folder.path().join("m/=50rod.alias"), "").unwrap();
    assert!(reader.error(trees).await.contains("set the alias again"));
    writer.run("SELECT * FROM gbdt_alias('m', 'Prod')").await;
    assert_eq!(reader.run(trees).await, "5");
}
