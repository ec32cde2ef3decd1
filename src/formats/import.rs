//! Importing: telling a file's format, and the options that complete it.

use std::str::FromStr;

use arrow::array::ArrayRef;

use super::{check_size, lightgbm, native, xgboost};
use crate::error::{Error, Result, bail};
use crate::model::Ensemble;

/// What another library's file does not say about its model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The column of each feature, in the model's order. A file without names needs them. A single
    /// name for several features is a list, or a map from their positions.
    pub features: Option<Vec<String>>,
    /// For a categorical feature that was trained on codes: its name, and the text of each code from
    /// 0 on. The feature then reads text.
    pub categories: Vec<(String, Vec<String>)>,
    /// A classifier's classes, in the order of their codes. Without them, the classes are the codes.
    pub classes: Option<ArrayRef>,
    /// The number that stood for a missing value in training, such as -999.
    pub missing: Option<f64>,
    /// Which rounds to keep. A file that records a best round needs it.
    pub rounds: Option<ImportRounds>,
    /// The column that evaluation compares predictions with.
    pub label: Option<String>,
    /// In place of `label`, the column of each of several targets.
    pub labels: Vec<String>,
    /// The column that was XGBoost's `base_margin` or LightGBM's `init_score`.
    pub offset: Option<String>,
}

/// Which rounds of an imported model are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImportRounds {
    /// The rounds up to the best that early stopping found.
    Best,
    /// Every round in the file.
    All,
    /// This many, from the first.
    First(usize),
}

impl FromStr for ImportRounds {
    type Err = Error;

    /// `best`, `all`, or a count.
    fn from_str(text: &str) -> Result<Self> {
        match (text.to_ascii_lowercase().as_str(), text.parse()) {
            ("best", _) => Ok(Self::Best),
            ("all", _) => Ok(Self::All),
            (_, Ok(count)) => Ok(Self::First(count)),
            _ => bail!(Parameter, "rounds must be 'best', 'all' or a count, not '{text}'"),
        }
    }
}

/// The model in a file of any format that we read, and warnings about it.
pub(crate) fn import(bytes: &[u8], options: &ImportOptions) -> Result<(Ensemble, Vec<String>)> {
    check_size(bytes.len() as u64)?;
    if native::is_native(bytes) {
        if *options != ImportOptions::default() {
            bail!(
                Parameter,
                "a gbdt model file describes itself, so importing it takes no options"
            );
        }
        return Ok((native::read(bytes)?, Vec::new()));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let foreign = match text {
        [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'#', ..] => xgboost::read_ubjson(text)?,
        [b'{', ..] => xgboost::read_json(text)?,
        [b't', b'r', b'e', b'e', ..] => lightgbm::read(text)?,
        _ => bail!(
            Format,
            "{}; import reads XGBoost's JSON and UBJSON and LightGBM's text, which save_model \
             writes (in XGBoost, to a name that ends in .json or .ubj)",
            unreadable(text)
        ),
    };
    foreign.complete(options)
}

/// What people are likely to bring instead of a model.
fn unreadable(bytes: &[u8]) -> &'static str {
    let dumps: [&[u8]; 3] = [b"[", b"booster[", b"0:["];
    match bytes {
        [] => "the file is empty",
        [0x80, 2..=5, ..] => "the file is a Python pickle",
        [0x1f, 0x8b, ..] | [b'P', b'K', ..] => "the file is compressed",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "the file is UTF-16 text",
        _ if dumps.iter().any(|start| bytes.starts_with(start)) => "the file is a dump of trees",
        _ if bytes.starts_with(b"binf") => "the file is in XGBoost's old binary format",
        _ => "the file is not a model, or is in XGBoost's old binary format",
    }
}
