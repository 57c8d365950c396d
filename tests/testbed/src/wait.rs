//! Waiting on conditions. Each poll uses CPU that the JVMs need, so a slow poll is followed by a long delay.

use std::{
    fs,
    thread::{available_parallelism, sleep},
    time::{Duration, Instant},
};

/// Long enough for several JVMs to start, while each has a processor.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
/// `WAIT_TIMEOUT` is multiplied by the load average per processor, up to this factor.
const MAX_LOAD_FACTOR: f64 = 5.0;
const POLL_INTERVAL: Duration = Duration::from_millis(15);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(300);
const MAX_POLL_DELAY: Duration = Duration::from_secs(1);

/// Calls `probe` until it returns a value, or until `get_delay`, given the elapsed time, returns `None`.
fn poll_until<T>(
    mut probe: impl FnMut() -> Option<T>,
    mut get_delay: impl FnMut(Duration) -> Option<Duration>,
) -> Option<T> {
    let started = Instant::now();
    loop {
        let probe_started = Instant::now();
        if let found @ Some(_) = probe() {
            return found;
        }
        sleep(get_delay(started.elapsed())?.max((2 * probe_started.elapsed()).min(MAX_POLL_DELAY)));
    }
}

fn is_within_timeout(elapsed: Duration) -> bool {
    let read_load_factor = || {
        let load: f64 = fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap().parse().unwrap();
        load / available_parallelism().unwrap().get() as f64
    };
    elapsed < WAIT_TIMEOUT || elapsed < WAIT_TIMEOUT.mul_f64(read_load_factor().min(MAX_LOAD_FACTOR))
}

/// The first value that `probe` returns, or `None` after `timeout`.
pub fn poll_with_timeout<T>(timeout: Duration, probe: impl FnMut() -> Option<T>) -> Option<T> {
    poll_until(probe, |elapsed| (elapsed < timeout).then_some(POLL_INTERVAL))
}

/// For a state that may be brief. `None` on timeout.
pub(crate) fn poll_frequently<T>(probe: impl FnMut() -> Option<T>) -> Option<T> {
    poll_until(probe, |elapsed| is_within_timeout(elapsed).then_some(POLL_INTERVAL))
}

/// Polls less often as the wait grows. `None` on timeout.
pub(crate) fn poll_with_backoff<T>(probe: impl FnMut() -> Option<T>) -> Option<T> {
    poll_until(probe, |elapsed| {
        is_within_timeout(elapsed).then(|| (elapsed / 10).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL))
    })
}

#[track_caller]
pub fn wait_for<T>(description: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll_with_backoff(probe) else { panic!("timed out waiting for {description}") };
    value
}

/// Returns the elapsed time.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) -> Duration {
    let started = Instant::now();
    wait_for(description, || condition().then_some(()));
    started.elapsed()
}

/// Returns the time spent waiting for timers: only the nominal delays between polls count.
///
/// A busy machine lengthens the polls and the actual delays, but not the result.
#[track_caller]
pub fn measure_idle_time_until(description: &str, mut condition: impl FnMut() -> bool) -> Duration {
    const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(100);
    let mut idle = Duration::ZERO;
    let get_delay = |elapsed| {
        idle += IDLE_POLL_INTERVAL;
        is_within_timeout(elapsed).then_some(IDLE_POLL_INTERVAL)
    };
    assert!(poll_until(|| condition().then_some(()), get_delay).is_some(), "timed out waiting for {description}");
    idle
}

#[track_caller]
pub fn assert_holds_for(duration: Duration, description: &str, mut condition: impl FnMut() -> bool) {
    let violation =
        poll_until(|| (!condition()).then_some(()), |elapsed| (elapsed < duration).then_some(3 * POLL_INTERVAL));
    assert!(violation.is_none(), "no longer true: {description}");
}
