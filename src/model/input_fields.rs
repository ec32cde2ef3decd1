//! The columns that a model was trained from, as Arrow fields.

use arrow::datatypes::{DataType, Field};
use foldhash::{HashMap, HashSet};

use super::Ensemble;
use super::tables::type_name;
use crate::data::feature::{ColumnPart, Feature};
use crate::data::field_metadata::TEXT_FORMAT;
use crate::data::fields::parse_scalar_type;

impl Ensemble {
    /// See [`Model::input_names`](crate::Model::input_names). It also gives each feature's position there.
    pub fn inputs(&self) -> (Vec<&str>, Vec<usize>) {
        let (mut names, mut seen) = (Vec::new(), HashMap::default());
        let position = |name| {
            *seen.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            })
        };
        let positions = self.features.iter().map(Feature::input_name).map(position).collect();
        names.extend(self.key_columns());
        (names, positions)
    }

    /// See [`Model::input_fields`](crate::Model::input_fields).
    pub fn input_fields(&self) -> Vec<Field> {
        let record = &self.record;
        let features = self.features.iter().filter(|feature| {
            matches!(feature.part, ColumnPart::Whole | ColumnPart::Word(_) | ColumnPart::Rank(_))
        });
        let features = features.map(|feature| {
            (
                &feature.source.column,
                parse_scalar_type(type_name(feature)).unwrap_or(DataType::Null),
            )
        });
        let label = self.labels().into_iter().filter_map(|label| {
            let own = label.classes.as_ref().map_or(&DataType::Float64, |all| all.data_type());
            Some((label.name.as_ref()?, own.clone()))
        });
        let keys = self.partition.iter().flat_map(|partition| &partition.keys);
        let keys = keys.map(|(name, values)| (name, values.data_type().clone()));
        let numbers =
            record.weight.iter().chain(&self.offset).map(|name| (name, DataType::Float64));
        let others = record.text_formats.keys().map(|name| (name, DataType::Null));
        let field = |(name, data_type): (&String, DataType)| {
            let format =
                record.text_formats.get(name).map(|text| (TEXT_FORMAT.into(), text.clone()));
            Field::new(name, data_type, true).with_metadata(format.into_iter().collect())
        };
        let (all, mut seen) =
            (features.chain(keys).chain(label).chain(numbers).chain(others), HashSet::default());
        all.filter(|(name, _)| seen.insert(*name)).map(field).collect()
    }
}
