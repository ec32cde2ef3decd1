//! Counter-based random draws: each is a function of what it is for, never of a generator's state.

/// A bijection that spreads every bit of `x` over the result (the finaliser of SplitMix64).
#[inline]
pub(crate) fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The key for `counter` within the stream `key`.
#[inline]
pub(crate) fn derive(key: u64, counter: u64) -> u64 {
    mix(key ^ mix(counter.wrapping_add(0x9e37_79b9_7f4a_7c15)))
}

/// A key as a number in [0, 1).
#[inline]
pub(crate) fn uniform(key: u64) -> f64 {
    (key >> 11) as i64 as f64 / (1_u64 << 53) as f64
}

/// Where `index` lands when `0..count` is shuffled by `key`: a Feistel network, repeated until its
/// result is in range, and then a rotation that makes every place equally likely.
pub(crate) fn shuffled(index: u32, count: u32, key: u64) -> u32 {
    let half = (u32::BITS - count.leading_zeros()).div_ceil(2);
    let mask = (1 << half) - 1;
    let mut place = index;
    loop {
        for round in 0..4 {
            let (high, low) = (place >> half, place & mask);
            place = low << half | high ^ mix(key ^ u64::from(low << 2 | round)) as u32 & mask;
        }
        if place < count {
            return ((u64::from(place) + (mix(!key) >> 1)) % u64::from(count)) as u32;
        }
    }
}

/// What a present value adds to its row's hash. Addition makes the order of the features irrelevant.
#[inline]
pub(crate) fn bin_hash(feature: u32, bin: u16) -> u64 {
    if bin == 0 { 0 } else { mix(u64::from(feature) << 16 | u64::from(bin)) }
}

/// A row's hash, which is never 0, from the sum of its [`bin_hash`]es and what else tells rows apart.
#[inline]
pub(crate) fn row_hash(bins: u64, label: f64, weight: f32, held_out: bool, extra: u64) -> u64 {
    let role = u64::from(weight.to_bits()) << 1 | u64::from(held_out);
    derive(derive(derive(bins, (label + 0.0).to_bits()), role), extra) | 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_a_permutation_that_favours_no_place() {
        for count in [1, 2, 3, 16, 17, 100] {
            let mut first_places = vec![0; count as usize];
            for key in (0..200 * u64::from(count)).map(mix) {
                first_places[shuffled(0, count, key) as usize] += 1;
            }
            assert!(
                first_places.iter().all(|times| (140..260).contains(times)),
                "{first_places:?}"
            );
            let mut places: Vec<_> = (0..count).map(|index| shuffled(index, count, 7)).collect();
            places.sort_unstable();
            assert_eq!(places, (0..count).collect::<Vec<_>>());
        }
    }
}
