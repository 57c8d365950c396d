//! Lists and counts nodes over RPC.

use std::time::Duration;

use super::{
    RpcSession,
    connection::CallLimits,
    messages::{ClusterMetricsResponse, NodeCounts, NodeReportProto, NodesRequest, NodesResponse},
};
use crate::yarn::{Error, Node, NodeState, NodeUtilization};

/// `NodeStateProto`.
static STATE_NUMBERS: [(i32, NodeState); 8] = [
    (1, NodeState::New),
    (2, NodeState::Running),
    (3, NodeState::Unhealthy),
    (4, NodeState::Decommissioned),
    (5, NodeState::Lost),
    (6, NodeState::Rebooted),
    (7, NodeState::Decommissioning),
    (8, NodeState::Shutdown),
];

impl RpcSession {
    pub async fn list_nodes(&self, states: &[NodeState], timeout: Duration) -> Result<Vec<Node>, Error> {
        let (response, _) = self.list_node_reports(states, timeout).await?;
        response.reports.into_iter().map(|report| self.convert_node_report(report)).collect()
    }

    /// Also returns the size of the response in bytes.
    pub(super) async fn list_node_reports(
        &self,
        states: &[NodeState],
        timeout: Duration,
    ) -> Result<(NodesResponse, usize), Error> {
        let numbers = STATE_NUMBERS.iter().filter(|(_, state)| states.contains(state)).map(|(number, _)| *number);
        let request = NodesRequest { states: numbers.collect() };
        self.connection.call_with_size("getClusterNodes", &request, CallLimits::for_list(timeout)).await
    }

    pub(super) async fn get_node_counts(&self) -> Result<NodeCounts, Error> {
        let response: ClusterMetricsResponse = self.connection.call("getClusterMetrics", &(), CallLimits::READ).await?;
        Ok(response.node_counts)
    }

    pub(super) fn convert_node_report(&self, report: NodeReportProto) -> Result<Node, Error> {
        let id = report.id.to_node_id().map_err(|error| self.connection.build_response_error(error))?;
        let label = report.labels.first().map(|name| self.parse_label(name)).transpose()?;
        let mut node = Node::new(id, decode_state(report.state), report.web_address)
            .with_label(label.unwrap_or_default())
            .with_resources(report.used.to_resources(), report.total.to_resources());
        node.health_report = report.health_report;
        node.last_health_update_ms = report.last_health_update_ms;
        node.utilization =
            report.utilization.map(|usage| NodeUtilization { memory_mb: usage.memory_mb.into(), vcores: usage.vcores });
        Ok(node)
    }
}

fn decode_state(number: i32) -> NodeState {
    let entry = STATE_NUMBERS.iter().find(|(state_number, _)| *state_number == number);
    entry.map_or_else(|| NodeState::Other(number.to_string()), |(_, state)| state.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_state_is_displayed_as_its_number() {
        assert_eq!(decode_state(9).to_string(), "9");
    }
}
