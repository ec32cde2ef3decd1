//! Gradients and metrics from the margins: kernels/cuda/gradients.cu and smoothing.cu.

use bytemuck::Zeroable;

use super::page::{Page, PageView, address_of};
use super::swap::each_page;
use crate::backend::rules::smoothing::SmoothedLoss;
use crate::cuda::runtime::{Address, Buffer, Grid, Program, Stream};
use crate::error::Result;
use crate::metric::terms::{RowTerm, TermKind};
use crate::numeric::exact_sum::ExactSum;
use crate::objective::quantile::{MAX_LEVELS, Smoothing};
use crate::objective::rows::{LossKind, MAX_CONSTANTS, RowLoss};

const THREADS: usize = 256;

pub(super) fn program(loss: Option<LossKind>, term: Option<TermKind>) -> Program {
    let (loss, term) = (loss.map_or(-1, |kind| kind as i32), term.map_or(-1, |kind| kind as i32));
    Program::new("gradients.cu").define("LOSS", loss).define("TERM", term)
}

pub(super) fn smoothing_program() -> Program {
    Program::new("smoothing.cu")
}

/// A grid for a pass over a page in which a thread takes `rows` rows at a time. No block gets over 2^20
/// rows, which the kernels' 32-bit counters rely on.
pub(super) fn pass_grid(stream: &Stream, page: &PageView, rows: usize) -> Grid {
    let filling = (8 * stream.gpu().multiprocessors).max(page.pitch().div_ceil(1 << 19));
    Grid::new(filling.min(page.pitch() / (THREADS * rows)), THREADS)
}

fn padded(constants: &[f64]) -> [f64; MAX_CONSTANTS] {
    std::array::from_fn(|index| constants.get(index).copied().unwrap_or(0.0))
}

/// A loss, as the kernel takes it.
pub(super) struct DeviceLoss {
    kind: LossKind,
    constants: [f64; MAX_CONSTANTS],
    /// The constants instead, if the card fitted them.
    fitted: Option<Buffer<f64>>,
}

impl DeviceLoss {
    pub fn new(loss: &RowLoss) -> Self {
        Self { kind: loss.kind, constants: padded(&loss.constants), fitted: None }
    }

    /// The formula that `loss` has for the margins of `pages`, whose training rows have this `weight`.
    pub fn smoothed(
        stream: &Stream,
        pages: &mut [Page],
        outputs: usize,
        loss: &SmoothedLoss,
        weight: f64,
    ) -> Result<Self> {
        let sums = evaluate(stream, pages, outputs, None, &loss.moments())?;
        let (fitted, count) = (stream.alloc(MAX_CONSTANTS)?, loss.levels.len() as u32);
        let mut levels = [Smoothing::zeroed(); MAX_LEVELS];
        levels[..loss.levels.len()].copy_from_slice(&loss.levels);
        let kernel = stream.gpu().kernel(&smoothing_program(), "fit_smoothing")?;
        let (grid, [sums_at, out]) =
            (Grid::new(outputs, THREADS), [sums.address(), fitted.address()]);
        // SAFETY: as the kernel declares; there are two sums for each moment.
        unsafe { stream.launch(kernel, grid, &[&levels, &count, &sums_at, &weight, &out]) }?;
        Ok(Self { kind: loss.kind(), constants: padded(&[]), fitted: Some(fitted) })
    }
}

/// The sums of each term. The gradients share a launch with the first.
pub(super) fn evaluate(
    stream: &Stream,
    pages: &mut [Page],
    outputs: usize,
    mut loss: Option<&DeviceLoss>,
    terms: &[RowTerm],
) -> Result<Buffer<[ExactSum; 2]>> {
    let sums = stream.zeros(terms.len())?;
    for position in 0..terms.len().max(loss.is_some().into()) {
        let (loss, term) = (loss.take(), terms.get(position));
        let kernel = stream
            .gpu()
            .kernel(&program(loss.map(|loss| loss.kind), term.map(|term| term.kind)), "evaluate")?;
        let of_term = padded(term.map_or(&[], |term| &term.constants));
        let (of_loss, fitted) = loss.map_or((padded(&[]), Address::NULL), |loss| {
            (loss.constants, address_of(&loss.fitted))
        });
        each_page(pages, |page| {
            let page = page.view();
            // SAFETY: as the kernel declares; the sums are written only if there is a term.
            unsafe {
                stream.launch(
                    kernel,
                    pass_grid(stream, &page, 4),
                    &[&page, &(outputs as u32), &of_loss, &fitted, &of_term, &sums.at(position)],
                )
            }
        })?;
    }
    Ok(sums)
}

#[cfg(test)]
crate::shared_with_kernels! { "gradients.cu";
    const THREADS => "THREADS";
    const size_of::<ExactSum>() => "SUM_BUCKETS * sizeof(u64)";
}
