//! Partial dependence: the predictions, had every row one value of a feature after another.

use arrow::array::RecordBatch;

use super::drift::{first_member, member, sample};
use super::grid::Grid;
use super::input::BatchRows;
use super::options::{Offset, ScoreColumn, ScoreOptions};
use super::{Scorer, results};
use crate::api::model::Model;
use crate::api::train::{IntoBatch, peek_schema};
use crate::cpu::score::predict::dependence::GridPlan;
use crate::error::{Result, bail};
use crate::model::combined_tables::stacked;
use crate::model::tables::Table;
use crate::objective::Link;
use crate::parallel;
use crate::score::tiles::TILE_ROWS;

/// The most points of a grid, times the outputs; and the most rows of a result.
const MAX_SCORES: usize = 1 << 15;
const MAX_RESULT_ROWS: usize = 50_000_000;

/// The tiles of one task.
const TASK_TILES: usize = 4;

/// The settings of [`Model::dependence`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DependenceOptions {
    /// The feature that is varied, or the two.
    pub features: Vec<String>,
    /// Whether each row has a curve of its own, in place of the mean of all.
    pub each_row: bool,
    /// How the rows are scored. Only `rounds`, `unseen`, `offset` and `cancel` are used.
    pub scoring: ScoreOptions,
}

impl DependenceOptions {
    /// The mean curve of these features.
    pub fn new(features: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { features: features.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

impl Model {
    /// The mean prediction for `batches`, had they all each value of a grid of one feature or two: the table
    /// of SQL's `gbdt_dependence`. The rows are held in memory.
    pub fn dependence(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
        options: &DependenceOptions,
    ) -> Result<RecordBatch> {
        let DependenceOptions { features, each_row, scoring } = options;
        let (schema, batches) = peek_schema(batches)?;
        let columns = vec![ScoreColumn::Responses];
        let scorer = self.scorer(schema, ScoreOptions { columns, ..scoring.clone() })?;
        let names = Grid::names(self.ensemble(), features)?;
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let all_rows = BatchRows::new(&batches).len();
        let of_group = |group: usize, scorer: &Scorer, rows: &[RecordBatch]| {
            let own = member(self, group).expect("it has a scorer").ensemble();
            let grid = Grid::new(own, &names, || sample(scorer, rows))?;
            let (count, outputs) = (grid.points(), scorer.prepared.ensemble().outputs());
            if count * outputs > MAX_SCORES {
                bail!(
                    Parameter,
                    "{count} points of {outputs} outputs are over the limit of {MAX_SCORES} in all"
                );
            }
            if *each_row && count * outputs * all_rows > MAX_RESULT_ROWS {
                bail!(
                    Data,
                    "a curve for each row would pass the limit of {MAX_RESULT_ROWS} rows: take a sample"
                );
            }
            let predictions =
                if count > 0 { scorer.on_grid(&grid, rows, *each_row)? } else { Vec::new() };
            Ok((group, BatchRows::new(rows).len(), grid, predictions))
        };
        let (curves, places) = scorer.map_models(&batches, of_group)?;

        let starts =
            batches.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.num_rows())));
        let (starts, outputs) = (Vec::from_iter(starts), self.output_names());
        let blank = (first_member(self).0, 0, Grid::empty(&names), Vec::new());
        let mut places = &places[..];
        let table = |(group, rows, grid, predictions): (usize, usize, Grid, Vec<f64>)| {
            let (own, later) = places.split_at(rows);
            let (mut table, points) = (Table::new(0..predictions.len()), grid.points());
            places = later;
            if *each_row {
                let place = |at: &usize| own[at / outputs.len() / points].map(|it| it as usize);
                table = table.count("input_row", |at| Some(starts[place(at)[0]] + place(at)[1]));
            }
            let table = table.text("output", |at| Some(&outputs[at % outputs.len()]))?;
            let table = grid.describe(table, |at| at / outputs.len() % points)?;
            Ok((group, table.number("prediction", |&at| Some(predictions[at])).finish()?))
        };
        let tables = curves.into_iter().chain([blank]).map(table).collect::<Result<Vec<_>>>()?;
        // A row's own columns say which group it is of.
        stacked(if *each_row { &[] } else { self.ensemble().keys() }, &tables)
    }
}

impl Scorer {
    /// The predictions by point and output: the mean of all the rows of `batches`, or those of `each_row`.
    fn on_grid(&self, grid: &Grid, batches: &[RecordBatch], each_row: bool) -> Result<Vec<f64>> {
        let (model, rows) = (self.prepared.ensemble(), BatchRows::new(batches));
        let plan = GridPlan::new(self.prepared.forest()?, &grid.axes());
        let (link, width) = (model.objective.link(), plan.points() * model.outputs());
        let is_summed = link == Link::Identity && !each_row;
        let constant =
            if let Offset::Constant(offset) = self.options.offset { offset } else { 0.0 };
        let of_tile = |tile| {
            self.options.cancel.check()?;
            let slices = rows.slices(tile);
            let table = self.binding.read_required(&slices)?.readable_on(None)?;
            let offsets = self.offset.as_ref().map(|it| it.read(&slices)).transpose()?;
            let mut offsets = offsets.unwrap_or(vec![constant; table.rows]);
            let (mut scores, mut weight) = (plan.scores(&table, is_summed), 1.0);
            if is_summed {
                (offsets, weight) = (vec![offsets.iter().sum()], table.rows as f64);
            }
            for (scores, offset) in scores.chunks_mut(width).zip(offsets) {
                let intercepts = model.intercepts.iter().cycle();
                scores
                    .iter_mut()
                    .zip(intercepts)
                    .for_each(|(score, it)| *score += it * weight + offset);
            }
            results::apply_link(link, model.outputs(), &mut scores);
            Ok(scores)
        };
        let join = |mut all: Vec<f64>, more: Vec<f64>| {
            if each_row {
                all.extend(more);
                return all;
            }
            all.resize(width, 0.0);
            more.chunks(width)
                .for_each(|row| all.iter_mut().zip(row).for_each(|(sum, it)| *sum += it));
            all
        };
        let tiles = Vec::from_iter(
            (0..rows.len()).step_by(TILE_ROWS).map(|at| at..rows.len().min(at + TILE_ROWS)),
        );
        let parts = parallel::try_map(tiles.chunks(TASK_TILES), true, |tiles| {
            tiles
                .iter()
                .try_fold(Vec::new(), |all, tile| of_tile(tile.clone()).map(|more| join(all, more)))
        })?;
        let divisor = if each_row { 1.0 } else { rows.len() as f64 };
        Ok(parts.into_iter().fold(Vec::new(), join).into_iter().map(|sum| sum / divisor).collect())
    }
}
