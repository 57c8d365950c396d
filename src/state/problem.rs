//! The problems that a node can have, each with its fix.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{util::text, yarn, yarn::NodeState};

/// A small, stable set: kinds are metric labels, and each is logged once for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProblemKind {
    #[serde(rename = "agent_stopped")]
    AgentStopped,
    #[serde(rename = "config")]
    Config,
    #[serde(rename = "missing_fact")]
    MissingFact,
    #[serde(rename = "rm_unknown")]
    ResourceManagerUnknown,
    #[serde(rename = "rm_unavailable")]
    ResourceManagerUnavailable,
    #[serde(rename = "tls")]
    Tls,
    #[serde(rename = "authentication")]
    Authentication,
    #[serde(rename = "write_refused")]
    WriteRejected,
    #[serde(rename = "write_ignored")]
    WriteIgnored,
    #[serde(rename = "labels_disabled")]
    LabelsDisabled,
    #[serde(rename = "no_provider")]
    NoProvider,
    #[serde(rename = "exclusivity")]
    Exclusivity,
    #[serde(rename = "node_unknown")]
    NodeUnknown,
    #[serde(rename = "node_unusable")]
    NodeUnusable,
    #[serde(rename = "metrics")]
    Metrics,
    #[serde(rename = "slow_provider")]
    SlowProvider,
    #[serde(rename = "state_folder")]
    StateDirectory,
    #[serde(rename = "cloudwatch")]
    CloudWatch,
    #[serde(rename = "follow")]
    ConfigSync,
    #[serde(rename = "gate_waiting")]
    GateWaiting,
    #[serde(rename = "label_store")]
    LabelStore,
    #[serde(rename = "status_port")]
    StatusPort,
}

impl Display for ProblemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    #[serde(rename = "kind")]
    pub kind: ProblemKind,
    #[serde(rename = "message")]
    pub message: String,
    #[serde(rename = "fix")]
    pub fix: String,
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Display, fix: impl Display) -> Self {
        Self { kind, message: text::escape_unprintable(&message.to_string()).into_owned(), fix: fix.to_string() }
    }

    pub fn agent_stopped() -> Self {
        Self::new(ProblemKind::AgentStopped, "the agent is not running", "run `sudo systemctl start emr-labeler`")
    }

    pub fn node_unknown() -> Self {
        Self::new(
            ProblemKind::NodeUnknown,
            "this node's name does not resolve",
            "check DNS, and yarn.nodemanager.address",
        )
    }

    pub fn node_unusable(state: &NodeState, health_report: &str) -> Self {
        let reason =
            if health_report.is_empty() { String::new() } else { format!(": {}", text::format_excerpt(health_report)) };
        let fix = match state {
            NodeState::Unhealthy => {
                "remove the cause, which is often a full disk; the NodeManager then returns by itself"
            }
            _ => "take it off YARN's exclude list, unless it is meant to leave, as after a Spot notice",
        };
        Self::new(ProblemKind::NodeUnusable, format!("YARN starts nothing on this node, which is {state}{reason}"), fix)
    }

    pub fn missing_fact(cause: impl Display) -> Self {
        let fix = "restore one of those sources (the EC2 API needs ec2:DescribeInstances); the agent keeps trying";
        Self::new(ProblemKind::MissingFact, cause, fix)
    }
}

impl From<yarn::Error> for Problem {
    fn from(error: yarn::Error) -> Self {
        let kind = match error {
            yarn::Error::Unconfigured(_) => ProblemKind::ResourceManagerUnknown,
            yarn::Error::Tls(_) => ProblemKind::Tls,
            yarn::Error::Authentication(_) => ProblemKind::Authentication,
            yarn::Error::AccessDenied(_) => ProblemKind::WriteRejected,
            yarn::Error::LabelsDisabled => ProblemKind::LabelsDisabled,
            yarn::Error::NotCentralized => ProblemKind::NoProvider,
            _ => ProblemKind::ResourceManagerUnavailable,
        };
        Self::new(kind, &error, error.get_fix())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_in_the_golden_file_keeps_its_name() {
        for name in include_str!("../../tests/golden/problem_kinds.txt").lines() {
            assert_eq!(serde_json::from_value::<ProblemKind>(name.into()).unwrap().to_string(), name);
        }
    }
}
