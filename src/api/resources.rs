//! Threads and memory, as users of SQL and Python write them.

use std::str::FromStr;

use crate::error::{Error, Result, bail};

/// A limit on memory, in bytes. It parses from a number, which may have a unit such as `M`, `GB` or `GiB`.
#[derive(Clone, Copy, Debug)]
pub struct ByteLimit(pub usize);

impl FromStr for ByteLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.to_uppercase().replace(' ', "");
        let plain = plain.strip_suffix("IB").or(plain.strip_suffix('B')).unwrap_or(&plain);
        let with_unit = |(unit, bits): (char, u32)| {
            let count: f64 = plain.strip_suffix(unit)?.parse().ok()?;
            count.is_finite().then(|| (count * (1_u64 << bits) as f64) as usize)
        };
        let units = [('K', 10), ('M', 20), ('G', 30), ('T', 40)];
        match plain.parse().ok().or_else(|| units.into_iter().find_map(with_unit)) {
            Some(bytes @ 1..) => Ok(Self(bytes)),
            _ => {
                bail!(Parameter, "memory_limit must be a size such as '512M' or '8G', not '{text}'")
            }
        }
    }
}

/// The number of threads, where 0 is all. As in scikit-learn, -1 is all too, -2 all but one, and so on.
pub fn thread_count(asked: i64) -> usize {
    let count = usize::try_from(asked.unsigned_abs()).unwrap_or(usize::MAX);
    let cores = || std::thread::available_parallelism().map_or(1, Into::<usize>::into);
    match asked {
        0.. => count,
        -1 => 0,
        _ => cores().saturating_sub(count - 1).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_any_usual_unit() {
        let bytes = |text: &str| text.parse().ok().map(|ByteLimit(bytes)| bytes);
        let sizes = [4096, 4096, 3 << 19, 8 << 30, 1 << 40].map(Some);
        assert_eq!(["4096", "4k", "1.5 MiB", "8GB", "1T"].map(bytes), sizes);
        assert_eq!(["", "0", "-1G", "G", "8X", "infG", "1.5"].map(bytes), [None; 7]);
    }
}
