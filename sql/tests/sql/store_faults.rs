//! Model stores and exports on object stores that fail as real ones do.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use datafusion::prelude::SessionContext;
use datafusion_gbdt::Gbdt;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::session::Session;
use crate::store::train;

/// The most bytes that a request carries before [`Fault::SlowLink`] ends it.
const MOST_BYTES: u64 = 5 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// A model's file is created, and the request times out before the answer comes.
    AnswerLost,
    /// The request to create a model's file times out before it arrives.
    RequestLost,
    /// A model's file is created but the server answers 500, so that the retry meets that file.
    RetryMeetsItself,
    /// S3 answers 409, and there is no file.
    Conflict,
    /// Another writer creates the same bytes first.
    Rival,
    /// The first HEAD of a model's file fails.
    HeadFails,
    /// Every request that carries more than [`MOST_BYTES`] times out.
    SlowLink,
    /// A local store cannot make the hard link by which it creates a file.
    NoHardLinks,
    /// Every write is refused.
    ReadOnly,
}

#[derive(Debug)]
struct FaultyStore {
    inner: Arc<dyn ObjectStore>,
    /// The fault, until it has happened if it happens only once.
    fault: Mutex<Option<Fault>>,
}

impl FaultyStore {
    fn has(&self, fault: Fault) -> bool {
        *self.fault.lock().unwrap() == Some(fault)
    }

    fn happens_once(&self, fault: Fault) -> bool {
        self.fault.lock().unwrap().take_if(|pending| *pending == fault).is_some()
    }
}

fn timeout() -> Error {
    Error::Generic { store: "S3", source: "operation timed out".into() }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("FaultyStore")
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let creates = how.mode == PutMode::Create;
        if self.has(Fault::ReadOnly) {
            return Err(Error::PermissionDenied { path: path.to_string(), source: "403".into() });
        }
        if self.has(Fault::SlowLink) && bytes.content_length() as u64 > MOST_BYTES {
            return Err(timeout());
        }
        // A local store refuses attributes before it comes to the link.
        if self.has(Fault::NoHardLinks) && creates && how.attributes.is_empty() {
            let source = "Unable to rename file: Operation not permitted".into();
            return Err(Error::Generic { store: "LocalFileSystem", source });
        }
        if creates && path.extension() == Some("gbdt") {
            if self.happens_once(Fault::RequestLost) {
                return Err(timeout());
            } else if self.happens_once(Fault::Conflict) {
                return Err(Error::AlreadyExists { path: path.to_string(), source: "409".into() });
            } else if self.happens_once(Fault::AnswerLost) {
                return self.inner.put_opts(path, bytes, how).await.and(Err(timeout()));
            } else if self.happens_once(Fault::RetryMeetsItself) {
                self.inner.put_opts(path, bytes.clone(), how.clone()).await?;
            } else if self.happens_once(Fault::Rival) {
                let attributes = how.attributes.iter().map(|(key, _)| (key.clone(), "a rival's"));
                let rivals = PutOptions { attributes: attributes.collect(), ..how.clone() };
                self.inner.put_opts(path, bytes.clone(), rivals).await?;
            }
        }
        self.inner.put_opts(path, bytes, how).await
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        let is_head = how.head;
        let found = self.inner.get_opts(path, how).await?;
        let fails = match is_head {
            true => path.extension() == Some("gbdt") && self.happens_once(Fault::HeadFails),
            false => self.has(Fault::SlowLink) && found.range.end - found.range.start > MOST_BYTES,
        };
        if fails { Err(timeout()) } else { Ok(found) }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, how).await
    }
}

fn faulty(inner: impl ObjectStore, fault: Fault) -> Arc<FaultyStore> {
    Arc::new(FaultyStore { inner: Arc::new(inner), fault: Mutex::new(Some(fault)) })
}

/// A session whose models are in `store`, which is also at `faulty://`.
async fn session_on(store: &Arc<FaultyStore>, gbdt: Gbdt) -> Session {
    let context = SessionContext::new();
    let url = ObjectStoreUrl::parse("faulty://").unwrap();
    context.register_object_store(url.as_ref(), Arc::clone(store) as _);
    let session = Session::around(context, gbdt);
    session.run("SET gbdt.model_store = 'faulty:///models'").await;
    session.create_points(50).await;
    session
}

async fn paths(store: &FaultyStore) -> Vec<String> {
    let paths = store.list(None).map_ok(|file| file.location.to_string());
    let mut paths: Vec<_> = paths.try_collect().await.unwrap();
    paths.sort();
    paths
}

const FIRST: &str = "SELECT version FROM gbdt_train('m', points, label => 'y', rounds => 1)";
const EXPORT: &str = "SELECT version FROM gbdt_export('m', 'faulty:///out.gbdt')";

#[tokio::test]
async fn a_model_is_stored_once_whatever_becomes_of_a_request() {
    use Fault::*;
    for fault in [AnswerLost, RequestLost, RetryMeetsItself, Conflict, HeadFails] {
        let store = faulty(InMemory::new(), fault);
        let session = session_on(&store, Gbdt::new()).await;
        for (sql, version) in [(FIRST, "1"), (&train("m", 2), "2")] {
            assert_eq!(session.run(sql).await, version, "{fault:?}");
            assert_eq!(store.fault.lock().unwrap().replace(fault), None, "{fault:?} happened");
        }
        let files = ["1.gbdt", "1.json", "2.gbdt", "2.json"].map(|it| format!("models/m/{it}"));
        assert_eq!(paths(&store).await, files, "{fault:?}");
        store.happens_once(fault);
        assert_eq!(session.run("SELECT version, rounds FROM gbdt_models()").await, "1 1\n2 2");
    }
}

#[tokio::test]
async fn an_export_is_not_refused_for_its_own_file() {
    use Fault::*;
    for fault in [AnswerLost, RequestLost, RetryMeetsItself, Conflict] {
        let store = faulty(InMemory::new(), fault);
        let session = session_on(&store, Gbdt::new()).await;
        session.run(FIRST).await;
        *store.fault.lock().unwrap() = Some(fault);
        assert_eq!(session.run(EXPORT).await, "1", "{fault:?}");
        assert!(!store.has(fault) && session.error(EXPORT).await.contains("exists"), "{fault:?}");
    }
}

#[tokio::test]
async fn a_rivals_equal_model_is_not_taken_for_ours() {
    let session = session_on(&faulty(InMemory::new(), Fault::Rival), Gbdt::new()).await;
    assert!(session.error(FIRST).await.contains("model 'm' exists"));
    let session = session_on(&faulty(InMemory::new(), Fault::Rival), Gbdt::new()).await;
    assert_eq!(session.run(&train("m", 1)).await, "2");
}

#[tokio::test]
async fn a_model_too_large_for_one_request_is_stored_exported_and_read() {
    let store = faulty(InMemory::new(), Fault::SlowLink);
    let writer = session_on(&store, Gbdt::new()).await;
    // A model holds the names of its categories.
    let input = "(SELECT repeat(chr(65 + value % 2), 3000000) AS c, value % 2 AS y FROM range(4))";
    writer.run(&format!("SELECT * FROM gbdt_train('m', {input}, label => y, rounds => 1)")).await;
    assert!(store.head(&"models/m/1.gbdt".into()).await.unwrap().size > MOST_BYTES);

    let reader = session_on(&store, Gbdt::new()).await;
    reader.run(EXPORT).await;
    assert!(reader.error(EXPORT).await.contains("exists"));
    reader.run("SELECT * FROM gbdt_export('m', 'faulty:///out.gbdt', replace => true)").await;
    reader.run("SELECT * FROM gbdt_import('n', 'faulty:///out.gbdt')").await;
    let models = "SELECT model, version, rounds FROM gbdt_models()";
    assert_eq!(writer.run(models).await, "m 1 1\nn 1 1");
}

#[tokio::test]
async fn a_file_system_without_hard_links_takes_versions_and_exports() {
    let folder = tempfile::tempdir().unwrap();
    let store = faulty(LocalFileSystem::new_with_prefix(&folder).unwrap(), Fault::NoHardLinks);
    let session = session_on(&store, Gbdt::new()).await;
    session.run(FIRST).await;
    assert_eq!(session.run(EXPORT).await, "1");
    assert!(session.error(EXPORT).await.contains("exists"));
    assert_eq!(paths(&store).await, ["models/m/1.gbdt", "models/m/1.json", "out.gbdt"]);

    let statements: Vec<_> = (2..=6).map(|rounds| train("m", rounds)).collect();
    futures::future::join_all(statements.iter().map(|sql| session.run(sql))).await;
    let rounds = session.run("SELECT rounds FROM gbdt_models() ORDER BY rounds").await;
    assert_eq!(rounds, "1\n2\n3\n4\n5\n6");
}

#[tokio::test]
async fn a_store_that_takes_no_writes_is_refused_before_the_training() {
    let rounds = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&rounds);
    let gbdt = Gbdt::new().watch_training(move |_| {
        let counter = Arc::clone(&counter);
        move |_: &_| _ = counter.fetch_add(1, Ordering::Relaxed)
    });
    let session = session_on(&faulty(InMemory::new(), Fault::ReadOnly), gbdt).await;
    session.run(&format!("EXPLAIN {FIRST}")).await;
    assert!(session.error(FIRST).await.contains("the model store failed at 'models/m'"));
    assert_eq!(rounds.load(Ordering::Relaxed), 0);
}
