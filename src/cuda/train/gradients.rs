//! Gradients and metrics from the margins: kernels/cuda/gradients.cu.

use super::page::{Page, PageView};
use super::swap::each_page;
use crate::cuda::runtime::{Grid, Program, Stream};
use crate::error::Result;
use crate::job::Pending;
use crate::metric::terms::{RowTerm, TermKind};
use crate::numeric::exact_sum::ExactSum;
use crate::objective::rows::{LossKind, MAX_CONSTANTS, RowLoss};

const THREADS: usize = 256;

pub(super) fn program(loss: Option<LossKind>, term: Option<TermKind>) -> Program {
    let (loss, term) = (loss.map_or(-1, |kind| kind as i32), term.map_or(-1, |kind| kind as i32));
    Program::new("gradients.cu").define("LOSS", loss).define("TERM", term)
}

/// A grid for a pass over a page in which a thread takes `rows` rows at a time. No block gets over 2^20
/// rows, which the kernels' 32-bit counters rely on.
pub(super) fn pass_grid(stream: &Stream, page: &PageView, rows: usize) -> Grid {
    let filling = (8 * stream.gpu().multiprocessors).max(page.pitch().div_ceil(1 << 19));
    Grid::new(filling.min(page.pitch() / (THREADS * rows)), THREADS)
}

fn padded(constants: Option<&Vec<f64>>) -> [f64; MAX_CONSTANTS] {
    std::array::from_fn(|index| {
        constants.and_then(|constants| constants.get(index)).copied().unwrap_or(0.0)
    })
}

/// The gradients share a launch with the first term. The sums come back on `results`.
pub(super) fn evaluate(
    stream: &Stream,
    results: &Stream,
    pages: &mut [Page],
    outputs: usize,
    mut loss: Option<&RowLoss>,
    terms: &[RowTerm],
) -> Result<Pending<Vec<[ExactSum; 2]>>> {
    let sums = stream.zeros::<[ExactSum; 2]>(terms.len())?;
    for position in 0..terms.len().max(loss.is_some().into()) {
        let (loss, term) = (loss.take(), terms.get(position));
        let kernel = stream
            .gpu()
            .kernel(&program(loss.map(|loss| loss.kind), term.map(|term| term.kind)), "evaluate")?;
        let (of_loss, of_term) =
            (padded(loss.map(|loss| &loss.constants)), padded(term.map(|term| &term.constants)));
        each_page(pages, |page| {
            let page = page.view();
            // SAFETY: as the kernel declares; the sums are written only if there is a term.
            unsafe {
                stream.launch(
                    kernel,
                    pass_grid(stream, &page, 4),
                    &[&page, &(outputs as u32), &of_loss, &of_term, &sums.at(position)],
                )
            }
        })?;
    }
    let (done, results) = (stream.mark()?, results.clone());
    Ok(Pending::new(move || {
        done.wait()?;
        sums.to_vec_on(&results, sums.len())
    }))
}

#[cfg(test)]
crate::shared_with_kernels! { "gradients.cu";
    const THREADS => "THREADS";
    const size_of::<ExactSum>() => "SUM_BUCKETS * sizeof(u64)";
}
