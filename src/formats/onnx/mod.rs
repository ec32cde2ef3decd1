//! Writing a model as an ONNX graph, from its columns to its results. docs/models.md describes it.

mod graph;
mod inputs;
mod proto;
mod trees;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use prost::Message;

use super::refuse_unsupported;
use crate::data::feature::ColumnPart;
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::model::label::Label;
use crate::objective::Link;
use graph::{GraphBuilder, ML_DOMAIN};
use proto::{Attribute, DOUBLE, INT64, Model, OperatorSet, Port, Tensor};

/// The model as an ONNX file, and what its user must know.
pub(crate) fn write(model: &Ensemble) -> Result<(Vec<u8>, Vec<String>)> {
    refuse_unsupported(model, "ONNX", |part| matches!(part, ColumnPart::Rank(_)))?;
    if model.trees.is_empty() {
        bail!(Format, "ONNX needs a tree, and the model has none");
    }
    let model = &*inputs::with_matrix_as_list(model);
    let columns = model.features.iter().map(inputs::input_name).chain(model.offset.as_deref());
    let (mut builder, mut warnings) = (GraphBuilder::new(columns), Vec::new());
    let is_used = model.used_features(model.trees.len());
    let mut used = Vec::from_iter((0..is_used.len()).filter(|&id| is_used[id]));
    // Trees without a split still need to know how many rows there are.
    used.extend(used.is_empty().then_some(0));

    let matrix = inputs::matrix(&mut builder, model, &used, &mut warnings)?;
    let sums = trees::sums(&mut builder, model, &used, &matrix);
    let intercepts = builder.constant(Tensor::numbers(model.intercepts.clone()));
    let mut raw = builder.apply("Add", &[&sums, &intercepts]);
    if let Some(column) = &model.offset {
        let offset =
            if model.is_exposure { builder.apply("Log", &[column]) } else { column.clone() };
        let offset = builder.reshape(&offset, &[-1, 1]);
        raw = builder.apply("Add", &[&raw, &offset]);
    }
    outputs(&mut builder, model, &raw)?;

    let graph = builder.graph;
    let is_taken =
        |it: &&Port| it.name.is_empty() || graph.outputs.iter().any(|other| other.name == it.name);
    if let Some(Port { name, .. }) = graph.inputs.iter().find(is_taken) {
        bail!(Format, "an ONNX input cannot be called '{name}': train with the column renamed");
    }
    let sets = [("", 17), (ML_DOMAIN, 3)]
        .map(|(domain, version)| OperatorSet { domain: domain.into(), version });
    let file = Model {
        ir_version: 8,
        producer_name: "gbdt".into(),
        graph: Some(graph),
        operator_sets: sets.into(),
    };
    if file.encoded_len() > i32::MAX as usize {
        bail!(Format, "the model is too large for ONNX, whose files hold 2 GiB");
    }
    Ok((file.encode_to_vec(), warnings))
}

/// Adds the results of `gbdt_predict`, from the matrix of `raw` scores.
fn outputs(builder: &mut GraphBuilder, model: &Ensemble, raw: &String) -> Result<()> {
    let (count, by_row) = (model.outputs(), || vec![Attribute::integer("axis", 1)]);
    let responses = match model.objective.link() {
        Link::Identity => raw.clone(),
        Link::Sigmoid => builder.apply("Sigmoid", &[raw]),
        Link::Exp => builder.apply("Exp", &[raw]),
        Link::Softmax => builder.apply_with("Softmax", &[raw], by_row()),
        Link::Sorted => {
            let all = builder.integers(&[count as i64]);
            builder.apply_with("TopK", &[raw, &all], vec![Attribute::integer("largest", 0)])
        }
    };
    let likeliest = (model.objective.link() == Link::Softmax)
        .then(|| builder.apply_with("ArgMax", &[&responses], by_row()));
    let shown = |builder: &mut GraphBuilder, matrix: &String, at: usize| match &likeliest {
        Some(_) if count == 2 => builder.column(matrix, 1),
        Some(class) => {
            let column = builder.apply_with("GatherElements", &[matrix, class], by_row());
            builder.reshape(&column, &[-1])
        }
        None => builder.column(matrix, at),
    };
    for (at, name) in model.result_names("prediction").iter().enumerate() {
        let response = shown(builder, &responses, at);
        if !model.classifies() {
            builder.output(&response, Port::new(name, DOUBLE, None));
            continue;
        }
        let position = match (model.record.threshold, &likeliest) {
            (Some(threshold), _) => builder.with_number("GreaterOrEqual", &response, threshold),
            (None, Some(class)) => builder.reshape(class, &[-1]),
            (None, None) => builder.with_number("Greater", &response, 0.5),
        };
        let classes = classes(model.labels()[at])?;
        let port = Port::new(name, classes.element, None);
        let (classes, position) = (builder.constant(classes), builder.cast(&position, INT64));
        let class = builder.apply("Gather", &[&classes, &position]);
        builder.output(&class, port);
    }
    for (stem, matrix) in [("probability", &responses), ("raw_score", raw)]
        .into_iter()
        .skip(usize::from(!model.classifies()))
    {
        for (at, name) in model.result_names(stem).iter().enumerate() {
            let column = shown(builder, matrix, at);
            builder.output(&column, Port::new(name, DOUBLE, None));
        }
    }
    if likeliest.is_some() {
        builder.output(&responses, Port::new("probabilities", DOUBLE, Some(count)));
    }
    Ok(())
}

/// The classes in their own type, or else as text.
fn classes(label: &Label) -> Result<Tensor> {
    let classes = label.classes.as_ref().expect("a classifier has classes");
    Ok(match classes.data_type() {
        DataType::Boolean => Tensor::flags(classes.as_boolean().values().iter().collect()),
        whole if whole.is_integer() && cast(classes, &DataType::Int64)?.null_count() == 0 => {
            Tensor::integers(
                cast(classes, &DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec(),
            )
        }
        number if number.is_floating() => Tensor::numbers(
            cast(classes, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec(),
        ),
        _ => Tensor::texts(label.class_names()),
    })
}
