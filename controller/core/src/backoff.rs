//! Exponential back-off, for every wait that grows in either program.

use std::time::Duration;

/// Delays that double from `first` up to `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Duration,
    pub limit: Duration,
}

impl Backoff {
    /// How long to wait after `attempt` earlier waits. The caller draws `jitter` at random from 0 to 1.
    ///
    /// Jitter adds up to a quarter, so that callers that failed together do not come back together. The doubling stops
    /// at four fifths of `limit`, which leaves room for that quarter. No delay is shorter than `first`.
    pub fn delay(self, attempt: u32, jitter: f64) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(attempt));
        let base = doubled.min(self.limit.mul_f64(0.8)).max(self.first);
        let jitter = if jitter.is_nan() { 0.0 } else { jitter.clamp(0.0, 1.0) };
        base.saturating_add(base.mul_f64(jitter / 4.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(10) };

    #[test]
    fn delays_double_and_jitter_takes_them_no_further_than_the_limit() {
        let millis = |jitter| [0, 1, 2, 3, 4, u32::MAX].map(|attempt| RETRY.delay(attempt, jitter).as_millis());
        assert_eq!(millis(0.0), [1000, 2000, 4000, 8000, 8000, 8000]);
        assert_eq!(millis(1.0), [1250, 2500, 5000, 10000, 10000, 10000]);
    }

    #[test]
    fn a_limit_below_the_first_delay_does_not_shorten_it() {
        assert_eq!(Backoff { limit: Duration::ZERO, ..RETRY }.delay(5, 0.0), RETRY.first);
    }

    #[test]
    fn no_input_overflows() {
        assert_eq!(Backoff { first: Duration::MAX, limit: Duration::MAX }.delay(u32::MAX, 1.0), Duration::MAX);
        let millis = [f64::NAN, -1.0, f64::INFINITY].map(|jitter| RETRY.delay(0, jitter).as_millis());
        assert_eq!(millis, [1000, 1000, 1250]);
    }
}
