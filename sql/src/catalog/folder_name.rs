//! A model's name as the name of its folder, on any file system, even one that ignores case.

/// The most bytes that file systems allow in the name of one folder.
const MOST_BYTES: usize = 255;

/// Ends the name of a folder whose subfolders continue it. No escaped name ends so.
pub const CONTINUED: char = '=';

/// `name`, with each byte other than `a-z`, `0-9`, `_` and `-` as `=` and two hexadecimal digits.
pub fn escape(name: &str) -> String {
    let escape = |byte| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!("={byte:02x}"),
    };
    name.bytes().map(escape).collect()
}

/// The name that [`escape`] makes `escaped` of, if there is one.
pub fn unescape(escaped: &str) -> Option<String> {
    let mut parts = escaped.split('=');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok().filter(|name| escape(name) == escaped)
}

/// An escaped name as folders, one inside another: just one, unless it is too long for that.
pub fn split(mut escaped: &str) -> Vec<String> {
    let mut folders = Vec::new();
    while escaped.len() > MOST_BYTES {
        let (start, rest) = escaped.split_at(MOST_BYTES - 1);
        folders.push(format!("{start}{CONTINUED}"));
        escaped = rest;
    }
    folders.push(escaped.to_owned());
    folders
}
