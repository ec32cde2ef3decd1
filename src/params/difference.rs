//! The parameters that decide how an input is read and quantised.

use super::Params;
use super::parameter::Parameter;
use crate::objective::Objective;

impl Params {
    /// Names a parameter that decides how the input is read and quantised, and that differs in
    /// `other`. If there is none, trainings with the two can share their quantised data.
    pub(crate) fn input_difference(&self, other: &Self) -> Option<&'static str> {
        let reads_its_own_way = |objective: &Objective| {
            let is_quantile = matches!(objective, Objective::Quantile { .. });
            objective.classifies() || objective.is_survival() || is_quantile
        };
        match (&self.objective, &other.objective) {
            (None, None) => {}
            (None, _) | (_, None) => return Some("whether objective is given"),
            (Some(a), Some(b)) if a.name() == b.name() => {}
            (Some(a), Some(b)) if !reads_its_own_way(a) && !reads_its_own_way(b) => {}
            _ => return Some("objective from or to one of classes, quantiles or survival"),
        }
        let mut both = [self.clone(), other.clone()];
        both.iter_mut().for_each(Self::fill_constant_defaults);
        let differs = |parameter: &&Parameter| parameter.get(&both[0]) != parameter.get(&both[1]);
        Parameter::all().filter(|it| it.options.shapes_input).find(differs).map(Parameter::name)
    }
}
