// 64-bit floats in integer arithmetic, since WebGPU has none. A `Wide` is any 64 bits, the low word
// first.

alias Wide = vec2u;

const SIGN = 0x80000000u;
const EXPONENT = 0x7ff00000u;
// The significand's leading 1, which is not stored.
const LEADING = 0x00100000u;

fn is_below(a: Wide, b: Wide) -> bool {
  return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn is_zero(a: Wide) -> bool {
  return (a.x | a.y) == 0;
}

fn plus(a: Wide, b: Wide) -> Wide {
  let low = a.x + b.x;
  return Wide(low, a.y + b.y + u32(low < a.x));
}

fn negated(a: Wide) -> Wide {
  return Wide(0 - a.x, ~a.y + u32(a.x == 0));
}

// `count` is below 32.
fn shifted_up(a: Wide, count: u32) -> Wide {
  return Wide(a.x << count, (a.y << count) | ((a.x >> 1) >> (31 - count)));
}

// `count` is below 64. The lowest bit is set if any that fell off was, which is all that rounding needs.
fn shifted_down(a: Wide, count: u32) -> Wide {
  let far = count >= 32;
  let near = select(a, Wide(a.y, 0), far);
  let rest = count % 32;
  let lost = select(0u, a.x, far) | ((near.x << 1) << (31 - rest));
  return Wide((near.x >> rest) | ((near.y << 1) << (31 - rest)) | u32(lost != 0), near.y >> rest);
}

fn size_of(double: Wide) -> Wide {
  return Wide(double.x, double.y & ~SIGN);
}

fn is_nan(double: Wide) -> bool {
  return is_below(Wide(0, EXPONENT), size_of(double));
}

// An integer that is ordered as the doubles are. Both zeros have the same.
fn key_of(double: Wide) -> Wide {
  let size = size_of(double);
  return plus(Wide(0, SIGN), select(size, negated(size), double.y >= SIGN));
}

// The double that equals the 32-bit float with these bits.
fn widened(bits: u32) -> Wide {
  var size = bits & ~SIGN;
  var bias = select(1023u - 127, 2047u - 255, size >= 0x7f800000);
  if size < 0x00800000 {
    let count = countLeadingZeros(size) - 8;
    bias = select(bias - count, 0u, size == 0);
    size <<= count;
  }
  return Wide(size << 29, (bits & SIGN) | ((size >> 3) + (bias << 20)));
}

// With its leading 1 at bit 62, which leaves room for a carry above and for rounding below.
fn significand_of(double: Wide) -> Wide {
  return shifted_up(Wide(double.x, (double.y % LEADING) | LEADING), 10);
}

// `sum + f64::from(leaf)`, to the bit. A finite 32-bit float is too small to make a sum overflow, and
// too large to make it subnormal or to notice one that is.
fn add_leaf(sum: Wide, leaf_bits: u32) -> Wide {
  let leaf = widened(leaf_bits);
  let swap = is_below(size_of(sum), size_of(leaf));
  let large = select(sum, leaf, swap);
  let small = select(leaf, sum, swap);
  let exponent = size_of(large).y >> 20;
  let part = shifted_down(significand_of(small), min(exponent - (size_of(small).y >> 20), 63));
  let total = plus(significand_of(large), select(part, negated(part), (sum.y ^ leaf.y) >= SIGN));

  let far = total.y == 0;
  let near = select(total, Wide(0, total.x), far);
  let zeros = countLeadingZeros(near.y | 1);
  let normal = shifted_up(near, zeros);
  // The leading 1 is now bit 63. It lands on the exponent's lowest bit, as does a carry from rounding.
  let scale = (exponent - zeros - select(0u, 32u, far)) << 20;
  let cut = Wide((normal.x >> 11) | (normal.y << 21), (large.y & SIGN) | (scale + (normal.y >> 11)));
  let rounded = plus(cut, Wide(u32((normal.x & 0x7ff) + (cut.x & 1) > 0x400), 0));

  let unchanged = select(sum, sum & leaf, is_zero(size_of(sum)));
  return select(select(rounded, Wide(), is_zero(total)), unchanged, (leaf_bits & ~SIGN) == 0);
}
