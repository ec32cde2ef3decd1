//! The options that CSV and JSON tables have beyond DataFusion's.

use std::collections::HashMap;

use datafusion::common::{Result, config_datafusion_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

const NAMES: [&str; 3] = ["encoding", "null_regex", "skip_footer"];

/// DataFusion hands a format the options with this prefix without checking them.
const UNCHECKED: &str = "execution.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextOptions {
    /// A label of the WHATWG Encoding Standard.
    pub encoding: Option<String>,
    pub null_regex: Option<String>,
    /// How many rows at the end of each CSV file are not data.
    pub skip_footer: Option<usize>,
    /// The compression of a file whose name does not say.
    pub compression: String,
}

impl TextOptions {
    /// Takes its own options out of `given`, and leaves DataFusion's.
    pub fn take(given: &mut HashMap<String, String>) -> Result<Self> {
        let [encoding, null_regex, skip_footer] = NAMES.map(|name| {
            let passed_on = given.remove(&format!("{UNCHECKED}{name}"));
            passed_on.or(given.remove(&format!("format.{name}")))
        });
        let skip_footer = skip_footer.map(|rows| {
            rows.parse().map_err(|_| {
                config_datafusion_err!("format.skip_footer must be a count of rows, not '{rows}'")
            })
        });
        let compression = given.get("format.compression").cloned().unwrap_or_default();
        let options =
            Self { encoding, null_regex, skip_footer: skip_footer.transpose()?, compression };
        options.encoding()?;
        Ok(options)
    }

    /// The encoding to convert from. It is `None` for UTF-8, whose parsers check it.
    pub fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            config_datafusion_err!(
                "format.encoding: '{label}' is not known. Some that are: 'windows-1252', 'latin1', \
                 'utf-16le', 'shift_jis', 'gbk'"
            )
        })?;
        Ok(Some(encoding).filter(|encoding| *encoding != UTF_8))
    }
}

/// `script`, with the keys of these options spelled so that they reach the format.
///
/// DataFusion's shell refuses any `format.` key that its own formats lack, before ours sees it.
pub fn with_options_passed_on(script: String) -> String {
    let tokens = Tokenizer::new(&GenericDialect, &script).with_unescape(false).tokenize();
    let Ok(mut tokens) = tokens else { return script };
    let (mut is_in_options, mut is_key, mut is_changed) = (false, false, false);
    let is_keyword =
        |token: &Token, keyword| matches!(token, Token::Word(w) if w.keyword == keyword);
    let mut is_external = false;
    for token in tokens.iter_mut().filter(|token| !matches!(token, Token::Whitespace(_))) {
        if is_key && let Some(name) = own_name(token) {
            *token = Token::SingleQuotedString(format!("{UNCHECKED}{name}"));
            is_changed = true;
        }
        is_external =
            is_keyword(token, Keyword::EXTERNAL) || is_external && *token != Token::SemiColon;
        is_in_options = is_external
            && (is_keyword(token, Keyword::OPTIONS) || is_in_options && *token != Token::RParen);
        is_key = is_in_options && matches!(token, Token::LParen | Token::Comma);
    }
    if is_changed { tokens.iter().map(Token::to_string).collect() } else { script }
}

fn own_name(key: &Token) -> Option<&'static str> {
    let key = match key {
        Token::SingleQuotedString(text) => text.to_lowercase(),
        Token::Word(word) => word.value.to_lowercase(),
        _ => return None,
    };
    NAMES.into_iter().find(|name| *name == key.strip_prefix("format.").unwrap_or(&key))
}
