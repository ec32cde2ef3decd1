//! Warnings about columns that are probably not what their user thinks.

use arrow::array::RecordBatch;
use foldhash::HashSet;

use super::categories::lookup::OwnedKey;
use super::column::Column;
use super::fields::LeafColumn;
use super::identifiers::is_named_like_an_id;
use super::limits::MAX_CATEGORY_CODES;
use crate::error::Result;

/// With fewer distinct values than this, it may be chance that none repeats.
const MIN_IDENTIFIERS: usize = 100;

/// How files spell a missing number, in lower case.
const BLANKS: &[&str] = &["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", "."];

fn identifier(name: &str, evidence: &str) -> String {
    format!("column '{name}' looks like an identifier ({evidence}): exclude it")
}

/// A warning for categories that hardly repeat, or that are too many for a code each.
pub(super) fn many_categories(
    name: &str,
    values: &[(OwnedKey, u64)],
    max_codes: usize,
) -> Option<String> {
    let (distinct, rows) = (values.len(), values.iter().map(|(_, count)| count).sum::<u64>());
    if distinct >= MIN_IDENTIFIERS && 2 * distinct as u64 > rows || distinct > MAX_CATEGORY_CODES {
        return Some(identifier(name, &format!("{distinct} distinct values in {rows} rows")));
    }
    (distinct > max_codes).then(|| {
        let rare = distinct - max_codes + 1;
        format!(
            "column '{name}' has {distinct} categories, so the rarest {rare} are treated as one; \
             max_categories is {max_codes}"
        )
    })
}

/// A warning for text that is nearly all numbers.
pub(super) fn numbers_as_text(name: &str, values: &[(OwnedKey, u64)]) -> Option<String> {
    let texts = values.iter().filter_map(|(value, _)| match value {
        OwnedKey::Text(text) => Some(&**text),
        _ => None,
    });
    Some(format!(
        "column '{name}' holds {}, and is trained as categories: cast it to a number, or list it \
         in `categorical` if its values are codes",
        stored_numbers(texts)?
    ))
}

/// Whether `text` is a way to spell a missing number.
pub(crate) fn is_blank(text: &str) -> bool {
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text.trim()))
}

/// Words for distinct texts that are nearly all numbers. A leading zero marks codes, which are
/// meant as text.
pub(crate) fn stored_numbers<'a>(texts: impl Iterator<Item = &'a str>) -> Option<String> {
    let (mut numbers, mut words, mut obstacle) = (0, 0, None);
    let most = texts.size_hint().1.unwrap_or(usize::MAX);
    for text in texts {
        if let [b'0', rest @ ..] = text.as_bytes()
            && !rest.is_empty()
            && rest.iter().all(u8::is_ascii_digit)
        {
            return None;
        }
        let blank = is_blank(text);
        if !blank && is_number(text) {
            numbers += 1;
        } else if !blank {
            words += 1;
        }
        if 5 * words > most {
            return None;
        }
        if obstacle.is_none() && (blank || text.parse::<f64>().is_err()) {
            obstacle = Some(text);
        }
    }
    (numbers >= 2 && numbers >= 4 * words).then(|| {
        let cause = obstacle.map_or(String::new(), |text| format!(" (it has the value '{text}')"));
        format!("numbers stored as text{cause}")
    })
}

/// Whether a person would read `text` as a number: `1.5`, ` 1,5`, `$1,200.00`, `15%`.
fn is_number(text: &str) -> bool {
    let bare: String =
        text.chars().filter(|c| !c.is_whitespace() && !",$€£%".contains(*c)).collect();
    bare.contains(|c: char| c.is_ascii_digit()) && bare.parse::<f64>().is_ok()
}

/// A warning for integers that never repeat, and that either fill much of their range or are called
/// an id. Ordinary columns repeat within the first rows, which is all that is read of them.
pub(super) fn numbered_rows(leaf: &LeafColumn, batches: &[RecordBatch]) -> Result<Option<String>> {
    const BLOCK: usize = 4096;
    let column = Column::from_cells(&leaf.name, &leaf.cells(batches)?)?;
    let rows = column.len();
    let all = |test: &mut dyn FnMut(&[f64]) -> bool, end: usize| {
        let mut block = [0.0; BLOCK];
        (0..end).step_by(BLOCK).all(|start| {
            let block = &mut block[..BLOCK.min(end - start)];
            column.read(start, block);
            test(block)
        })
    };
    let mut seen = HashSet::default();
    let mut unseen = |block: &[f64]| block.iter().all(|v| !v.is_nan() && seen.insert(v.to_bits()));
    if rows < MIN_IDENTIFIERS || !all(&mut unseen, rows.min(BLOCK)) {
        return Ok(None);
    }
    let name = &leaf.name;
    if is_named_like_an_id(name) {
        return Ok(Some(identifier(name, "by its name, and its values hardly repeat")));
    }
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    let mut is_compact = |block: &[f64]| {
        block.iter().for_each(|&value| (low, high) = (low.min(value), high.max(value)));
        high - low < 8.0 * rows as f64
    };
    if !all(&mut is_compact, rows) {
        return Ok(None);
    }
    let mut taken = vec![0u8; (high - low) as usize / 8 + 1];
    let mut take = |value: &f64| {
        let at = (value - low) as usize;
        let (byte, bit) = (&mut taken[at / 8], 1 << (at % 8));
        !value.is_nan() && std::mem::replace(byte, *byte | bit) & bit == 0
    };
    let distinct = all(&mut |block| block.iter().all(&mut take), rows);
    Ok(distinct.then(|| identifier(name, "a different whole number in every row")))
}
