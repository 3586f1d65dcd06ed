//! Fits a split's weights, which go up to 1000, into HAProxy's range.

pub const MAX_HAPROXY_WEIGHT: u16 = 256;

/// The weights that HAProxy gets, in the same order.
///
/// Weights that fit are kept. Otherwise they are divided by their greatest common divisor if that is enough, which
/// keeps every ratio. Failing that, they are scaled so that the largest is 256, and rounded. A weight above 0 never
/// becomes 0, because that would drain a child that was meant to get traffic.
pub fn haproxy_weights(weights: &[u16]) -> Vec<u16> {
    let largest = weights.iter().copied().max().unwrap_or(0);
    if largest <= MAX_HAPROXY_WEIGHT {
        return weights.to_vec();
    }
    let divisor = weights.iter().copied().fold(0, gcd);
    if largest / divisor <= MAX_HAPROXY_WEIGHT {
        return weights.iter().map(|weight| weight / divisor).collect();
    }
    weights.iter().map(|&weight| scale(weight, largest)).collect()
}

fn scale(weight: u16, largest: u16) -> u16 {
    if weight == 0 {
        return 0;
    }
    let rounded = (u32::from(weight) * u32::from(MAX_HAPROXY_WEIGHT) + u32::from(largest) / 2) / u32::from(largest);
    u16::try_from(rounded).unwrap_or(MAX_HAPROXY_WEIGHT).max(1)
}

fn gcd(one: u16, other: u16) -> u16 {
    if other == 0 { one } else { gcd(other, one % other) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn weights_are_kept_or_divided_or_scaled() {
        for (given, expected) in [
            (&[][..], &[][..]),
            (&[0, 0], &[0, 0]),
            (&[90, 10], &[90, 10]),
            (&[256, 2], &[256, 2]),
            (&[900, 100, 0], &[9, 1, 0]),
            (&[1000], &[1]),
            (&[1000, 7], &[256, 2]),
            (&[999, 1, 0], &[256, 1, 0]),
        ] {
            assert_eq!(haproxy_weights(given), expected, "{given:?}");
        }
    }

    proptest! {
        #[test]
        fn weights_fit_and_keep_their_order_and_their_zeros(given in prop::collection::vec(0..=1000_u16, 0..6)) {
            let pairs: Vec<_> = given.iter().copied().zip(haproxy_weights(&given)).collect();
            prop_assert_eq!(pairs.len(), given.len());
            for &(before, after) in &pairs {
                prop_assert!(after <= MAX_HAPROXY_WEIGHT && (before == 0) == (after == 0));
                prop_assert!(pairs.iter().all(|&(other, scaled)| other > before || scaled <= after));
            }
        }
    }
}
