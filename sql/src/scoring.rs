//! What one use of a model computes. Table and scalar functions share it.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_gbdt::internal::{ResultColumn, find_output, result_schema};
use arrow_gbdt::{Device, Offset, ScoreColumn, ScoreOptions, Scorer};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};

use crate::catalog::ModelRef;
use crate::error::Phase;

/// The arguments of a scoring call. They do not depend on the model's version.
#[derive(Debug, Default)]
pub struct ScoreRequest {
    pub options: ScoreOptions,
    /// The device that the call names, which overrides `gbdt.device`.
    pub device: Option<Device>,
    /// The name of the one output to explain.
    pub output: Option<String>,
    /// The column of lists whose items become the result's rows. Without one, rows map one to one.
    pub entries: Option<ScoreColumn>,
}

/// One use of a model: its version, the call's arguments, and the result columns.
#[derive(Clone, Debug)]
pub struct Scoring {
    pub model: ModelRef,
    pub request: Arc<ScoreRequest>,
    pub results: Vec<(ResultColumn, FieldRef)>,
}

impl Scoring {
    /// A use of `model` that gives `results`, each under the name beside it.
    pub fn new(
        model: ModelRef,
        request: Arc<ScoreRequest>,
        results: impl IntoIterator<Item = (ResultColumn, String)>,
    ) -> Result<Self> {
        let (result_columns, names): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let options = options(&model, &request, &result_columns)?;
        let scores = result_schema(model.model(), &options).planning()?;
        let results = result_columns.into_iter().zip(names).map(|(result, name)| {
            let field = Field::new(name, result.data_type(&scores).planning()?, true);
            Ok((result, Arc::new(field)))
        });
        Ok(Self { results: results.collect::<Result<_>>()?, model, request })
    }

    /// The same results from another version, which must give them the same types.
    pub fn with_model(&self, model: ModelRef) -> Result<Self> {
        if model == self.model {
            return Ok(self.clone());
        }
        let results =
            self.results.iter().map(|(result, field)| (result.clone(), field.name().clone()));
        let scoring = Self::new(model, Arc::clone(&self.request), results);
        let same = scoring.ok().filter(|scoring| scoring.results == self.results);
        same.ok_or_else(|| changed_schema(&self.model))
    }

    pub fn options(&self) -> Result<ScoreOptions> {
        options(&self.model, &self.request, self.results.iter().map(|(result, _)| result))
    }

    /// Whether the results need anything from the trees.
    pub fn needs_scores(&self) -> bool {
        self.request.entries.is_some() || self.results.iter().any(|(p, _)| !p.needs().is_empty())
    }

    /// Binds the model to these columns.
    pub fn scorer(&self, columns: SchemaRef, options: ScoreOptions) -> Result<Scorer> {
        let scorer = self.model.model().scorer(columns, options);
        scorer.map_err(|why| plan_datafusion_err!("model '{}': {why}", self.model.name))
    }

    /// Refuses a background that lacks a feature. It needs no offset.
    pub fn check_background(&self, columns: &SchemaRef) -> Result<()> {
        let mut options = ScoreOptions::default();
        options.offset = Offset::Constant(0.0);
        let scorer = self.model.model().scorer(Arc::clone(columns), options);
        scorer.map(drop).map_err(|why| plan_datafusion_err!("in the background: {why}"))
    }

    /// The positions of the columns that the model reads.
    pub fn columns_read(&self, columns: SchemaRef) -> Result<Vec<usize>> {
        let read = self.scorer(Arc::clone(&columns), self.options()?)?.input_columns();
        let mut seen = HashMap::<&str, usize>::new();
        for field in columns.fields() {
            *seen.entry(field.name()).or_default() += 1;
        }
        match read.iter().map(|&i| columns.field(i).name()).find(|name| seen[name.as_str()] > 1) {
            Some(name) => plan_err!(
                "model '{}' reads '{name}', and is given two columns of that name",
                self.model.name
            ),
            None => Ok(read),
        }
    }
}

/// The error of a view or prepared statement whose model no longer gives the results that it was
/// planned with.
pub fn changed_schema(model: &ModelRef) -> DataFusionError {
    plan_datafusion_err!(
        "model '{}' was replaced by one whose results have other names or types; \
         create the view or prepare the statement again",
        model.name
    )
}

fn options<'a>(
    model: &ModelRef,
    request: &ScoreRequest,
    result_columns: impl IntoIterator<Item = &'a ResultColumn>,
) -> Result<ScoreOptions> {
    let mut options = request.options.clone();
    ResultColumn::ask_for(result_columns, request.entries, &mut options);
    let find = |name| find_output(model.model(), name, &format!("model '{}'", model.name));
    options.output = request.output.as_deref().map(find).transpose().planning()?;
    Ok(options)
}

/// The schema of columns that are offered to a model under these names.
pub fn named_columns<'a>(columns: impl Iterator<Item = (&'a str, &'a FieldRef)>) -> SchemaRef {
    let fields = columns.map(|(name, field)| match field.name() == name {
        true => Arc::clone(field),
        false => Arc::new(Field::new(name, field.data_type().clone(), true)),
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A batch that may have no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

impl PartialEq for Scoring {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.request, &other.request)
            && (&self.model, &self.results) == (&other.model, &other.results)
    }
}

impl Eq for Scoring {}

impl Hash for Scoring {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.model, &self.results).hash(state);
    }
}
