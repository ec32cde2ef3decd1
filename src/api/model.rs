//! The public handle on a model.

use std::sync::Arc;

use crate::model::Ensemble;
use crate::score::Prepared;

/// A trained or imported model. It is immutable, and clones share it.
#[derive(Clone, Debug)]
pub struct Model {
    ensemble: Arc<Ensemble>,
    prepared: Arc<Prepared>,
}

impl Model {
    pub(crate) fn new(ensemble: Ensemble) -> Self {
        let ensemble = Arc::new(ensemble);
        let prepared = Arc::new(Prepared::new(ensemble.clone(), ensemble.trees.len()));
        Self { ensemble, prepared }
    }

    pub(crate) fn prepared(&self) -> &Arc<Prepared> {
        &self.prepared
    }

    pub(crate) fn ensemble(&self) -> &Arc<Ensemble> {
        &self.ensemble
    }
}
