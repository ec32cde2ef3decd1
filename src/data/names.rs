//! Finding a column, argument or model by the name that a user wrote.

use std::sync::OnceLock;

use arrow::datatypes::Schema;
use foldhash::HashMap;

use crate::error::{Error, Result, bail};

/// The most names that an error lists.
const LISTED: usize = 12;

/// The position of the column `name`: an exact match, or else the only one that ignores case.
/// `role` says what the column is for, in error messages.
pub fn find_column(schema: &Schema, name: &str, role: &str) -> Result<usize> {
    Names::new(schema.fields().iter().map(|field| field.name().as_str())).require(name, role)
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let length = name.chars().count();
    let distance = |candidate: &'a str| {
        let folded = candidate.to_lowercase();
        let edits = strsim::osa_distance(&name, folded.trim());
        let contained =
            length.min(folded.len()) >= 3 && (folded.contains(&name) || name.contains(&folded));
        (edits <= length.div_ceil(3) && edits < length || contained).then_some((edits, candidate))
    };
    candidates.into_iter().filter_map(distance).min_by_key(|&(edits, _)| edits).map(|(_, c)| c)
}

/// `names` as a list for a message: `'a', 'b' and 3 more`.
pub(crate) fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(LISTED);
    let shown = names.take(LISTED).map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// The position of each of `names`, none of which may repeat.
pub(crate) fn find_columns(schema: &Schema, names: &[String], role: &str) -> Result<Vec<usize>> {
    let columns =
        names.iter().map(|name| find_column(schema, name, role)).collect::<Result<Vec<_>>>()?;
    match repeated(columns.iter().map(|&at| schema.field(at).name().as_str())) {
        Some(name) => bail!(Parameter, "{role} has '{name}' twice"),
        None => Ok(columns),
    }
}

/// The names of an input's columns, ready for many look-ups.
pub(crate) struct Names<'a> {
    names: Vec<&'a str>,
    exact: HashMap<&'a str, Vec<usize>>,
    folded: OnceLock<HashMap<String, Vec<usize>>>,
}

impl<'a> Names<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        Self { exact: positions(names.iter().copied()), names, folded: OnceLock::new() }
    }

    /// The position of `name`: an exact match, or else the only one that ignores case. Two candidates
    /// are an error.
    pub fn find(&self, name: &str, role: &str) -> Result<Option<usize>> {
        let folded = || positions(self.names.iter().map(|name| name.to_lowercase()));
        let found = self.exact.get(name);
        let found = found.or_else(|| self.folded.get_or_init(folded).get(&name.to_lowercase()));
        match found.map(Vec::as_slice) {
            None => Ok(None),
            Some(&[position]) => Ok(Some(position)),
            Some(several) => bail!(
                Data,
                "{role}: '{name}' is ambiguous, as the input has the columns {}: rename one",
                list(several.iter().map(|&position| self.names[position]))
            ),
        }
    }

    pub fn require(&self, name: &str, role: &str) -> Result<usize> {
        self.find(name, role)?.ok_or_else(|| self.absent(name, role))
    }

    pub fn absent(&self, name: &str, role: &str) -> Error {
        let hint = match nearest(name, self.names.iter().copied()) {
            Some(near) => format!("did you mean '{near}'?"),
            None if self.names.is_empty() => "it has no columns".to_owned(),
            None => format!("its columns are {}", list(self.names.iter().copied())),
        };
        Error::Data(format!("{role}: the input has no column '{name}'; {hint}"))
    }
}

fn positions<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> HashMap<K, Vec<usize>> {
    let mut positions = HashMap::<K, Vec<usize>>::default();
    for (position, key) in keys.enumerate() {
        positions.entry(key).or_default().push(position);
    }
    positions
}

/// The first name that occurs for a second time.
pub(crate) fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = foldhash::HashSet::default();
    names.into_iter().find(|&name| !seen.insert(name))
}
