//! What is declared of each parameter, and the macros that tie a declaration to its field.

use super::Params;
use super::range::Range;
use super::value::ParamValue;
use crate::error::{Result, bail};

/// The declaration of one training parameter: its names, type, range, default and meaning.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(super) name: &'static str,
    /// The parameter's meaning, in Markdown, with a space at the start.
    pub(super) meaning: &'static str,
    pub(super) options: Options,
    pub(super) access: Access,
}

/// The functions that reach a parameter's value in a [`Params`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub expected: fn() -> String,
    pub has_type: fn(&ParamValue) -> bool,
    /// Reads the value, unless it is unset or empty.
    pub get: fn(&Params) -> Option<ParamValue>,
    /// Writes a value that has the right type.
    pub set: fn(&mut Params, &ParamValue) -> Result<()>,
    /// Copies the value from the second [`Params`] to the first.
    pub copy: fn(&mut Params, &Params),
}

/// The table of the manual that a parameter is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Section {
    Columns,
    Objective,
    Ranking,
    Trees,
    Bins,
    Constraints,
    Sampling,
    Validation,
}

/// The parts of a declaration that the field's name, type and comment do not give.
#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub section: Section,
    /// The parameter's name, where that is not its field's.
    pub name: Option<&'static str>,
    pub aliases: &'static [&'static str],
    pub range: Range,
    /// The objective in whose variant the value is kept, if it is not a field of [`Params`].
    pub owner: Option<&'static str>,
    /// Whether the parameter decides how the input is read and quantised.
    pub shapes_input: bool,
    /// Whether a model's record of its parameters has this one.
    pub is_recorded: bool,
    /// Whether a continued training takes the value from the first one.
    pub is_inherited: bool,
    /// Whether a number or a boolean stands for its text.
    pub is_spelled: bool,
}

impl Options {
    pub const fn new(section: Section) -> Self {
        Self {
            section,
            name: None,
            aliases: &[],
            range: Range::Any,
            owner: None,
            shapes_input: false,
            is_recorded: true,
            is_inherited: true,
            is_spelled: false,
        }
    }

    pub const fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn range(self, range: Range) -> Self {
        Self { range, ..self }
    }

    pub const fn owned_by(self, objective: &'static str) -> Self {
        Self { owner: Some(objective), ..self }
    }

    pub const fn shapes_input(self) -> Self {
        Self { shapes_input: true, ..self }
    }

    /// Marks a parameter whose effect a model holds in another form, such as its list of features.
    pub const fn not_recorded(self) -> Self {
        Self { is_recorded: false, ..self }
    }

    pub const fn not_inherited(self) -> Self {
        Self { is_inherited: false, ..self }
    }

    pub const fn spelled(self) -> Self {
        Self { is_spelled: true, ..self }
    }
}

impl Parameter {
    /// Every parameter, in an order in which they can be [set](Params::set).
    pub fn all() -> impl Iterator<Item = &'static Self> + Clone {
        super::declarations::FIELDS.iter().chain(super::declarations::OBJECTIVE_FIELDS)
    }

    /// The parameter's name in SQL, in the manual and in a model's record.
    pub fn name(&self) -> &'static str {
        self.options.name.unwrap_or(self.name)
    }

    /// The parameter's name, and then those that scikit-learn and LightGBM give it.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        [self.name()].into_iter().chain(self.options.aliases.iter().copied())
    }

    /// What the parameter does, in Markdown.
    pub fn meaning(&self) -> &'static str {
        self.meaning.trim_start()
    }

    /// The parameter's usual default, if it has one. Its meaning says where another applies.
    pub fn default_value(&self) -> Option<ParamValue> {
        let mut params = self.unset();
        params.fill_constant_defaults();
        self.get(&params)
    }

    /// The parameter's type in words, such as "a number".
    pub fn expected(&self) -> String {
        (self.access.expected)()
    }

    /// Whether `value` has the parameter's type. It may still be out of range.
    pub fn accepts(&self, value: &ParamValue) -> bool {
        (self.taking(value).access.has_type)(&self.coerced(value))
    }

    /// The parameter that is set when this one is given `value`: a list of labels is `labels`.
    pub(super) fn taking(&self, value: &ParamValue) -> &Self {
        let is_labels = self.name == "label" && matches!(value, ParamValue::List(_));
        let labels = is_labels.then(|| Self::all().find(|it| it.name == "labels"));
        labels.flatten().unwrap_or(self)
    }

    /// Parameters in which this one has a place, and is not given.
    pub(super) fn unset(&self) -> Params {
        let objective = self.options.owner.and_then(|owner| owner.parse().ok());
        Params { objective, ..Params::default() }
    }

    fn coerced(&self, value: &ParamValue) -> ParamValue {
        let text = value.spelled().filter(|_| self.options.is_spelled);
        text.map_or_else(|| value.clone(), ParamValue::Text)
    }

    /// The parameter's value in `params`, unless it is unset or empty.
    pub(super) fn get(&self, params: &Params) -> Option<ParamValue> {
        (self.access.get)(params).filter(|value| *value != "".into())
    }

    /// Writes `value` to `params`. Ranges are checked later, as they are for assigned fields.
    pub(super) fn set(&self, params: &mut Params, value: &ParamValue) -> Result<()> {
        let name = self.name();
        let objective = params.objective.as_ref().map(|objective| objective.name());
        if let Some(owner) = self.options.owner.filter(|&owner| Some(owner) != objective) {
            bail!(Parameter, "{name} needs the objective '{owner}'");
        }
        if !self.accepts(value) {
            bail!(Parameter, "{name} must be {}, not {value}", self.expected());
        }
        (self.access.set)(params, &self.coerced(value))
    }

    /// Gives the parameter, in `params`, the value that it has in `source`.
    pub(super) fn copy(&self, params: &mut Params, source: &Params) {
        (self.access.copy)(params, source);
    }
}

/// Defines the struct `Params`, the list `FIELDS` of its declarations, and for each field with a
/// constant default, a method of the same name that gives the field's value or else the default.
///
/// An entry is a doc comment, and then `name: Type = default, options;`.
macro_rules! declare_fields {
    (
        $(#[$attribute:meta])*
        pub struct Params {
            $($(#[doc = $doc:literal])+ $field:ident: $type:ty $(= $default:expr)?, $options:expr;)+
        }
    ) => {
        $(#[$attribute])*
        pub struct Params {
            $(
                $(#[doc = $doc])+
                $(#[doc = concat!("\n\nThe default is `", stringify!($default), "`.")])?
                pub $field: $type,
            )+
            /// The parameters that were given to [`Params::set`] or [`Params::clear`].
            pub(crate) named: std::collections::BTreeSet<String>,
        }

        impl Params {
            $($(pub(crate) fn $field(&self) -> <$type as IntoIterator>::Item {
                self.$field.unwrap_or($default)
            })?)+

            /// Gives each unset field its default, where that is a constant.
            pub(super) fn fill_constant_defaults(&mut self) {
                $($(self.$field.get_or_insert($default);)?)+
            }
        }

        pub(super) const FIELDS: &[Parameter] = &[$(Parameter {
            name: stringify!($field),
            meaning: concat!($($doc),+),
            options: $options,
            access: Access {
                expected: <$type>::expected,
                has_type: |value| <$type>::from_value(value).is_some(),
                get: |params| params.$field.to_value(),
                set: |params, value| {
                    let converted = <$type>::from_value(value);
                    converted.map_or(Ok(()), |new| new.map(|new| params.$field = new))
                },
                copy: |params, source| params.$field.clone_from(&source.$field),
            },
        }),+];
    };
}
pub(super) use declare_fields;

/// Defines the list `OBJECTIVE_FIELDS`, of the parameters that are kept in a variant of `Objective`.
///
/// An entry is a doc comment, and then `name: Type = Variant.field, options;`.
macro_rules! declare_objective_fields {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $variant:ident.$field:ident, $options:expr;)+) => {
        pub(super) const OBJECTIVE_FIELDS: &[Parameter] = &[$(Parameter {
            name: stringify!($name),
            meaning: concat!($($doc),+),
            options: $options,
            access: Access {
                expected: <$type>::expected,
                has_type: |value| <$type>::from_value(value).is_some(),
                get: |params| match &params.objective {
                    Some(Objective::$variant { $field, .. }) => $field.to_value(),
                    _ => None,
                },
                set: |params, value| match (&mut params.objective, <$type>::from_value(value)) {
                    (Some(Objective::$variant { $field, .. }), Some(new)) => {
                        new.map(|new| *$field = new)
                    }
                    _ => Ok(()),
                },
                copy: |params, source| {
                    if let Some(Objective::$variant { $field, .. }) = &mut params.objective
                        && let Some(Objective::$variant { $field: new, .. }) = &source.objective
                    {
                        $field.clone_from(new);
                    }
                },
            },
        }),+];
    };
}
pub(super) use declare_objective_fields;
