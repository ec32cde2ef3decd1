//! What a model predicts.

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;

use crate::error::{Result, bail};

#[derive(Clone, Debug)]
pub(crate) struct Label {
    /// The column that training read. An imported model may not know it.
    pub name: Option<String>,
    /// A classifier's classes, in the label's own type (never a dictionary or run-end encoded).
    /// With the logistic objective the positive class is the second; with softmax, class `k` is
    /// output `k`.
    pub classes: Option<ArrayRef>,
}

impl Label {
    pub fn check_threshold(&self, threshold: f64) -> Result<()> {
        check_threshold(threshold, self.classes.as_ref().map_or(0, |classes| classes.len()))
    }

    /// The classes as text. One that Arrow cannot print, for want of its time zone, is its position.
    pub fn class_names(&self) -> Vec<String> {
        let Some(classes) = &self.classes else { return Vec::new() };
        let name = |class| array_value_to_string(classes, class).unwrap_or(class.to_string());
        (0..classes.len()).map(name).collect()
    }
}

/// Refuses a `threshold` that is no probability, or that is for other than two `classes`.
pub(crate) fn check_threshold(threshold: f64, classes: usize) -> Result<()> {
    if classes != 2 {
        bail!(Parameter, "threshold is only for a classifier with two classes");
    }
    if !(0.0..=1.0).contains(&threshold) {
        bail!(Parameter, "threshold is a probability, from 0 to 1, not {threshold}");
    }
    Ok(())
}

/// The position of the class that is predicted from a row's `responses`.
#[inline]
pub(crate) fn predicted_class(responses: &[f64], threshold: Option<f64>) -> usize {
    match (threshold, responses) {
        (Some(threshold), [.., positive]) => usize::from(*positive >= threshold),
        (None, [positive]) => usize::from(*positive > 0.5),
        _ => likeliest(responses),
    }
}

/// The output whose scores a classifier shows: the positive class or, with more than two, the likeliest.
pub(crate) fn shown_output(responses: &[f64]) -> usize {
    if responses.len() <= 2 { responses.len() - 1 } else { likeliest(responses) }
}

/// The first of the largest.
fn likeliest(probabilities: &[f64]) -> usize {
    (1..probabilities.len())
        .fold(0, |best, k| if probabilities[k] > probabilities[best] { k } else { best })
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.classes == other.classes
    }
}
