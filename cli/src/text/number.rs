//! Numbers as people write them: `1.234,5`, `$1,156.01`, `(1,200)`, `1.5%`.

const SPACES: [char; 4] = [' ', '\u{a0}', '\u{2009}', '\u{202f}'];

const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];

/// Currencies that are written in letters.
const CURRENCIES: &[&str] = &[
    "USD", "EUR", "GBP", "JPY", "CNY", "INR", "CHF", "CAD", "AUD", "NZD", "SEK", "NOK", "DKK",
    "PLN", "BRL", "MXN", "kr", "zł", "Kč", "Rs",
];

/// Writes the number in `cell` as Arrow parses it, and returns its currency or percent sign, or "".
///
/// `mark` is the decimal mark, a point or a comma. The other of the two may group thousands.
pub fn standardise<'a>(cell: &'a str, mark: char, standard: &mut String) -> Option<&'a str> {
    let (digits, is_negative, unit) = split_signs(cell);
    standard.clear();
    // The accounting format shows zero as a dash.
    if digits.is_empty() && is_negative && !["", "%"].contains(&unit) {
        standard.push('0');
        return Some(unit);
    }
    if digits.starts_with(['+', '-']) || digits.ends_with(',') {
        return None;
    }
    if is_negative {
        standard.push('-');
    }
    let (whole, fraction) = digits.split_at(digits.find(mark).unwrap_or(digits.len()));
    ungroup(whole, standard)?;
    if !fraction.is_empty() {
        standard.extend([".", &fraction[1..]]);
    }
    if unit == "%" {
        standard.push_str("e-2");
    }
    Some(unit)
}

/// Takes off one sign and one unit, in either order. Returns what is left, whether it is negative,
/// and the unit.
fn split_signs(cell: &str) -> (&str, bool, &str) {
    let (mut rest, mut is_negative, mut unit) = (cell, None, "");
    loop {
        rest = rest.trim_matches(SPACES);
        if is_negative.is_none()
            && let Some((inner, negative)) = split_sign(rest)
        {
            (rest, is_negative) = (inner, Some(negative));
        } else if unit.is_empty()
            && let Some(split) = split_unit(rest)
        {
            (rest, unit) = split;
        } else {
            return (rest, is_negative == Some(true), unit);
        }
    }
}

fn split_sign(text: &str) -> Option<(&str, bool)> {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    // Ledgers write `1,200.00-`. Without a mark, `2-` is more likely a grade.
    let trailing = || text.strip_suffix(MINUS_SIGNS).filter(|rest| rest.contains(['.', ',']));
    let negative = text.strip_prefix(MINUS_SIGNS).or_else(in_brackets).or_else(trailing);
    negative.map(|rest| (rest, true)).or_else(|| Some((text.strip_prefix('+')?, false)))
}

fn split_unit(text: &str) -> Option<(&str, &str)> {
    let is_outside =
        |c: char| !c.is_ascii_digit() && !"+.,()".contains(c) && !MINUS_SIGNS.contains(&c);
    let (after, before) = (text.trim_start_matches(is_outside), text.trim_end_matches(is_outside));
    let splits = [(after, &text[..text.len() - after.len()]), (before, &text[before.len()..])];
    let splits = splits.map(|(rest, unit)| (rest, unit.trim_matches(SPACES)));
    splits.into_iter().find(|(_, unit)| !unit.is_empty() && is_unit(unit))
}

fn is_unit(text: &str) -> bool {
    let is_currency_sign = |c| matches!(c, '$' | '¢'..='¥' | '฿' | '\u{20a0}'..='\u{20c0}');
    // As in `R$` and `US$`.
    let is_country = |text: &str| text.len() <= 2 && text.bytes().all(|b| b.is_ascii_uppercase());
    text == "%"
        || text.strip_suffix(is_currency_sign).is_some_and(is_country)
        || CURRENCIES.contains(&text)
}

/// Appends `whole` without the separators between its thousands, if they are in their places.
fn ungroup(whole: &str, standard: &mut String) -> Option<()> {
    let mut groups = whole.split(|c| ".,'\u{2019}".contains(c) || SPACES.contains(&c));
    let first = groups.next()?;
    standard.push_str(first);
    let Some(last) = groups.next_back() else { return Some(()) };
    // India writes 1,23,45,678.
    let widths = if first.len() <= 2 && whole.contains(',') { 2..=3 } else { 3..=3 };
    for group in groups {
        widths.contains(&group.len()).then(|| standard.push_str(group))?;
    }
    standard.push_str(last);
    let is_digits = standard.trim_start_matches('-').bytes().all(|b| b.is_ascii_digit());
    (is_digits && (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3)
        .then_some(())
}

/// Whether the cell, as a number, would lose its leading zeros or its last digits.
pub fn is_code(cell: &str) -> bool {
    (cell.len() > 1 && cell.starts_with('0') || cell.len() > 18 && cell.parse::<i64>().is_err())
        && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the cell is an IPv4 address, with or without leading zeros.
pub fn is_address(cell: &str) -> bool {
    cell.split('.').count() == 4 && cell.split('.').all(|part| part.parse::<u8>().is_ok())
}
