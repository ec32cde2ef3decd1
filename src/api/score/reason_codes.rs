//! Adding features' contributions up into reason codes, before they are ranked.

use crate::backend::score::Explanation;
use crate::data::feature::{Feature, FeatureId};
use crate::data::names::{Names, nearest, repeated};
use crate::error::{Result, bail};
use crate::score::shap::top_k::{RankedCell, TopK};

#[derive(Debug)]
pub(super) struct ReasonCodes {
    /// What is ranked, ascending: each feature that is in no group, and then the groups, which are numbered
    /// after all the features.
    pub items: Vec<u32>,
    /// By feature, its place in `items`.
    places: Vec<usize>,
}

impl ReasonCodes {
    /// `None` if there are no `groups`. A column's name stands for all the features that read it.
    pub fn new(
        features: &[Feature],
        groups: &[(String, Vec<String>)],
        pairs: bool,
    ) -> Result<Option<Self>> {
        if groups.is_empty() {
            return Ok(None);
        }
        if pairs {
            bail!(Parameter, "groups are for reasons, not for interactions");
        }
        let mut known =
            Vec::from_iter(features.iter().flat_map(|it| [&*it.name, &it.source.column]));
        known.sort_unstable();
        known.dedup();
        let (names, mut owners) = (Names::new(known.iter().copied()), vec![None; known.len()]);
        for (group, (code, members)) in groups.iter().enumerate() {
            if members.is_empty() {
                bail!(Parameter, "the group '{code}' has no features");
            }
            for member in members {
                let Some(at) = names.find(member, "groups")? else {
                    let near = nearest(member, known.iter().copied());
                    let hint = near.map(|it| format!("; did you mean '{it}'?")).unwrap_or_default();
                    bail!(Parameter, "groups: the model has no feature '{member}'{hint}");
                };
                if owners[at].replace(group).is_some_and(|other| other != group) {
                    bail!(Parameter, "'{member}' is in two groups");
                }
            }
        }
        // A feature that is named itself leaves the group of its column.
        let owner = |name: &str| owners[known.partition_point(|other| *other < name)];
        let owners =
            Vec::from_iter(features.iter().map(|it| owner(&it.name).or(owner(&it.source.column))));
        let mut items =
            Vec::from_iter((0..).zip(&owners).filter(|it| it.1.is_none()).map(|it| it.0));
        let alone = items.iter().map(|&id: &u32| &*features[id as usize].name);
        if let Some(name) = repeated(alone.chain(groups.iter().map(|(code, _)| &**code))) {
            bail!(Parameter, "two reasons would be called '{name}': rename the group");
        }
        let place = |(id, owner): (u32, &Option<usize>)| {
            owner.map_or_else(|| items.partition_point(|&other| other < id), |it| items.len() + it)
        };
        let places = (0..).zip(&owners).map(place).collect();
        items.extend((features.len() as u32..).take(groups.len()));
        Ok(Some(Self { items, places }))
    }

    /// The `top` items of each of so many `rows` and each explained output, by their places. `values` are
    /// those of an `explanation` of the `used` features.
    pub fn rank(
        &self,
        top: TopK,
        (explanation, used): (&Explanation, &[FeatureId]),
        rows: usize,
        values: &[f64],
    ) -> Vec<RankedCell> {
        let (lists, stride) = (rows * explanation.outputs.len(), explanation.strides(rows).place);
        let mut ranked = bytemuck::zeroed_vec(lists * top.count);
        let (mut sums, mut scratch) = (vec![0.0; self.items.len()], Vec::new());
        for (list, out) in ranked.chunks_mut(top.count).enumerate() {
            for (cell, &feature) in used.iter().enumerate() {
                sums[self.places[feature as usize]] += values[cell * stride + list];
            }
            top.select(sums.iter_mut().map(std::mem::take), &mut scratch, out);
        }
        ranked
    }
}
