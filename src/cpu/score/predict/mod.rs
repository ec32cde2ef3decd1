//! Following each row's own path through the trees.

pub(crate) mod dependence;
pub(crate) mod row;
mod sliced;

use crate::backend::floats::Floats;
use crate::backend::score::{RequestedScores, ScoreJob, Scores};
use crate::error::Result;
use crate::score::forest::Forest;
use crate::score::sliced::{LEVELS, PATHS};
use crate::score::tiles::{TILE_ROWS, Tile, Tiles};
use sliced::Router;

pub(super) fn predict(
    job: &ScoreJob,
    mut tiles: Tiles,
    offsets: Option<&[f64]>,
    wanted: &RequestedScores,
    scores: &mut Scores,
) -> Result<()> {
    let forest = &*job.forest;
    let (outputs, trees) = (forest.outputs(), forest.roots.len());
    scores.raw = Floats::zeros(tiles.rows() * outputs * usize::from(wanted.raw));
    scores.leaves = vec![0; tiles.rows() * trees * usize::from(wanted.leaves)];
    let mut router = Router::new(forest, tiles.rows().min(TILE_ROWS));
    let (mut sums, mut nodes) = ([0.0; TILE_ROWS], [0; TILE_ROWS]);
    while let Some(tile) = tiles.advance() {
        job.cancel.check()?;
        let rows = tile.first_row..tile.first_row + tile.rows;
        let (sums, nodes) = (&mut sums[..tile.rows], &mut nodes[..tile.rows]);
        if let Some(router) = &mut router {
            sliced::load(router, forest, tile);
        }
        for (output, intercept) in job.intercepts.iter().enumerate() {
            sums.fill(*intercept);
            if let Some(offsets) = offsets {
                sums.iter_mut()
                    .zip(&offsets[rows.clone()])
                    .for_each(|(sum, offset)| *sum += offset);
            }
            for tree in forest.trees_of(output) {
                let root = &forest.roots[tree];
                if let Some(router) =
                    router.as_mut().filter(|_| root.depth as usize <= LEVELS && !wanted.leaves)
                {
                    add_by_path(router, tree, sums);
                    continue;
                }
                route(forest, tree, router.as_mut(), tile, nodes);
                for (sum, &node) in sums.iter_mut().zip(&*nodes) {
                    *sum += f64::from(forest.values[node as usize]);
                }
                if wanted.leaves {
                    for (row, &node) in rows.clone().zip(&*nodes) {
                        scores.leaves[row * trees + root.position as usize] =
                            forest.ids[node as usize];
                    }
                }
            }
            if wanted.raw {
                rows.clone()
                    .zip(&*sums)
                    .for_each(|(row, sum)| scores.raw[row * outputs + output] = *sum);
            }
        }
    }
    Ok(())
}

/// Adds the leaves of a tree that is sliced all the way down.
fn add_by_path(router: &mut Router, tree: usize, sums: &mut [f64]) {
    let values = &router.sliced.values[router.sliced.trees[tree].paths..][..PATHS];
    for (sum, &path) in sums.iter_mut().zip(&sliced::paths(router, tree)) {
        *sum += f64::from(values[usize::from(path)]);
    }
}

/// Finds the leaf of each of the tile's rows.
fn route(forest: &Forest, tree: usize, router: Option<&mut Router>, tile: Tile, nodes: &mut [u32]) {
    let root = &forest.roots[tree];
    let mut levels = root.depth;
    nodes.fill(root.node);
    if let Some(router) = router {
        let ends = &router.sliced.nodes[router.sliced.trees[tree].paths..][..PATHS];
        for (node, &path) in nodes.iter_mut().zip(&sliced::paths(router, tree)) {
            *node += u32::from(ends[usize::from(path)]);
        }
        levels = levels.saturating_sub(LEVELS as u32);
    }
    match forest.has_categories() {
        true => descend::<true>(forest, tile, levels, nodes),
        false => descend::<false>(forest, tile, levels, nodes),
    }
}

/// Takes every row down a level at a time, so that the rows' loads overlap.
#[inline(never)]
fn descend<const CATEGORIES: bool>(forest: &Forest, tile: Tile, levels: u32, nodes: &mut [u32]) {
    for _ in 0..levels {
        let mut moved = 0;
        for (lane, node) in nodes.iter_mut().enumerate().take(TILE_ROWS) {
            let step = forest.steps[*node as usize];
            let code = tile.slots[step.slot()][lane];
            *node = forest.child::<CATEGORIES>(*node as usize, step, code) as u32;
            moved |= step.distance();
        }
        if moved == 0 {
            break;
        }
    }
}
