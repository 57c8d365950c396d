//! Capped and jittered delays. The only module that uses the `backoff` crate.

use std::time::{Duration, Instant};

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff as _};

/// Above every caller's `max_delay`.
const MAX_BACKOFF_INTERVAL: Duration = Duration::from_hours(24);

/// Exponential backoff with no limit on the number of attempts.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new(initial_delay: Duration) -> Self {
        let mut builder = ExponentialBackoffBuilder::new();
        builder
            .with_initial_interval(initial_delay)
            .with_max_interval(MAX_BACKOFF_INTERVAL)
            .with_max_elapsed_time(None);
        Self(builder.build())
    }

    /// The next delay, which is never above `max_delay` and stays jittered there.
    pub fn next_delay(&mut self, max_delay: Duration) -> Duration {
        self.0.next_backoff().unwrap_or(max_delay).min(max_delay.mul_f64(1.0 - fastrand::f64() / 4.0))
    }

    pub async fn wait(&mut self, max_delay: Duration) {
        tokio::time::sleep(self.next_delay(max_delay)).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}

/// Caches the error of an expensive call for an exponentially growing time, to rate-limit its retries.
pub struct Cooldown<E> {
    backoff: Backoff,
    max_delay: Duration,
    failure: Option<(E, Instant)>,
}

impl<E: Clone> Cooldown<E> {
    pub fn new(initial_delay: Duration, max_delay: Duration) -> Self {
        Self { backoff: Backoff::new(initial_delay), max_delay, failure: None }
    }

    /// Returns the cached error until it expires.
    pub fn check_elapsed(&self) -> Result<(), E> {
        let unexpired = self.failure.as_ref().filter(|(_, expiry)| Instant::now() < *expiry);
        unexpired.map_or(Ok(()), |(failure, _)| Err(failure.clone()))
    }

    pub fn record_failure(&mut self, failure: &E) {
        self.failure = Some((failure.clone(), Instant::now() + self.backoff.next_delay(self.max_delay)));
    }
}

/// `interval` with a jitter of ±10%.
pub fn add_jitter(interval: Duration) -> Duration {
    interval.mul_f64(0.9 + fastrand::f64() / 5.0)
}

/// A uniformly random delay up to `interval`, which desynchronizes nodes that started together.
pub fn pick_random_delay(interval: Duration) -> Duration {
    interval.mul_f64(fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    const INITIAL_DELAY: Duration = Duration::from_millis(10);
    const MAX_DELAY: Duration = Duration::from_secs(1);

    fn collect_delays() -> Vec<Duration> {
        let mut backoff = Backoff::new(INITIAL_DELAY);
        (0..10_000).map(|_| backoff.next_delay(MAX_DELAY)).collect()
    }

    #[test]
    fn backoff_never_expires() {
        assert_eq!(Backoff::new(INITIAL_DELAY).0.max_elapsed_time, None);
    }

    #[test]
    fn delays_grow_from_the_initial_delay_to_the_maximum() {
        let delays = collect_delays();
        assert!(delays[0] < 2 * INITIAL_DELAY);
        assert!(delays.iter().all(|delay| *delay <= MAX_DELAY));
        assert!(delays[100..].iter().all(|delay| *delay >= MAX_DELAY / 2));
    }

    #[test]
    fn delays_are_jittered_at_the_maximum() {
        let delays = collect_delays();
        assert_ne!(delays[9_998], delays[9_999]);
    }
}
