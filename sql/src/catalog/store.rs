//! Versions in an object store, which other processes may share.
//!
//! Version 2 of `late` is `late/2.gbdt`: an ordinary model file, created only if absent and never
//! seen half written. `late/2.json` holds its [`Origin`], and the model is whole without it. An
//! empty `2.gbdt` keeps the number taken, after a drop or while a writer holds it.
//!
//! `2.json` is written after the model and deleted before it. So if it is there and the model is
//! not, the store is damaged.
//!
//! `late/prod.alias` holds the number of the version that `late@prod` means, and is replaced whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use arrow_gbdt::Model;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::object_store::path::Path;
use datafusion::object_store::{self, Error, ListResult, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::folder_name::{self, CONTINUED};
use super::{CatalogBackend, Entry, Origin, lock};
use crate::bridge::block_on;
use crate::files;

/// How many loaded versions are kept, so that a query need not read and prepare its model again.
const MOST_LOADED: usize = 64;

const ALIAS_ENDING: &str = ".alias";

/// The models under one folder of an object store.
#[derive(Debug)]
pub struct StoreBackend {
    store: Arc<dyn ObjectStore>,
    folder: Path,
    loaded: Mutex<HashMap<Path, LoadedVersion>>,
}

#[derive(Clone, Debug)]
struct LoadedVersion {
    /// The model's file as it was when read.
    file: ObjectMeta,
    entry: Arc<Entry>,
    /// Whether there was a file in the place of the version's origin.
    has_origin_file: bool,
}

/// The paths of one version's two files.
struct VersionFiles {
    model: Path,
    origin: Path,
}

impl VersionFiles {
    fn new(folder: &Path, version: u64) -> Self {
        let file = |extension| folder.clone().join(format!("{version}.{extension}"));
        Self { model: file("gbdt"), origin: file("json") }
    }
}

/// What is in the place of a version's origin.
enum OriginFile {
    Absent,
    Ours(Origin),
    /// A user's own file, which is never changed.
    Foreign,
}

impl OriginFile {
    fn parse(bytes: &[u8]) -> Self {
        // Whatever empties a model's file may empty this one too.
        if bytes.is_empty() {
            return Self::Ours(Origin::default());
        }
        let has_our_keys = |json: &serde_json::Value| {
            ["device", "seconds", "warnings"].iter().all(|key| json.get(key).is_some())
        };
        let json = serde_json::from_slice(bytes).ok().filter(has_our_keys);
        json.and_then(|json| serde_json::from_value(json).ok()).map_or(Self::Foreign, Self::Ours)
    }
}

impl StoreBackend {
    pub fn new(store: Arc<dyn ObjectStore>, folder: Path) -> Self {
        Self { store, folder, loaded: Mutex::default() }
    }

    /// The folder of a model's versions.
    fn folder_of(&self, name: &str) -> Result<Path> {
        let escaped = folder_name::escape(name);
        let (nested, whole) = (folder_name::split(&escaped), self.folder.clone().join(escaped));
        // A bucket allows a longer name than a file system does, and may hold one in one piece.
        if nested.len() == 1 || self.list(&self.folder)?.common_prefixes.contains(&whole) {
            return Ok(whole);
        }
        Ok(nested.into_iter().fold(self.folder.clone(), Path::join))
    }

    fn alias_file(&self, name: &str, alias: &str) -> Result<Path> {
        Ok(self.folder_of(name)?.join(folder_name::escape(alias) + ALIAS_ENDING))
    }

    /// Adds the names of the models under `folder`, whose escaped names begin with `start`.
    fn collect_names(&self, folder: &Path, start: &str, names: &mut Vec<String>) -> Result<()> {
        for inner in self.list(folder)?.common_prefixes {
            let escaped = format!("{start}{}", inner.filename().unwrap_or_default());
            match escaped.strip_suffix(CONTINUED) {
                Some(start) => self.collect_names(&inner, start, names)?,
                None => names.extend(folder_name::unescape(&escaped)),
            }
        }
        Ok(())
    }

    /// Runs an operation on the store, and waits for it.
    fn request<T: Send + 'static, F>(
        &self,
        path: &Path,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let request = request(Arc::clone(&self.store), path.clone());
        block_on(async { Ok(request.await) })?
            .map_err(|error| exec_datafusion_err!("the model store failed at '{path}': {error}"))
    }

    fn list(&self, folder: &Path) -> Result<ListResult> {
        let listed = self.request(folder, |store, path| async move {
            if_present(store.list_with_delimiter(Some(&path)).await)
        })?;
        Ok(listed.unwrap_or(ListResult { common_prefixes: Vec::new(), objects: Vec::new() }))
    }

    fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        self.request(path, |store, path| async move { if_present(store.head(&path).await) })
    }

    fn get(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.request(
            path,
            |store, path| async move { if_present(files::read(&store, &path).await) },
        )
    }

    /// Writes a file unless there is one, and returns whether it did.
    fn create_file(&self, path: &Path, bytes: Vec<u8>) -> Result<bool> {
        self.request(
            path,
            |store, path| async move { files::create(&store, &path, bytes.into()).await },
        )
    }

    fn make_durable(&self, path: &Path) -> Result<()> {
        self.request(path, |store, path| async move { files::make_durable(&store, &path).await })
    }

    fn origin(&self, files: &VersionFiles) -> Result<OriginFile> {
        Ok(self.get(&files.origin)?.map_or(OriginFile::Absent, |bytes| OriginFile::parse(&bytes)))
    }

    fn has_origin(&self, files: &VersionFiles) -> Result<bool> {
        Ok(matches!(self.origin(files)?, OriginFile::Ours(_)))
    }

    fn write_origin(&self, files: &VersionFiles, origin: &Origin) -> Result<()> {
        if !self.create_file(&files.origin, serde_json::json!(origin).to_string().into_bytes())? {
            return Err(exec_datafusion_err!("'{}' is another file, and is left", files.origin));
        }
        // Another process may have dropped the version already.
        match self.head(&files.model) {
            Ok(Some(model)) if model.size == 0 => self.delete_origin(files),
            _ => self.make_durable(&files.origin),
        }
    }

    fn delete_origin(&self, files: &VersionFiles) -> Result<()> {
        if self.has_origin(files)? {
            self.request(&files.origin, |store, path| async move {
                if_present(store.delete(&path).await)
            })?;
        }
        Ok(())
    }
}

impl CatalogBackend for StoreBackend {
    fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.collect_names(&self.folder, "", &mut names)?;
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn versions(&self, name: &str) -> Result<BTreeMap<u64, bool>> {
        let folder = self.folder_of(name)?;
        let files = self.list(&folder)?.objects;
        let models = files.iter().filter_map(|f| Some((version_of(f, ".gbdt")?, f.size > 0)));
        let mut versions: BTreeMap<_, _> = models.collect();
        // A damaged version counts as there, so that no older one is taken for the current.
        for version in files.iter().filter_map(|file| version_of(file, ".json")) {
            if versions.get(&version) != Some(&true)
                && self.has_origin(&VersionFiles::new(&folder, version))?
            {
                versions.insert(version, true);
            }
        }
        Ok(versions)
    }

    fn read(&self, name: &str, version: u64) -> Result<Option<Arc<Entry>>> {
        let files = VersionFiles::new(&self.folder_of(name)?, version);
        let file = match self.head(&files.model)? {
            Some(file) if file.size > 0 => file,
            _ if !self.has_origin(&files)? => return Ok(None),
            found => {
                let state = if found.is_some() { "empty" } else { "missing" };
                let why = format!("'{}' is {state}, though it was not dropped", files.model);
                return Err(cannot_load(name, version, &why));
            }
        };
        let known = lock(&self.loaded).get(&files.model).filter(|it| it.file == file).cloned();
        if let Some(LoadedVersion { entry, has_origin_file: true, .. }) = known {
            return Ok(Some(entry));
        }
        let (has_origin_file, origin) = match self.origin(&files)? {
            OriginFile::Absent => (false, Origin::default()),
            OriginFile::Foreign => (true, Origin::default()),
            OriginFile::Ours(origin) => (true, origin),
        };
        let model = match known {
            Some(known) if !has_origin_file => return Ok(Some(known.entry)),
            Some(known) => known.entry.model.clone(),
            None => {
                let Some(bytes) = self.get(&files.model)?.filter(|bytes| !bytes.is_empty()) else {
                    return Ok(None);
                };
                Model::from_bytes(&bytes)
                    .map_err(|why| cannot_load(name, version, &why.to_string()))?
            }
        };
        let created_at = file.last_modified.into();
        let entry = Arc::new(Entry { name: name.to_owned(), version, model, created_at, origin });
        let mut loaded = lock(&self.loaded);
        if loaded.len() >= MOST_LOADED {
            loaded.clear();
        }
        let version = LoadedVersion { file, entry: Arc::clone(&entry), has_origin_file };
        loaded.insert(files.model, version);
        Ok(Some(entry))
    }

    fn check_writable(&self, name: &str) -> Result<()> {
        let folder = self.folder_of(name)?;
        self.request(&folder, |store, path| async move { files::probe(&store, &path).await })
    }

    fn create(&self, mut entry: Entry) -> Result<Option<Arc<Entry>>> {
        let files = VersionFiles::new(&self.folder_of(&entry.name)?, entry.version);
        if !self.create_file(&files.model, entry.model.to_bytes())? {
            return Ok(None);
        }
        // Other processes can see the version, so no later failure takes it back.
        if let Err(why) = self.make_durable(&files.model) {
            let why = why.message();
            let warning = format!("the model is stored, but a power cut could damage it: {why}");
            entry.origin.warnings.push(warning);
        }
        if let Err(why) = self.write_origin(&files, &entry.origin) {
            let why = why.message();
            let warning = format!("the model is stored, but not its device and time: {why}");
            entry.origin.warnings.push(warning);
        }
        Ok(Some(Arc::new(entry)))
    }

    fn erase(&self, name: &str, version: u64) -> Result<()> {
        let files = VersionFiles::new(&self.folder_of(name)?, version);
        self.delete_origin(&files)?;
        self.request(&files.model, |store, path| async move {
            files::overwrite(&store, &path, Vec::new().into()).await
        })?;
        lock(&self.loaded).remove(&files.model);
        // The version's writer may have added its origin meanwhile.
        self.delete_origin(&files)?;
        self.make_durable(&files.model)
    }

    fn aliases(&self, name: &str) -> Result<Vec<String>> {
        let alias = |file: &ObjectMeta| {
            folder_name::unescape(file.location.filename()?.strip_suffix(ALIAS_ENDING)?)
        };
        Ok(self.list(&self.folder_of(name)?)?.objects.iter().filter_map(alias).collect())
    }

    fn alias(&self, name: &str, alias: &str) -> Result<Option<u64>> {
        let path = self.alias_file(name, alias)?;
        let damaged =
            |_| exec_datafusion_err!("'{path}' is damaged: set the alias again, with gbdt_alias");
        self.get(&path)?.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
    }

    fn write_alias(&self, name: &str, alias: &str, version: Option<u64>) -> Result<()> {
        self.request(&self.alias_file(name, alias)?, |store, path| async move {
            let Some(version) = version else {
                return if_present(store.delete(&path).await).map(drop);
            };
            files::overwrite(&store, &path, version.to_string().into_bytes().into()).await?;
            files::make_durable(&store, &path).await
        })
    }
}

/// The number of a file that is named as a version's is, such as `2.gbdt` but not `02.gbdt`.
fn version_of(file: &ObjectMeta, ending: &str) -> Option<u64> {
    let stem = file.location.filename()?.strip_suffix(ending)?;
    stem.parse().ok().filter(|version: &u64| version.to_string() == stem)
}

fn cannot_load(name: &str, version: u64, why: &str) -> DataFusionError {
    let quoted = name.replace('\'', "''");
    exec_datafusion_err!(
        "cannot load '{name}@{version}': {why}; restore its file, or remove the version with \
         SELECT * FROM gbdt_drop('{quoted}@{version}')"
    )
}

/// `None` in place of the error that says that there is no such object.
fn if_present<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(Error::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
