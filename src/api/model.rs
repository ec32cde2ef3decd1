//! The public handle on a model.

use std::sync::Arc;

use crate::model::Ensemble;
use crate::score::PreparedModel;

/// A trained or imported model. It is immutable, and clones share it.
#[derive(Clone, Debug)]
pub struct Model {
    ensemble: Arc<Ensemble>,
    prepared: Arc<PreparedModel>,
}

impl Model {
    pub(crate) fn new(ensemble: Ensemble) -> Self {
        let ensemble = Arc::new(ensemble);
        let prepared = Arc::new(PreparedModel::new(ensemble.clone(), ensemble.trees.len()));
        Self { ensemble, prepared }
    }

    pub(crate) fn prepared(&self) -> &Arc<PreparedModel> {
        &self.prepared
    }

    pub(crate) fn ensemble(&self) -> &Arc<Ensemble> {
        &self.ensemble
    }
}
