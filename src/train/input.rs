//! From record batches to what a back end is given, and what the driver fits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use rayon::prelude::*;

use super::metrics::BoundMetric;
use super::plan::{TrainPlan, bind, in_validation};
use super::statistics::Statistics;
use super::{continued, leak};
use crate::backend::cost::TrainingSize;
use crate::backend::train::{Budget, TrainingData};
use crate::data::bind::Binding;
use crate::data::feature::{Feature, Summary};
use crate::data::layout::QuantisedFeature;
use crate::data::names::list;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::job::Cancel;
use crate::labels::classes::{Labels, confirm_positive};
use crate::labels::fold_keys::FoldKeys;
use crate::labels::holdout::DrawCut;
use crate::labels::roles::Roles;
use crate::labels::row_keys::row_hashes;
use crate::labels::scan;
use crate::labels::subset::RowUse;
use crate::labels::targets::{Domain, Targets, UsableRows, extend};
use crate::memory::{Memory, Stored};
use crate::model::label::check_threshold;
use crate::numeric::random::mix;
use crate::objective::Objective;
use crate::params::resolve::tree_settings;
use crate::params::tree::TreeSettings;

/// What is learned, as the training input or the initial model shows it.
#[derive(Clone)]
pub(crate) struct LearningTask {
    pub objective: Objective,
    pub classes: Option<ArrayRef>,
    pub outputs: usize,
    pub features: Arc<[Feature]>,
    pub metrics: Vec<BoundMetric>,
    pub settings: TreeSettings,
}

/// What the driver knows of an input's rows. Every training on the input shares it.
pub(crate) struct InputRows {
    pub targets: Targets,
    /// The number of rows that come before those of a validation relation.
    pub input_rows: usize,
    /// For each row that the caller gave, whether it is among these; `None` if all are.
    pub kept: Option<Vec<bool>>,
    /// Each row's use, unless there are no validation rows.
    pub uses: Option<Vec<RowUse>>,
    /// Where the random draw of the validation rows was cut, if there was one.
    pub validation_cut: Option<DrawCut>,
    /// The initial model's raw scores, with a row's adjacent.
    pub initial_scores: Option<Stored<f64>>,
    /// A feature that gives the label away.
    pub leak: Option<usize>,
    /// Only for a plan that [has folds](TrainPlan::has_folds).
    fold_keys: Option<FoldKeys>,
}

impl InputRows {
    pub fn fold_keys(&self) -> &FoldKeys {
        self.fold_keys.as_ref().expect("rows are read by the plan that needs their folds")
    }

    /// A copy of `rows`, which ascend, for a search.
    pub fn take(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        Ok(Self {
            targets: self.targets.take(rows, memory)?,
            input_rows: rows.partition_point(|&row| row < self.input_rows),
            uses: self.uses.as_ref().map(|all| rows.iter().map(|&row| all[row]).collect()),
            fold_keys: Some(self.fold_keys().take(rows, memory)?),
            kept: None,
            validation_cut: None,
            initial_scores: None,
            leak: None,
        })
    }
}

/// An input's rows, and what one set of parameters learns from them.
#[derive(Clone)]
pub(crate) struct TrainInput {
    pub plan: TrainPlan,
    pub task: LearningTask,
    pub rows: Arc<InputRows>,
    /// The target statistics that a back end has in place of some features.
    pub statistics: Option<Arc<Statistics>>,
}

/// The training rows or a validation relation, read for a task.
struct ReadRows {
    targets: Targets,
    table: FeatureTable,
    initial_scores: Option<Stored<f64>>,
}

impl TrainInput {
    /// Reads `rows`, and the batches of the plan's `validation` relation if it has one. The table is
    /// apart, so that it can be dropped once a back end has quantised it.
    pub fn read(
        plan: TrainPlan,
        rows: &UsableRows,
        validation: &[RecordBatch],
        memory: &Memory,
        warnings: &mut Vec<String>,
    ) -> Result<(Self, FeatureTable)> {
        let task = LearningTask::new(&plan, rows, warnings)?;
        let binding = match plan.init_model() {
            Some(_) => bind(&task.features, &plan.setup.schema)?,
            None => Binding::of_discovered(&task.features, &plan.setup.schema)?,
        };
        let ReadRows { mut targets, mut table, mut initial_scores } =
            task.read(&plan, &binding, &plan.roles, rows, memory)?;
        targets.normalise_small_weights()?;
        let input_rows = targets.rows();
        let leak = leak::in_sample(&table, &targets.labels.column, task.classes.is_some())?;

        let (mut uses, mut validation_cut) = (None, None);
        if let Some(fraction) = plan.params.validation_fraction {
            let (draw, held) = (continued::draw(&plan, fraction), &plan.holdout);
            let (held, cut) = held.choose(draw, &plan.roles, &rows.batches, (&table, &targets))?;
            (uses, validation_cut) = (Some(held.into_iter().map(RowUse::of_held).collect()), cut);
        }
        if let (Some(schema), Some(roles)) = (&plan.setup.validation, &plan.validation_roles) {
            let (batches, communicator) = (validation.to_vec(), &plan.setup.communicator);
            let more = UsableRows::find(
                roles,
                schema,
                batches,
                "validation",
                memory,
                communicator,
                warnings,
            )
            .and_then(|rows| task.read(&plan, &bind(&task.features, schema)?, roles, &rows, memory))
            .map_err(in_validation)?;
            targets.append(more.targets)?;
            table = table.concat(more.table);
            extend(&mut initial_scores, more.initial_scores, memory)?;
            uses.insert(vec![RowUse::Learn; input_rows]).resize(targets.rows(), RowUse::Validate);
        }
        if let Some(journal) = targets.communicator.journal() {
            let hashes = row_hashes(&table, Some(&targets.labels.column), memory)?;
            let mut sum =
                [hashes.par_iter().map(|&hash| mix(hash)).reduce(|| 0, u64::wrapping_add)];
            targets.communicator.all_reduce_sum(&mut sum)?;
            journal.note_input(sum[0]);
        }
        let columns = (&plan.holdout, &plan.roles);
        let fold_keys =
            || FoldKeys::read(columns, &rows.batches, (&table, &targets), uses.as_deref());
        let (fold_keys, kept) = (plan.has_folds().then(fold_keys).transpose()?, rows.kept.clone());
        let rows = Arc::new(InputRows {
            targets,
            input_rows,
            kept,
            uses,
            validation_cut,
            initial_scores,
            leak,
            fold_keys,
        });
        Ok((Self { plan, task, rows, statistics: None }, table))
    }

    /// The same rows under another plan, which would read them in the same way.
    pub fn with_plan(&self, plan: TrainPlan) -> Result<Self> {
        let LearningTask { objective, classes, features, .. } = &self.task;
        let objective = plan.params.objective.as_ref().unwrap_or(objective).clone();
        let task = LearningTask::of(&plan, objective, classes.clone(), || Ok(features.clone()))?;
        task.check_labels(&plan, &plan.roles, &self.rows.targets)?;
        Ok(Self { plan, task, rows: self.rows.clone(), statistics: self.statistics.clone() })
    }

    /// This input and its `table`, with any target statistics that the plan asks for. They are those of
    /// the rows that `uses` has learned from.
    pub fn with_statistics(
        &self,
        table: &FeatureTable,
        uses: Option<&[RowUse]>,
        memory: &Memory,
        cancel: &Cancel,
    ) -> Result<(Self, FeatureTable)> {
        if !self.plan.params.target_statistics() {
            return Ok((self.clone(), table.clone()));
        }
        let (statistics, table) = Statistics::fit(self, table, uses, memory, cancel)?;
        Ok((Self { statistics: Some(statistics), ..self.clone() }, table))
    }

    /// What training saw of each of the model's features, given those of a back end.
    pub fn summaries(&self, quantised: &[QuantisedFeature]) -> Vec<Summary> {
        let replaced = |id| self.statistics.as_ref()?.summary(id);
        (0..self.task.features.len())
            .map(|id| replaced(id).unwrap_or(quantised[id].summary))
            .collect()
    }

    /// By row, its class or whether it is censored; and how many such strata there are.
    pub fn strata(&self) -> Result<(Stored<u32>, usize)> {
        let Targets { labels, uppers, memory, .. } = &self.rows.targets;
        Ok(match (&self.task.classes, uppers) {
            (Some(classes), _) => {
                (scan::map(&labels.column, memory, |it| it as u32)?, classes.len())
            }
            (_, Some(uppers)) => {
                (memory.collect(uppers.par_iter().map(|it| it.is_finite().into()))?, 2)
            }
            _ => (memory.zeros(labels.column.len())?, 1),
        })
    }

    /// What a back end quantises.
    pub fn training_data<'b>(
        &'b self,
        table: &'b FeatureTable,
        budget: Budget,
        memory: &'b Memory,
        cancel: &'b Cancel,
    ) -> TrainingData<'b> {
        TrainingData {
            subsample: self.plan.params.subsample(),
            features: self.statistics.as_ref().map_or(&self.task.features, |it| &it.features),
            table,
            sketched_rows: self.rows.input_rows,
            labels: &self.rows.targets.labels.column,
            uppers: self.rows.targets.uppers.as_deref(),
            weights: self.rows.targets.weights.as_deref(),
            outputs: self.task.outputs,
            max_bin: self.plan.params.max_bin(),
            budget: Budget { memory_bytes: memory.gpu_limit(budget.memory_bytes), ..budget },
            memory,
            cancel,
            communicator: &self.plan.setup.communicator,
        }
    }

    /// Roughly how long training takes on one CPU thread, and on a GPU.
    pub fn expected_seconds(&self, table: &FeatureTable) -> (f64, f64) {
        let (params, rows) = (&self.plan.params, table.rows as f64);
        let sparse = table.sparse.as_ref().map_or(0, |sparse| sparse.values.len());
        let values = rows * table.dense.iter().flatten().count() as f64 + sparse as f64;
        let trees =
            params.rounds() as f64 * (self.task.outputs * params.num_parallel_tree()) as f64;
        let levels = trees * self.task.settings.max_depth.unwrap_or(12).min(20) as f64;
        let sampled_values = values * params.subsample() * params.colsample_bytree();
        TrainingSize { rows, values, sampled_values, levels }.seconds()
    }
}

impl LearningTask {
    /// The last metric, of a task that has one.
    pub fn watched(&self) -> &BoundMetric {
        self.metrics.last().expect("only a task with a metric is searched")
    }

    fn new(plan: &TrainPlan, rows: &UsableRows, warnings: &mut Vec<String>) -> Result<Self> {
        let params = &plan.params;
        let objective = match &params.objective {
            Some(objective) => objective.clone(),
            None => rows.labels.infer_objective(params)?,
        };
        let classes =
            objective.classifies().then(|| classes(plan, &rows.labels, &objective, warnings));
        let classes = classes.transpose()?;
        let features = || match (plan.init_model(), &plan.setup.features) {
            (Some(model), _) => kept_features(plan, &model.features, warnings).map(Arc::from),
            (None, Some(known)) => Ok(known.clone()),
            (None, None) => plan.discover(&rows.batches, warnings),
        };
        Self::of(plan, objective, classes, features)
    }

    /// Finding the `features` may read every row, so it follows the checks.
    fn of(
        plan: &TrainPlan,
        objective: Objective,
        classes: Option<ArrayRef>,
        features: impl FnOnce() -> Result<Arc<[Feature]>>,
    ) -> Result<Self> {
        plan.check_objective(&objective)?;
        let class_count = classes.as_ref().map_or(0, |classes| classes.len());
        plan.params.threshold.map_or(Ok(()), |it| check_threshold(it, class_count))?;
        let outputs = plan.outputs(&objective, class_count);
        let metrics = BoundMetric::all(&plan.params, &objective, outputs)?;
        let features = features()?;
        let settings = tree_settings(&plan.params, &objective, &features)?;
        Ok(Self { objective, classes, outputs, features, metrics, settings })
    }

    fn read(
        &self,
        plan: &TrainPlan,
        binding: &Binding,
        roles: &Roles,
        rows: &UsableRows,
        memory: &Memory,
    ) -> Result<ReadRows> {
        let labels = match &self.classes {
            Some(classes) => rows.labels.encode(classes)?,
            None => rows.labels.numbers.clone(),
        };
        let targets = Targets::read(roles, rows, labels, &self.objective)?;
        self.check_labels(plan, roles, &targets)?;
        let offset = roles.offset.as_ref();
        let initial_scores = plan.setup.init.as_ref().map(|init| {
            let mut scores = memory.zeros(targets.rows() * self.outputs)?;
            (init.raw_scores)(&rows.batches, offset, &mut scores).map(|()| scores)
        });
        let table = binding.read_within(&rows.batches, memory)?;
        Ok(ReadRows { targets, table, initial_scores: initial_scores.transpose()? })
    }

    /// Refuses labels that the objective or a metric cannot take.
    fn check_labels(&self, plan: &TrainPlan, roles: &Roles, targets: &Targets) -> Result<()> {
        let domain = Domain::of(&self.objective, plan.params.ndcg_exp_gain());
        domain.check(&roles.label, &targets.labels, &format!("'{}'", self.objective))?;
        for BoundMetric { metric, domain, .. } in &self.metrics {
            domain.check(&roles.label, &targets.labels, &format!("the metric '{metric}'"))?;
        }
        Ok(())
    }
}

fn classes(
    plan: &TrainPlan,
    labels: &Labels,
    objective: &Objective,
    warnings: &mut Vec<String>,
) -> Result<ArrayRef> {
    let Some(init) = plan.init_model() else {
        let known = plan.setup.classes.clone();
        return known.map_or_else(|| labels.classes(objective, &plan.params, warnings), Ok);
    };
    let numbered = || Arc::new(Int64Array::from_iter_values(0..init.outputs().max(2) as i64)) as _;
    let classes = init.label.classes.clone().unwrap_or_else(numbered);
    if let Some(positive) = &plan.params.positive_class {
        confirm_positive(&labels.role, &classes, positive)?;
    }
    Ok(classes)
}

/// The initial model's features, with a warning for the chosen columns that are not among them.
fn kept_features(
    plan: &TrainPlan,
    features: &[Feature],
    warnings: &mut Vec<String>,
) -> Result<Vec<Feature>> {
    let read = bind(features, &plan.setup.schema)?.columns();
    let unread = plan.feature_columns.iter().filter(|at| read.binary_search(at).is_err());
    let unread: Vec<_> = unread.map(|&at| plan.setup.schema.field(at).name().as_str()).collect();
    if !unread.is_empty() {
        let names = list(unread.into_iter());
        warnings.push(format!(
            "init_model's features are kept, so these columns are not used: {names}"
        ));
    }
    Ok(features.to_vec())
}
