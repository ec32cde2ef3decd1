//! Comparing new rows with those that a model was trained on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;

use super::Scorer;
use super::input::BatchRows;
use super::options::{Offset, ScoreColumn, ScoreOptions};
use crate::api::model::Model;
use crate::api::train::{IntoBatch, peek_schema};
use crate::collective::Communicator;
use crate::data::bind::Binding;
use crate::data::block::ValueBlock;
use crate::data::names::find_columns;
use crate::error::{Error, Result, bail};
use crate::evaluate::segments::Segments;
use crate::job::Cancel;
use crate::labels::grouped_rows::GroupedRows;
use crate::labels::row_keys::row_hashes;
use crate::labels::sample::RowSample;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::model::combined_tables::{behind, stacked};
use crate::model::profile::{Bins, Profile};
use crate::parallel::{self, get_or_make};
use crate::profile::paths::{NodeMeans, Paths};
use crate::profile::{self, Tally, drift};

/// The most rows of the result, whose counts are all in memory.
const MAX_LINES: usize = 4_000_000;

/// About the most values that are copied at a time.
const BLOCK_VALUES: usize = 1 << 22;

/// The settings of [`Model::drift`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DriftOptions {
    /// The rows of each value of these columns are compared by themselves.
    pub by: Vec<String>,
    /// The rows to compare with, in place of training's.
    pub baseline: Option<Vec<RecordBatch>>,
    /// Stops the work from another thread.
    pub cancel: Cancel,
}

impl Model {
    /// How far each feature of `batches`, and the predictions, have moved from those of training: the table
    /// of SQL's `gbdt_drift`. It keeps only counts of the rows.
    pub fn drift(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
        options: DriftOptions,
    ) -> Result<RecordBatch> {
        let (schema, batches) = peek_schema(batches)?;
        let mut monitor = DriftMonitor::new(self, &schema, options)?;
        for batch in batches {
            monitor.add(batch?)?;
        }
        monitor.finish()
    }
}

/// Counts the rows that it is given, and then compares them.
pub struct DriftMonitor {
    model: Model,
    scorer: Scorer,
    schema: SchemaRef,
    by: Vec<usize>,
    /// By group. With a baseline, it is `None` for a group that has no rows there.
    references: Vec<Option<Reference>>,
    is_training: bool,
    /// By their keys, which order them.
    segments: BTreeMap<Vec<u8>, Segment>,
    lines: usize,
    /// The rows that wait for more, so that small batches are counted together.
    waiting: (Vec<RecordBatch>, usize),
    cancel: Cancel,
}

/// What one model's rows are compared with.
struct Reference {
    profile: Arc<Profile>,
    reader: OnceLock<(Binding, Arc<NodeMeans>)>,
}

struct Segment {
    /// Its value in each column of `by`.
    values: Vec<ArrayRef>,
    tallies: Mutex<BTreeMap<usize, Tally>>,
}

/// A scorer that is used only to find the features, and each row's model.
fn binder(model: &Model, schema: SchemaRef) -> Result<Scorer> {
    let options = ScoreOptions::new([ScoreColumn::RawScores]);
    model.scorer(schema, ScoreOptions { offset: Offset::Constant(0.0), ..options })
}

/// The model of one `group`, or `model` itself if it has none.
pub(super) fn member(model: &Model, group: usize) -> Option<&Model> {
    if model.ensemble().partition.is_some() { model.group(group) } else { Some(model) }
}

/// The first group that has a model, and that model.
pub(super) fn first_member(model: &Model) -> (usize, &Model) {
    (0..).find_map(|group| Some((group, member(model, group)?))).expect("some group has a model")
}

/// A sample of the features of `batches`, which `scorer` is bound to.
pub(super) fn sample(scorer: &Scorer, batches: &[RecordBatch]) -> Result<ValueBlock> {
    let table = scorer.binding.read(batches)?;
    let memory = &Memory::default();
    let (keys, most) = (row_hashes(&table, None, memory)?, profile::sample_rows(table.dense.len()));
    RowSample::draw(&keys, |_| true, most, Communicator::LOCAL, memory)?.features(&table)
}

impl Reference {
    fn new(profile: Arc<Profile>) -> Self {
        Self { profile, reader: OnceLock::new() }
    }

    /// The reference of `model` that is these rows of a baseline, which `scorer` is bound to.
    fn of_rows(
        model: &Ensemble,
        scorer: &Scorer,
        rows: &[RecordBatch],
        cancel: &Cancel,
    ) -> Result<Self> {
        let paths = Paths::new(model, NodeMeans::new(model));
        let mut profile = profile::of_sample(model, &paths, &sample(scorer, rows)?);
        // The sample may lack the ends of a range that the model does not know.
        let table = scorer.binding.read(rows)?;
        for ((id, feature), bins) in model.features.iter().enumerate().zip(&mut profile.bins) {
            if let (None, Bins::Values(range, _) | Bins::Quantiles(range, _)) =
                (feature.summary, bins)
            {
                let all = table.dense[id].as_ref().map(|_| table.values(id)).transpose()?;
                let widen = |[low, high]: [f64; 2], it: f64| [low.min(it), high.max(it)];
                *range =
                    all.map_or([f64::MIN, f64::MAX], |all| all.into_iter().fold(*range, widen));
            }
        }
        let (mut tally, bins) = (Tally::new(&profile.bins), profile.bins.clone());
        Self::new(Arc::new(profile)).count(model, rows, &mut tally, cancel)?;
        Ok(Self::new(Arc::new(tally.into_profile(bins))))
    }

    /// Adds `rows` to `tally`. They have the same schema in every call.
    fn count(
        &self,
        model: &Ensemble,
        rows: &[RecordBatch],
        tally: &mut Tally,
        cancel: &Cancel,
    ) -> Result<()> {
        let (binding, means) = get_or_make(&self.reader, || {
            let used = model.used_features(model.trees.len());
            Ok((
                Binding::marking_unseen(&model.features, &used, rows[0].schema_ref())?,
                NodeMeans::new(model),
            ))
        })?;
        let (paths, all, size) =
            (Paths::new(model, means.clone()), BatchRows::new(rows), block_rows(model));
        for range in all.chunks(size, size) {
            cancel.check()?;
            tally.add(
                &self.profile.bins,
                &paths,
                ValueBlock::read(&binding.read(&all.slices(range))?),
            );
        }
        Ok(())
    }
}

fn block_rows(model: &Ensemble) -> usize {
    let dense = model.features.iter().filter(|feature| !feature.part.is_sparse()).count();
    (BLOCK_VALUES / dense.max(1)).clamp(256, 1 << 14)
}

impl DriftMonitor {
    pub fn new(model: &Model, schema: &SchemaRef, options: DriftOptions) -> Result<Self> {
        let DriftOptions { by, baseline, cancel } = options;
        let (scorer, by) = (binder(model, schema.clone())?, find_columns(schema, &by, "by")?);
        let groups = model.ensemble().partition.as_ref().map_or(1, |it| it.models.len());
        let trained =
            |group| member(model, group)?.ensemble().record.profile.clone().map(Reference::new);
        let mut references =
            Vec::from_iter((0..groups).map(|it| trained(it).filter(|_| baseline.is_none())));
        match &baseline {
            Some(rows) => {
                let own = Self::of_baseline(model, rows, &cancel).map_err(in_baseline)?;
                own.into_iter().for_each(|(group, reference)| references[group] = Some(reference));
            }
            None if references.iter().all(Option::is_none) => bail!(
                Parameter,
                "the model has no profile of its training rows, as it was imported or trained by an \
                 earlier release: give such rows as baseline"
            ),
            None => {}
        }
        Ok(Self {
            model: model.clone(),
            scorer,
            schema: schema.clone(),
            by,
            references,
            is_training: baseline.is_none(),
            segments: BTreeMap::new(),
            lines: 0,
            waiting: (Vec::new(), 0),
            cancel,
        })
    }

    fn of_baseline(
        model: &Model,
        rows: &[RecordBatch],
        cancel: &Cancel,
    ) -> Result<Vec<(usize, Reference)>> {
        let of_group = |group, scorer: &Scorer, rows: &[RecordBatch]| {
            let own = member(model, group).expect("it has a scorer").ensemble();
            Ok((group, Reference::of_rows(own, scorer, rows, cancel)?))
        };
        let (schema, _) = peek_schema(rows)?;
        Ok(binder(model, schema)?.map_models(rows, of_group)?.0)
    }

    /// The positions of the input columns that are read, ascending.
    pub fn input_columns(&self) -> Vec<usize> {
        let mut columns = [self.scorer.input_columns(), self.by.clone()].concat();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    pub fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting.1 += batch.num_rows();
        self.waiting.0.push(batch);
        if self.waiting.1 < 4 * block_rows(self.model.ensemble()) {
            return Ok(());
        }
        parallel::install(|| self.count_waiting())
    }

    fn count_waiting(&mut self) -> Result<()> {
        let (batches, rows) = std::mem::take(&mut self.waiting);
        let found = Segments::find(&self.schema, &self.by, &batches)?;
        let mut numbers = vec![0; rows];
        for (number, (key, rows)) in found.keys.iter().zip(&found.rows).enumerate() {
            rows.iter().for_each(|&row| numbers[row] = number as u32);
            self.segments.entry(key.clone()).or_insert_with(|| {
                self.lines += self
                    .references
                    .iter()
                    .flatten()
                    .map(|it| it.profile.bins.len())
                    .max()
                    .unwrap_or(0);
                let values = found.values.iter().map(|(_, all)| all.slice(number, 1)).collect();
                Segment { values, tallies: Mutex::default() }
            });
        }
        if self.lines > MAX_LINES {
            bail!(
                Data,
                "by has so many values that the result would pass the limit of {MAX_LINES} rows"
            );
        }
        let parts = match found.keys.len() {
            0 | 1 => vec![batches],
            count => GroupedRows::new(&batches, &numbers, count).gather(0..count)?,
        };
        let count = |(key, rows): (_, Vec<RecordBatch>)| self.count(&self.segments[key], &rows);
        parallel::try_map(found.keys.iter().zip(parts), true, count).map(drop)
    }

    fn count(&self, segment: &Segment, rows: &[RecordBatch]) -> Result<()> {
        let tallies = || segment.tallies.lock().expect("no holder panics");
        let of_group = |group: usize, _: &Scorer, rows: &[RecordBatch]| {
            let Some(reference) = &self.references[group] else { return Ok(()) };
            let own = member(&self.model, group).expect("it has a scorer").ensemble();
            let earlier = tallies().remove(&group);
            let mut tally = earlier.unwrap_or_else(|| Tally::new(&reference.profile.bins));
            reference.count(own, rows, &mut tally, &self.cancel)?;
            tallies().insert(group, tally);
            Ok(())
        };
        self.scorer.map_models(rows, of_group).map(drop)
    }

    pub fn finish(mut self) -> Result<RecordBatch> {
        parallel::install(|| self.count_waiting())?;
        if self.segments.is_empty() {
            return blank_table(&self.model, &self.schema, &self.by);
        }
        if self.references.iter().all(Option::is_none) {
            bail!(Data, "the baseline has no rows that the model scores");
        }
        let keys = self.model.ensemble().keys();
        let of_segment = |(number, segment): (usize, &Segment)| {
            let of_group = |(&group, tally): (&usize, &Tally)| {
                let own = member(&self.model, group).expect("it has a tally").ensemble();
                let reference = self.references[group].as_ref().expect("it has a tally");
                Ok((group, drift::table(own, (&reference.profile, self.is_training), tally)?))
            };
            let tallies = segment.tallies.lock().expect("no holder panics");
            let tables = tallies.iter().map(of_group).chain([Ok(blank_lines(&self.model)?)]);
            Ok((number, stacked(keys, &tables.collect::<Result<Vec<_>>>()?)?))
        };
        let tables = parallel::try_map(self.segments.values().enumerate(), true, of_segment)?;
        let column = |(at, &position): (usize, &usize)| {
            let values =
                Vec::from_iter(self.segments.values().map(|it| &it.values[at] as &dyn Array));
            Ok((self.schema.field(position).name().clone(), concat(&values)?))
        };
        let by = self.by.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
        behind(&by, &tables)
    }
}

/// The columns of one group's lines, without rows.
fn blank_lines(model: &Model) -> Result<(usize, RecordBatch)> {
    let (group, own) = first_member(model);
    let profile = Profile { bins: Vec::new(), counts: Vec::new(), means: Vec::new() };
    Ok((group, drift::table(own.ensemble(), (&profile, false), &Tally::new(&[]))?))
}

fn blank_table(model: &Model, input: &SchemaRef, by: &[usize]) -> Result<RecordBatch> {
    let table = stacked(model.ensemble().keys(), &[blank_lines(model)?])?;
    behind(&Segments::find(input, by, &[])?.values, &[(0, table)])
}

/// The schema of [`Model::drift`] on this `input`, and the positions of the columns that it reads. It makes
/// the checks that need no rows.
pub fn drift_schema(
    model: &Model,
    input: &SchemaRef,
    by: &[String],
    baseline: Option<&SchemaRef>,
) -> Result<(SchemaRef, Vec<usize>)> {
    let baseline = baseline.map(|schema| vec![RecordBatch::new_empty(schema.clone())]);
    let options = DriftOptions { by: by.to_vec(), baseline, ..DriftOptions::default() };
    let monitor = DriftMonitor::new(model, input, options)?;
    let columns = monitor.input_columns();
    Ok((monitor.finish()?.schema(), columns))
}

fn in_baseline(error: Error) -> Error {
    match error {
        Error::Data(why) => Error::Data(format!("in the baseline: {why}")),
        other => other,
    }
}
