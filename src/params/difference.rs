//! The parameters that decide how an input is read and quantised.

use super::Params;
use crate::objective::Objective;

impl Params {
    /// The name of a parameter that differs, and that decides how the input is read.
    pub(crate) fn input_difference(&self, other: &Self) -> Option<&'static str> {
        let (a, b) = (self, other);
        macro_rules! first_of {
        ($($name:ident),+) => {
            [$((stringify!($name), a.$name != b.$name)),+].into_iter().find(|pair| pair.1)
        };
    }
        let columns =
            first_of!(label, features, exclude, weight, offset, group, event, label_upper);
        let values = first_of!(categorical, positive_class, max_bin, max_categories);
        let differing = columns.or(values).or(first_of!(validation_by, order_by));
        differing.map(|(name, _)| name).or_else(|| {
            let reads_its_own_way = |objective: &Objective| {
                let is_quantile = matches!(objective, Objective::Quantile { .. });
                objective.classifies() || objective.is_survival() || is_quantile
            };
            match (&a.objective, &b.objective) {
                (a, b) if a == b => None,
                (None, _) | (_, None) => Some("whether objective is given"),
                (Some(Objective::Quantile { .. }), Some(Objective::Quantile { .. })) => {
                    Some("quantile_alpha")
                }
                (Some(a), Some(b)) if a.name() == b.name() => None,
                (Some(a), Some(b)) if !reads_its_own_way(a) && !reads_its_own_way(b) => None,
                _ => Some("objective from or to one of classes, quantiles or survival"),
            }
        })
    }
}
