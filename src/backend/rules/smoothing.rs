//! The losses whose corner is rounded by the size of each round's residuals.

use crate::metric::terms::{RowTerm, TermKind};
use crate::objective::quantile::Smoothing;
use crate::objective::rows::{LossKind, RowLoss};

/// The pinball loss at some levels or, with none, the absolute error.
#[derive(Default)]
pub(crate) struct SmoothedLoss {
    pub levels: Vec<Smoothing>,
}

impl SmoothedLoss {
    pub fn kind(&self) -> LossKind {
        if self.levels.is_empty() { LossKind::AbsoluteError } else { LossKind::Quantile }
    }

    /// The terms from whose means over the training rows the formula is fitted.
    pub fn moments(&self) -> Vec<RowTerm> {
        let term = |output: usize, &[residual, score]: &[u8; 2]| RowTerm {
            kind: TermKind::RootMoment,
            constants: vec![output as f64, residual.into(), score.into()],
        };
        let terms = self.levels.iter().enumerate().flat_map(|(output, smoothing)| {
            smoothing.moments().iter().map(move |powers| term(output, powers))
        });
        terms.chain(self.levels.is_empty().then(|| term(0, &[1, 0]))).collect()
    }

    /// A round's formula, from the `means` of the [moments](Self::moments).
    pub fn formula(&self, mut means: Vec<f64>) -> RowLoss {
        let mut of_level = |smoothing: &Smoothing| {
            smoothing.constants(means.drain(..smoothing.moments().len()).as_slice())
        };
        let constants = match self.kind() {
            LossKind::Quantile => self.levels.iter().flat_map(&mut of_level).collect(),
            _ => vec![means[0] * means[0]],
        };
        RowLoss { kind: self.kind(), constants }
    }
}
