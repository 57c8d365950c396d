//! The metrics of this node.

use std::{
    sync::atomic::AtomicU64,
    time::{Duration, SystemTime},
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{sync::watch, time::Instant};

use crate::{
    agent::reconciler::CheckResult,
    cluster::{AgentStatus, UNKNOWN_FACT},
    policy::LabelWrite,
};

/// Its value is a YARN label or a constant, so it never needs escaping.
type SingleMetricLabel = [(&'static str, String); 1];
pub type InfoFamily = Family<[(&'static str, String); 3], Gauge>;

#[derive(Default)]
pub struct NodeMetrics {
    pub info: InfoFamily,
    desired_label: Family<SingleMetricLabel, Gauge>,
    observed_label: Family<SingleMetricLabel, Gauge>,
    healthy: Gauge,
    leased: Family<SingleMetricLabel, Gauge>,
    leases: Family<SingleMetricLabel, Counter>,
    last_lease_start: Option<Duration>,
    mislabelled_seconds: Counter<f64, AtomicU64>,
    checks: Counter,
    writes: Family<SingleMetricLabel, Counter>,
    errors: Family<SingleMetricLabel, Counter>,
    last_success_time: Gauge<f64, AtomicU64>,
    last_check: Option<Instant>,
}

impl NodeMetrics {
    pub fn record_check(&mut self, check: &CheckResult) {
        let report = &check.report;
        for (family, label) in
            [(&self.desired_label, &report.desired_label), (&self.observed_label, &report.observed_label)]
        {
            family.clear();
            if let Some(label) = label {
                family.get_or_create(&[("label", label.as_str().to_owned())]).set(1);
            }
        }
        self.leased.clear();
        if let Some(lease) = &report.lease {
            self.leased.get_or_create(&[("reason", lease.grant.reason.to_string())]).set(1);
            if self.last_lease_start.replace(lease.started_at) != Some(lease.started_at) {
                self.leases.get_or_create(&[("reason", lease.grant.reason.to_string())]).inc();
            }
        }
        // The time at which the label changed is unknown, so the whole time since the last check is counted.
        if let Some(last) = self.last_check.replace(Instant::now()).filter(|_| check.was_mislabelled) {
            self.mislabelled_seconds.inc_by(last.elapsed().as_secs_f64());
        }
        for write in &check.accepted_writes {
            let call = if matches!(write, LabelWrite::Create(_)) { "create" } else { "replace" };
            self.writes.get_or_create(&[("call", call.to_owned())]).inc();
        }
        for problem in &report.problems {
            self.errors.get_or_create(&[("kind", problem.kind.to_string())]).inc();
        }
        self.checks.inc();
        self.healthy.set(report.is_healthy().into());
        if report.is_delivered() {
            self.last_success_time.set(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        }
    }

    pub(super) fn register_metrics(&self, registry: &mut Registry) {
        registry.register(
            "agent_info",
            "The agent's version, the node's market, and a digest of the rules",
            self.info.clone(),
        );
        registry.register("label_wanted", "The label that this node should have", self.desired_label.clone());
        registry.register("label_seen", "The label that the ResourceManager shows", self.observed_label.clone());
        registry.register("healthy", "1 if `status` would exit 0", self.healthy.clone());
        registry.register("lent", "1 while this node is lent to executors", self.leased.clone());
        registry.register("loans", "Times that this node was lent to executors", self.leases.clone());
        registry.register("mislabelled_seconds", "Time with a wrong label, at most", self.mislabelled_seconds.clone());
        registry.register("checks", "Checks of the label", self.checks.clone());
        registry.register("writes", "Writes that the ResourceManager accepted", self.writes.clone());
        registry.register("errors", "Checks that found a problem", self.errors.clone());
        let last_success_time = self.last_success_time.clone();
        registry.register("last_good_check_timestamp_seconds", "When the label was last confirmed", last_success_time);
    }
}

/// Keeps `info` synchronized with the agent's status.
pub async fn update_info(mut statuses: watch::Receiver<AgentStatus>, info: InfoFamily) -> ! {
    loop {
        let labels = {
            let status = statuses.borrow_and_update();
            [
                ("version", Some(&status.version)),
                ("market", status.market.as_ref()),
                ("rules", status.config_digest.as_ref()),
            ]
            .map(|(name, value)| (name, value.map_or(UNKNOWN_FACT, |value| value).to_owned()))
        };
        info.clear();
        info.get_or_create(&labels).set(1);
        _ = statuses.changed().await;
    }
}
