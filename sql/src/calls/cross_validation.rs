//! The arguments and the work that `gbdt_cv` and `gbdt_cv_predict` share.

use arrow_gbdt::{CrossValidated, CrossValidation, Fold, Folds, TimeSpan, Trainer};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, IntervalUnit, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::LogicalPlan;

use crate::arguments::Call;
use crate::arguments::grid;
use crate::arguments::resources::Resources;
use crate::arguments::value::{FromValue, Value};
use crate::error::{Phase, external};
use crate::memory::SessionPool;
use crate::plan::final_schema;
use crate::plan::input::{InputBatches, bytes_per_row};
use crate::plan::task::Job;

/// The arguments of a cross-validation.
pub struct CrossValidationCall {
    pub all: CrossValidation,
    /// Each candidate's part of the grid, as JSON.
    pub parameters: Vec<String>,
    /// The input's columns.
    pub columns: Schema,
    /// The columns for each value of which a fold is measured.
    pub by: Vec<String>,
    function: &'static str,
    resources: Resources,
}

impl CrossValidationCall {
    /// Reads every argument that is left, and gives them with the input's plan.
    pub fn read(call: &mut Call) -> Result<(Self, LogicalPlan)> {
        let input = call.input()?;
        let (input, computed) = call.compute_arguments(input)?;
        if call.is_relation("validation") {
            return Err(call.error(
                "validation must be a fraction: each fold takes it from its own training rows",
            ));
        }
        let mut folds = Folds::new(call.optional(&["folds", "nfold", "n_splits"])?.unwrap_or(5));
        folds.by = call.optional(&["fold_by"])?;
        folds.computed.clone_from(&computed.segments);
        (folds.horizon, folds.gap) = (call.optional(&["horizon"])?, call.optional(&["gap"])?);
        let (by, resources) = (call.optional(&["by"])?.unwrap_or_default(), Resources::read(call)?);
        let ((mut candidates, parameters), columns) = (grid::read(call)?, final_schema(&input)?);
        candidates.iter_mut().try_for_each(|params| computed.hide_label(params, &input, None))?;
        let all =
            CrossValidation::new(candidates, folds, &columns).map_err(|why| call.error(why))?;
        let function = call.function;
        Ok((Self { all, parameters, columns, function, by, resources }, input))
    }

    /// Trains every candidate on every fold, and gives the rows that `results` makes of each.
    pub fn run(
        &self,
        mut job: Job,
        results: impl Fn(&Fold, &Job) -> Result<Vec<RecordBatch>> + Sync,
    ) -> Result<Vec<RecordBatch>> {
        let input = job.inputs.remove(0);
        let trainer = Trainer::new(self.all.candidates()[0].clone());
        let (trainer, _) = self.resources.configure(trainer, self.function, &job)?;
        let kept = SessionPool::new(&job.context).reservation;
        let keep = |fold: Fold| -> Result<Vec<RecordBatch>> {
            let batches = job.metrics.time("scoring_time", || results(&fold, &job))?;
            for batch in &batches {
                // It is copied when they are joined.
                kept.try_grow(2 * bytes_per_row(batch) * batch.num_rows())?;
            }
            Ok(batches)
        };
        let fitted = cross_validate(&trainer, &self.all, input, |it| keep(it).map_err(external))?;
        job.metrics.ran_on(fitted.device);
        job.warn(&fitted.warnings);
        let batches = fitted.folds.concat();
        // DataFusion would deal several batches out to its partitions, and lose their order.
        let joined = batches.first().map(|first| concat_batches(first.schema_ref(), &batches));
        Ok(Vec::from_iter(joined.transpose()?))
    }
}

/// Cross-validates on `input`, here or on the workers.
fn cross_validate<T: Send>(
    trainer: &Trainer,
    all: &CrossValidation,
    input: InputBatches,
    each: impl Fn(Fold) -> arrow_gbdt::Result<T> + Send + Sync,
) -> Result<CrossValidated<T>> {
    #[cfg(feature = "distributed")]
    if crate::distributed::is_sharded(&input) {
        return crate::distributed::coordinate_folds(trainer, all, input, each);
    }
    trainer.cross_validate(all, input, each).executing()
}

impl FromValue for TimeSpan {
    fn expected() -> String {
        "a number, or an interval such as INTERVAL '7 days'".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        f64::from_value(value).map(Self::Difference).or_else(|| {
            let interval = DataType::Interval(IntervalUnit::MonthDayNano);
            match ScalarValue::from_value(value)?.cast_to(&interval).ok()? {
                ScalarValue::IntervalMonthDayNano(interval) => interval.map(Self::Interval),
                _ => None,
            }
        })
    }
}
