//! The responses of the status port. Other releases read them, so a field is only ever added, with a default.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    local_node::{InstanceDescription, LabelStoreStatus, SpotNotice},
    policy::{Fact, FactSource, Facts, Label, LeaseGrant, LeaseOffer, LeasePeriods, UnsafeSetting},
    util::text::SafeIdentifier,
};

pub const STATUS_PATH: &str = "/status";
pub const CLUSTER_PATH: &str = "/cluster";
/// Followed by a node's host.
pub const NODE_PATH: &str = "/nodes/";

/// `/status`, on every agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentStatus {
    #[serde(rename = "version")]
    pub version: SafeIdentifier,
    #[serde(rename = "config_digest")]
    pub config_digest: Option<SafeIdentifier>,
    #[serde(rename = "market")]
    pub market: Option<SafeIdentifier>,
    #[serde(rename = "role")]
    pub role: Option<SafeIdentifier>,
    #[serde(rename = "instance_type")]
    pub instance_type: Option<SafeIdentifier>,
    #[serde(rename = "zone")]
    pub zone: Option<SafeIdentifier>,
    #[serde(rename = "group")]
    pub group: Option<SafeIdentifier>,
    #[serde(rename = "instance_id")]
    pub instance_id: Option<SafeIdentifier>,
    /// In seconds since 1970.
    #[serde(rename = "boot_time")]
    pub boot_time: Option<u64>,
    /// The label that the rules give the node.
    #[serde(rename = "label")]
    pub label: Option<Label>,
    #[serde(rename = "node_manager_down", default, skip_serializing_if = "std::ops::Not::not")]
    pub node_manager_down: bool,
    /// The executors' label, if the node may take a lease.
    #[serde(rename = "lease_label", skip_serializing_if = "Option::is_none")]
    pub lease_label: Option<Label>,
    #[serde(rename = "lease")]
    pub lease: Option<LeaseGrant>,
    /// On the scale of `uptime`.
    #[serde(rename = "lease_periods", default, skip_serializing_if = "LeasePeriods::is_empty")]
    pub lease_periods: LeasePeriods,
    #[serde(rename = "uptime", skip_serializing_if = "Option::is_none")]
    pub uptime: Option<Duration>,
    #[serde(rename = "spot_notice")]
    pub spot_notice: Option<SpotNotice>,
    /// Only on the host of a ResourceManager whose label store is local.
    #[serde(rename = "label_store", skip_serializing_if = "Option::is_none")]
    pub label_store: Option<Box<LabelStoreStatus>>,
}

impl AgentStatus {
    pub fn set_instance(&mut self, instance: &InstanceDescription) {
        let get_fact = |fact| instance.facts.get(fact).and_then(SafeIdentifier::new);
        [self.market, self.role, self.instance_type, self.zone, self.group] = REPORTED_FACTS.map(get_fact);
        self.instance_id = instance.id.as_deref().and_then(SafeIdentifier::new);
        self.boot_time = instance.started_at;
    }

    pub fn to_instance(&self) -> InstanceDescription {
        let mut facts = Facts::default();
        for (fact, value) in
            REPORTED_FACTS.into_iter().zip([&self.market, &self.role, &self.instance_type, &self.zone, &self.group])
        {
            facts.record_value(fact, value.as_deref().unwrap_or_default(), FactSource::Metadata);
        }
        InstanceDescription { facts, id: self.instance_id.as_deref().map(str::to_owned), started_at: self.boot_time }
    }

    /// Also true after a lease, until the ResourceManager shows the label that the rules give the node.
    pub fn is_leased(&self) -> bool {
        self.lease.is_some() || self.lease_periods.is_open()
    }
}

const REPORTED_FACTS: [Fact; 5] = [Fact::Market, Fact::Role, Fact::InstanceType, Fact::Zone, Fact::Group];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reachability {
    #[serde(rename = "running")]
    Running,
    /// The status port refuses connections while the NodeManager accepts them.
    #[serde(rename = "no_agent")]
    NoAgent,
    /// Neither the status port nor the NodeManager's port responds.
    #[serde(rename = "unreachable")]
    Unreachable,
    /// As behind a firewall, or with a hung agent.
    #[default]
    #[serde(rename = "unknown", other)]
    Unknown,
}

/// What is known of one host's agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentRecord {
    #[serde(rename = "reachability")]
    pub reachability: Reachability,
    /// The latest status of the instance that has, or last had, the host's name.
    #[serde(rename = "status")]
    pub status: Option<AgentStatus>,
}

impl AgentRecord {
    pub fn is_leased(&self) -> bool {
        self.reachability != Reachability::NoAgent && self.status.as_ref().is_some_and(AgentStatus::is_leased)
    }

    pub fn get_label(&self) -> Option<&Label> {
        self.status.as_ref()?.label.as_ref()
    }

    pub fn get_config_digest(&self) -> Option<&str> {
        self.status.as_ref()?.config_digest.as_deref()
    }

    pub fn to_instance(&self) -> InstanceDescription {
        self.status.as_ref().map_or_default(AgentStatus::to_instance)
    }
}

/// `/cluster`, on the coordinator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClusterStatus<Agents = HashMap<String, AgentRecord>> {
    /// By host, including nodes that have left.
    #[serde(rename = "agents")]
    pub agents: Agents,
    #[serde(rename = "coordinator")]
    pub coordinator: CoordinatorStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CoordinatorStatus {
    /// `None` if the fallback is off.
    #[serde(rename = "fallback_after")]
    pub fallback_after: Option<Duration>,
    #[serde(rename = "is_spot_low")]
    pub is_spot_low: bool,
    #[serde(rename = "has_shortage")]
    pub has_shortage: bool,
    #[serde(rename = "unsafe_settings")]
    pub unsafe_settings: Vec<UnsafeSetting>,
    /// Whether no node responds, which most likely means a fault in the coordinator's network.
    #[serde(rename = "is_isolated")]
    pub is_isolated: bool,
}

/// `/nodes/HOST`, on the coordinator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeView {
    #[serde(rename = "snapshot_age")]
    pub snapshot_age: Duration,
    #[serde(rename = "poll_interval")]
    pub poll_interval: Duration,
    #[serde(rename = "observed_label")]
    pub observed_label: Option<Label>,
    #[serde(flatten)]
    pub offer: LeaseOffer,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_from_a_later_release_is_accepted() {
        let response = r#"{"version": "9.0.0", "market": "spot", "role": "no-such-role", "added_later": [1]}"#;
        let instance = serde_json::from_str::<AgentStatus>(response).unwrap().to_instance();
        assert_eq!((instance.market(), instance.facts.get(Fact::Role)), (Some("spot"), None));
    }

    #[test]
    fn malformed_status_is_rejected() {
        for response in ["{}", r#"{"version": "\u001b[2J"}"#, r#"{"version": "1", "label": "a b"}"#, "[]"] {
            assert!(serde_json::from_str::<AgentStatus>(response).is_err(), "{response}");
        }
    }
}
