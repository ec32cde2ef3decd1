//! The arguments and the plan that the scoring table functions share.

use std::sync::Arc;

use arrow_gbdt::internal::{NamedResults, ResultColumn};
use arrow_gbdt::{Offset, ScoreColumn, Unseen};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::result_names::check_name;
use crate::arguments::Call;
use crate::arguments::value::{AsText, FromValue, Value};
use crate::catalog::ModelRef;
use crate::plan::into_plan;
use crate::plan::run_once::share_unrepeatable;
use crate::plan::score::ScoreNode;
use crate::scoring::{ScoreRequest, Scoring};

/// A call of a scoring table function.
pub struct ScoreCall {
    pub model: ModelRef,
    pub request: ScoreRequest,
    pub background: Option<LogicalPlan>,
    input: LogicalPlan,
    /// The input's own columns, without those that the call has computed.
    shown: Vec<Column>,
}

impl ScoreCall {
    pub fn read(call: &mut Call) -> Result<Self> {
        let (model, input) = (call.model()?, call.input()?);
        let shown = input.schema().columns();
        let (input, _) = call.compute_arguments(input)?;
        Ok(Self { model, input, shown, request: request(call)?, background: None })
    }

    /// Makes each item of `lists` a row of the result.
    pub fn read_ranking(&mut self, call: &mut Call, lists: ScoreColumn) -> Result<()> {
        self.request.entries = Some(lists);
        self.request.output = call.optional(&["output"])?.map(|AsText(name)| name);
        let options = &mut self.request.options;
        options.method = call.parsed(&["method"])?;
        options.top_k = call.optional(&["top_k"])?;
        options.direction = call.parsed(&["direction"])?.unwrap_or_default();
        Ok(())
    }

    pub fn read_threshold(&mut self, call: &mut Call) -> Result<()> {
        self.request.options.threshold = call.optional(&["threshold"])?;
        Ok(())
    }

    /// The plan that gives `results`, and then `model_version`.
    pub fn plan(self, call: &mut Call, mut results: NamedResults) -> Result<LogicalPlan> {
        results.push((ResultColumn::ModelVersion, "model_version".to_owned()));
        let prefix: String = call.optional(&["prefix"])?.unwrap_or_default();
        call.finish()?;
        for (_, name) in &mut results {
            name.insert_str(0, &prefix);
            check_name(call, name, self.shown.iter().map(|column| &column.name))?;
        }
        let inputs = share_unrepeatable([self.input].into_iter().chain(self.background).collect())?;
        let inputs = inputs.into_iter().map(|input| call.as_scored(input, self.model.model()));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let scoring = Scoring::new(self.model, Arc::new(self.request), results)?;
        if let Some(background) = inputs.get(1) {
            scoring.check_background(background.schema().inner())?;
        }
        let columns = inputs[0].schema().columns();
        let computed = self.shown.len()..columns.len();
        let offered = columns.into_iter().map(|column| (column.name.clone(), column)).collect();
        let mut node = ScoreNode::new(scoring, inputs.remove(0), inputs.pop(), offered)?;
        node.columns_read()?;
        if computed.is_empty() {
            node.needs_projection = true;
            return Ok(into_plan(node));
        }
        let plan = into_plan(node);
        let mut all = Vec::from_iter(plan.schema().columns().into_iter().map(Expr::from));
        all.drain(computed);
        Projection::try_new(all, Arc::new(plan)).map(LogicalPlan::Projection)
    }
}

/// Reads the arguments that every function which scores rows takes.
pub fn request(call: &mut Call) -> Result<ScoreRequest> {
    let mut request = ScoreRequest { device: call.parsed(&["device"])?, ..ScoreRequest::default() };
    request.options.rounds = call.optional(&["rounds"])?;
    call.read(&["unseen"], &mut request.options.unseen)?;
    call.read(&["offset", "offset_column"], &mut request.options.offset)?;
    Ok(request)
}

impl FromValue for Offset {
    fn expected() -> String {
        "a column's name or a number".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let column = String::from_value(value).map(Self::Column);
        column.or_else(|| f64::from_value(value).map(Self::Constant))
    }
}

impl FromValue for Unseen {
    fn expected() -> String {
        "'missing' or 'error'".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        String::from_value(value)?.parse().ok()
    }
}
