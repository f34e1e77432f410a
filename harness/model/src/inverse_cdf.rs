//! Inverse CDFs in `libm` arithmetic alone, so that a seed gives the same values on every machine and
//! no dependency's upgrade can move them.

/// The standard normal, by Wichura's algorithm AS 241 (Applied Statistics 37, 1988).
#[allow(clippy::excessive_precision)]
pub fn normal(p: f64) -> f64 {
    #[rustfmt::skip]
    const CENTRE: [[f64; 8]; 2] = [
        [3.387132872796366608, 133.14166789178437745, 1971.5909503065514427, 13731.693765509461125,
         45921.953931549871457, 67265.770927008700853, 33430.575583588128105, 2509.0809287301226727],
        [1.0, 42.313330701600911252, 687.1870074920579083, 5394.1960214247511077,
         21213.794301586595867, 39307.89580009271061, 28729.085735721942674, 5226.495278852854561],
    ];
    #[rustfmt::skip]
    const TAIL: [[f64; 8]; 2] = [
        [1.42343711074968357734, 4.6303378461565452959, 5.7694972214606914055, 3.64784832476320460504,
         1.27045825245236838258, 0.24178072517745061177, 2.27238449892691845833e-2, 7.7454501427834140764e-4],
        [1.0, 2.05319162663775882187, 1.6763848301838038494, 0.68976733498510000455,
         0.14810397642748007459, 1.51986665636164571966e-2, 5.475938084995344946e-4, 1.05075007164441684324e-9],
    ];
    #[rustfmt::skip]
    const FAR_TAIL: [[f64; 8]; 2] = [
        [6.6579046435011037772, 5.4637849111641143699, 1.7848265399172913358, 0.29656057182850489123,
         2.6532189526576123093e-2, 1.2426609473880784386e-3, 2.71155556874348757815e-5, 2.01033439929228813265e-7],
        [1.0, 0.59983220655588793769, 0.13692988092273580531, 1.48753612908506148525e-2,
         7.868691311456132591e-4, 1.8463183175100546818e-5, 1.4215117583164458887e-7, 2.04426310338993978564e-15],
    ];

    let q = p - 0.5;
    if q.abs() <= 0.425 {
        return q * rational(&CENTRE, 0.180625 - q * q);
    }
    let r = libm::sqrt(-libm::log(p.min(1.0 - p)));
    let x = if r <= 5.0 {
        rational(&TAIL, r - 1.6)
    } else {
        rational(&FAR_TAIL, r - 5.0)
    };
    x.copysign(q)
}

fn rational([above, below]: &[[f64; 8]; 2], x: f64) -> f64 {
    let polynomial = |terms: &[f64; 8]| terms.iter().rev().fold(0.0, |sum, term| sum * x + term);
    polynomial(above) / polynomial(below)
}

/// The gamma distribution of unit scale, for a shape below 1.
///
/// Its CDF is then concave and at most `x^shape / Γ(shape + 1)`, so Newton's method climbs from that
/// bound's inverse to the root without overshooting.
pub fn gamma(shape: f64, p: f64) -> f64 {
    let log_norm = libm::lgamma(shape + 1.0);
    let mut x = libm::exp((libm::log(p) + log_norm) / shape);
    if x < 1e-17 {
        return x;
    }
    for _ in 0..40 {
        let mut term = 1.0;
        let mut series = 1.0;
        let mut n = shape;
        while term > series * 1e-17 {
            n += 1.0;
            term *= x / n;
            series += term;
        }
        let front = libm::exp(shape * libm::log(x) - x - log_norm);
        let step = (p - front * series) / (front * shape / x);
        if step <= x * 1e-12 || p - front * series < 1e-14 {
            break;
        }
        x += step;
    }
    x
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, Gamma, Normal};

    const PROBABILITIES: [f64; 11] = [
        1e-15,
        1e-9,
        1e-3,
        0.07,
        0.3,
        0.5,
        0.8,
        0.93,
        0.999,
        0.999_999,
        1.0 - 1e-12,
    ];

    #[test]
    fn normal_agrees_with_statrs_in_all_three_ranges() {
        for p in PROBABILITIES {
            let ours = super::normal(p);
            let theirs = Normal::standard().inverse_cdf(p);
            assert!((ours - theirs).abs() < 1e-9, "{p}: {ours} against {theirs}");
        }
    }

    #[test]
    fn gamma_inverts_the_cdf_of_statrs() {
        for shape in [0.04, 0.25, 0.5, 0.99] {
            for p in &PROBABILITIES[4..] {
                let x = super::gamma(shape, *p);
                let back = Gamma::new(shape, 1.0).unwrap().cdf(x);
                assert!(
                    (back - p).abs() < 1e-9,
                    "shape {shape}: {p} gave {x}, which gives {back}"
                );
            }
        }
    }
}
