//! What training knows of each row, apart from its features.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use rayon::prelude::*;

use super::classes::Labels;
use super::exposure;
use super::roles::{Role, Roles};
use super::scan;
use super::scan::{NULL_IDENTITY, Numbers};
use super::subset::{RowUse, Subset};
use crate::collective::Communicator;
use crate::data::column::Column;
use crate::error::{Result, bail};
use crate::memory;
use crate::memory::{Lease, Memory, Stored};
use crate::objective::Objective;
use crate::parallel::vectors::TASK_ITEMS;

/// The rows of an input that have a label and a weight above 0.
pub(crate) struct UsableRows {
    pub batches: Vec<RecordBatch>,
    pub labels: Labels,
    weights: Option<Numbers>,
    /// The leases of the batches that had to be copied, to leave rows out.
    _leases: Vec<Lease>,
    /// For each row of the input, whether it is among these; `None` if all are.
    pub kept: Option<Vec<bool>>,
}

impl UsableRows {
    /// Finds the usable rows of `batches`. A warning about the others calls them `dataset` rows.
    pub fn find(
        roles: &Roles,
        schema: &Schema,
        batches: Vec<RecordBatch>,
        dataset: &str,
        memory: &Memory,
        communicator: &Communicator,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let all = Self::read(roles, schema, batches, memory, communicator)?;
        let (label, rows) = (&roles.label, all.labels.numbers.span.rows);
        if rows == 0 {
            bail!(Data, "the input has no rows");
        }
        let weightless = all.weights.as_ref().map_or(0, |weights| weights.span.zeros);
        if all.labels.numbers.span.missing == 0 && weightless == 0 {
            return Ok(all);
        }
        let mut keep = vec![false; all.labels.numbers.column.len()];
        scan::update(&all.labels.numbers.column, &mut keep, |keep, label| *keep = !label.is_nan());
        if let Some(upper) = &roles.label_upper {
            let uppers = Numbers::read(upper, &all.batches)?;
            scan::update(&uppers.column, &mut keep, |keep, upper| *keep |= !upper.is_nan());
        }
        let dropped =
            |keep: &[bool]| communicator.total(keep.iter().filter(|&&keep| !keep).count());
        match dropped(&keep)? {
            0 => {}
            skipped if skipped == rows => bail!(Data, "{label} is NULL or NaN in every row"),
            skipped => warnings.push(format!(
                "{skipped} of {rows} {dataset} rows were skipped, as {label} is NULL or NaN"
            )),
        }
        if let (Some(role), Some(weights)) = (&roles.weight, &all.weights) {
            scan::update(&weights.column, &mut keep, |keep, weight| *keep &= weight != 0.0);
            if dropped(&keep)? == rows {
                bail!(Data, "{role} is 0 in every row that has a label");
            }
        }
        let (batches, leases) = filter(&all.batches, &keep, memory)?;
        Ok(Self {
            _leases: leases,
            kept: Some(keep),
            ..Self::read(roles, schema, batches, memory, communicator)?
        })
    }

    fn read(
        roles: &Roles,
        schema: &Schema,
        batches: Vec<RecordBatch>,
        memory: &Memory,
        communicator: &Communicator,
    ) -> Result<Self> {
        let labels = Labels::read(&roles.label, schema, &batches, memory, communicator)?;
        let weights = roles
            .weight
            .as_ref()
            .map(|role| Numbers::read(role, &batches)?.across(communicator))
            .transpose()?;
        Ok(Self { batches, labels, weights, _leases: Vec::new(), kept: None })
    }
}

/// The rows marked in `keep`, with the leases of the batches that are copies.
pub(crate) fn filter(
    batches: &[RecordBatch],
    mut keep: &[bool],
    memory: &Memory,
) -> Result<(Vec<RecordBatch>, Vec<Lease>)> {
    let masks: Vec<_> =
        batches.iter().flat_map(|batch| keep.split_off(..batch.num_rows())).collect();
    let filtered = batches.par_iter().zip(masks).map(|(batch, mask)| match mask.contains(&false) {
        true => memory::batches::keep(
            filter_record_batch(batch, &BooleanArray::from(mask.to_vec()))?,
            memory,
        ),
        false => Ok((batch.clone(), Lease::default())),
    });
    filtered.collect()
}

/// The labels, weights and other columns that are not features. The rows of the training input come
/// first, and then those of a validation relation.
pub(crate) struct Targets {
    /// Each row's label; for a classifier, its class's position. The span is the training input's alone.
    pub labels: Numbers,
    /// Each row's weight, in units of `weight_unit`.
    pub weights: Option<Stored<f32>>,
    /// The weight in the input that is 1 in `weights`.
    pub weight_unit: f64,
    pub offsets: Option<Stored<f64>>,
    pub groups: Option<Stored<u64>>,
    /// For survival, the latest time at which each row's event can be.
    pub uppers: Option<Stored<f64>>,
    /// The shards that hold the other rows.
    pub communicator: Communicator,
    /// Where arrays of these rows are kept.
    pub memory: Memory,
}

impl Targets {
    /// Reads and checks the columns of `rows`. `labels` are their labels, with any classes encoded.
    pub fn read(
        roles: &Roles,
        rows: &UsableRows,
        mut labels: Numbers,
        objective: &Objective,
    ) -> Result<Self> {
        let (batches, Labels { communicator, memory, .. }) = (&rows.batches, &rows.labels);
        if labels.span.missing > 0 {
            // Only a row with an upper bound is still here, and its lower bound is open.
            let lowers =
                scan::map(&labels.column, memory, |time| if time.is_nan() { 0.0 } else { time })?;
            labels = Numbers::new(Column::from_values(lowers));
        }
        finite(&roles.label, &labels)?;
        let weights = roles.weight.as_ref().zip(rows.weights.as_ref());
        let offsets = |role: &Role| {
            let offsets = Numbers::read(role, batches)?.across(communicator)?;
            finite(role, &offsets)?;
            if !role.is_exposure() {
                return offsets.values(memory);
            }
            let offset_of = |exposure| exposure::offset_of(&role.column, exposure);
            offset_of(offsets.span.min)?;
            let mut values = offsets.values(memory)?;
            values.par_iter_mut().try_for_each(|it| offset_of(*it).map(|offset| *it = offset))?;
            Ok(values)
        };
        Ok(Self {
            weights: weights
                .map(|(role, weights)| row_weights(role, weights, memory))
                .transpose()?,
            weight_unit: 1.0,
            offsets: roles.offset.as_ref().map(offsets).transpose()?,
            groups: roles.group.as_ref().map(|role| groups(role, batches, memory)).transpose()?,
            uppers: (objective.is_survival())
                .then(|| uppers(roles, batches, &labels, objective, memory))
                .transpose()?,
            labels,
            communicator: communicator.clone(),
            memory: memory.clone(),
        })
    }

    /// The number of rows in this shard.
    pub fn rows(&self) -> usize {
        self.labels.column.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row].into())
    }

    /// Makes the mean weight the unit, if it is below 1. Equal weights then round as weights of 1 do,
    /// and no gradient is lost to a tiny one.
    pub fn normalise_small_weights(&mut self) -> Result<()> {
        if self.weights.is_some() {
            let all = Subset { targets: self, uses: None, with_use: RowUse::Learn };
            let mean = all.weight()? / all.rows()? as f64;
            self.set_weight_unit(mean.min(1.0));
        }
        Ok(())
    }

    fn set_weight_unit(&mut self, unit: f64) {
        let old = std::mem::replace(&mut self.weight_unit, unit);
        if let Some(weights) = self.weights.as_mut().filter(|_| unit != old) {
            let rescale = |weight: &mut f32| *weight = (f64::from(*weight) * old / unit) as f32;
            weights.par_iter_mut().with_min_len(1 << 16).for_each(rescale);
        }
    }

    /// A copy of `rows`, which ascend. The labels keep the span of all rows.
    pub fn take(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        Ok(Self {
            labels: Numbers { column: self.labels.column.take(rows, memory)?, ..self.labels },
            weights: take(&self.weights, rows, memory)?,
            weight_unit: self.weight_unit,
            offsets: take(&self.offsets, rows, memory)?,
            groups: take(&self.groups, rows, memory)?,
            uppers: take(&self.uppers, rows, memory)?,
            communicator: self.communicator.clone(),
            memory: memory.clone(),
        })
    }

    /// Adds the rows of `other`, which has the same roles.
    pub fn append(&mut self, mut other: Self) -> Result<()> {
        other.set_weight_unit(self.weight_unit);
        self.labels.column = self.labels.column.concat(&other.labels.column);
        extend(&mut self.weights, other.weights, &self.memory)?;
        extend(&mut self.offsets, other.offsets, &self.memory)?;
        extend(&mut self.groups, other.groups, &self.memory)?;
        extend(&mut self.uppers, other.uppers, &self.memory)
    }
}

/// The `values` of `rows`, which ascend, if there are any.
pub(crate) fn take<T: Copy + Send + Sync>(
    values: &Option<Stored<T>>,
    rows: &[usize],
    memory: &Memory,
) -> Result<Option<Stored<T>>> {
    values.as_ref().map(|all| memory.collect(rows.par_iter().map(|&row| all[row]))).transpose()
}

/// Adds `more` to `values`, if there are both.
pub(crate) fn extend<T: Copy + Send + Sync>(
    values: &mut Option<Stored<T>>,
    more: Option<Stored<T>>,
    memory: &Memory,
) -> Result<()> {
    if let (Some(values), Some(more)) = (values, more) {
        *values = memory.concat(values, &more)?;
    }
    Ok(())
}

pub(crate) fn present(role: &Role, missing: usize) -> Result<()> {
    if missing > 0 {
        bail!(Data, "{role} is NULL or NaN in {missing} rows: fill it in, or leave them out");
    }
    Ok(())
}

fn finite(role: &Role, numbers: &Numbers) -> Result<()> {
    present(role, numbers.span.missing)?;
    for value in [numbers.span.min, numbers.span.max] {
        if value.is_infinite() {
            bail!(Data, "{role} has an infinite value ({value}): replace it, or leave its row out");
        }
        if (value as f32).is_infinite() {
            bail!(Data, "{role} has the value {value:e}, which is too large: scale it down");
        }
    }
    Ok(())
}

fn row_weights(role: &Role, weights: &Numbers, memory: &Memory) -> Result<Stored<f32>> {
    finite(role, weights)?;
    match weights.span.min {
        least if least < 0.0 => bail!(Data, "{role} has a negative value, {least}"),
        least if !(least as f32).is_normal() => {
            bail!(Data, "{role} has the value {least:e}, which is too small: round it to 0")
        }
        _ => scan::map(&weights.column, memory, |weight| weight as f32),
    }
}

fn groups(role: &Role, batches: &[RecordBatch], memory: &Memory) -> Result<Stored<u64>> {
    let groups = scan::identities(role, batches, memory)?;
    present(role, groups.par_iter().filter(|&&group| group == NULL_IDENTITY).count())?;
    Ok(groups)
}

fn uppers(
    roles: &Roles,
    batches: &[RecordBatch],
    labels: &Numbers,
    objective: &Objective,
    memory: &Memory,
) -> Result<Stored<f64>> {
    let (label, lowers) = (&roles.label, labels.values(memory)?);
    if labels.span.min < 0.0 {
        let time = labels.span.min;
        bail!(
            Data,
            "{label} has the negative time {time}: mark censored rows with an event column"
        );
    }
    let uppers = if let Some(role) = &roles.event {
        let events = Numbers::read(role, batches)?;
        present(role, events.span.missing)?;
        Domain::Binary.check(role, &events, "an event")?;
        let mut uppers = events.values(memory)?;
        uppers.par_iter_mut().zip(&*lowers).with_min_len(TASK_ITEMS).for_each(|(event, &time)| {
            *event = if *event == 1.0 { time } else { f64::INFINITY };
        });
        uppers
    } else if let Some(role) = &roles.label_upper {
        let uppers = Numbers::read(role, batches)?;
        let uppers =
            scan::map(
                &uppers.column,
                memory,
                |time| if time.is_nan() { f64::INFINITY } else { time },
            )?;
        let bounds = uppers.par_iter().zip(&*lowers).with_min_len(TASK_ITEMS);
        if let Some((upper, lower)) = bounds.find_first(|(upper, lower)| upper < lower) {
            bail!(Data, "{role} is {upper} in a row where {label} is {lower}, which is later");
        }
        uppers
    } else {
        lowers
    };
    if *objective != Objective::Cox && labels.span.zeros > 0 && uppers.contains(&0.0) {
        bail!(Data, "{label} has an event at time 0, and '{objective}' needs times above 0");
    }
    Ok(uppers)
}

/// The labels that an objective or a metric can take.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Domain {
    Any,
    AboveMinusOne,
    NotNegative,
    Positive,
    NotZero,
    Probability,
    Binary,
    /// Grades of relevance whose gain, 2^label - 1, is of a sensible size.
    Grade,
    Classes(usize),
}

impl Domain {
    pub fn of(objective: &Objective, ndcg_exp_gain: bool) -> Self {
        match objective {
            Objective::SquaredLogError => Self::AboveMinusOne,
            Objective::LogisticRegression => Self::Probability,
            Objective::Poisson | Objective::Tweedie { .. } => Self::NotNegative,
            Objective::Gamma => Self::Positive,
            Objective::RankNdcg if ndcg_exp_gain => Self::Grade,
            Objective::RankNdcg => Self::NotNegative,
            Objective::RankMap => Self::Binary,
            _ => Self::Any,
        }
    }

    /// Refuses `values` that are outside the domain. `user` names the objective or metric that needs it.
    pub fn check(self, role: &Role, values: &Numbers, user: &str) -> Result<()> {
        let span = values.span;
        let outside = |low: f64, high: f64| {
            [span.min, span.max].into_iter().find(|value| !(low..=high).contains(value))
        };
        let fraction = || match span.whole {
            true => None,
            false => {
                let step = |found: &mut Option<f64>, _, values: &[f64]| {
                    *found = found.or_else(|| values.iter().copied().find(|it| it.fract() != 0.0));
                };
                scan::fold(&values.column, || None, step, Option::or)
            }
        };
        let (offender, wanted) = match self {
            Self::Any => return Ok(()),
            Self::AboveMinusOne => ((span.min <= -1.0).then_some(span.min), "above -1"),
            Self::NotNegative => (outside(0.0, f64::INFINITY), "of at least 0"),
            Self::Positive => ((span.min <= 0.0).then_some(span.min), "above 0"),
            Self::NotZero => ((span.zeros > 0).then_some(0.0), "other than 0"),
            Self::Probability => (outside(0.0, 1.0), "from 0 to 1"),
            Self::Binary => (outside(0.0, 1.0).or_else(fraction), "of 0 or 1"),
            Self::Grade => (outside(0.0, 31.0), "from 0 to 31, unless ndcg_exp_gain is false"),
            Self::Classes(count) => (
                outside(0.0, count as f64 - 1.0).or_else(fraction),
                "that number an output, from 0",
            ),
        };
        match offender {
            Some(value) => {
                bail!(Data, "{role} has the value {value}, and {user} needs values {wanted}")
            }
            None => Ok(()),
        }
    }
}
