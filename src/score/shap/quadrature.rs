//! Gauss-Legendre quadrature on [0, 1].

/// The (point, weight) pairs that integrate a polynomial of degree below `2 * count` exactly.
pub(crate) fn gauss_legendre(count: usize) -> Vec<(f64, f64)> {
    let rule = |index: usize| {
        let mut x = libm::cos(std::f64::consts::PI * (index as f64 + 0.75) / (count as f64 + 0.5));
        // From this guess, Newton's method doubles the correct digits at each step.
        for _ in 0..6 {
            let (value, slope) = legendre(count, x);
            x -= value / slope;
        }
        let (_, slope) = legendre(count, x);
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
    };
    (0..count).map(rule).collect()
}

/// The Legendre polynomial of this degree at `x`, and its derivative.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (0.0, 1.0);
    for n in (0..degree).map(|n| n as f64) {
        (lower, value) = (value, ((2.0 * n + 1.0) * x * value - n * lower) / (n + 1.0));
    }
    (value, degree as f64 * (x * value - lower) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_below_twice_the_count_are_exact() {
        for count in [1, 4, 32, 200] {
            let rule = gauss_legendre(count);
            for power in 0..2 * count as i32 {
                let integral: f64 = rule.iter().map(|(t, weight)| weight * t.powi(power)).sum();
                assert!((integral * f64::from(power + 1) - 1.0).abs() < 1e-11, "{count}, {power}");
            }
        }
    }
}
