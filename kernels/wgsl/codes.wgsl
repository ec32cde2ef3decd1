// Values become the codes of src/score/codes.rs. A thread owns a row of one source column or, after
// those, an entry of sparse input, which the host has coded.

struct Launch {
  groups_at: u32,
  slots_at: u32,
  thresholds_at: u32,
}

const CATEGORICAL = 0xffffffffu;

// The whole part of a number, from 0 to `most`, which is below 2^20.
fn category_of(value: Wide, most: u32) -> u32 {
  let exponent = value.y >> 20;
  if exponent < 1023 || value.y >= SIGN {
    return 0;
  }
  return min(((value.y % LEADING) | LEADING) >> (20 - min(exponent - 1023, 20)), most);
}

// How many of the `len` thresholds from `first` on are at or below the value.
fn rank_of(value: Wide, first: u32, len: u32) -> u32 {
  let key = key_of(value);
  var rank = 0u;
  for (var open = len + 1; open > 1; open -= open / 2) {
    let threshold = pairs[launch.thresholds_at / 2 + first + rank + open / 2 - 1];
    rank += select(open / 2, 0u, is_below(key, key_of(threshold)));
  }
  return rank;
}

fn code_value(source_at: u32, row: u32) {
  let slot = chunk.data[source_at];
  let values_at = chunk.data[source_at + 1];
  var value: Wide;
  if chunk.data[source_at + 2] == 1 {
    value = widened(chunk.data[values_at + row]);
  } else {
    value = Wide(chunk.data[values_at + 2 * row], chunk.data[values_at + 2 * row + 1]);
  }
  let first = words[launch.slots_at + 3 * slot + 1];
  let len = words[launch.slots_at + 3 * slot + 2];
  var rank: u32;
  if first == CATEGORICAL {
    rank = category_of(value, len);
  } else {
    rank = rank_of(value, first, len);
  }
  codes[slot * chunk.rows + row] = select(1 + rank, 0u, is_nan(value));
}

@compute @workgroup_size(THREADS)
fn code(@builtin(global_invocation_id) thread: vec3u) {
  let values = chunk.sources * chunk.rows;
  if thread.x < values {
    code_value(chunk.sources_at + 3 * (thread.x / chunk.rows), thread.x % chunk.rows);
  } else if thread.x - values < chunk.entries {
    let entry_at = chunk.entries_at + 2 * (thread.x - values);
    codes[chunk.data[entry_at]] = chunk.data[entry_at + 1];
  }
}
