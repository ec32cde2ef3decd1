//! The parameters of training: what the user gave, and what they come to.
//!
//! [`declarations`] lists the parameters. [`check`] refuses bad values, [`resolve`] turns them into the
//! settings of a tree, and [`record`] writes them into a model, from which [`inherit`] takes them again.

pub(crate) mod check;
mod declarations;
mod difference;
pub(crate) mod effort;
pub(crate) mod foreign;
pub(crate) mod grid;
mod inherit;
#[cfg(test)]
mod manual;
pub(crate) mod parameter;
mod range;
pub(crate) mod record;
pub(crate) mod resolve;
pub(crate) mod scale;
pub(crate) mod tree;
pub(crate) mod value;

pub use declarations::Params;

use crate::error::{Result, bail};
use crate::objective::Objective;
use crate::objective::names::unknown;
use crate::objective::ranking::PairMethod;
use foreign::FOREIGN_PARAMETERS;
use parameter::Parameter;
use value::ParamValue;

impl Params {
    /// Parameters for predicting the column `label`, with nothing else given.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// Gives a value to the parameter that has this name or alias. Set `objective` before the
    /// parameters that only one objective has, such as `quantile_alpha`.
    ///
    /// A value of the wrong type is refused here, and one that is out of range when training starts.
    pub fn set(&mut self, name: &str, value: impl Into<ParamValue>) -> Result<()> {
        use Objective::{PseudoHuber, Quantile};
        if name == "alpha" && matches!(self.objective, Some(Quantile { .. } | PseudoHuber { .. })) {
            bail!(
                Parameter,
                "with this objective alpha is ambiguous: say quantile_alpha for the quantiles, \
                 huber_slope for the Huber loss, or reg_alpha for the L1 penalty"
            );
        }
        let value = value.into();
        let parameter = find(name)?.taking(&value);
        parameter.set(self, &value)?;
        if let Some(Quantile { levels }) = &mut self.objective {
            levels.sort_by(f64::total_cmp);
        }
        self.named.insert(parameter.name().into());
        Ok(())
    }

    /// Gives its default to the parameter that has this name or alias. Unlike leaving it unset, this
    /// also keeps a continued training from taking the first training's value, such as its `weight`.
    pub fn clear(&mut self, name: &str) -> Result<()> {
        let parameter = find(name)?;
        parameter.copy(self, &parameter.unset());
        self.named.insert(parameter.name().into());
        Ok(())
    }

    /// The parameters that were given a value, each under its own name.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, ParamValue)> {
        let given = Parameter::all().filter(|parameter| self.is_given(parameter));
        given.filter_map(|parameter| Some((parameter.name(), parameter.get(self)?)))
    }

    /// These parameters, with the value in `chosen` for each that was not given.
    pub(crate) fn or(&self, chosen: &Self) -> Self {
        let mut params = self.clone();
        for parameter in Parameter::all().filter(|it| !self.is_given(it) && chosen.is_given(it)) {
            parameter.copy(&mut params, chosen);
        }
        params
    }

    /// Whether the user chose the value of `parameter`, even if that is its default or an empty list.
    fn is_given(&self, parameter: &Parameter) -> bool {
        let value = parameter.get(self);
        // An objective that is set by name comes with defaults in its fields.
        let came_with_objective = parameter.options.owner.is_some()
            && self.named.contains("objective")
            && value == parameter.default_value();
        self.named.contains(parameter.name()) || value.is_some() && !came_with_objective
    }

    /// These parameters with `objective`, and with its default for each that was not given.
    fn with_defaults(&self, objective: &Objective) -> Self {
        let mut params = Self {
            objective: Some(objective.clone()),
            lambdarank_num_pair_per_sample: Some(self.pairs()),
            // A limit on the leaves takes the place of the one on the depth, so that it can be reached.
            max_depth: self.max_depth.or((self.max_leaves() > 0).then_some(0)),
            max_delta_step: Some(self.max_delta_step_for(objective)),
            ..self.clone()
        };
        params.fill_constant_defaults();
        params
    }

    /// The value of `lambdarank_num_pair_per_sample`, whose default follows the method of pairing.
    pub(crate) fn pairs(&self) -> usize {
        match (self.lambdarank_num_pair_per_sample, self.lambdarank_pair_method()) {
            (None, PairMethod::Mean) => 1,
            _ => self.lambdarank_num_pair_per_sample(),
        }
    }

    /// The value of `max_delta_step`, whose default follows the objective.
    pub(crate) fn max_delta_step_for(&self, objective: &Objective) -> f64 {
        match (self.max_delta_step, objective) {
            (None, Objective::Poisson) => 0.7,
            _ => self.max_delta_step(),
        }
    }
}

/// The parameter that has this name or alias.
fn find(name: &str) -> Result<&'static Parameter> {
    if let Some((_, advice)) = FOREIGN_PARAMETERS.iter().find(|(names, _)| names.contains(&name)) {
        bail!(Parameter, "there is no parameter '{name}': {advice}");
    }
    let found = Parameter::all().find(|parameter| parameter.names().any(|known| known == name));
    found.ok_or_else(|| unknown("parameter", name, Parameter::all().map(Parameter::name)))
}
