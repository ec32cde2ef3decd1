//! The public handle on a model.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::labels::partition_key::KeyIndex;
use crate::model::Ensemble;
use crate::parallel::get_or_make;
use crate::score::PreparedModel;

/// A trained or imported model. It is immutable, and clones share it.
#[derive(Clone, Debug)]
pub struct Model {
    ensemble: Arc<Ensemble>,
    prepared: Arc<PreparedModel>,
    groups: Option<Arc<Groups>>,
}

/// The models of `partition_by`, each prepared once for all scorers.
#[derive(Debug)]
struct Groups {
    models: Vec<Option<Model>>,
    index: OnceLock<KeyIndex>,
}

impl Model {
    pub(crate) fn new(ensemble: Ensemble) -> Self {
        Self::sharing(Arc::new(ensemble))
    }

    fn sharing(ensemble: Arc<Ensemble>) -> Self {
        let prepared = Arc::new(PreparedModel::new(ensemble.clone(), ensemble.trees.len()));
        let groups = ensemble.partition.as_ref().map(|partition| {
            let models = partition.models.iter().map(|it| it.clone().ok().map(Self::sharing));
            Arc::new(Groups { models: models.collect(), index: OnceLock::new() })
        });
        Self { ensemble, prepared, groups }
    }

    /// The model of the group in this row of [`Self::groups_table`], if it has one.
    pub fn group(&self, row: usize) -> Option<&Self> {
        self.groups.as_ref()?.models.get(row)?.as_ref()
    }

    /// The position of each key of a model that has groups.
    pub(crate) fn key_index(&self) -> Result<&KeyIndex> {
        let (groups, partition) =
            self.groups.as_ref().zip(self.ensemble.partition.as_ref()).expect("it has groups");
        get_or_make(&groups.index, || KeyIndex::new(&partition.keys))
    }

    pub(crate) fn prepared(&self) -> &Arc<PreparedModel> {
        &self.prepared
    }

    pub(crate) fn ensemble(&self) -> &Arc<Ensemble> {
        &self.ensemble
    }

    pub(crate) fn into_ensemble(self) -> Ensemble {
        drop(self.prepared);
        Arc::unwrap_or_clone(self.ensemble)
    }
}
