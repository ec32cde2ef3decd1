//! Versions in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use datafusion::common::Result;

use super::{CatalogBackend, Entry, lock};

/// One model's versions, by number. A dropped version is `None`.
type Versions = BTreeMap<u64, Option<Arc<Entry>>>;

/// The models of a session that has no store.
#[derive(Debug, Default)]
pub struct MemoryBackend {
    models: Mutex<BTreeMap<String, Versions>>,
    /// By model and alias.
    aliases: Mutex<BTreeMap<String, BTreeMap<String, u64>>>,
}

impl CatalogBackend for MemoryBackend {
    fn names(&self) -> Result<Vec<String>> {
        Ok(lock(&self.models).keys().cloned().collect())
    }

    fn versions(&self, name: &str) -> Result<BTreeMap<u64, bool>> {
        let models = lock(&self.models);
        let versions = models.get(name).into_iter().flatten();
        Ok(versions.map(|(version, entry)| (*version, entry.is_some())).collect())
    }

    fn read(&self, name: &str, version: u64) -> Result<Option<Arc<Entry>>> {
        Ok(lock(&self.models).get(name).and_then(|versions| versions.get(&version)?.clone()))
    }

    fn check_writable(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn create(&self, entry: Entry) -> Result<Option<Arc<Entry>>> {
        let mut models = lock(&self.models);
        let versions = models.entry(entry.name.clone()).or_default();
        if versions.contains_key(&entry.version) {
            return Ok(None);
        }
        Ok(versions.entry(entry.version).or_insert(Some(Arc::new(entry))).clone())
    }

    fn erase(&self, name: &str, version: u64) -> Result<()> {
        lock(&self.models).entry(name.to_owned()).or_default().insert(version, None);
        Ok(())
    }

    fn aliases(&self, name: &str) -> Result<Vec<String>> {
        Ok(lock(&self.aliases).get(name).into_iter().flat_map(BTreeMap::keys).cloned().collect())
    }

    fn alias(&self, name: &str, alias: &str) -> Result<Option<u64>> {
        Ok(lock(&self.aliases).get(name).and_then(|all| all.get(alias).copied()))
    }

    fn write_alias(&self, name: &str, alias: &str, version: Option<u64>) -> Result<()> {
        let mut models = lock(&self.aliases);
        let all = models.entry(name.to_owned()).or_default();
        all.remove(alias);
        all.extend(version.map(|version| (alias.to_owned(), version)));
        Ok(())
    }
}
