//! The values at which partial dependence is computed.

use std::borrow::Cow;

use crate::cpu::score::predict::dependence::GridAxis;
use crate::data::block::ValueBlock;
use crate::data::calendar;
use crate::data::feature::{ColumnPart, Feature};
use crate::data::names::{Names, nearest};
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::model::profile::Bins;
use crate::model::tables::{Table, date_text};
use crate::profile::bins;

/// A feature with no more categories than this has a point for each.
const ALL_CATEGORIES: u32 = 64;

pub(super) struct Grid(Vec<Axis>);

#[derive(Default)]
struct Axis {
    name: String,
    /// Each point's value as text and, of a numeric feature, as a number.
    labels: Vec<(Option<String>, Option<f64>)>,
    varied: GridAxis,
}

impl Grid {
    /// The names of the features of `model` that were `asked` for.
    pub fn names(model: &Ensemble, asked: &[String]) -> Result<Vec<String>> {
        if !(1..=2).contains(&asked.len()) {
            bail!(Parameter, "dependence is of one feature or two, not {}", asked.len());
        }
        let all = || model.features.iter().map(|feature| feature.name.as_str());
        let (names, mut found) = (Names::new(all()), Vec::<&Feature>::new());
        for name in asked {
            let Some(id) = names.find(name, "feature")? else {
                let hint = nearest(name, all()).map(|it| format!("; did you mean '{it}'?"));
                bail!(Parameter, "the model has no feature '{name}'{}", hint.unwrap_or_default());
            };
            let feature = &model.features[id];
            if found.iter().any(|other| follows(other, feature) || follows(feature, other)) {
                bail!(Parameter, "'{}' and '{name}' cannot vary apart", found[0].name);
            }
            found.push(feature);
        }
        Ok(found.into_iter().map(|feature| feature.name.clone()).collect())
    }

    /// A grid without points.
    pub fn empty(names: &[String]) -> Self {
        Self(names.iter().map(|name| Axis { name: name.clone(), ..Axis::default() }).collect())
    }

    /// The grid of the features of these `names`, from the model's profile or else from a `sample` of the
    /// input. It is empty for a group that lacks one of them.
    pub fn new(
        model: &Ensemble,
        names: &[String],
        sample: impl Fn() -> Result<ValueBlock>,
    ) -> Result<Self> {
        let mut axes = Vec::new();
        for name in names {
            let Some(id) = model.features.iter().position(|feature| feature.name == *name) else {
                return Ok(Self::empty(names));
            };
            let bins = match &model.record.profile {
                Some(profile) => Cow::Borrowed(&profile.bins[id]),
                None => Cow::Owned(bins::of_feature(&model.features[id], &sample()?.features[id])),
            };
            axes.push(Axis::new(model, &model.features[id], &bins)?);
        }
        Ok(Self(axes))
    }

    pub fn points(&self) -> usize {
        self.0.iter().map(|axis| axis.labels.len()).product()
    }

    pub fn axes(&self) -> Vec<GridAxis> {
        self.0.iter().map(|axis| axis.varied.clone()).collect()
    }

    /// Adds the columns that say which `point` each row of `table` is of.
    pub fn describe<R>(
        &self,
        mut table: Table<R>,
        point: impl Fn(&R) -> usize,
    ) -> Result<Table<R>> {
        for (at, (axis, stem)) in self.0.iter().zip(["feature", "other_feature"]).enumerate() {
            let stride: usize = self.0[at + 1..].iter().map(|it| it.labels.len()).product();
            let label = |row: &R| &axis.labels[point(row) / stride % axis.labels.len()];
            table = table
                .text(stem, |_| Some(&axis.name))?
                .text(&format!("{stem}_value"), |row| label(row).0.as_ref())?
                .number(&format!("{stem}_number"), |row| label(row).1);
        }
        Ok(table)
    }
}

/// Whether `feature` is `leader`, or is computed from it.
fn follows(feature: &Feature, leader: &Feature) -> bool {
    let is_derived =
        matches!((&feature.part, &leader.part), (ColumnPart::Calendar(..), ColumnPart::Whole));
    feature.name == leader.name || is_derived && feature.source == leader.source
}

impl Axis {
    fn new(model: &Ensemble, feature: &Feature, bins: &Bins) -> Result<Self> {
        let mut values = match bins {
            Bins::Values(_, values) => values.clone(),
            // The last is the greatest value, which may be far from the others.
            Bins::Quantiles(_, ends) => {
                ends[..ends.len().saturating_sub(usize::from(ends.len() > 2))].to_vec()
            }
            Bins::Codes(codes @ ..=ALL_CATEGORIES, _) => (0..*codes).map(f64::from).collect(),
            Bins::Codes(_, commonest) => commonest.iter().copied().map(f64::from).collect(),
        };
        if feature.part.is_sparse() {
            values.insert(0, f64::NAN);
        }
        let mut varied = Vec::new();
        for (id, other) in (0..).zip(&model.features).filter(|(_, it)| follows(it, feature)) {
            let mut own = values.clone();
            if let (ColumnPart::Calendar(field, zone), ColumnPart::Whole) =
                (&other.part, &feature.part)
            {
                let zone = calendar::zone(&other.name, zone.as_deref())?;
                own.iter_mut()
                    .for_each(|it| *it = field.of(calendar::local_time(*it, zone)).into());
            }
            varied.push((id, own));
        }
        let label = |&value: &f64| {
            let number = Some(value).filter(|it| !it.is_nan() && feature.categories().is_none());
            ((!value.is_nan()).then(|| text(feature, value)), number)
        };
        Ok(Self { name: feature.name.clone(), labels: values.iter().map(label).collect(), varied })
    }
}

/// A `value` of `feature`, as its column would show it.
fn text(feature: &Feature, value: f64) -> String {
    let data_type = feature.source.data_type.as_deref().filter(|_| !feature.part.is_derived());
    match (feature.code_names(), data_type) {
        (Some(names), _) => names[value as usize].clone(),
        (_, Some("Boolean")) => (value != 0.0).to_string(),
        (_, Some("Float32")) => format!("{:?}", value as f32),
        (_, Some("Float64")) => format!("{value:?}"),
        _ => date_text(feature, value).unwrap_or_else(|| value.to_string()),
    }
}
