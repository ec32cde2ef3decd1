//! Scoring a stream: gathering batches for the device, and laying its results beside the input.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow_gbdt::internal::{Entries, ModelNames, ScoredRows, batch_rows_in_memory};
use arrow_gbdt::{Device, Scorer};
use datafusion::arrow::array::{AsArray, ListArray, RecordBatch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::UserDefinedLogicalNodeCore;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::ScoreNode;
use super::gather::{Source, gather_rows};
use crate::bridge::{CancelOnDrop, joined, off_runtime};
use crate::error::Phase;
use crate::plan::input::expected_rows;
use crate::plan::memory_scan::is_in_memory;
use crate::scoring::batch_of;
use crate::settings::Settings;

/// How many calls run at once: while the results of one are laid out, the next is being scored.
const CALLS_IN_FLIGHT: usize = 2;

/// What the partitions of one scoring node share. Dropping it stops their work.
pub struct ScoreState {
    pub node: ScoreNode,
    pub inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub schema: SchemaRef,
    /// The positions in the input of the columns that are passed on.
    pub kept: Vec<usize>,
    pub metrics: ExecutionPlanMetricsSet,
    offered: Vec<usize>,
    offered_schema: SchemaRef,
    engine: OnceCell<Result<Arc<OpenScorer>, Arc<DataFusionError>>>,
    rows_numbered: AtomicI64,
    cancel: CancelOnDrop,
}

/// A scorer whose device is open.
struct OpenScorer {
    scorer: Scorer,
    names: ModelNames,
    device: Device,
    batch_rows: usize,
}

/// Rows that have been scored, in three batches of equal length.
struct ScoredBatch {
    /// The columns that are passed on.
    input: RecordBatch,
    /// Those that the model read, if their values are shown.
    features: RecordBatch,
    scores: RecordBatch,
}

impl ScoreState {
    pub fn new(node: &ScoreNode, inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Self> {
        let (input, kept) = (inputs[0].schema(), node.positions(&*node.kept)?);
        let fields = kept.iter().map(|&i| &input.fields()[i]);
        let fields = fields.chain(node.scoring.results.iter().map(|(_, field)| field));
        let metadata = node.schema().metadata().clone();
        Ok(Self {
            schema: Arc::new(Schema::new_with_metadata(
                fields.cloned().collect::<Vec<_>>(),
                metadata,
            )),
            offered: node.offered_positions()?,
            offered_schema: node.offered_schema(&input)?,
            node: node.clone(),
            inputs: inputs.to_vec(),
            kept,
            metrics: ExecutionPlanMetricsSet::new(),
            engine: OnceCell::new(),
            rows_numbered: AtomicI64::new(node.first_row),
            cancel: CancelOnDrop::default(),
        })
    }

    /// The device that scores, which is known once scoring has begun.
    pub fn device(&self) -> Option<Device> {
        Some(self.engine.get()?.as_ref().ok()?.device)
    }

    pub fn stream(
        self: Arc<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.inputs[0].execute(partition, Arc::clone(&context))?;
        let schema = Arc::clone(&self.schema);
        let results = async move {
            let engine = self.engine(&context).await?;
            let pieces = Arc::clone(&self).score(Arc::clone(&engine), input, partition);
            let most_rows = context.session_config().batch_size();
            let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
            let time = MetricBuilder::new(&self.metrics).elapsed_compute(partition);
            let partitions = self.inputs[0].output_partitioning().partition_count();
            let threads = context.session_config().target_partitions().div_ceil(partitions.max(1));
            let layouts = pieces.map_ok(move |piece| {
                let (state, engine, time) = (Arc::clone(&self), Arc::clone(&engine), time.clone());
                let piece = Arc::new(piece);
                stream::iter(state.divide(&piece, most_rows)).map(move |rows| {
                    Ok::<_, DataFusionError>(state.spawn_layout(&engine, &piece, rows, &time))
                })
            });
            let count = move |batch: &RecordBatch| output_rows.add(batch.num_rows());
            let batches = layouts.try_flatten().try_buffered(threads.max(1));
            Ok::<_, DataFusionError>(batches.inspect_ok(count))
        };
        let results = stream::once(results).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, results)))
    }

    fn score(
        self: Arc<Self>,
        engine: Arc<OpenScorer>,
        input: SendableRecordBatchStream,
        partition: usize,
    ) -> impl Stream<Item = Result<ScoredBatch>> {
        let time = MetricBuilder::new(&self.metrics).subset_time("scoring_time", partition);
        let calls = gather_rows(input, engine.batch_rows, self.source()).map_ok(move |batches| {
            // The call must not hold the state, or dropping the query could not stop it.
            let (call, time) = (self.call(Arc::clone(&engine), batches), time.clone());
            off_runtime(move |_| {
                let _timer = time.timer();
                call()
            })
        });
        let pieces = calls.try_buffered(CALLS_IN_FLIGHT);
        pieces.map_ok(|pieces| stream::iter(pieces).map(Ok)).try_flatten()
    }

    fn source(&self) -> Source {
        match &self.inputs[0] {
            input if is_in_memory(input) => Source::Memory,
            input if input.boundedness().is_unbounded() => Source::Unbounded,
            _ => Source::Bounded,
        }
    }

    /// The scorer that all partitions share. The first to ask reads the background and chooses the
    /// device.
    async fn engine(&self, context: &Arc<TaskContext>) -> Result<Arc<OpenScorer>> {
        let open = || async { self.open(context).await.map(Arc::new).map_err(Arc::new) };
        self.engine.get_or_init(open).await.clone().map_err(DataFusionError::Shared)
    }

    async fn open(&self, context: &Arc<TaskContext>) -> Result<OpenScorer> {
        let scoring = self.node.scoring.clone();
        let mut options = scoring.options()?;
        options.device = Settings::of_task(context)?.device(scoring.request.device);
        options.cancel = self.cancel.flag();
        options.expected_rows = expected_rows(&self.inputs[0], options.device)?;
        if let Some(background) = self.inputs.get(1) {
            options.background = read_background(background, context).await?;
        }
        let (columns, source) = (Arc::clone(&self.offered_schema), self.source());
        off_runtime(move |_| {
            let scorer = scoring.scorer(columns, options)?;
            let batch_rows = match source {
                Source::Memory => batch_rows_in_memory(&scorer),
                _ => scorer.batch_rows(),
            };
            let (device, batch_rows) = (scorer.device().executing()?, batch_rows.executing()?);
            Ok(OpenScorer { names: ModelNames::new(&scorer), scorer, device, batch_rows })
        })
        .await
    }

    /// The work of scoring `batches`, for another thread to do.
    fn call(
        &self,
        engine: Arc<OpenScorer>,
        batches: Vec<RecordBatch>,
    ) -> impl FnOnce() -> Result<Vec<ScoredBatch>> + use<> {
        let (offered, schema) = (self.offered.clone(), Arc::clone(&self.offered_schema));
        let (kept, needs_scores) = (self.kept.clone(), self.node.scoring.needs_scores());
        let shows_values = self.node.scoring.request.entries.is_some();
        // Each copy of a batch touches every array, which for a wide table rivals scoring it on a GPU.
        move || {
            let offer = |batch: &RecordBatch| {
                let columns = offered.iter().map(|&i| Arc::clone(batch.column(i))).collect();
                batch_of(&schema, columns, batch.num_rows())
            };
            let is_as_offered =
                batches.iter().all(|it| it.schema_ref().fields() == schema.fields());
            let copies: Option<Vec<_>> =
                (!is_as_offered).then(|| batches.iter().map(offer).collect()).transpose()?;
            let features = copies.as_ref().unwrap_or(&batches);
            let narrowed = |columns: &[usize]| {
                batches.iter().map(|it| it.project(columns)).collect::<Result<Vec<_>, _>>()
            };
            let scores = match needs_scores {
                true => engine.scorer.score_batches(features).executing()?,
                false => narrowed(&[])?,
            };
            Ok(pair(
                narrowed(&kept)?,
                if shows_values { features.clone() } else { narrowed(&[])? },
                scores,
            ))
        }
    }

    /// Ranges of a piece's rows that each give about `most_rows` result rows, and never none.
    fn divide(&self, piece: &ScoredBatch, most_rows: usize) -> Vec<Range<usize>> {
        let Some(lists) = self.lists(&piece.scores) else {
            return std::iter::once(0..piece.input.num_rows()).collect();
        };
        let (offsets, mut ranges, mut start) = (lists.value_offsets(), Vec::new(), 0);
        while start + 1 < offsets.len() {
            let fits = |&offset: &i32| (offset - offsets[start]) as usize <= most_rows;
            let end = start + offsets[start + 1..].partition_point(fits).max(1);
            ranges.extend((offsets[end] > offsets[start]).then_some(start..end));
            start = end;
        }
        ranges
    }

    fn lists<'a>(&self, scores: &'a RecordBatch) -> Option<&'a ListArray> {
        // They are asked for last.
        self.node.scoring.request.entries.and(scores.columns().last()).map(|lists| lists.as_list())
    }

    /// Makes the result's batch for some `rows` of a piece. Making a row of each reason is work
    /// enough for a task of its own, so that even one partition uses every thread.
    fn spawn_layout(
        self: &Arc<Self>,
        engine: &Arc<OpenScorer>,
        piece: &Arc<ScoredBatch>,
        rows: Range<usize>,
        time: &Time,
    ) -> BoxFuture<'static, Result<RecordBatch>> {
        let first_row = self.rows_numbered.fetch_add(rows.len() as i64, Ordering::Relaxed);
        let (state, engine, piece) = (Arc::clone(self), Arc::clone(engine), Arc::clone(piece));
        let time = time.clone();
        let work = async move {
            let _timer = time.timer();
            state.lay_out(&engine, &piece, rows, first_row)
        };
        match self.node.scoring.request.entries {
            Some(_) => joined(SpawnedTask::spawn(work)).boxed(),
            None => work.boxed(),
        }
    }

    fn lay_out(
        &self,
        engine: &OpenScorer,
        piece: &ScoredBatch,
        rows: Range<usize>,
        first_row: i64,
    ) -> Result<RecordBatch> {
        let scoring = &self.node.scoring;
        let scores = slice(&piece.scores, &rows);
        let scored = ScoredRows {
            version: scoring.model.entry.version as i64,
            scorer: &engine.scorer,
            names: &engine.names,
            features: &piece.features,
            rows: rows.clone(),
            entries: self.lists(&scores).map(Entries::new),
            scores: &scores,
            first_row,
            values: Default::default(),
        };
        let kept = piece.input.columns().iter().map(|column| column.slice(rows.start, rows.len()));
        let kept = kept.map(|column| scored.spread(&column));
        let results = scoring.results.iter().map(|(result, _)| scored.result(result));
        let columns = kept.chain(results).map(Phase::executing).collect::<Result<_>>()?;
        batch_of(&self.schema, columns, scored.row_count())
    }
}

/// Collects the background of interventional SHAP, which must have rows.
pub async fn read_background(
    plan: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<Vec<RecordBatch>> {
    let batches = collect(Arc::clone(plan), Arc::clone(context)).await?;
    if batches.iter().all(|batch| batch.num_rows() == 0) {
        return exec_err!("the background has no rows");
    }
    Ok(batches)
}

/// Pairs each batch of `scores` with its input rows. The engine may answer one batch with several,
/// but never joins two.
fn pair(
    inputs: Vec<RecordBatch>,
    features: Vec<RecordBatch>,
    scores: Vec<RecordBatch>,
) -> Vec<ScoredBatch> {
    let (mut scores, mut pieces) = (scores.into_iter(), Vec::new());
    for (input, features) in inputs.iter().zip(&features) {
        let mut start = 0;
        while start < input.num_rows()
            && let Some(scores) = scores.next()
        {
            let rows = start..start + scores.num_rows();
            start = rows.end;
            pieces.push(ScoredBatch {
                input: slice(input, &rows),
                features: slice(features, &rows),
                scores,
            });
        }
    }
    pieces
}

fn slice(batch: &RecordBatch, rows: &Range<usize>) -> RecordBatch {
    if rows.len() == batch.num_rows() { batch.clone() } else { batch.slice(rows.start, rows.len()) }
}

impl fmt::Debug for ScoreState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.node.label())
    }
}
