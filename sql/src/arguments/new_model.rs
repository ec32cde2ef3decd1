//! Where a trained or imported model goes.

use std::sync::Arc;

use arrow_gbdt::Model;
use datafusion::common::Result;

use super::Call;
use crate::catalog::{Catalog, Entry, ModelName, Origin};
use crate::plan::task::Job;

/// The arguments `model` and `replace`, which say where a new model is stored.
pub struct NewModel {
    pub name: ModelName,
    replace: bool,
}

impl NewModel {
    pub fn arguments(call: &mut Call) -> Result<Self> {
        Ok(Self { name: call.model_name()?, replace: call.flag("replace")? })
    }

    /// Refuses a name that is taken, before any work is done.
    pub fn check(&self, catalog: &Catalog) -> Result<()> {
        catalog.next_version(&self.name, self.replace).map(drop)
    }

    /// Stores the model, reports its warnings, and returns the new version.
    pub fn put(&self, job: &Job, model: Model, origin: Origin) -> Result<Arc<Entry>> {
        let entry = job.settings()?.catalog.put(&self.name, model, origin, self.replace)?;
        job.warn(&entry.origin.warnings);
        Ok(entry)
    }
}
