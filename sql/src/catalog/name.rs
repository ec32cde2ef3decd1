//! A model's name as a query gives it.

use std::fmt;

use datafusion::common::{Result, plan_err};

const LONGEST_ALIAS: usize = 64;

/// `late` for the current version, `late@2`, or `late@prod`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct ModelName {
    pub name: String,
    pub version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum Version {
    Number(u64),
    Alias(String),
}

impl ModelName {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, version) = match text.split_once('@') {
            None => (text, None),
            Some((name, version)) => match version.parse() {
                Ok(number) => (name, Some(Version::Number(number))),
                Err(_) if check_alias(version).is_ok() => {
                    (name, Some(Version::Alias(version.into())))
                }
                Err(_) => {
                    return plan_err!(
                        "in model name '{text}', a version must follow the @: its number, or an alias"
                    );
                }
            },
        };
        if name.is_empty() {
            return plan_err!("a model's name cannot be empty");
        }
        Ok(Self { name: name.to_owned(), version })
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        match &self.version {
            None => Ok(()),
            Some(Version::Number(number)) => write!(f, "@{number}"),
            Some(Version::Alias(alias)) => write!(f, "@{alias}"),
        }
    }
}

pub fn check_alias(alias: &str) -> Result<()> {
    let is_plain = alias.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it));
    if !is_plain || !alias.starts_with(char::is_alphabetic) || alias.len() > LONGEST_ALIAS {
        return plan_err!(
            "'{alias}' cannot be an alias: begin with a letter, and use up to {LONGEST_ALIAS} of a-z, A-Z, 0-9, _, - and ."
        );
    }
    Ok(())
}
