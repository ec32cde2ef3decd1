//! The sections of a LightGBM file, each a list of named lines.

use std::str::FromStr;

use foldhash::HashMap;

use super::damaged;
use crate::error::Result;

/// The heading of the lines `feature=count` that follow the trees, in format v2 and in later ones.
const IMPORTANCES: [&str; 2] = ["feature importances:", "feature_importances:"];

/// The values of a section's lines, by name.
#[derive(Default)]
pub(super) struct Section<'a>(HashMap<&'a str, &'a str>);

pub(super) fn parse<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| damaged(format_args!("its {name} has the value '{text}'")))
}

impl<'a> Section<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Result<&'a str> {
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| damaged(format_args!("a line for {name} is absent")))
    }

    pub fn value<T: FromStr>(&self, name: &str) -> Result<T> {
        parse(name, self.text(name)?)
    }

    /// A line that must have `count` values.
    pub fn list<T: FromStr>(&self, name: &str, count: usize) -> Result<Vec<T>> {
        let items = self.text(name)?.split(' ').filter(|item| !item.is_empty());
        let values = items.map(|item| parse(name, item)).collect::<Result<Vec<T>>>()?;
        if values.len() != count {
            return Err(damaged(format_args!("{name} has {} values, not {count}", values.len())));
        }
        Ok(values)
    }
}

/// A whole LightGBM file, divided into its sections.
#[derive(Default)]
pub(super) struct Sections<'a> {
    pub header: Section<'a>,
    pub trees: Vec<Section<'a>>,
    pub parameters: Section<'a>,
    /// The JSON that the Python package appends.
    pub pandas: Option<&'a str>,
}

impl<'a> Sections<'a> {
    /// Divides `text`. Only the header and the trees are required: early releases write no parameters,
    /// and people delete them to hide them or to save space.
    pub fn new(text: &'a str) -> Result<Self> {
        let mut file = Self::default();
        let mut lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty());
        loop {
            let line = lines.next().ok_or_else(|| damaged("it ends before 'end of trees'"))?;
            match line.split_once('=').unwrap_or((line, "")) {
                // Before LightGBM 2.2, only the next heading ends the trees.
                (end, _) if end == "end of trees" || IMPORTANCES.contains(&end) => break,
                ("Tree", _) => file.trees.push(Section::default()),
                (name, value) => {
                    file.trees.last_mut().unwrap_or(&mut file.header).0.insert(name, value);
                }
            }
        }
        let mut in_parameters = false;
        for line in lines {
            let bracketed = line.strip_prefix('[').and_then(|line| line.strip_suffix(']'));
            match (line, line.strip_prefix("pandas_categorical:")) {
                ("parameters:", _) => in_parameters = true,
                ("end of parameters", _) => in_parameters = false,
                _ if in_parameters || bracketed.is_some() => {
                    file.parameters.0.extend(bracketed.and_then(|line| line.split_once(": ")));
                }
                (_, Some(json)) => file.pandas = Some(json),
                _ if IMPORTANCES.contains(&line) || line.contains('=') => {}
                _ => return Err(damaged("an unknown line follows the trees")),
            }
        }
        if in_parameters {
            return Err(damaged("it ends before 'end of parameters'"));
        }
        Ok(file)
    }
}
