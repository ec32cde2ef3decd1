//! What each column of the input is for.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};

use crate::data::field_metadata::ambiguity;
use crate::data::fields::ValueKind;
use crate::data::names::{Names, repeated};
use crate::error::{Result, bail};
use crate::objective::Objective;
use crate::params::Params;

/// A column that a parameter names.
#[derive(Clone, Debug)]
pub(crate) struct Role {
    pub parameter: &'static str,
    /// The column's name, as the schema spells it.
    pub column: String,
    pub position: usize,
    pub data_type: DataType,
}

impl Role {
    pub fn arrays(&self, batches: &[RecordBatch]) -> Vec<ArrayRef> {
        batches.iter().map(|batch| batch.column(self.position).clone()).collect()
    }

    pub fn is_exposure(&self) -> bool {
        self.parameter == "exposure"
    }

    pub fn is_text(&self) -> bool {
        ValueKind::of(&self.data_type) == Some(ValueKind::Text)
    }

    /// Finds the column `name`, if one is named, and checks that its type suits `parameter`.
    pub fn find(
        schema: &Schema,
        parameter: &'static str,
        name: Option<&str>,
    ) -> Result<Option<Self>> {
        name.map(|name| Self::require(schema, parameter, name)).transpose()
    }

    /// The columns that a list `names`, each of which it may name only once.
    pub fn all(schema: &Schema, parameter: &'static str, names: &[String]) -> Result<Vec<Self>> {
        let roles = names.iter().map(|name| Self::require(schema, parameter, name));
        let roles = roles.collect::<Result<Vec<_>>>()?;
        if let Some(name) = repeated(roles.iter().map(|role| role.column.as_str())) {
            bail!(Parameter, "{parameter} has '{name}' twice");
        }
        Ok(roles)
    }

    pub fn require(schema: &Schema, parameter: &'static str, name: &str) -> Result<Self> {
        let position = column_names(schema).require(name, parameter)?;
        let field = schema.field(position);
        let (column, data_type) = (field.name().clone(), field.data_type().clone());
        let kind = ValueKind::of(&data_type);
        let (number, text) = (kind == Some(ValueKind::Number), kind == Some(ValueKind::Text));
        let (suits, wanted) = match parameter {
            "label" => (number || text, "a number, a boolean or text"),
            "group" | "validation_by" | "fold_by" | "partition_by" => {
                (kind.is_some(), "a number, a date or text")
            }
            "order_by" => (kind.is_some() && !text, "a number, a date or a time"),
            "event" => (number, "a boolean"),
            _ => (number, "a number"),
        };
        if !suits {
            if let Some(message) = ambiguity(field) {
                bail!(Data, "{message}");
            }
            let verb = if kind.is_some() { "cast it to" } else { "compute from it" };
            bail!(Data, "the {parameter} column '{column}' is {data_type}: {verb} {wanted}");
        }
        Ok(Self { parameter, column, position, data_type })
    }
}

/// Keeps `columns` out of the features of `params`. If those are listed, it refuses one among them.
pub(crate) fn hide(columns: &[Role], params: &mut Params, schema: &Schema) -> Result<()> {
    let Some(features) = &params.features else {
        params.exclude.extend(columns.iter().map(|role| role.column.clone()));
        return Ok(());
    };
    let names = column_names(schema);
    for feature in features {
        let position = names.require(feature, "features")?;
        if let Some(role) = columns.iter().find(|role| role.position == position) {
            bail!(Parameter, "{role} cannot also be a feature");
        }
    }
    Ok(())
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the {} column '{}'", self.parameter, self.column)
    }
}

fn column_names(schema: &Schema) -> Names<'_> {
    Names::new(schema.fields().iter().map(|field| field.name().as_str()))
}

/// The columns that are never features.
#[derive(Debug, Clone)]
pub(crate) struct Roles {
    pub label: Role,
    pub weight: Option<Role>,
    /// The offset, or the exposure.
    pub offset: Option<Role>,
    pub group: Option<Role>,
    pub event: Option<Role>,
    pub label_upper: Option<Role>,
}

impl Roles {
    pub fn find(params: &Params, schema: &Schema) -> Result<Self> {
        let find =
            |parameter, name: &Option<String>| Role::find(schema, parameter, name.as_deref());
        let label = Role::require(schema, "label", &params.label)?;
        let wants_classes = params.positive_class.is_some()
            || params.objective.as_ref().is_some_and(Objective::classifies);
        if let Some(message) = ambiguity(schema.field(label.position)).filter(|_| !wants_classes) {
            bail!(Data, "{message}");
        }
        Ok(Self {
            label,
            weight: find("weight", &params.weight)?,
            offset: find("offset", &params.offset)?.or(find("exposure", &params.exposure)?),
            group: find("group", &params.group)?,
            event: find("event", &params.event)?,
            label_upper: find("label_upper", &params.label_upper)?,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Role> {
        let others = [&self.weight, &self.offset, &self.group, &self.event, &self.label_upper];
        std::iter::once(&self.label).chain(others.into_iter().flatten())
    }

    fn at(&self, position: usize) -> Option<&Role> {
        self.all().find(|role| role.position == position)
    }

    pub fn refuse_as_features(&self, positions: &[usize]) -> Result<()> {
        match positions.iter().find_map(|&position| self.at(position)) {
            Some(role) => bail!(Parameter, "{role} cannot also be a feature"),
            None => Ok(()),
        }
    }

    /// The positions of the columns that `features` or `exclude` choose.
    pub fn feature_columns(&self, params: &Params, schema: &Schema) -> Result<Vec<usize>> {
        let names = column_names(schema);
        if let Some(features) = &params.features {
            let positions = features.iter().map(|name| names.require(name, "features"));
            let positions = positions.collect::<Result<Vec<_>>>()?;
            return self.refuse_as_features(&positions).map(|()| positions);
        }
        let mut excluded = vec![false; schema.fields().len()];
        for name in &params.exclude {
            excluded[names.require(name, "exclude")?] = true;
        }
        Ok((0..excluded.len()).filter(|&at| !excluded[at] && self.at(at).is_none()).collect())
    }
}
