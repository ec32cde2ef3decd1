//! Where a trained or imported model goes.

use arrow_gbdt::Model;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;

use super::summary::Rows;
use crate::call::Call;
use crate::catalog::{Catalog, ModelName, Origin};
use crate::plan::task::Job;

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

    /// Stores the model, reports its warnings, and returns the new version's summary.
    pub fn put(&self, job: &Job, model: Model, origin: Origin) -> Result<RecordBatch> {
        let entry = job.settings()?.catalog.put(&self.name, model, origin, self.replace)?;
        job.warn(&entry.origin.warnings)?;
        Rows::summary(&[entry]).finish()
    }
}
