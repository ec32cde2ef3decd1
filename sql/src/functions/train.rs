//! The table function `gbdt_train`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use arrow_gbdt::internal::{
    ShardKeys, effective_params, expression_columns, find_column, group_summaries,
    with_expression_columns, with_group_keys, with_key_columns,
};
use arrow_gbdt::{Params, Trained, Trainer};
use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::Function;
use crate::arguments::Call;
use crate::arguments::grid;
use crate::arguments::new_model::NewModel;
use crate::arguments::parameters;
use crate::arguments::resources::Resources;
use crate::as_trained::all_fields;
use crate::calls::summary::{self, ModelRows};
use crate::catalog::{ModelName, Origin};
use crate::error::Phase;
use crate::plan::final_schema;
use crate::plan::input::InputBatches;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_train",
    positional: &["model", "input"],
    named: "grid init_model replace device memory_limit nthread ...",
    has_side_effect: true,
    plan,
    summary: "Trains a model, and keeps it under a name.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_train('late', flights, label => 'is_late', exclude => ['flight_id']);

SELECT * FROM gbdt_train('by_hand', flights, label => 'is_late', exclude => ['flight_id'],
                         rounds => 100, validation => 0.1, early_stopping_rounds => 10, max_depth => 4,
                         monotone_constraints => {precip: 1});
```

Without `rounds`, training [chooses](search.md) every parameter that you do not name. With it, you get exactly that
booster, and XGBoost's defaults for the rest.

Each of training's [parameters](parameters.md) is a named argument, also under its
[other names](parameters.md#other-names). `label`, `weight`, `offset` and `exposure` may be
[expressions](sql.md#expressions), such as `label => ln(price)`. SQL adds these:

| argument | meaning |
|---|---|
| `validation` | a fraction of the input to hold out, or a relation |
| `grid` | [candidates](search.md#your-own-candidates) to try in place of ours, written as for [`gbdt_cv`](#gbdt_cv). The best is kept |
| `init_model` | the name of a model to [add trees to](parameters.md#continuing-a-model) |
| `replace` | `true` adds a version to a name that exists |
| `device`, `memory_limit` | override the [settings](sql.md#settings) |
| `nthread`, `n_jobs` or `num_threads` | how many CPU threads to use; all by default or with `-1`, and all but one with `-2` |

`label => [a, b]` predicts several columns, and `partition_by => store` trains a model for each value: [groups.md](groups.md)
has both.

The result is one row or, with `partition_by`, one for each group, with its key first and its `error` last:

| column | meaning |
|---|---|
| `model`, `version` | where the model is in the catalog |
| `objective`, `positive_class` | as given, or as inferred from the label |
| `rows`, `features` | the rows that the trees were fitted to, and the number of features |
| `rounds`, `best_round` | the rounds that the model holds, and the one that early stopping chose |
| `metric`, `train_score`, `validation_score` | the last of `eval_metric`, at the model's last round. After a search without `validation`, the second score is out of fold |
| `constant_score` | the `validation_score` of the best constant, which a useful model beats |
| `device`, `seconds` | where it ran, and for how long, reading the input included |
| `warnings` | what you should know about the input or the model, or NULL |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (target, input) = (NewModel::arguments(call)?, call.input()?);
    let validation =
        if call.is_relation("validation") { call.relation("validation")? } else { None };
    let init_model = call.optional::<String>(&["init_model"])?;
    let init_model =
        init_model.map(|name| call.catalog.get(&ModelName::parse(&name)?)).transpose()?;
    let earlier = init_model.as_ref().map(|model| all_fields(model.model()));
    let mut inputs = call.drawn_once([input].into_iter().chain(validation).collect())?;
    let input = call.as_trained(inputs.remove(0), &earlier.unwrap_or_default())?;
    let (input, mut computed) = call.compute_arguments(input)?;
    let continued = init_model.as_ref().map(|it| it.model());
    let inherited = continued.map_or(&[][..], expression_columns);
    let input = call.recompute(input, inherited)?;
    computed.columns.extend_from_slice(inherited);
    let as_input = |rows| {
        let rows = call.as_trained(rows, input.schema().fields())?;
        call.recompute(rows, &computed.columns)
    };
    let validation = inputs.pop().map(as_input).transpose()?;
    let resources = Resources::read(call)?;
    let hide_label =
        |mut params| computed.hide_label(&mut params, &input, continued).map(|()| params);
    let mut trainer = match call.has("grid") {
        true => {
            let grid = grid::read(call)?.0.into_iter().map(hide_label);
            Trainer::new(Params::default()).grid(grid.collect::<Result<Vec<_>>>()?)
        }
        false => Trainer::new(hide_label(parameters::read_continuing(call, continued)?)?),
    };
    target.check(&call.catalog)?;

    if let Some(init_model) = &init_model {
        trainer = trainer.init_model(init_model.model().clone());
    }
    let validation_schema = validation.as_ref().map(|plan| plan.schema().as_arrow());
    trainer.check(input.schema().as_arrow(), validation_schema).map_err(|why| call.error(why))?;
    let params = effective_params(&trainer, validation.is_some());
    let schema = result_schema(&input, &params)?;
    let inputs =
        [input].into_iter().chain(validation).map(|plan| null_unread_columns(plan, &params));
    let inputs = inputs.collect::<Result<_>>()?;
    let expressions = computed.columns;
    let keys = ShardKeys::of(&params);
    let has_groups = !params.partition_by.is_empty();
    call.task(
        TrainTask { target, trainer, resources, expressions, keys, has_groups, schema },
        init_model,
        inputs,
    )
}

/// The schema of a row for the model, or for each of its groups.
fn result_schema(input: &LogicalPlan, params: &Params) -> Result<SchemaRef> {
    let model = RecordBatch::new_empty(ModelRows::summary(&[]).schema());
    if params.partition_by.is_empty() {
        return Ok(model.schema());
    }
    let groups = RecordBatch::try_from_iter([("error", new_empty_array(&DataType::Utf8))])?;
    let (columns, groups) = (final_schema(input)?, summary::of_groups(&model, &groups, &[])?);
    Ok(with_key_columns(&columns, &params.partition_by, &groups).planning()?.schema())
}

/// Puts NULL in place of the columns that training ignores, so that they are not read.
fn null_unread_columns(input: LogicalPlan, params: &Params) -> Result<LogicalPlan> {
    let schema = input.schema().as_arrow();
    let position = |name: &String| find_column(schema, name, "column").ok();
    let mut unread: HashSet<_> = params.exclude.iter().filter_map(position).collect();
    // A feature that is not a column is part of one, and then every column stays.
    let features = params.features.as_ref();
    if let Some(features) =
        features.and_then(|f| f.iter().map(position).collect::<Option<Vec<_>>>())
    {
        unread.extend((0..schema.fields().len()).filter(|column| !features.contains(column)));
    }
    let Params { label, weight, offset, exposure, group, event, label_upper, .. } = params;
    let roles = [
        weight,
        offset,
        exposure,
        group,
        event,
        label_upper,
        &params.validation_by,
        &params.order_by,
    ];
    let lists = params.labels.iter().chain(&params.partition_by);
    for name in roles
        .into_iter()
        .flatten()
        .chain([label].into_iter().filter(|it| !it.is_empty()))
        .chain(lists)
    {
        let Some(column) = position(name) else { return Ok(input) };
        unread.remove(&column);
    }
    if unread.is_empty() {
        return Ok(input);
    }
    let columns = input.schema().columns().into_iter().enumerate();
    let columns = columns.map(|(i, column)| match unread.contains(&i) {
        true => lit(ScalarValue::Null).alias_qualified(column.relation, column.name),
        false => Expr::Column(column),
    });
    LogicalPlanBuilder::from(input).project(columns)?.build()
}

struct TrainTask {
    target: NewModel,
    trainer: Trainer,
    resources: Resources,
    /// The input's columns that are computed from expressions.
    expressions: Vec<String>,
    keys: ShardKeys,
    has_groups: bool,
    schema: SchemaRef,
}

impl Task for TrainTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn shard_keys(&self) -> Option<ShardKeys> {
        Some(self.keys.clone())
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.target.name)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let start = Instant::now();
        let settings = job.settings()?.clone();
        self.target.check(&settings.catalog)?;
        settings.catalog.check_writable(&self.target.name)?;
        let (mut trainer, pool) =
            self.resources.configure(self.trainer.clone(), &self.target.name.name, &job)?;
        if let Some(init_model) = &job.model {
            trainer = trainer.init_model(init_model.model.clone());
        }
        let input = job.inputs.remove(0);
        if let Some(validation) = job.inputs.pop() {
            trainer = trainer.validation(validation.keep_all(&pool.reservation)?);
        }
        let (trained, device) = train(&trainer, input)?;
        job.metrics.trained(&trained.report, start.elapsed());
        let origin = Origin {
            device: Some(device),
            seconds: Some(start.elapsed().as_millis() as f64 / 1000.0),
            warnings: trained.report.warnings,
        };
        let model = with_expression_columns(trained.model, &self.expressions);
        let store = || self.target.put(&job, model, origin);
        let entry = job.metrics.time("storing_time", store)?;
        let row = ModelRows::summary(&[Arc::clone(&entry)]).finish()?;
        if !self.has_groups {
            return Ok(row);
        }
        let groups = group_summaries(&entry.model).executing()?;
        let groups = summary::of_groups(&row[0], &groups, &trained.report.group_warnings)?;
        Ok(vec![with_group_keys(&entry.model, &groups).executing()?])
    }
}

/// Trains on `input`, here or on the workers, and also names the devices that it ran on.
fn train(trainer: &Trainer, input: InputBatches) -> Result<(Trained, String)> {
    #[cfg(feature = "distributed")]
    if crate::distributed::is_sharded(&input) {
        return crate::distributed::coordinate(trainer, input);
    }
    let trained = trainer.train(input).executing()?;
    let device = trained.report.device.to_string();
    Ok((trained, device))
}
