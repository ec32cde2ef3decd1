//! Gradients and metrics from the margins.

use super::page::Page;
use crate::labels::subset::RowUse;
use crate::memory::touched;
use crate::metric::terms::RowTerm;
use crate::numeric::exact_sum::ExactSum;
use crate::objective::rows::{RowBlock, RowLoss};
use crate::parallel;

/// So many rows stay in the cache from one formula to the next.
pub(super) const BLOCK_ROWS: usize = 1 << 10;

/// Neighbouring rows mostly count in the same place. With several tallies, none waits for the last.
pub(super) const TALLIES: usize = 4;

/// About the cycles that each pass here takes for a row.
pub(super) const ROW_CYCLES: usize = 8;

pub(super) fn evaluate(
    pages: &mut [Page],
    loss: Option<&RowLoss>,
    terms: &[RowTerm],
) -> Vec<[ExactSum; 2]> {
    let cycles = 2 * ROW_CYCLES * pages.iter().map(|page| page.margins.len()).sum::<usize>();
    let mut all = vec![[ExactSum::default(); 2]; terms.len()];
    for part in parallel::map(pages, cycles, |page| evaluate_page(page, loss, terms)) {
        let sums = all.as_flattened_mut().iter_mut();
        sums.zip(part.as_flattened()).for_each(|(all, part)| all.merge(part));
    }
    all
}

fn evaluate_page(page: &mut Page, loss: Option<&RowLoss>, terms: &[RowTerm]) -> Vec<[ExactSum; 2]> {
    let count = page.rows();
    touched(3 * size_of_val(&page.margins[..]));
    let mut tallies = vec![[[ExactSum::default(); 2]; TALLIES]; terms.len()];
    let (ones, mut values) = ([1.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
    for start in (0..count).step_by(BLOCK_ROWS) {
        let block = start..count.min(start + BLOCK_ROWS);
        let margins: Vec<_> = page.margins.chunks(count).map(|all| &all[block.clone()]).collect();
        let weights = page.shared.weights.get(block.clone()).unwrap_or(&ones[..block.len()]);
        let uppers = page.shared.uppers.get(block.clone()).unwrap_or_default();
        let rows = RowBlock {
            labels: &page.shared.labels[block.clone()],
            uppers,
            weights,
            margins: &margins,
        };
        if let Some(loss) = loss {
            let outputs = page.gradients.chunks_mut(count).map(|all| &mut all[block.clone()]);
            loss.gradients(&rows, &mut outputs.collect::<Vec<_>>());
        }
        let (values, uses) = (&mut values[..block.len()], &page.uses[block]);
        for (term, tallies) in terms.iter().zip(&mut tallies) {
            term.values(&rows, values);
            for (row, (&value, &used)) in values.iter().zip(uses).enumerate() {
                let value = if used == RowUse::Ignore as u8 { 0.0 } else { value };
                tallies[row % TALLIES][usize::from(used & 1)].add(value);
            }
        }
    }
    let merged = |[first, rest @ ..]: &mut [[ExactSum; 2]; TALLIES]| {
        rest.iter().for_each(|part| (0..2).for_each(|side| first[side].merge(&part[side])));
        *first
    };
    tallies.iter_mut().map(merged).collect()
}
