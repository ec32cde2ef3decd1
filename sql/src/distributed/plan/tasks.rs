//! How many tasks a stage has, and which part of a scan each reads.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, get_distributed_worker_resolver,
};

use crate::distributed::Plan;
use crate::distributed::training::exec::MessageExec;
use crate::distributed::training::shard::Feed;
use crate::plan::score::ScoreExec;

/// The most tasks of a stage. One of a single task would stay on the coordinator, so a lone worker gets a second.
pub fn for_workers(workers: usize) -> usize {
    workers.max(2)
}

/// The number of workers that are in use.
fn workers(config: &SessionConfig) -> Result<usize> {
    Ok(get_distributed_worker_resolver(config)?.get_urls()?.len())
}

/// How many tasks a node wants. Training and scoring ask for every worker, however few bytes they
/// read.
pub fn count(event: DesiredTaskCountEvent) -> Option<Result<TaskCount>> {
    if event.plan.is::<MessageExec<Feed>>() || event.plan.is::<ScoreExec>() {
        return Some(workers(event.session_config).map(for_workers).map(TaskCount::desired));
    }
    needs_all_rows(event.plan).then(|| Ok(TaskCount::maximum(1)))
}

/// Whether `plan` must run in one task. An aggregate, window, sort or limit of one partition has no
/// exchange under it; in several tasks, each would take its part of the rows for the whole.
fn needs_all_rows(plan: &Plan) -> bool {
    let collects_left = |join: &HashJoinExec| *join.partition_mode() == PartitionMode::CollectLeft;
    let is_broadcast = plan.is::<CrossJoinExec>()
        || plan.is::<NestedLoopJoinExec>()
        || plan.downcast_ref().is_some_and(collects_left);
    let groups_rows = (plan.input_distribution_requirements().per_child_distributions())
        .any(|required| !matches!(required, Distribution::UnspecifiedDistribution));
    plan.output_partitioning().partition_count() == 1
        && (groups_rows && !is_broadcast || plan.fetch().is_some())
}

pub fn file_scan(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Divides a scan among as many of its tasks as there are workers.
///
/// The library's own division fails on several sorted files, and cuts files that must be read whole.
pub fn divide_scan(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let scan = file_scan(event.plan).filter(|scan| scan.output_partitioning.is_none())?;
    Some(divided(scan, event))
}

fn divided(
    scan: &FileScanConfig,
    event: ScaleUpLeafNodeEvent,
) -> Result<ScaleUpLeafNodeEventResponse> {
    let workers = workers(event.session_config)?;
    let (readers, partitions) = (event.task_count.min(workers), scan.file_groups.len());
    // Task by task, a group for each partition.
    let groups = if scan.output_ordering.is_empty() {
        cut(scan, &scan.file_groups, readers * partitions)?
    } else {
        let pieces = scan.file_groups.chunks(1).map(|group| cut(scan, group, readers));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        (0..readers).flat_map(|task| pieces.iter().map(move |all| all[task].clone())).collect()
    };
    let mut groups = groups.into_iter().chain(std::iter::repeat(FileGroup::default()));
    let tasks = (0..event.task_count).map(|_| {
        let mut own = scan.clone();
        own.file_groups = groups.by_ref().take(partitions).collect();
        DataSourceExec::from_data_source(own) as Plan
    });
    let leaf = DistributedLeafExec::try_new(Arc::clone(event.plan), tasks)?;
    Ok(ScaleUpLeafNodeEventResponse::new(Arc::new(leaf)))
}

/// The files of `groups` as `count` groups, each in the same order: equal runs of their bytes, or if
/// the format cannot be cut, whole files.
fn cut(scan: &FileScanConfig, groups: &[FileGroup], count: usize) -> Result<Vec<FileGroup>> {
    let mut own = scan.clone();
    own.file_groups = groups.to_vec();
    let mut pieces = vec![FileGroup::default(); count];
    match scan.file_source().repartitioned(count.max(1), 0, None, &own)? {
        Some(cut) if cut.file_groups.len() <= count => {
            pieces.splice(..cut.file_groups.len(), cut.file_groups);
        }
        _ => {
            let files: Vec<_> = groups.iter().flat_map(FileGroup::iter).collect();
            for (place, &file) in files.iter().enumerate() {
                pieces[place * count / files.len()].push(file.clone());
            }
        }
    }
    Ok(pieces)
}
