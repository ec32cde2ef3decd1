//! The parameters of a continued training: those of the call, and the first training's for the rest.

use arrow::datatypes::Schema;

use super::parameter::Parameter;
use super::value::ParamValue;
use super::{Params, record};
use crate::data::names::Names;
use crate::error::{Result, bail};
use crate::model::Ensemble;

impl Params {
    /// These parameters, with those that `model` was trained with wherever none is given.
    /// `has_validation_rows` says that the call brings its own validation rows.
    pub(crate) fn continuing(&self, model: &Ensemble, has_validation_rows: bool) -> Self {
        let mut first = record::read(model);
        // A choice that the call makes replaces the first training's other ways of making it.
        if self.event.is_some() || self.label_upper.is_some() {
            (first.event, first.label_upper) = (None, None);
        }
        if has_validation_rows
            || self.named.contains("validation")
            || !first.can_repeat_holdout(model)
        {
            first.validation_fraction = None;
        }
        if self.validation_fraction.or(first.validation_fraction).is_none() {
            (first.validation_by, first.order_by) = (None, None);
            first.early_stopping_rounds.take_if(|_| !has_validation_rows);
        }
        let mut params = self.clone();
        for parameter in Parameter::all() {
            if parameter.options.is_inherited && !self.is_given(parameter) {
                parameter.copy(&mut params, &first);
            }
        }
        params
    }

    /// Whether the rows that these parameters held out of `model` can be told again. Columns always
    /// tell them; a draw of single rows does so only if the model has its cut.
    pub(crate) fn can_repeat_holdout(&self, model: &Ensemble) -> bool {
        let columns = [&self.validation_by, &self.order_by, &self.group];
        model.record.validation_cut.is_some() || columns.iter().any(|column| column.is_some())
    }

    /// Refuses an `input` that lacks a column which these parameters name, and `given` did not.
    pub(crate) fn require_inherited_columns(&self, given: &Self, input: &Schema) -> Result<()> {
        let columns = Names::new(input.fields().iter().map(|field| field.name().as_str()));
        let is_inherited = |it: &&Parameter| it.options.shapes_input && !given.is_given(it);
        for parameter in Parameter::all().filter(is_inherited) {
            let Some(ParamValue::Text(column)) = parameter.get(self) else { continue };
            let name = parameter.name();
            if columns.find(&column, name)?.is_none() {
                let or_none = if name == "label" { "" } else { ", or NULL to go on without it" };
                bail!(
                    Parameter,
                    "init_model was trained with the {name} column '{column}', which the input \
                     lacks: add the column, or give another as {name}{or_none}"
                );
            }
        }
        Ok(())
    }
}
