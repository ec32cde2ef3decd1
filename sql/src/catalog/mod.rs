//! Models, by name and version.

mod aliases;
mod folder_name;
mod memory;
mod name;
mod store;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use arrow_gbdt::Model;
use datafusion::common::{DataFusionError, Result, exec_err, plan_datafusion_err, plan_err};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::error::suggestion;
use memory::MemoryBackend;
use name::Version;
pub use name::{ModelName, check_alias};
use store::StoreBackend;

/// One version of a model.
pub struct Entry {
    pub name: String,
    pub version: u64,
    pub model: Model,
    pub created_at: SystemTime,
    pub origin: Origin,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// What varies between runs that make the same model, and so is no part of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub device: Option<String>,
    pub seconds: Option<f64>,
    pub warnings: Vec<String>,
}

/// Where versions are kept. Each change is atomic; the rules are [`Catalog`]'s.
trait CatalogBackend: fmt::Debug + Send + Sync {
    /// Every name that was ever used, in order.
    fn names(&self) -> Result<Vec<String>>;
    /// Every version that `name` ever had, and whether it is still there.
    fn versions(&self, name: &str) -> Result<BTreeMap<u64, bool>>;
    /// A version's entry, or `None` if it has been dropped.
    fn read(&self, name: &str, version: u64) -> Result<Option<Arc<Entry>>>;
    /// Fails if a version of `name` could not be written.
    fn check_writable(&self, name: &str) -> Result<()>;
    /// Adds a version and returns its entry, or `None` if its number has been taken.
    fn create(&self, entry: Entry) -> Result<Option<Arc<Entry>>>;
    /// Removes a version, and leaves its number taken.
    fn erase(&self, name: &str, version: u64) -> Result<()>;
    /// The aliases of `name`.
    fn aliases(&self, name: &str) -> Result<Vec<String>>;
    /// The version that an alias stands for.
    fn alias(&self, name: &str, alias: &str) -> Result<Option<u64>>;
    /// Sets, moves or, without a version, deletes an alias.
    fn write_alias(&self, name: &str, alias: &str, version: Option<u64>) -> Result<()>;
}

/// What a drop allows.
#[derive(Clone, Copy, Default)]
pub struct Dropping {
    pub missing_ok: bool,
    /// Whether a version may go with its aliases.
    pub force: bool,
}

/// A session's models, by name and version. Clones share them. On a store, every method blocks.
#[derive(Clone, Debug)]
pub struct Catalog(Arc<dyn CatalogBackend>);

impl Default for Catalog {
    fn default() -> Self {
        Self(Arc::new(MemoryBackend::default()))
    }
}

impl Catalog {
    pub fn in_store(store: Arc<dyn ObjectStore>, folder: Path) -> Self {
        Self(Arc::new(StoreBackend::new(store, folder)))
    }

    /// The version that `name` pins, or else the current one.
    pub fn get(&self, name: &ModelName) -> Result<ModelRef> {
        // A version can be dropped between listing and reading, and a newer one be there instead.
        let mut gone = None;
        while let Some(version) = self.meant_by(name)?.pop().filter(|&last| Some(last) != gone) {
            if let Some(entry) = self.0.read(&name.name, version)? {
                return Ok(ModelRef { name: name.clone(), entry });
            }
            gone = Some(version);
        }
        Err(self.not_found(name)?)
    }

    /// Every version of every model, by name and then version.
    pub fn list(&self) -> Result<Vec<Arc<Entry>>> {
        let mut entries = Vec::new();
        for name in self.0.names()? {
            for version in self.live(&name)? {
                entries.extend(self.0.read(&name, version)?);
            }
        }
        Ok(entries)
    }

    /// The name of each model that has a version.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = self.0.names()?;
        names.retain(|name| self.live(name).is_ok_and(|live| !live.is_empty()));
        Ok(names)
    }

    /// The number that [`Catalog::put`] would give, as things stand.
    pub fn next_version(&self, name: &ModelName, replace: bool) -> Result<u64> {
        if name.version.is_some() {
            return plan_err!("a new model cannot be called '{name}': versions number themselves");
        }
        let versions = self.0.versions(&name.name)?;
        if !replace && versions.values().any(|&live| live) {
            return plan_err!("model '{name}' exists; say replace => true to add a version");
        }
        Ok(versions.last_key_value().map_or(1, |(last, _)| last.saturating_add(1)))
    }

    /// Fails if the store would not take a new version of `name`. It tries a small write.
    pub fn check_writable(&self, name: &ModelName) -> Result<()> {
        self.0.check_writable(&name.name)
    }

    /// Adds `model` as the next version of `name`.
    pub fn put(
        &self,
        name: &ModelName,
        model: Model,
        origin: Origin,
        replace: bool,
    ) -> Result<Arc<Entry>> {
        let mut version = self.next_version(name, replace)?;
        loop {
            let (model, origin, created_at) = (model.clone(), origin.clone(), SystemTime::now());
            let entry = Entry { name: name.name.clone(), version, model, created_at, origin };
            if let Some(entry) = self.0.create(entry)? {
                return Ok(entry);
            }
            // Another writer took the number first.
            let taken = std::mem::replace(&mut version, self.next_version(name, replace)?);
            if version <= taken {
                return exec_err!(
                    "'{name}@{taken}' cannot be stored: something else is in its place"
                );
            }
        }
    }

    /// The versions that [`Catalog::remove`] would remove: the one that `name` pins, or else all.
    pub fn removable(
        &self,
        name: &ModelName,
        Dropping { missing_ok, force }: Dropping,
    ) -> Result<Vec<u64>> {
        let versions = self.meant_by(name)?;
        if versions.is_empty() && !missing_ok {
            return Err(self.not_found(name)?);
        }
        self.dropped_aliases(&name.name, &versions, force).map(|_| versions)
    }

    pub fn remove(&self, name: &ModelName, dropping: Dropping) -> Result<Vec<u64>> {
        let versions = self.removable(name, dropping)?;
        for alias in self.dropped_aliases(&name.name, &versions, dropping.force)? {
            self.0.write_alias(&name.name, &alias, None)?;
        }
        versions.iter().try_for_each(|&version| self.0.erase(&name.name, version))?;
        Ok(versions)
    }

    fn live(&self, name: &str) -> Result<Vec<u64>> {
        let versions = self.0.versions(name)?.into_iter();
        Ok(versions.filter_map(|(version, live)| live.then_some(version)).collect())
    }

    fn meant_by(&self, name: &ModelName) -> Result<Vec<u64>> {
        let pinned = match &name.version {
            None => return self.live(&name.name),
            Some(Version::Number(number)) => Some(*number),
            Some(Version::Alias(alias)) => self.0.alias(&name.name, alias)?,
        };
        Ok(self.live(&name.name)?.into_iter().filter(|&version| pinned == Some(version)).collect())
    }

    fn not_found(&self, name: &ModelName) -> Result<DataFusionError> {
        let hint = match (self.live(&name.name)?.last(), &name.version) {
            (Some(_), Some(Version::Alias(alias))) => match &self.aliases(&name.name)? {
                all if let Some(version) = all.get(alias) => {
                    format!("; its version, {version}, was dropped")
                }
                all => format!(
                    "; it has no such alias{}",
                    suggestion(alias, all.keys().map(String::as_str))
                ),
            },
            (Some(current), _) => format!("; its current version is {current}"),
            (None, _) => suggestion(&name.name, self.names()?.iter().map(String::as_str)),
        };
        Ok(plan_datafusion_err!("model '{name}' not found{hint}"))
    }
}

/// A plan's use of a model: its name, and the version that the name was last found to mean.
#[derive(Clone, Debug)]
pub struct ModelRef {
    pub name: ModelName,
    pub entry: Arc<Entry>,
}

impl ModelRef {
    pub fn model(&self) -> &Model {
        &self.entry.model
    }
}

impl PartialEq for ModelRef {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && Arc::ptr_eq(&self.entry, &other.entry)
    }
}

impl Eq for ModelRef {}

impl Hash for ModelRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
