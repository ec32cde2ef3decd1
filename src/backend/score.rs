//! What a back end must do to score. It needs nothing of training.
//!
//! A row's results depend on that row alone, never on the others in its chunk.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::floats::Floats;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::job::Cancel;
use crate::objective::Link;
use crate::score::forest::Forest;
use crate::score::shap::background::Background;
use crate::score::shap::pairs::FeaturePairs;
use crate::score::shap::top_k::{RankedCell, TopK};
use crate::score::shap::walks::Walks;

/// What a back end is made from.
pub(crate) struct ScoreJob {
    pub forest: Arc<Forest>,
    /// Each output's intercept.
    pub intercepts: Vec<f64>,
    pub explanation: Option<Explanation>,
    pub cancel: Cancel,
}

/// An explanation gives each row, for each of `outputs`, a value in each of its *cells*: the features
/// that the trees use, or the pairs of features that meet on a path.
pub(crate) struct Explanation {
    pub algorithm: Algorithm,
    pub outputs: Range<usize>,
    /// By cell, ascending: its place in [`Scores::values`].
    pub places: Vec<u64>,
    /// How many places there are. Those of no cell hold zero.
    pub width: usize,
    /// A power of two. Sums that must not depend on their order are taken in multiples of it.
    pub unit: f64,
}

pub(crate) enum Algorithm {
    Shap(Arc<Walks>),
    Interactions { walks: Arc<Walks>, pairs: Arc<FeaturePairs>, taylor: bool },
    Interventional(Arc<Walks>, Background),
    Approximate,
}

/// The distances in [`Scores::values`] from one place, row or output to the next.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Strides {
    pub place: usize,
    pub row: usize,
    pub output: usize,
}

/// A magnitude is counted in this many of an explanation's units, so that a chunk's sum cannot overflow.
pub(crate) const MAGNITUDE_UNITS: f64 = 1024.0;

/// The most rows in a chunk.
pub(crate) const MAX_CHUNK_ROWS: usize = 1 << 18;

impl Explanation {
    /// The unit for trees that move a raw score by at most `reach`: it leaves 13 bits to spare.
    pub fn unit_for(reach: f64) -> f64 {
        libm::scalbn(1.0, (libm::ilogb(reach.max(f64::MIN_POSITIVE)) - 49).clamp(-126, 126))
    }

    pub fn cells(&self) -> usize {
        self.places.len()
    }

    /// A feature's values make a column, while a row's interactions lie together.
    pub fn strides(&self, rows: usize) -> Strides {
        let outputs = self.outputs.len();
        match self.algorithm {
            Algorithm::Interactions { .. } => {
                Strides { place: 1, row: outputs * self.width, output: self.width }
            }
            _ => Strides { place: rows * outputs, row: outputs, output: 1 },
        }
    }
}

/// Which of the fields of [`Scores`] to fill.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestedScores {
    pub raw: bool,
    /// Set if the raw scores are wanted only after this link, which a back end may then apply.
    pub link: Option<Link>,
    pub leaves: bool,
    pub values: bool,
    pub top: Option<TopK>,
    pub magnitudes: bool,
}

impl RequestedScores {
    pub fn routes(&self) -> bool {
        self.raw || self.leaves
    }

    pub fn explains(&self) -> bool {
        self.values || self.top.is_some() || self.magnitudes
    }
}

/// The results of a chunk of rows.
#[derive(Debug, Default)]
pub(crate) struct Scores {
    /// By row and output: the intercept plus the offset, then each leaf, added in `f64` in tree order.
    pub raw: Floats,
    /// Whether [`RequestedScores::link`] has been applied to `raw`.
    pub linked: bool,
    /// By row and tree: the leaf's id.
    pub leaves: Vec<i32>,
    /// Every cell, at [`Explanation::strides`].
    pub values: Floats,
    /// The cells that rank highest, by row, explained output and rank.
    pub top: Vec<RankedCell>,
    /// By cell: the sum over rows and outputs of its size, each rounded down to [`MAGNITUDE_UNITS`].
    pub magnitudes: Vec<u64>,
}

/// The size of chunk that suits a back end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChunkLimits {
    /// Fewer rows than this are not worth a thread of their own.
    pub fewest_rows: usize,
    pub most_rows: usize,
    /// The most chunks to score at once.
    pub workers: usize,
}

pub(crate) trait ScoreBackend: Any + Send + Sync {
    fn chunk_limits(&self, wanted: &RequestedScores) -> ChunkLimits;

    /// The rows whose work outweighs what a chunk costs for each of its columns. A chunk has no fewer,
    /// unless a thread would then have none.
    fn rows_for_columns(&self, _wanted: &RequestedScores) -> usize {
        0
    }

    /// Scores a chunk of at least one row. Several threads call this at once.
    fn score(
        &self,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores>;
}

impl ScoreJob {
    /// The bytes of one row's [`Scores`].
    pub fn result_bytes(&self, wanted: &RequestedScores) -> usize {
        let explained = self.explanation.as_ref().map_or(0, |explanation| {
            let top = wanted.top.map_or(0, |top| top.count * size_of::<RankedCell>());
            explanation.outputs.len() * (usize::from(wanted.values) * explanation.width * 8 + top)
        });
        usize::from(wanted.raw) * self.forest.outputs() * 8
            + usize::from(wanted.leaves) * self.forest.roots.len() * 4
            + explained
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "contributions.cu";
    struct Strides { place, row, output }
}
