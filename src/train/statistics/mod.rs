//! Target statistics: training on numbers that stand in for a feature's categories.
//!
//! A feature of many categories is replaced by each category's mean label, and its number of rows.
//! A threshold on either is a set of categories, so the model has ordinary categorical splits.

mod means;
mod terms;

use std::sync::Arc;

use self::means::CategorySums;
use self::terms::Terms;
use super::input::TrainInput;
use crate::data::feature::{Feature, FeatureId, FeatureKind, Summary};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::job::Cancel;
use crate::labels::subset::RowUse;
use crate::memory::Memory;
use crate::model::tree::{CategorySet, NodeKind, Rule, Tree};
use crate::params::tree::TreeSettings;

/// A feature with fewer categories is split as it is.
const LEAST_CATEGORIES: usize = 8;

/// The features that a back end is given in place of the model's.
pub(crate) struct Statistics {
    /// The model's features, in which one statistic takes the place of each that has any; and then the
    /// other statistics.
    pub features: Vec<Feature>,
    /// For each of `features` that is a statistic, what it stands for.
    derived: Vec<Option<Derived>>,
}

/// One statistic of one categorical feature.
struct Derived {
    source: FeatureId,
    /// The summary of the source's own values.
    summary: Summary,
    /// The statistic's level for each category, and last for a missing value.
    levels: Vec<u8>,
}

/// The features of `table` that have statistics, each with its number of codes.
pub(crate) fn sources<'a>(
    features: &'a [Feature],
    table: &'a FeatureTable,
) -> impl Iterator<Item = (usize, usize)> {
    let codes = |(id, feature): (usize, &Feature)| Some((id, feature.categories()?.codes()));
    let all = features.iter().enumerate().filter_map(codes);
    all.filter(|&(id, codes)| codes >= LEAST_CATEGORIES && table.dense[id].is_some())
}

impl Statistics {
    /// The statistics of the rows of `input` that `uses` has learned from, and `table` with their columns.
    pub fn fit(
        input: &TrainInput,
        table: &FeatureTable,
        uses: Option<&[RowUse]>,
        memory: &Memory,
        cancel: &Cancel,
    ) -> Result<(Arc<Self>, FeatureTable)> {
        let (own, terms) = (&input.task.features, Terms::new(input, uses)?);
        let mut all = Self { features: own.to_vec(), derived: own.iter().map(|_| None).collect() };
        let mut encoded = table.clone();
        for (id, codes) in sources(own, table) {
            cancel.check()?;
            let Some(column) = &table.dense[id] else { continue };
            let sums = CategorySums::new(column, codes, &terms)?;
            let summary = sums.summary();
            for (number, statistic) in sums.statistics().enumerate() {
                let column = Some(statistic.column(column, &terms, memory)?);
                let feature = Feature { kind: FeatureKind::Numeric, ..own[id].clone() };
                let levels = statistic.into_levels();
                let derived = Some(Derived { source: id as FeatureId, summary, levels });
                if number == 0 {
                    (all.features[id], all.derived[id], encoded.dense[id]) =
                        (feature, derived, column);
                } else {
                    all.features.push(feature);
                    all.derived.push(derived);
                    encoded.dense.push(column);
                }
            }
        }
        Ok((Arc::new(all), encoded))
    }

    /// `settings`, in which each statistic may interact as its source may.
    pub fn settings(&self, mut settings: TreeSettings) -> TreeSettings {
        for (id, derived) in (0..).zip(&self.derived) {
            let Some(source) = derived.as_ref().map(|it| it.source).filter(|&it| it != id) else {
                continue;
            };
            let sets = settings.interactions.iter_mut().filter(|set| set.len() > 1);
            sets.filter(|set| set.contains(&source)).for_each(|set| set.push(id));
        }
        settings
    }

    /// The summary of the model's feature `id`, if a statistic took its place.
    pub fn summary(&self, id: usize) -> Option<Summary> {
        Some(self.derived[id].as_ref()?.summary)
    }

    /// Turns the splits on statistics into splits on their sources' categories.
    pub fn restore(&self, tree: &mut Tree) {
        for node in &mut tree.nodes {
            let NodeKind::Split(split) = &mut node.kind else { continue };
            let (Some(derived), &Rule::Below(threshold)) =
                (&self.derived[split.feature as usize], &split.rule)
            else {
                continue;
            };
            let first_right = threshold.ceil() as u16;
            let goes_left = |level: &u8| u16::from(*level) < first_right;
            let Some((missing, levels)) = derived.levels.split_last() else { continue };
            let word = |levels: &[u8]| {
                (0..).zip(levels).fold(0, |word, (bit, it)| word | u32::from(goes_left(it)) << bit)
            };
            split.rule =
                Rule::In(CategorySet::from_words(&Vec::from_iter(levels.chunks(32).map(word))));
            (split.feature, split.missing_left) = (derived.source, goes_left(missing));
        }
    }
}
