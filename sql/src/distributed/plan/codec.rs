//! Our nodes, as they travel to a worker.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::Session;
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion_distributed::{
    DistributedCodec, DistributedLeafExec, WorkUnitFeed, WorkUnitFeedProto,
};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use prost::{Message, Oneof};

use super::planner::has;
use super::scoring::EncodedScoring;
use super::tasks::file_scan;
use crate::distributed::Plan;
use crate::distributed::training::exec::MessageExec;
use crate::distributed::training::shard::{Feed, Shard};
use crate::distributed::transport::json::garbled;
use crate::plan::input::bytes_per_row;
use crate::plan::score::ScoreExec;
use crate::scalar;

/// The size of the largest table in memory that is sent to workers, inside the plan.
const MOST_TABLE_BYTES: usize = 256 << 20;

#[derive(Message)]
struct EncodedPlan {
    #[prost(oneof = "EncodedNode", tags = "1, 2, 3")]
    node: Option<EncodedNode>,
}

#[derive(Oneof)]
enum EncodedNode {
    #[prost(message, tag = "1")]
    Score(EncodedScoring),
    #[prost(message, tag = "2")]
    Shard(()),
    #[prost(message, tag = "3")]
    Feed(WorkUnitFeedProto),
}

/// Encodes and decodes our physical nodes.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node = if let Some(score) = plan.downcast_ref::<ScoreExec>() {
            EncodedNode::Score(EncodedScoring::new(score.node())?)
        } else if let Some(feed) = plan.downcast_ref::<MessageExec<Feed>>() {
            EncodedNode::Feed(feed.source.0.to_proto())
        } else if plan.is::<MessageExec<Shard>>() {
            EncodedNode::Shard(())
        } else {
            return not_impl_err!("{} cannot be sent to a worker", plan.name());
        };
        node.encode(bytes);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match EncodedPlan::decode(bytes).map_err(garbled)?.node.ok_or_else(|| garbled("no node"))? {
            EncodedNode::Score(score) => score.plan(inputs, context),
            EncodedNode::Shard(()) => Ok(MessageExec::plan(Shard, inputs.to_vec())),
            EncodedNode::Feed(id) => {
                Ok(MessageExec::plan(Feed(WorkUnitFeed::from_proto(id)?), Vec::new()))
            }
        }
    }
}

/// Whether a worker could run `stage`, and the stages under it.
pub fn can_send(stage: &Plan, session: &dyn Session) -> bool {
    let dry_run = DryRunCodec(Box::new(DistributedCodec::new_combined_with_user(session.config())));
    stage_can_be_sent(stage, &dry_run)
}

fn stage_can_be_sent(stage: &Plan, dry_run: &DryRunCodec) -> bool {
    !has(stage, is_local_only)
        && physical_plan_to_bytes_with_extension_codec(Arc::clone(stage), dry_run).is_ok()
}

/// Whether `plan` reads data that only this machine has, or has too much of to send.
fn is_local_only(plan: &Plan) -> bool {
    let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    if let Some(table) = source.and_then(|source| source.downcast_ref::<MemorySourceConfig>()) {
        let bytes = |batch: &RecordBatch| bytes_per_row(batch) * batch.num_rows();
        return table.partitions().iter().flatten().map(bytes).sum::<usize>() > MOST_TABLE_BYTES;
    }
    file_scan(plan).is_some_and(|scan| {
        ["stdin:", "memory:"].iter().any(|own| scan.object_store_url.as_str().starts_with(own))
    })
}

/// A codec that tests whether a stage can be sent. It fails where the real codec would, and also on
/// a scalar call that holds a model: the real one would send only the function's name.
#[derive(Debug)]
struct DryRunCodec(Box<dyn PhysicalExtensionCodec>);

impl PhysicalExtensionCodec for DryRunCodec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        match plan.downcast_ref::<DistributedLeafExec>() {
            Some(leaf) if stage_can_be_sent(leaf.original(), self) => Ok(()),
            _ if plan.is::<ScoreExec>() => Ok(()),
            _ => self.0.try_encode(plan, bytes, converter),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        match scalar::is_ours(function) {
            true => not_impl_err!("{} holds a model", function.name()),
            false => Ok(()),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        self.0.try_decode(bytes, inputs, context, converter)
    }
}
