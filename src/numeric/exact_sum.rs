//! A sum that does not depend on the order of its terms.

use bytemuck::{Pod, Zeroable};

/// An exact sum of `f32` values: for each sign and exponent, the integer sum of the significands.
/// It takes one pass, and partial sums merge by addition.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ExactSum([u64; 512]);

impl Default for ExactSum {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, term: f32) {
        let bits = term.to_bits();
        let leading = u32::from(bits & 0x7f80_0000 != 0) << 23;
        self.0[(bits >> 23) as usize] += u64::from(bits & 0x7f_ffff | leading);
    }

    pub fn merge(&mut self, other: &Self) {
        for (sum, part) in self.0.iter_mut().zip(&other.0) {
            *sum += part;
        }
    }

    /// The sum. It is infinite, with the term's sign, if any term was infinite or NaN.
    pub fn value(&self) -> f64 {
        let (positive, negative) = self.0.split_at(256);
        match (positive[255], negative[255]) {
            (0, 0) => (0..255)
                .filter(|&exponent| positive[exponent] != negative[exponent])
                .map(|exponent| {
                    let net = positive[exponent] as i64 - negative[exponent] as i64;
                    libm::scalbn(net as f64, exponent.max(1) as i32 - 150)
                })
                .fold(0.0, |sum, part| sum + part),
            (0, _) => f64::NEG_INFINITY,
            _ => f64::INFINITY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f32]) -> f64 {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&term| sum.add(term));
        sum.value()
    }

    #[test]
    fn large_terms_cancel_without_losing_small_ones() {
        assert_eq!(sum(&[1e30, 1.5, -1e30, 0.25, 0.0, -0.0]), 1.75);
        assert_eq!(sum(&[1e-45, 1e-45]), 2.0 * f64::from(1e-45_f32));
        assert_eq!(sum(&[1.0, f32::INFINITY]), f64::INFINITY);
    }
}
