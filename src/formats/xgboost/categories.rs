//! The codes that an exported model's categories have in XGBoost.

use serde_json::Number;

use super::document::{Encoding, Encodings};
use crate::data::feature::Feature;
use crate::data::fields::ValueKind;
use crate::error::{Result, bail};
use crate::model::tree::CategorySet;

/// XGBoost holds a code in an `f32`.
const MAX_CODE: u32 = (1 << 24) - 1;

/// A split lists up to this many categories in order to keep its children where they are.
const SHORT_LIST: usize = 256;

/// The code that XGBoost knows each category by.
///
/// If any feature's categories have names, the file lists the values, rare ones too, and a value's
/// code is its position. Otherwise the model was imported with bare codes, which go back as they came.
pub(super) struct CategoryCodes<'a> {
    features: &'a [Feature],
    has_names: bool,
    /// By feature: XGBoost's code for each of [`Feature::category_values`].
    codes: Vec<Vec<u32>>,
}

impl<'a> CategoryCodes<'a> {
    pub fn new(features: &'a [Feature]) -> Result<Self> {
        let has_names =
            features.iter().any(|feature| feature.categories().is_some() && !feature.is_open());
        let codes = features.iter().map(if has_names { positions } else { bare_codes });
        Ok(Self { features, has_names, codes: codes.collect::<Result<_>>()? })
    }

    /// Whether the feature's categories are whole numbers that are not their own codes.
    pub fn has_numbers_for_names(&self, feature: usize) -> bool {
        let feature = &self.features[feature];
        self.has_names && feature.source.kind == ValueKind::Number && feature.categories().is_some()
    }

    pub fn feature_types(&self) -> Vec<String> {
        let name = |feature: &Feature| {
            if feature.is_open() || feature.category_values().next().is_some() {
                "c"
            } else {
                "float"
            }
        };
        self.features.iter().map(|feature| name(feature).to_owned()).collect()
    }

    /// The codes that XGBoost must send right, and whether they are those in `set`, so that the
    /// children change places. It refuses an empty list, and sends all that is unlisted left.
    pub fn right_side(&self, id: usize, set: &CategorySet, prefer_swap: bool) -> (Vec<u32>, bool) {
        let feature = &self.features[id];
        let Some(all) = feature.categories() else { return (Vec::new(), false) };
        let common = all.common.len() as u32;
        let rare = if feature.is_open() { 0 } else { all.rare.len() as u32 };
        let rare_inside = set.contains(common);
        let inside = set.codes().filter(|&code| code < common).count()
            + (rare * u32::from(rare_inside)) as usize;
        let outside = (common + rare) as usize - inside;
        let swap = match (inside, outside) {
            _ if feature.is_open() => !rare_inside,
            (0, _) | (_, 0) => outside == 0,
            _ if inside.max(outside) > SHORT_LIST => inside < outside,
            _ => prefer_swap,
        };
        let listed = (0..common).filter(|&code| set.contains(code) == swap);
        let listed = listed.chain(common..common + rare * u32::from(rare_inside == swap));
        let mut listed: Vec<_> = listed.map(|code| self.codes[id][code as usize]).collect();
        listed.sort_unstable();
        (listed, swap)
    }

    pub fn encodings(&self) -> Result<Encodings> {
        let mut all = Encodings::default();
        if !self.has_names {
            return Ok(all);
        }
        all.feature_segments.push(0);
        for (feature, codes) in self.features.iter().zip(&self.codes) {
            let values: Vec<_> = feature.category_values().collect();
            let values: Vec<_> = order(codes).into_iter().map(|at| values[at].as_str()).collect();
            let (encoding, order) = match feature.source.kind {
                ValueKind::Number if !values.is_empty() => numbers(feature, &values)?,
                _ => texts(&values),
            };
            all.enc.push(encoding);
            all.sorted_idx.extend(order);
            all.feature_segments.push(all.sorted_idx.len());
        }
        Ok(all)
    }
}

/// The codes of a feature that was imported without names: its values themselves.
fn bare_codes(feature: &Feature) -> Result<Vec<u32>> {
    let code = |value: &String| match value.parse() {
        Ok(code) if code <= MAX_CODE => Ok(code),
        _ => bail!(Format, "XGBoost cannot hold the code {value} of '{}'", feature.name),
    };
    feature.category_values().map(code).collect()
}

/// Where each of the feature's values is in the file's list.
///
/// XGBoost before 3.1 ignores the list, and takes a column's own codes. So trained categories are listed
/// in ascending order, in which pandas and scikit-learn number them. Imported ones keep their codes.
fn positions(feature: &Feature) -> Result<Vec<u32>> {
    let values: Vec<_> = feature.category_values().map(String::as_str).collect();
    let listed = match feature.source.kind {
        _ if feature.source.data_type.is_none() => (0..values.len()).collect(),
        ValueKind::Number => numbers(feature, &values)?.1,
        _ => order(&values),
    };
    Ok(order(&listed).into_iter().map(|position| position as u32).collect())
}

/// The positions of `values`, from that of the least to that of the greatest.
fn order<T: Ord>(values: &[T]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by_key(|&at| &values[at]);
    order
}

/// The list of a feature's whole numbers, and their [`order`].
fn numbers(feature: &Feature, values: &[&str]) -> Result<(Encoding, Vec<usize>)> {
    let number = |value: &&str| match value.parse::<i64>() {
        Ok(number) => Ok(number),
        Err(_) => bail!(Format, "XGBoost cannot hold the category {value} of '{}'", feature.name),
    };
    let numbers = values.iter().map(number).collect::<Result<Vec<_>>>()?;
    let values = numbers.iter().map(|&number| Number::from(number)).collect();
    Ok((Encoding { offsets: None, number_type: Some(Encoding::INT64), values }, order(&numbers)))
}

/// The list of a feature's texts, and their [`order`]. XGBoost stores and compares them as signed bytes.
fn texts(values: &[&str]) -> (Encoding, Vec<usize>) {
    let texts: Vec<&[i8]> =
        values.iter().map(|text| bytemuck::cast_slice(text.as_bytes())).collect();
    let (mut offsets, mut values) = (Vec::from_iter(texts.first().map(|_| 0)), Vec::new());
    for text in &texts {
        values.extend(text.iter().map(|&byte| Number::from(byte)));
        offsets.push(values.len());
    }
    (Encoding { offsets: Some(offsets), number_type: None, values }, order(&texts))
}
