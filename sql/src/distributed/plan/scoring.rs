//! A scoring node, with all that a worker needs to run it: the pinned model and the background.

use std::sync::Arc;
use std::time::SystemTime;

use arrow_gbdt::internal::ResultColumn;
use arrow_gbdt::{Model, ScoreColumn, ScoreOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::{Column, DFSchema, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use datafusion_distributed::DistributedTaskContext;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::catalog::{Entry, ModelName, ModelRef, Origin};
use crate::distributed::Plan;
use crate::distributed::transport::ipc::{read_batches, write_batches};
use crate::distributed::transport::json::{from_json, garbled, to_json};
use crate::distributed::worker_options::{Log, own_device};
use crate::error::Phase;
use crate::plan::score::ScoreExec;
use crate::plan::score::ScoreNode;
use crate::plan::score::read_background;
use crate::scoring::{ScoreRequest, Scoring};
use crate::settings::Settings;

/// The distance between the first `input_row`s of two tasks.
const TASK_ROWS: i64 = 1_000_000_000_000;

/// A node with the session's device, and with the rows of its background in place of their plan:
/// every worker needs all of them.
pub async fn self_contained(
    node: &ScoreNode,
    inputs: &[Plan],
    session: &dyn Session,
) -> Result<Plan> {
    let (mut node, old) = (node.clone(), &node.scoring.request);
    let mut options = old.options.clone();
    if let Some(background) = inputs.get(1) {
        options.background = read_background(background, &session.task_ctx()).await?;
    }
    let device = Some(Settings::of(session.config_options())?.device(old.device));
    let (output, entries) = (old.output.clone(), old.entries);
    node.scoring.request = Arc::new(ScoreRequest { options, device, output, entries });
    node.background = None;
    Ok(Arc::new(ScoreExec::new(&node, &inputs[..1])?))
}

/// A scoring node, as it is sent to a worker.
#[derive(Message)]
pub struct EncodedScoring {
    /// The node's [`ScoringSpec`], as JSON.
    #[prost(bytes, tag = "1")]
    spec: Vec<u8>,
    /// The model's file.
    #[prost(bytes, tag = "2")]
    model: Vec<u8>,
    /// The background's rows, as an Arrow stream.
    #[prost(bytes, optional, tag = "3")]
    background: Option<Vec<u8>>,
}

/// The arguments and columns of a scoring node.
#[derive(Serialize, Deserialize)]
struct ScoringSpec {
    name: String,
    version: u64,
    options: ScoreOptions,
    device: String,
    output: Option<String>,
    entries: Option<ScoreColumn>,
    results: Vec<(ResultColumn, String)>,
    /// The offered columns, with their positions in the input.
    offered: Vec<(String, usize)>,
    /// The positions in the input of the columns that are passed on.
    kept: Vec<usize>,
}

impl EncodedScoring {
    /// Encodes `node`, which is [`self_contained`].
    pub fn new(node: &ScoreNode) -> Result<Self> {
        let Scoring { model, request, results } = &node.scoring;
        let names = node.offered.iter().map(|(name, _)| name.clone());
        let spec = ScoringSpec {
            name: model.entry.name.clone(),
            version: model.entry.version,
            options: request.options.clone(),
            device: request.device.unwrap_or_default().to_string(),
            output: request.output.clone(),
            entries: request.entries,
            results: results
                .iter()
                .map(|(result, to)| (result.clone(), to.name().clone()))
                .collect(),
            offered: names.zip(node.offered_positions()?).collect(),
            kept: node.positions(&*node.kept)?,
        };
        let rows = &request.options.background;
        let background = rows.first().map(|first| write_batches(&first.schema(), rows));
        let (model, background) = (model.model().to_bytes(), background.transpose()?);
        Ok(Self { spec: to_json(&spec)?, model, background })
    }

    pub fn plan(self, inputs: &[Plan], context: &TaskContext) -> Result<Plan> {
        let ScoringSpec {
            name,
            version,
            mut options,
            device,
            output,
            entries,
            results,
            offered,
            kept,
        } = from_json(&self.spec)?;
        Log::of(context).write(&format!("scoring with {name}@{version}"));
        if let Some(rows) = &self.background {
            options.background = read_batches(rows)?;
        }
        let device = Some(own_device(context)?.map_or_else(|| device.parse(), Ok).executing()?);
        let (model, created_at) = (Model::from_bytes(&self.model).executing()?, SystemTime::now());
        let entry =
            Entry { name: name.clone(), version, model, created_at, origin: Origin::default() };
        let model = ModelRef { name: ModelName { name, version: None }, entry: Arc::new(entry) };
        let request = Arc::new(ScoreRequest { options, device, output, entries });
        let scoring = Scoring::new(model, request, results)?;

        let input = inputs.first().ok_or_else(|| garbled("no input"))?.schema();
        let (input, columns) = placeholder_input(&input)?;
        let column = |at: usize| columns.get(at).cloned().ok_or_else(|| garbled("no column"));
        let offered = offered.into_iter().map(|(name, at)| Ok((name, column(at)?)));
        let mut node = ScoreNode::new(scoring, input, None, offered.collect::<Result<_>>()?)?;
        node.kept = kept.into_iter().map(column).collect::<Result<_>>()?;
        let task = context.session_config().get_extension::<DistributedTaskContext>();
        node.first_row = task.map_or(0, |task| task.task_index as i64 * TASK_ROWS);
        Ok(Arc::new(ScoreExec::new(&node.with_schema()?, inputs)?))
    }
}

/// A logical plan with the types of `schema`, and its columns. They are named by position, since a
/// physical schema may repeat a name.
fn placeholder_input(schema: &Schema) -> Result<(LogicalPlan, Vec<Column>)> {
    let fields = schema.fields().iter().enumerate().map(|(at, field)| {
        (Some("input".into()), Arc::new(field.as_ref().clone().with_name(format!("#{at}"))))
    });
    let schema =
        Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?);
    let columns = schema.columns();
    Ok((LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }), columns))
}
