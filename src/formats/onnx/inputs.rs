//! From an input for each column to the matrix that the trees read.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::graph::GraphBuilder;
use super::proto::{Attribute, DOUBLE, INT64, Port, STRING};
use crate::data::feature::{ColumnPart, Feature};
use crate::data::fields::ValueKind;
use crate::data::names::list;
use crate::error::{Result, bail};
use crate::model::Ensemble;

/// The whole numbers that a double tells apart. The next stands for NULL.
const EXACT: i64 = (1 << 53) - 1;

/// The code of a category that is missing or unseen.
pub(super) const MISSING_CODE: i64 = -1;

/// The name of the input that `feature` reads: a key of a map has its own.
pub(super) fn input_name(feature: &Feature) -> &str {
    if feature.part.is_sparse() { &feature.name } else { &feature.source.column }
}

/// `model`, reading one list if its columns are the numbers `f[0]`, `f[1]` and so on: a matrix is one
/// input, whether training read it by rows or by columns.
pub(super) fn with_matrix_as_list(model: &Ensemble) -> Cow<'_, Ensemble> {
    let list = model.features.first().and_then(|first| first.source.column.strip_suffix("[0]"));
    let is_element = |list: &str, (index, it): (usize, &Feature)| {
        (&it.part, it.source.kind) == (&ColumnPart::Whole, ValueKind::Number)
            && it.source.column == format!("{list}[{index}]")
    };
    let is_matrix = |list: &&str| model.features.iter().enumerate().all(|it| is_element(list, it));
    let Some(list) = list.filter(is_matrix) else { return Cow::Borrowed(model) };
    let mut model = model.clone();
    for (index, feature) in (0..).zip(&mut model.features) {
        Arc::make_mut(&mut feature.source).column = list.into();
        feature.part = ColumnPart::Element(index);
    }
    Cow::Owned(model)
}

/// Declares the inputs. It gives the matrix of the `used` features, whose categories are codes.
pub(super) fn matrix(
    builder: &mut GraphBuilder,
    model: &Ensemble,
    used: &[usize],
    warnings: &mut Vec<String>,
) -> Result<String> {
    let mut widths = HashMap::default();
    for feature in &model.features {
        if let ColumnPart::Element(index) = feature.part {
            let width: &mut usize = widths.entry(input_name(feature)).or_default();
            *width = (index as usize + 1).max(*width);
        }
    }
    let is_read =
        |(id, it): &(usize, &Feature)| !it.part.is_sparse() || used.binary_search(id).is_ok();
    let element = |it: &Feature| if it.source.kind == ValueKind::Text { STRING } else { DOUBLE };
    let ports = model
        .features
        .iter()
        .enumerate()
        .filter(is_read)
        .map(|(_, it)| (input_name(it), element(it)));
    let mut seen = HashSet::default();
    let ports = ports
        .chain(model.offset.as_deref().map(|name| (name, DOUBLE)))
        .filter(|it| seen.insert(it.0));
    builder.graph.inputs =
        ports.map(|(name, it)| Port::new(name, it, widths.get(name).copied())).collect();

    let features = || used.iter().map(|&id| &model.features[id]);
    let mut warn = |has: fn(&Feature) -> bool, what: &str| {
        let names = Vec::from_iter(features().filter(|it| has(it)).map(|it| it.name.as_str()));
        warnings
            .extend((!names.is_empty()).then(|| format!("{what}: {}", list(names.into_iter()))));
    };
    warn(
        |it| !matches!(it.source.kind, ValueKind::Number | ValueKind::Text),
        "give dates and times as microseconds, dates since 1970",
    );
    warn(
        |it| it.category_values().any(String::is_empty),
        "the empty text is a category, so give NULL as a text that is none",
    );

    let columns = features().map(|feature| column(builder, feature)).collect::<Result<Vec<_>>>()?;
    Ok(builder.apply_with("Concat", &Vec::from_iter(&columns), vec![Attribute::integer("axis", 1)]))
}

/// The values of `feature`, as a matrix of one column.
fn column(builder: &mut GraphBuilder, feature: &Feature) -> Result<String> {
    let mut value = input_name(feature).to_owned();
    if let ColumnPart::Element(index) = feature.part {
        value = builder.column(&value, index as usize);
    }
    if let Some(sentinel) = feature.missing.filter(|_| feature.source.kind != ValueKind::Text) {
        let above = builder.with_number("GreaterOrEqual", &value, sentinel.low);
        let below = builder.with_number("LessOrEqual", &value, sentinel.high);
        let is_missing = builder.apply("And", &[&above, &below]);
        value = replace(builder, &is_missing, f64::NAN, &value);
    }
    if let Some(common) = feature.code_names() {
        value = codes(builder, feature, common, value)?;
    }
    if let ColumnPart::Rank(_) = feature.part {
        let is_missing = builder.with_number("Less", &value, 0.0);
        value = replace(builder, &is_missing, f64::NAN, &value);
    }
    Ok(builder.reshape(&value, &[-1, 1]))
}

/// `value`, with `number` where `condition` holds.
fn replace(builder: &mut GraphBuilder, condition: &String, number: f64, value: &String) -> String {
    let number = builder.number(number);
    builder.apply("Where", &[condition, &number, value])
}

/// The code of each `value` of `feature`, which has these `common` categories.
fn codes(
    builder: &mut GraphBuilder,
    feature: &Feature,
    common: &[String],
    mut value: String,
) -> Result<String> {
    let names =
        Vec::from_iter(common.iter().chain(feature.category_values().skip(common.len())).cloned());
    let mut codes = Vec::from_iter((0..names.len()).map(|at| at.min(common.len()) as i64));
    let keys = if feature.source.kind == ValueKind::Text {
        Attribute::texts("keys_strings", names)
    } else {
        let exact = |name: &String| name.parse().ok().filter(|it| (-EXACT..=EXACT).contains(it));
        let Some(mut keys) = names.iter().map(exact).collect::<Option<Vec<i64>>>() else {
            bail!(
                Format,
                "a double cannot tell the categories of '{}' apart: train with it as text",
                feature.name
            );
        };
        let is_null = builder.apply("IsNaN", &[&value]);
        value = replace(builder, &is_null, (EXACT + 1) as f64, &value);
        value = builder.cast(&value, INT64);
        keys.push(EXACT + 1);
        codes.push(MISSING_CODE);
        Attribute::integers("keys_int64s", keys)
    };
    let other = if feature.is_open() { common.len() as i64 } else { MISSING_CODE };
    let attributes = vec![
        keys,
        Attribute::integers("values_int64s", codes),
        Attribute::integer("default_int64", other),
    ];
    let codes = builder.apply_with("LabelEncoder", &[&value], attributes);
    Ok(builder.cast(&codes, DOUBLE))
}
