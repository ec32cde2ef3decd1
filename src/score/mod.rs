//! Preparing a model for scoring, once for every back end.
//!
//! Values become 16-bit [`codes`], which the host makes in [`tiles`]. A [`forest`] routes a row to its
//! leaves, and its [`sliced`] form many rows at once. [`shap`] prepares the trees for explanations.

pub(crate) mod blocked;
pub(crate) mod codes;
pub(crate) mod forest;
pub(crate) mod shap;
pub(crate) mod sliced;
mod threshold_search;
pub(crate) mod tiles;

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::model::Ensemble;
use crate::model::tree::Tree;
use crate::parallel::get_or_make;
use forest::Forest;
use shap::pairs::FeaturePairs;
use shap::walks::Walks;

/// The forms that a model's first trees are scored in, each made when it is first needed.
pub(crate) struct PreparedModel {
    ensemble: Arc<Ensemble>,
    trees: usize,
    used: OnceLock<Vec<bool>>,
    forest: OnceLock<Arc<Forest>>,
    walks: OnceLock<Arc<Walks>>,
    pairs: OnceLock<Arc<FeaturePairs>>,
}

impl PreparedModel {
    pub fn new(ensemble: Arc<Ensemble>, trees: usize) -> Self {
        let (used, forest, walks, pairs) = Default::default();
        Self { ensemble, trees, used, forest, walks, pairs }
    }

    pub fn ensemble(&self) -> &Ensemble {
        &self.ensemble
    }

    fn trees(&self) -> &[Tree] {
        &self.ensemble.trees[..self.trees]
    }

    /// By feature: whether any of the trees splits on it.
    pub fn used_features(&self) -> &[bool] {
        self.used.get_or_init(|| self.ensemble.used_features(self.trees))
    }

    pub fn forest(&self) -> Result<&Arc<Forest>> {
        get_or_make(&self.forest, || Forest::new(&self.ensemble, self.trees()).map(Arc::new))
    }

    pub fn walks(&self) -> Result<&Arc<Walks>> {
        get_or_make(&self.walks, || Walks::new(self.forest()?).map(Arc::new))
    }

    pub fn pairs(&self) -> Result<&Arc<FeaturePairs>> {
        get_or_make(&self.pairs, || FeaturePairs::new(self.forest()?, self.walks()?).map(Arc::new))
    }
}

impl fmt::Debug for PreparedModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PreparedModel").field("trees", &self.trees).finish_non_exhaustive()
    }
}
