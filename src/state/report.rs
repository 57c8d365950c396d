//! The result of the latest check, as `status`, the log and the metrics show it.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_with::{FromInto, serde_as};

use super::{Problem, format::StoredLease};
use crate::{
    policy::{Label, LabelMode, Lease},
    yarn::NodeId,
};

#[serde_as]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckReport {
    #[serde(rename = "node")]
    pub node_id: Option<NodeId>,
    #[serde(rename = "rm")]
    pub resource_manager: Option<String>,
    #[serde(rename = "mode")]
    pub mode: Option<LabelMode>,
    /// False on a primary node that runs no NodeManager.
    #[serde(rename = "expects_node_manager")]
    pub expects_node_manager: bool,
    /// Whether the local NodeManager is up, and the ResourceManager shows it.
    #[serde(rename = "registered")]
    pub is_registered: bool,
    #[serde(rename = "wanted")]
    pub desired_label: Option<Label>,
    #[serde(rename = "seen")]
    pub observed_label: Option<Label>,
    #[serde_as(as = "Option<FromInto<StoredLease>>")]
    #[serde(rename = "loan")]
    pub lease: Option<Lease>,
    /// Whether a lease has just begun or ended, and the NodeManager has yet to report that.
    #[serde(rename = "handing_over")]
    pub is_handing_over: bool,
    #[serde(rename = "problems")]
    pub problems: Vec<Problem>,
    #[serde(rename = "last_error")]
    pub last_error: Option<(SystemTime, Problem)>,
    /// When the configuration for this check was read. An uptime, since the wall clock can jump back.
    #[serde(rename = "config_read_at")]
    pub config_read_at: Option<Duration>,
}

impl CheckReport {
    /// Whether the ResourceManager shows the desired label, or only waits for the NodeManager to report it.
    pub fn is_delivered(&self) -> bool {
        let is_reported_later = self.mode == Some(LabelMode::Distributed) && !self.is_registered;
        self.observed_label.is_some()
            && (self.observed_label == self.desired_label || is_reported_later || self.is_handing_over)
    }

    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty() && self.is_delivered() && (self.is_registered || !self.expects_node_manager)
    }

    /// One line for `systemctl status`.
    pub fn format_summary(&self) -> String {
        match self.problems.first() {
            Some(problem) => format!("{}; {}", self.format_progress(), problem.message),
            None => self.format_progress(),
        }
    }

    pub fn format_progress(&self) -> String {
        let Some(desired) = &self.desired_label else { return "resolving this node's facts".to_owned() };
        let node = self.node_id.as_ref().map_or("this node".to_owned(), NodeId::to_string);
        match &self.observed_label {
            None => format!("label {desired} is not confirmed"),
            Some(_) if !self.expects_node_manager => "primary node: the cluster's labels exist".to_owned(),
            Some(_) if !self.is_registered => {
                format!("label {desired} is ready for {node}; waiting for its NodeManager")
            }
            Some(observed) if observed != desired => {
                format!("{node} has label {observed}; waiting for its NodeManager to report {desired}")
            }
            Some(_) => match &self.lease {
                Some(lease) => format!("{node} is lent to label {desired}: {}", lease.grant.reason.get_description()),
                None => format!("{node} has label {desired}"),
            },
        }
    }
}
