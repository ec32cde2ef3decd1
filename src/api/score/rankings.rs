//! A back end's ranked cells become reasons or top interactions.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};

use super::Scorer;
use super::engine::ChunkScorer;
use super::results::floats;
use crate::backend::score::Algorithm;
use crate::score::shap::method::Direction;
use crate::score::shap::top_k::{RankedCell, TopK};

/// The length of each row's list, and the columns of their entries. The back end has `ranked` the cells
/// or, for reason codes, given all their `values`.
pub(super) fn rankings(
    scorer: &Scorer,
    engine: &ChunkScorer,
    rows: usize,
    ranked: &[RankedCell],
    values: &[f64],
) -> (Vec<usize>, Vec<ArrayRef>) {
    let (request, features) = (&scorer.request, scorer.prepared.ensemble().features.len() as u32);
    let explanation = engine.job.explanation.as_ref().expect("a ranking is of an explanation");
    let (used, codes) = (&engine.job.forest.coding.features[..], request.codes.as_ref());
    let of_codes = codes.map(|codes| {
        let top = TopK { count: request.top_k, direction: request.direction };
        codes.rank(top, (explanation, used), rows, values)
    });
    let (ranked, count) = match &of_codes {
        Some(ranked) => (&ranked[..], request.top_k),
        None => (ranked, engine.wanted.top.map_or(0, |top| top.count)),
    };
    // A feature is written as its pair with itself.
    let pair_of = |cell: u64| match &explanation.algorithm {
        Algorithm::Interactions { pairs, .. } => pairs.features[cell as usize],
        _ => [codes.map_or(used, |codes| &codes.items)[cell as usize]; 2].into(),
    };
    let all = codes.iter().flat_map(|codes| codes.items.iter().copied());
    let all_pairs = all.chain((0..features).filter(|_| codes.is_none())).flat_map(|first| {
        (first..if request.pairs { features } else { first + 1 }).map(move |second| (first, second))
    });
    let mut lengths = Vec::with_capacity(rows);
    let [mut outputs, mut firsts, mut seconds] = [(); 3].map(|()| Vec::with_capacity(ranked.len()));
    let (mut values, mut taken) = (Vec::with_capacity(ranked.len()), Vec::new());
    let mut lists = (0..).map(|list| &ranked[list * count..][..count]);
    for _ in 0..rows {
        let start = values.len();
        for (output, list) in request.outputs.clone().zip(&mut lists) {
            let list = &list[..list.partition_point(|entry| entry.value != 0.0)];
            let mut push = |(first, second), value| {
                outputs.push(output as u32);
                firsts.push(first);
                seconds.push(second);
                values.push(value);
            };
            list.iter().for_each(|entry| push(pair_of(entry.cell), entry.value));
            // Whatever is not in the list is zero, and these tie.
            if request.direction == Direction::Both && list.len() < request.top_k {
                taken.clear();
                taken.extend(list.iter().map(|entry| pair_of(entry.cell)));
                taken.sort_unstable();
                let zeros = all_pairs.clone().filter(|pair| taken.binary_search(pair).is_err());
                zeros.take(request.top_k - list.len()).for_each(|pair| push(pair, 0.0));
            }
        }
        lengths.push(values.len() - start);
    }
    let indices =
        [Some(outputs), Some(firsts), request.pairs.then_some(seconds)].into_iter().flatten();
    let indices = indices.map(|indices| Arc::new(UInt32Array::from(indices)) as ArrayRef);
    (lengths, indices.chain([floats(values.into())]).collect())
}
