//! The monotonic clock: the time since boot, which is the same for all processes of a machine.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub fn read_uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}
