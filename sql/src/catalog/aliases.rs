//! Names for versions, which can be moved.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_err};

use super::{Catalog, ModelName, check_alias};

impl Catalog {
    /// Each alias of the model `name`, with its version.
    pub fn aliases(&self, name: &str) -> Result<BTreeMap<String, u64>> {
        let read =
            |alias: String| self.0.alias(name, &alias).map(|it| Some((alias, it?))).transpose();
        self.0.aliases(name)?.into_iter().filter_map(read).collect()
    }

    /// Points `alias` at the version that `name` means. It gives that, and the one that the alias had.
    pub fn set_alias(&self, name: &ModelName, alias: &str) -> Result<(u64, Option<u64>)> {
        check_alias(alias)?;
        let version = self.get(name)?.entry.version;
        // A damaged alias is mended by setting it.
        let previous = self.0.alias(&name.name, alias).unwrap_or_default();
        self.0.write_alias(&name.name, alias, Some(version))?;
        // Another process may have dropped the version meanwhile.
        if !self.live(&name.name)?.contains(&version) {
            self.0.write_alias(&name.name, alias, previous)?;
            return Err(self.not_found(name)?);
        }
        Ok((version, previous))
    }

    /// Deletes an alias, and gives the version that it had.
    pub fn remove_alias(&self, name: &str, alias: &str) -> Result<u64> {
        let Some(version) = self.0.alias(name, alias)? else {
            return plan_err!("model '{name}' has no alias '{alias}'");
        };
        self.0.write_alias(name, alias, None).map(|()| version)
    }

    /// The aliases of `versions`, which are about to be dropped. Unless it is by `force`, there may be none.
    pub(super) fn dropped_aliases(
        &self,
        name: &str,
        versions: &[u64],
        force: bool,
    ) -> Result<Vec<String>> {
        let mut aliases = self.aliases(name)?;
        aliases.retain(|_, version| versions.contains(version));
        match aliases.first_key_value().filter(|_| !force) {
            Some((alias, version)) => plan_err!(
                "'{name}@{version}' has the alias '{alias}': move or remove that with gbdt_alias, or say force => true"
            ),
            None => Ok(aliases.into_keys().collect()),
        }
    }
}
