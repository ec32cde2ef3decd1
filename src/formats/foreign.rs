//! Another library's model as its file has it, and how it becomes one of ours.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::compute::cast;

use super::import::{ImportOptions, ImportRounds};
use super::parameters::ForeignParameters;
use crate::data::feature::{Categories, ColumnPart, Feature, FeatureKind, Sentinel, SourceColumn};
use crate::data::fields::{ValueKind, decoded};
use crate::data::limits::MAX_FEATURES;
use crate::data::names::{Names, repeated};
use crate::error::{Result, bail};
use crate::model::label::Label;
use crate::model::targets::Target;
use crate::model::tree::{CategorySet, NodeKind, Rule, Tree};
use crate::model::validate::check_limit;
use crate::model::{Ensemble, TrainingRecord};
use crate::objective::Objective;

/// The bytes of all category sets together. A short list of codes in a file can be a long set.
const MAX_SET_BYTES: usize = 1 << 29;

/// For each categorical split of a tree, by node: the library's codes that go left.
pub(super) type LeftCodes = BTreeMap<usize, Vec<u32>>;

/// A tree whose categorical splits still test the library's own codes.
pub(super) struct ForeignTree {
    /// The nodes. Their sets of categories are empty until `codes` are translated.
    pub tree: Tree,
    pub codes: LeftCodes,
}

/// The value that each of a feature's codes stands for.
#[derive(Clone)]
pub(super) struct CodeNames {
    pub kind: ValueKind,
    pub values: Vec<String>,
}

/// A model as XGBoost's or LightGBM's file describes it, before the user's options complete it.
pub(super) struct ForeignModel {
    pub features: usize,
    pub names: Option<Vec<String>>,
    /// The features that the file declares categorical.
    pub categorical: BTreeSet<usize>,
    /// By feature: the names of its codes, or why those in the file cannot be used.
    pub code_names: BTreeMap<usize, Result<CodeNames, String>>,
    /// Why the file's names of codes could not be matched to features.
    pub unmatched: Option<String>,
    /// By feature: values that the file takes for missing.
    pub sentinels: BTreeMap<usize, Sentinel>,
    /// The doubles that the library cannot tell from a given one.
    pub same_as: fn(f64) -> Sentinel,
    pub objective: Objective,
    pub parameters: ForeignParameters,
    pub intercepts: Vec<f64>,
    pub trees: Vec<ForeignTree>,
    pub trees_per_round: usize,
    /// Whether the raw score is the mean of the rounds, not their sum.
    pub averaged: bool,
    pub best_round: Option<usize>,
    pub warnings: Vec<String>,
}

impl ForeignModel {
    /// Applies the user's options, and gives our model with the warnings about it.
    pub fn complete(mut self, options: &ImportOptions) -> Result<(Ensemble, Vec<String>)> {
        if options.offset.is_some() && self.objective == Objective::Softmax {
            bail!(
                Parameter,
                "offset adds the same to every class, so it cannot be this model's margin"
            );
        }
        let rounds = self.rounds(options.rounds)?;
        self.trees.truncate(rounds * self.trees_per_round);
        let mut features = self.named_features(options)?;
        self.name_codes(&features, options)?;
        self.apply_sentinels(&mut features, options.missing)?;
        self.apply_categories(&mut features)?;
        let mut label =
            Label { name: options.label.clone(), classes: self.classes(options.classes.as_ref())? };
        let targets = self.targets(&mut label, &options.labels, rounds)?;
        let mut trees: Vec<_> = self.trees.into_iter().map(|foreign| foreign.tree).collect();
        for node in trees.iter_mut().flat_map(|tree| &mut tree.nodes).filter(|_| self.averaged) {
            if let NodeKind::Leaf(value) = &mut node.kind {
                *value /= rounds as f32;
            }
        }
        if options.offset.is_some() {
            // XGBoost's base margin replaces the intercept, and LightGBM has none.
            self.intercepts.fill(0.0);
        }
        let parameters = self.parameters.record(&features);
        let ensemble = Ensemble {
            features,
            label,
            objective: self.objective,
            offset: options.offset.clone(),
            is_exposure: false,
            intercepts: self.intercepts,
            trees,
            trees_per_round: self.trees_per_round,
            targets,
            partition: None,
            record: TrainingRecord {
                parameters,
                best_round: self.best_round.filter(|&best| best == rounds),
                ..TrainingRecord::default()
            },
        };
        ensemble.validate()?;
        Ok((ensemble, self.warnings))
    }

    /// The targets, if there are several. They take the classes from `label`, and are called by `names`.
    fn targets(&self, label: &mut Label, names: &[String], rounds: usize) -> Result<Vec<Target>> {
        let has_several = self.intercepts.len() > 1 && self.objective.takes_several_labels();
        let count = if has_several { self.intercepts.len() } else { 1 };
        let given = names.len() + usize::from(label.name.is_some());
        if given != 0 && given != count {
            bail!(Parameter, "label has {given} names, but the model has {count}");
        }
        if !has_several {
            label.name = label.name.take().or(names.first().cloned());
            return Ok(Vec::new());
        }
        let classes = label.classes.take();
        let target = |at: usize| Target {
            label: Label { name: names.get(at).cloned(), classes: classes.clone() },
            record: TrainingRecord::default(),
            rounds,
        };
        Ok((0..count).map(target).collect())
    }

    /// The number of rounds to keep.
    fn rounds(&self, wanted: Option<ImportRounds>) -> Result<usize> {
        let (trees, per_round) = (self.trees.len(), self.trees_per_round);
        if per_round == 0 || trees % per_round != 0 {
            bail!(
                Format,
                "the model is not valid: {trees} trees do not make rounds of {per_round}"
            );
        }
        let all = trees / per_round;
        Ok(match (wanted, self.best_round) {
            (Some(ImportRounds::First(count)), _) if (1..=all).contains(&count) => count,
            (Some(ImportRounds::First(count)), _) => {
                bail!(Parameter, "rounds must be from 1 to the model's {all}, not {count}")
            }
            (Some(ImportRounds::Best), Some(best)) if best <= all => best,
            (Some(ImportRounds::Best), _) => {
                bail!(Parameter, "rounds is 'best', but the file records no best among its {all}")
            }
            (None, Some(best)) if best < all => bail!(
                Parameter,
                "the model was stopped early, and the best of its {all} rounds is round {best}: \
                 set rounds to 'best' to score as XGBoost's scikit-learn classes do, or \
                 to 'all' to score as Booster.predict does"
            ),
            (None | Some(ImportRounds::All), _) => all,
        })
    }

    /// Every feature, as if it were numeric.
    fn named_features(&self, options: &ImportOptions) -> Result<Vec<Feature>> {
        let count = self.features;
        check_limit(count, MAX_FEATURES, "features")?;
        let numbers = |column: &str| {
            Arc::new(SourceColumn {
                column: column.to_owned(),
                kind: ValueKind::Number,
                data_type: None,
            })
        };
        match (options.features.as_deref(), &self.names) {
            (Some([list]), _) if count > 1 => {
                let source = numbers(list);
                let element = |at| {
                    Feature::new(source.clone(), ColumnPart::Element(at), FeatureKind::Numeric)
                };
                Ok((0..count as u32).map(element).collect())
            }
            (Some(names), _) if names.len() != count => {
                bail!(Parameter, "features has {} names, but the model has {count}", names.len())
            }
            (Some(names), _) => match repeated(names.iter().map(String::as_str)) {
                Some(name) => bail!(Parameter, "features has the name '{name}' twice"),
                None => Ok(names.iter().map(Feature::numeric).collect()),
            },
            (None, Some(names)) if names.len() == count => {
                Ok(names.iter().map(Feature::numeric).collect())
            }
            (None, Some(names)) => {
                bail!(Format, "the model is not valid: {} names for {count} features", names.len())
            }
            (None, None) => bail!(
                Parameter,
                "the file does not name its {count} features: set features to a list of their \
                 columns, in the order of training"
            ),
        }
    }

    /// Adds the user's names of codes to the file's.
    fn name_codes(&mut self, features: &[Feature], options: &ImportOptions) -> Result<()> {
        if let Some(reason) = self.unmatched.take() {
            if options.categories.is_empty() {
                bail!(Parameter, "{reason}: give each feature's values with `categories`");
            }
            self.warnings.push(format!("{reason}: features not in `categories` read codes"));
        }
        let names = Names::new(features.iter().map(|feature| feature.name.as_str()));
        for (name, values) in &options.categories {
            let Some(feature) = names.find(name, "categories")? else {
                bail!(Parameter, "categories: the model has no feature '{name}'");
            };
            if let Some(value) = repeated(values.iter().map(String::as_str)) {
                bail!(Parameter, "categories: '{name}' has the value '{value}' twice");
            }
            let named = CodeNames { kind: ValueKind::Text, values: values.clone() };
            self.code_names.insert(feature, Ok(named));
        }
        Ok(())
    }

    fn apply_sentinels(&self, features: &mut [Feature], missing: Option<f64>) -> Result<()> {
        let missing = missing.filter(|value| !value.is_nan());
        for (id, feature) in features.iter_mut().enumerate() {
            feature.missing = match (self.sentinels.get(&id), missing) {
                // They apply to codes, not to the values that the codes stand for.
                _ if self.code_names.contains_key(&id) => None,
                (Some(own), Some(value)) if !own.matches(value) => bail!(
                    Parameter,
                    "missing cannot be {value}: the model already takes zero for missing in '{}'",
                    feature.name
                ),
                (own, _) => own.copied().or(missing.map(self.same_as)),
            };
        }
        Ok(())
    }

    /// Gives categorical features their categories, and their splits sets of our codes.
    fn apply_categories(&mut self, features: &mut [Feature]) -> Result<()> {
        let mut tested: BTreeMap<usize, BTreeSet<u32>> = BTreeMap::new();
        for &id in self.categorical.iter().chain(self.code_names.keys()) {
            tested.entry(id).or_default();
        }
        for ForeignTree { tree, codes } in &self.trees {
            for (&node, codes) in codes {
                let feature = tree.nodes[node].split().map_or(0, |split| split.feature as usize);
                tested.entry(feature).or_default().extend(codes);
            }
        }
        // By feature: the library's code for each of ours.
        let mut originals = BTreeMap::new();
        for (id, tested) in tested {
            let Some(feature) = features.get_mut(id) else {
                bail!(Format, "the model is not valid: absent feature {id} is categorical");
            };
            originals.insert(id, make_categorical(feature, self.code_names.get(&id), tested)?);
        }
        let mut bytes = 0;
        for ForeignTree { tree, codes } in &mut self.trees {
            for (id, node) in tree.nodes.iter_mut().enumerate() {
                let NodeKind::Split(split) = &mut node.kind else { continue };
                let feature = split.feature as usize;
                let Some(originals) = originals.get(&feature) else { continue };
                let mut left: Vec<u32> = match (&split.rule, codes.get(&id)) {
                    (_, Some(codes)) => {
                        let ours =
                            codes.iter().filter_map(|code| originals.binary_search(code).ok());
                        ours.map(|code| code as u32).collect()
                    }
                    // The codes of an ordered category are split as numbers.
                    (Rule::Below(threshold), _) if self.code_names.contains_key(&feature) => {
                        originals
                            .iter()
                            .copied()
                            .take_while(|&c| f64::from(c) < *threshold)
                            .collect()
                    }
                    _ => continue,
                };
                if let Some(sentinel) = self.sentinels.get(&feature) {
                    let missing =
                        || (0..).zip(originals).filter(|(_, c)| sentinel.matches((**c).into()));
                    left.retain(|&code| !sentinel.matches(originals[code as usize].into()));
                    left.extend(missing().filter(|_| split.missing_left).map(|(code, _)| code));
                }
                let set = CategorySet::from_iter(left);
                bytes += size_of_val(set.words());
                check_limit(bytes, MAX_SET_BYTES, "bytes or more in sets of categories")?;
                split.rule = Rule::In(set);
            }
        }
        Ok(())
    }

    fn classes(&self, given: Option<&ArrayRef>) -> Result<Option<ArrayRef>> {
        let count = match self.objective {
            Objective::Logistic => 2,
            Objective::Softmax => self.intercepts.len(),
            _ if given.is_none() => return Ok(None),
            ref other => bail!(Parameter, "classes is for classifiers, and this model is {other}"),
        };
        let Some(given) = given else {
            return Ok(Some(Arc::new(Int64Array::from_iter_values(0..count as i64))));
        };
        if given.len() != count {
            bail!(Parameter, "classes has {} values, but the model has {count}", given.len());
        }
        if given.logical_null_count() > 0 || ValueKind::of(given.data_type()).is_none() {
            bail!(Parameter, "classes must be numbers, booleans or texts, and none may be NULL");
        }
        Ok(Some(cast(given, decoded(given.data_type()))?))
    }
}

/// Makes `feature` read the values that its codes stand for or, if they have no names, the codes
/// themselves. Returns the library's code for each of ours; they ascend.
fn make_categorical(
    feature: &mut Feature,
    names: Option<&Result<CodeNames, String>>,
    tested: BTreeSet<u32>,
) -> Result<Vec<u32>> {
    let name = &feature.name;
    if feature.part != ColumnPart::Whole {
        bail!(
            Parameter,
            "'{name}' is categorical, so `features` must name a column for each feature"
        );
    }
    let (kind, categories, originals) = match names {
        Some(Ok(CodeNames { kind, values })) => {
            if let Some(code) = tested.last().filter(|&&code| code as usize >= values.len()) {
                let count = values.len();
                bail!(
                    Parameter,
                    "'{name}' has {count} categories, but a tree tests the code {code}"
                );
            }
            let categories = Categories { common: values.clone(), rare: Default::default() };
            (*kind, categories, (0..values.len() as u32).collect())
        }
        Some(Err(reason)) => bail!(
            Format,
            "the categories of '{name}' {reason}: give them, in the order of their codes, with \
             `categories`"
        ),
        None => {
            let common = tested.iter().map(u32::to_string).collect();
            let categories = Categories { common, rare: vec![Categories::OTHER.to_owned()].into() };
            (ValueKind::Number, categories, tested.into_iter().collect())
        }
    };
    let categorical = Feature::untyped(name, kind, FeatureKind::Categorical(categories));
    *feature = Feature { missing: feature.missing, ..categorical };
    Ok(originals)
}
