//! Notifications to systemd. Without it, each call does nothing.

use sd_notify::NotifyState;

const PINGS_PER_TIMEOUT: u32 = 3;

pub struct SystemdNotifier;

impl SystemdNotifier {
    /// Also signals that the service is ready, which never waits for YARN: a bootstrap action waits for this.
    pub fn show_status(line: &str) {
        _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(line)]);
    }

    /// Shares the agent's only thread, so the pings stop if that thread hangs.
    pub async fn ping_watchdog() -> ! {
        let Some(timeout) = sd_notify::watchdog_enabled() else { std::future::pending().await };
        loop {
            _ = sd_notify::notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(timeout / PINGS_PER_TIMEOUT).await;
        }
    }
}
