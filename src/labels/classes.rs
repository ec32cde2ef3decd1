//! Labels as the input has them, and a classifier's classes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Schema};

use super::roles::Role;
use super::scan;
use super::scan::Numbers;
use super::warnings::odd_classes;
use crate::collective::Communicator;
use crate::data::bind::{Binding, Unseen};
use crate::data::column::Column;
use crate::data::discover::FeatureSelection;
use crate::data::fields::decoded;
use crate::data::names::{Names, list};
use crate::data::uuids::UUID;
use crate::error::{Result, bail};
use crate::memory::Memory;
use crate::model::validate::MAX_OUTPUTS;
use crate::objective::Objective;
use crate::params::Params;

/// The most classes of a label whose objective is inferred. More are likelier a mistake.
const MAX_INFERRED_CLASSES: usize = 100;

/// The size from which a double does not hold every integer.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// The values that are the positive class without being named, and their usual partners.
const POSITIVE: [&str; 3] = ["true", "1", "yes"];
const NEGATIVE: [&str; 4] = ["false", "0", "no", "-1"];

/// The label column of an input, as numbers.
pub(crate) struct Labels {
    pub role: Role,
    /// Each row's label; for text, its position in `texts`.
    pub numbers: Numbers,
    /// The distinct values of a text label, in order. If there are over [`MAX_OUTPUTS`], only some.
    texts: Option<Vec<String>>,
    /// The shards whose labels count too in the span and the classes.
    pub communicator: Communicator,
    pub memory: Memory,
}

impl Labels {
    pub fn read(
        role: &Role,
        schema: &Schema,
        batches: &[RecordBatch],
        memory: &Memory,
        communicator: &Communicator,
    ) -> Result<Self> {
        if !role.is_text() {
            return Ok(Self {
                role: role.clone(),
                numbers: Numbers::read(role, batches)?.across(communicator)?,
                texts: None,
                communicator: communicator.clone(),
                memory: memory.clone(),
            });
        }
        let columns = [role.position];
        let selection = FeatureSelection {
            columns: &columns,
            is_explicit: true,
            categorical: &[],
            max_categories: MAX_OUTPUTS + 2,
            derived: Default::default(),
            communicator,
        };
        let features = selection.discover(schema, batches, &mut Vec::new())?;
        let mut table = Binding::new(&features, &[true], schema, Unseen::Missing)?
            .read_within(batches, memory)?;
        let codes = table.dense.pop().flatten().expect("a text column is one dense feature");
        let texts = features[0].categories().map(|categories| categories.common.clone());
        let numbers = Numbers::new(codes).across(communicator)?;
        Ok(Self {
            role: role.clone(),
            numbers,
            texts,
            communicator: communicator.clone(),
            memory: memory.clone(),
        })
    }

    /// The objective of a call that names none.
    pub fn infer_objective(&self, params: &Params) -> Result<Objective> {
        match &self.texts {
            Some(texts) if texts.len() > MAX_INFERRED_CLASSES => bail!(
                Data,
                "{} is text with over {MAX_INFERRED_CLASSES} distinct values ({}): cast it to a \
                 number to regress it, or give the objective 'multi:softprob' if they are classes",
                self.role,
                quoted(&texts[..3])
            ),
            Some(texts) if texts.len() > 2 => Ok(Objective::Softmax),
            None if !self.numbers.span.counts_below(2) && params.positive_class.is_none() => {
                Ok(Objective::SquaredError)
            }
            _ => Ok(Objective::Logistic),
        }
    }

    /// The classes, ascending; of two, the positive one is second.
    pub fn classes(
        &self,
        objective: &Objective,
        params: &Params,
        warnings: &mut Vec<String>,
    ) -> Result<ArrayRef> {
        let (role, classes) = (&self.role, self.distinct()?);
        let names = class_names(&classes)?;
        match (names.len(), params.positive_class.as_deref()) {
            (1, _) => bail!(
                Data,
                "{role} has only one class, {}, and a classifier needs two; for a number, \
                 give the objective 'reg:squarederror'",
                quoted(&names)
            ),
            (2, positive) => {
                let positive = positive_position(role, &names, positive, warnings)? as u32;
                Ok(take(&classes, &UInt32Array::from(vec![1 - positive, positive]), None)?)
            }
            (count, Some(_)) => bail!(
                Data,
                "positive_class is for two classes, and {role} has {count}: {}",
                quoted(&names)
            ),
            (count, None) if *objective == Objective::Logistic => bail!(
                Data,
                "'{objective}' needs two classes, and {role} has {count} ({}): use \
                 'multi:softprob', or 'reg:logistic' if they are probabilities",
                quoted(&names)
            ),
            _ => {
                if self.texts.is_some() {
                    warnings.extend(odd_classes(role, &names, params.objective.is_some()));
                }
                Ok(classes)
            }
        }
    }

    /// The distinct labels, ascending and in the label's own type.
    fn distinct(&self) -> Result<ArrayRef> {
        let (role, span) = (&self.role, self.numbers.span);
        let values: ArrayRef = match &self.texts {
            Some(texts) => Arc::new(StringArray::from_iter_values(texts)),
            None if span.min.abs().max(span.max.abs()) >= MAX_EXACT_INTEGER => bail!(
                Data,
                "{role} has the value {}, which is too large for a class: cast it to text",
                if -span.min > span.max { span.min } else { span.max }
            ),
            None => {
                let mut all =
                    self.communicator.all_gather(distinct_numbers(&self.numbers))?.concat();
                all.sort_by(f64::total_cmp);
                all.dedup();
                Arc::new(Float64Array::from(all))
            }
        };
        if values.len() > MAX_OUTPUTS {
            bail!(
                Data,
                "{role} has over {MAX_OUTPUTS} distinct values, the most classes there can be"
            );
        }
        match decoded(&role.data_type) {
            &UUID => Ok(values),
            own => Ok(cast(&values, own)?),
        }
    }

    /// Each label's position in `classes`.
    pub fn encode(&self, classes: &ArrayRef) -> Result<Numbers> {
        let (role, names) = (&self.role, class_names(classes)?);
        if self.texts.is_some() != classes.data_type().is_string() {
            let (found, known) = (&role.data_type, classes.data_type());
            bail!(Data, "{role} is {found}, and the classes ({}) are {known}", quoted(&names));
        }
        // What stands for each class in `self.numbers`.
        let mut codes = vec![f64::NAN; names.len()];
        match &self.texts {
            None => {
                Column::numbers(&role.column, std::slice::from_ref(classes))?.read(0, &mut codes)
            }
            Some(texts) => {
                for (code, name) in codes.iter_mut().zip(&names) {
                    *code =
                        texts.iter().position(|text| text == name).map_or(f64::NAN, |at| at as f64);
                }
            }
        }
        let in_place = codes.iter().enumerate().all(|(position, &code)| code == position as f64);
        if in_place && self.numbers.span.counts_below(codes.len()) {
            return Ok(self.numbers.clone());
        }
        let mut table: Vec<(f64, f32)> =
            codes.iter().zip(0..).map(|(&c, at)| (c, at as f32)).collect();
        table.retain(|(code, _)| !code.is_nan());
        table.sort_by(|a, b| a.0.total_cmp(&b.0));
        let position = |value: f64| match table.get(table.partition_point(|entry| entry.0 < value))
        {
            Some(&(code, position)) if code == value => position,
            _ => f32::NAN,
        };
        let encoded = Column::from_values(scan::map(&self.numbers.column, &self.memory, position)?);
        let encoded = Numbers::new(encoded).across(&self.communicator)?;
        if encoded.span.missing > 0 {
            let values = self.numbers.values(&self.memory)?;
            let strangers = values.iter().copied().filter(|&code| position(code).is_nan());
            let least =
                self.communicator.all_gather(strangers.fold(f64::INFINITY, f64::min).to_bits())?;
            let code = least.into_iter().map(f64::from_bits).fold(f64::INFINITY, f64::min);
            let text = self.texts.as_ref().and_then(|texts| texts.get(code as usize).cloned());
            let value = text.unwrap_or_else(|| code.to_string());
            bail!(Data, "{role} has the value '{value}', and the classes are {}", quoted(&names));
        }
        Ok(encoded)
    }
}

/// The distinct `numbers`, ascending. If there are over [`MAX_OUTPUTS`], only some.
fn distinct_numbers(numbers: &Numbers) -> Vec<f64> {
    let span = numbers.span;
    if span.whole && span.max - span.min == 1.0 {
        return vec![span.min, span.max];
    }
    if span.whole && span.max - span.min < MAX_OUTPUTS as f64 {
        let mark = |seen: &mut Vec<bool>, _, values: &[f64]| {
            values.iter().for_each(|value| seen[(value - span.min) as u32 as usize] = true);
        };
        let merge = |a: Vec<bool>, b: Vec<bool>| a.iter().zip(b).map(|(a, b)| a | b).collect();
        let seen = scan::fold(&numbers.column, || vec![false; MAX_OUTPUTS], mark, merge);
        return (0..MAX_OUTPUTS).filter(|&at| seen[at]).map(|at| span.min + at as f64).collect();
    }
    let insert = |seen: &mut Vec<f64>, values: &[f64]| {
        for &value in values {
            let at = seen.partition_point(|&known| known < value);
            if seen.get(at) != Some(&value) && seen.len() <= MAX_OUTPUTS {
                seen.insert(at, value + 0.0);
            }
        }
    };
    let merge = |mut seen, more: Vec<f64>| {
        insert(&mut seen, &more);
        seen
    };
    scan::fold(&numbers.column, Vec::new, |seen, _, values| insert(seen, values), merge)
}

fn class_names(classes: &ArrayRef) -> Result<Vec<String>> {
    let text = cast(classes, &DataType::Utf8)?;
    Ok(text.as_string::<i32>().iter().map(|name| name.unwrap_or_default().to_owned()).collect())
}

fn quoted(names: &[String]) -> String {
    list(names.iter().map(String::as_str))
}

/// Whether two spellings are of one value: `Yes` and `yes`, `1.0` and `1`.
fn same_value(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || a.parse::<f64>().is_ok_and(|number| b.parse() == Ok(number))
}

/// Refuses a `positive_class` that is not the second of a model's `classes`.
pub(crate) fn confirm_positive(role: &Role, classes: &ArrayRef, positive: &str) -> Result<()> {
    let names = class_names(classes)?;
    if names.len() != 2 || positive_position(role, &names, Some(positive), &mut Vec::new())? != 1 {
        bail!(Parameter, "positive_class is '{positive}', which is not init_model's");
    }
    Ok(())
}

fn positive_position(
    role: &Role,
    names: &[String],
    given: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<usize> {
    let among = |words: &[&str], at: usize| words.iter().any(|word| same_value(&names[at], word));
    if let Some(given) = given {
        let by_name = Names::new(names.iter().map(String::as_str)).find(given, "positive_class");
        let by_value = || (0..2).find(|&at| among(&[given], at));
        return match by_name.ok().flatten().or_else(by_value) {
            Some(position) => Ok(position),
            None => bail!(Data, "positive_class is '{given}', and {role} has {}", quoted(names)),
        };
    }
    let position = match [0, 1].map(|at| among(&POSITIVE, at)) {
        [true, false] => 0,
        [false, true] => 1,
        _ => bail!(
            Data,
            "{role} has the classes {}: give positive_class, the one whose probability is wanted",
            quoted(names)
        ),
    };
    if !among(&NEGATIVE, 1 - position) {
        let (positive, other) = (&names[position], &names[1 - position]);
        warnings.push(format!(
            "the positive class is taken to be '{positive}', not '{other}': positive_class sets it"
        ));
    }
    Ok(position)
}
