//! The scalar functions: `gbdt_predict('late', *)` and its kin.
//!
//! A call passes through three states. As registered, it knows only the catalog. Each execution
//! pins a version of the model. The optimiser then binds the arguments by name and, where it can,
//! replaces the call with a column of a scoring node (see `plan/rules/lift.rs`).

mod arguments;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow_gbdt::internal::ResultColumn;
use arrow_gbdt::{Device, Model, ScoreColumn, Scorer};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_err, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::catalog::{Catalog, ModelName, ModelRef};
use crate::error::Phase;
use crate::expr::string_literal;
use crate::scoring::{Scoring, batch_of, named_columns};
use crate::settings::Settings;
pub use arguments::Arguments;

/// The first sentence of the reference's section on the scalar functions.
pub const SUMMARY: &str =
    "Each gives one result of a model for the current row, wherever an expression can stand.";

/// The rest of the reference's section on the scalar functions.
pub const DETAILS: &str = r"
```sql
SELECT carrier, avg(gbdt_predict_proba('late', *)) AS risk FROM schedule GROUP BY carrier;

SELECT flight_id, gbdt_shap('late', s.*)['precip'] AS due_to_rain FROM schedule s;

SELECT * FROM gbdt_train('simple', flights, label => 'is_late', features => ['distance', 'carrier'], rounds => 10);
SELECT gbdt_predict('simple', {distance: 800 / 1.609, carrier: 'UA'});
```

After the model's name come `*`, `t.*`, columns, or one struct. Features are found by name, never by position.
In `ORDER BY`, `*` means only the selected columns.

The fields of `gbdt_shap` add up to the raw score. If a feature is called `baseline`, it keeps that name, and the baseline is `_baseline`.

A call runs as the table functions do, in large batches on the session's device. A few cannot, and are scored in place,
on the CPU, with the same results: calls in a join's condition, a correlated subquery, `UPDATE` or `DELETE`, and calls with
computed arguments or an offset under `CASE`, `AND`, `OR` or `coalesce`.
";

/// Which of the scalar functions is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarKind {
    Predict,
    Probability,
    RawScore,
    Leaves,
    Shap,
}

impl ScalarKind {
    pub const ALL: [Self; 5] =
        [Self::Predict, Self::Probability, Self::RawScore, Self::Leaves, Self::Shap];

    pub fn name(self) -> &'static str {
        match self {
            Self::Predict => "gbdt_predict",
            Self::Probability => "gbdt_predict_proba",
            Self::RawScore => "gbdt_raw_score",
            Self::Leaves => "gbdt_leaves",
            Self::Shap => "gbdt_shap",
        }
    }

    /// A description of the function's result, for the reference.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Predict => {
                "The `prediction`; several quantiles or targets are a struct, `{p10, p90}`."
            }
            Self::Probability => "The `probability`; those of several targets are a struct.",
            Self::RawScore => "The `raw_score`; several quantiles or targets are a struct.",
            Self::Leaves => "A list of the `node` that the row reaches in each tree.",
            Self::Shap => {
                "A struct with a field for each feature, and `baseline`; with several outputs, a \
                 list of them."
            }
        }
    }

    fn result_column(self, model: &Model) -> Result<ResultColumn> {
        let column = match self {
            Self::Predict => ScoreColumn::Prediction,
            Self::Probability => ScoreColumn::Probability,
            Self::RawScore => ScoreColumn::RawScore,
            Self::Leaves => return Ok(ResultColumn::Leaves),
            Self::Shap => return Ok(ResultColumn::Shap),
        };
        let (mut results, names): (Vec<_>, _) =
            ResultColumn::scores(model, column).planning()?.into_iter().unzip();
        Ok(if results.len() == 1 {
            results.remove(0)
        } else {
            ResultColumn::Outputs(column, names)
        })
    }
}

/// The scalar functions, ready to be registered.
pub fn functions(catalog: &Catalog) -> impl Iterator<Item = Arc<ScalarUDF>> {
    ScalarKind::ALL.into_iter().map(|kind| {
        // Volatile, or a call on constants would be folded into a prepared statement for good.
        let signature = Signature::variadic_any(Volatility::Volatile);
        let catalog = catalog.clone();
        Arc::new(ScoreUdf { kind, signature, catalog, pinned: None, bound: None }.into())
    })
}

/// Whether `function` is one of our scalar functions.
#[cfg(feature = "distributed")]
pub fn is_ours(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<ScoreUdf>().is_some()
}

/// A scalar function, in any of the three states of a call.
#[derive(Clone, Debug)]
struct ScoreUdf {
    kind: ScalarKind,
    signature: Signature,
    catalog: Catalog,
    pinned: Option<ModelRef>,
    bound: Option<Arc<BoundCall>>,
}

/// A call that stays in its expression, and scores each batch on the CPU.
#[derive(Debug)]
struct BoundCall {
    scoring: Scoring,
    /// The names of the arguments that follow the model's name.
    names: Vec<String>,
    scorer: OnceLock<Scorer>,
}

impl ScoreUdf {
    fn model_name(&self, argument: Option<&str>) -> Result<ModelName> {
        ModelName::parse(argument.ok_or_else(|| {
            plan_datafusion_err!(
                "{}: the first argument must be a model's name, in quotes",
                self.name()
            )
        })?)
    }

    fn model(&self, argument: Option<&str>) -> Result<ModelRef> {
        self.pinned.clone().map_or_else(|| self.catalog.get(&self.model_name(argument)?), Ok)
    }

    fn scoring(&self, model: ModelRef) -> Result<Scoring> {
        let result = (self.kind.result_column(model.model())?, self.name().to_owned());
        Scoring::new(model, Arc::default(), [result])
    }
}

impl ScalarUDFImpl for ScoreUdf {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on the model", self.name())
    }

    fn with_updated_config(&self, options: &ConfigOptions) -> Option<ScalarUDF> {
        Some(Self { catalog: Settings::of(options).ok()?.catalog.clone(), ..self.clone() }.into())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let name = args.scalar_arguments.first().and_then(|name| (*name)?.try_as_str()?);
        Ok(Arc::clone(&self.scoring(self.model(name)?)?.results[0].1))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bound = self.bound.as_ref().ok_or_else(|| {
            plan_datafusion_err!("{} can be used only in a query that is optimised", self.name())
        })?;
        let names = bound.names.iter().map(String::as_str);
        let schema = named_columns(names.zip(&args.arg_fields[1..]));
        let columns = args.args[1..].iter().map(|column| column.to_array(args.number_rows));
        let batch = batch_of(&schema, columns.collect::<Result<_>>()?, args.number_rows)?;
        let scorer = match bound.scorer.get() {
            Some(scorer) => scorer,
            None => {
                let mut options = bound.scoring.options()?;
                options.device = Device::Cpu;
                let scorer = bound.scoring.scorer(schema, options)?;
                bound.scorer.get_or_init(|| scorer)
            }
        };
        let scores = scorer.score(&batch).executing()?;
        bound.scoring.results[0].0.of_rows(&scores).executing().map(ColumnarValue::Array)
    }
}

impl PartialEq for ScoreUdf {
    fn eq(&self, other: &Self) -> bool {
        let names = |f: &Self| f.bound.as_ref().map(|bound| bound.names.clone());
        (self.kind, &self.pinned, names(self)) == (other.kind, &other.pinned, names(other))
    }
}

impl Eq for ScoreUdf {}

impl Hash for ScoreUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}

/// A call of one of the scalar functions, in an expression.
pub struct ScalarCall<'a> {
    function: &'a ScoreUdf,
    /// The call's arguments, of which the model's name comes first.
    args: &'a [Expr],
}

impl<'a> ScalarCall<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some(Self { function: call.func.inner().downcast_ref()?, args: &call.args })
    }

    pub fn model_name(&self) -> Result<ModelName> {
        self.function.model_name(self.args.first().and_then(string_literal))
    }

    /// What the call computes.
    pub fn scoring(&self) -> Result<Scoring> {
        self.function.scoring(self.function.model(self.args.first().and_then(string_literal))?)
    }

    /// Whether the call's arguments have been matched to the model's features.
    pub fn is_bound(&self) -> bool {
        self.function.bound.is_some()
    }

    /// The call of `model` on `values`, which the model knows by `names`.
    pub fn bound_to(&self, model: ModelRef, names: Vec<String>, values: Vec<Expr>) -> Result<Expr> {
        self.rebuild(model, Some(names), self.args[..1].iter().cloned().chain(values).collect())
    }

    pub fn with_model(&self, model: ModelRef) -> Result<Expr> {
        let names = self.function.bound.as_ref().map(|bound| bound.names.clone());
        self.rebuild(model, names, self.args.to_vec())
    }

    fn rebuild(
        &self,
        model: ModelRef,
        names: Option<Vec<String>>,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        let mut function = self.function.clone();
        if let Some(names) = names {
            let scoring = function.scoring(model.clone())?;
            function.bound = Some(Arc::new(BoundCall { scoring, names, scorer: OnceLock::new() }));
        }
        function.pinned = Some(model);
        Ok(ScalarUDF::from(function).call(args))
    }
}
