//! Where a task ran and how long its stages took, for `EXPLAIN ANALYZE`.

use std::sync::OnceLock;
use std::time::Duration;

use arrow_gbdt::{Device, Report};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};

/// The device, rows and times of one task.
#[derive(Debug, Default)]
pub struct TaskMetrics {
    metrics: ExecutionPlanMetricsSet,
    device: OnceLock<Device>,
}

impl TaskMetrics {
    pub fn metrics(&self) -> MetricsSet {
        self.metrics.clone_inner()
    }

    pub fn device(&self) -> Option<Device> {
        self.device.get().copied()
    }

    pub fn ran_on(&self, device: Device) {
        self.device.get_or_init(|| device);
    }

    /// Runs a task, and records its time and rows.
    pub fn whole(
        &self,
        task: impl FnOnce() -> Result<Vec<RecordBatch>>,
    ) -> Result<Vec<RecordBatch>> {
        let time = self.metric().elapsed_compute(0);
        let _timer = time.timer();
        let batches = task()?;
        self.metric().output_rows(0).add(batches.iter().map(RecordBatch::num_rows).sum());
        Ok(batches)
    }

    /// Runs one stage. Times of the same name add up.
    pub fn time<T>(&self, name: &'static str, stage: impl FnOnce() -> T) -> T {
        let time = self.metric().subset_time(name, 0);
        let _timer = time.timer();
        stage()
    }

    /// Records a training that took `total`, the wait for its input included.
    pub fn trained(&self, report: &Report, total: Duration) {
        self.ran_on(report.device);
        let [preparing, boosting] =
            [report.prepare_seconds, report.boost_seconds].map(Duration::from_secs_f64);
        let reading = total.saturating_sub(preparing + boosting);
        for (name, time) in
            [("reading_time", reading), ("preparing_time", preparing), ("boosting_time", boosting)]
        {
            self.metric().subset_time(name, 0).add_duration(time);
        }
    }

    fn metric(&self) -> MetricBuilder<'_> {
        MetricBuilder::new(&self.metrics)
    }
}
