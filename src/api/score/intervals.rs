//! Intervals and sets that cover the label, from a model's conformal calibration.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};

use super::options::ScoreOptions;
use super::results::floats;
use crate::data::table::FeatureTable;
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::model::conformal::Conformal;
use crate::model::label::Label;

/// Refuses a coverage that the model cannot give. Of groups, it is enough that one can.
pub(super) fn check(model: &Ensemble, options: &ScoreOptions) -> Result<()> {
    let Some(coverage) = options.coverage else {
        bail!(Parameter, "an interval needs a coverage, such as 0.9");
    };
    if !(coverage > 0.0 && coverage < 1.0) {
        bail!(Parameter, "coverage must lie between 0 and 1, such as 0.9, not {coverage}");
    }
    if options.is_of_group {
        return Ok(());
    }
    if !model.objective.predicts_label() {
        let objective = &model.objective;
        bail!(
            Parameter,
            "coverage needs a classifier or a regression, and the objective is '{objective}'"
        );
    }
    if options.rounds.is_some_and(|rounds| rounds < model.rounds()) {
        bail!(Parameter, "coverage was calibrated for all of the model's rounds: leave out rounds");
    }
    let all = model.trainings().into_iter().map(|(record, _)| record.conformal.as_ref());
    let rows = |it: &Option<&Conformal>| it.map_or(0, |it| it.rows);
    let deciding =
        if model.partition.is_some() { all.max_by_key(rows) } else { all.min_by_key(rows) };
    match deciding.flatten() {
        None => bail!(
            Parameter,
            "coverage needs the errors of held-out rows, and the model has none: train it without \
             rounds, or with validation, such as validation => 0.2"
        ),
        Some(known) if known.bound(coverage).is_none() => bail!(
            Parameter,
            "the model was calibrated on {} held-out rows, which vouch for a coverage of {:.4} at most",
            known.rows,
            (1e4 * known.rows as f64 / (known.rows as f64 + 1.0)).floor() / 1e4
        ),
        Some(_) => Ok(()),
    }
}

/// For each label, its set or the two ends of its interval.
pub(super) fn fields(model: &Ensemble) -> Vec<Field> {
    let of_label = |(label, output): (&Label, String)| {
        let end = if model.targets.is_empty() { String::new() } else { format!("_{output}") };
        let field =
            |name, data_type| Field::new(format!("prediction_{name}{end}"), data_type, false);
        match &label.classes {
            Some(classes) => {
                vec![field("set", DataType::new_list(classes.data_type().clone(), true))]
            }
            None => ["lower", "upper"].map(|name| field(name, DataType::Float64)).into(),
        }
    };
    model.labels().into_iter().zip(model.output_names()).flat_map(of_label).collect()
}

/// The columns of [`fields`] for the rows of `table`, which have these `responses`. A group that held
/// out too few rows covers everything.
pub(super) fn columns(
    model: &Ensemble,
    coverage: f64,
    table: &FeatureTable,
    responses: &[f64],
) -> Result<Vec<ArrayRef>> {
    let (labels, objective, mut columns) = (model.labels(), &model.objective, Vec::new());
    let width = model.outputs() / labels.len();
    for (at, (label, (record, _))) in labels.iter().zip(model.trainings()).enumerate() {
        let rows =
            || responses.chunks_exact(model.outputs()).map(|row| &row[at * width..][..width]);
        let conformal = record.conformal.as_ref();
        let bound = conformal.and_then(|it| it.bound(coverage)).unwrap_or(f64::INFINITY);
        if let Some(classes) = &label.classes {
            let mut members = Vec::new();
            let lengths = rows().map(|row| {
                let (before, all) = (members.len(), 0..classes.len() as u32);
                members.extend(all.filter(|&it| objective.nonconformity(it.into(), row) <= bound));
                members.len() - before
            });
            let offsets = OffsetBuffer::from_lengths(lengths);
            let item = Field::new_list_field(classes.data_type().clone(), true);
            let members = take(classes, &UInt32Array::from(members), None)?;
            columns.push(Arc::new(ListArray::try_new(item.into(), offsets, members, None)?) as _);
            continue;
        }
        let mut bounds = vec![bound; table.rows];
        for rule in conformal.iter().flat_map(|it| &it.spread) {
            let predictions = || Ok(rows().map(|row| row[0]).collect());
            let values = rule.feature.map_or_else(predictions, |id| table.values(id as usize))?;
            rule.apply(&values, &mut bounds);
        }
        let ends = Vec::from_iter(rows().zip(bounds).map(|(row, it)| objective.interval(row, it)));
        columns.extend([0, 1].map(|end| floats(ends.iter().map(|it| it[end]).collect())));
    }
    Ok(columns)
}
