//! The gate against a mock ResourceManager.

use std::fs;

use tokio::time::sleep;

use super::*;
use crate::{
    labelling::mock_node::MockNode,
    policy::{Fact, FactSource, Facts, Label, LabelAssignment, RuleEvaluation},
    state::{AgentState, read_gate_wait},
    util::process::ProcessHandle,
};

const SHORT_GATE_TIMEOUT: &str = "gate_timeout = '100ms'";
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const TEST_TIMEOUT: Duration = Duration::from_secs(30);

fn build_report(name: &str) -> ProviderOutput {
    ProviderOutput::Report(name.parse().unwrap())
}

async fn run_gate(node: &MockNode) -> ProviderOutput {
    timeout(TEST_TIMEOUT, get_provider_output(&node.locations)).await.expect("the gate still holds the NodeManager")
}

async fn wait_for_hold(node: &MockNode, expected_message: &str) {
    let state_directory = &node.locations.state_dir;
    while !read_gate_wait(state_directory).await.is_some_and(|problem| problem.message.contains(expected_message)) {
        sleep(POLL_INTERVAL).await;
    }
}

async fn assert_held(node: &MockNode, expected_message: &str) {
    tokio::select! {
        output = run_gate(node) => panic!("the gate released the NodeManager with {output:?}"),
        () = wait_for_hold(node, expected_message) => {}
    }
}

/// Leaves a state file and no socket. If `agent` is this process, that is a hung agent.
async fn save_state(node: &MockNode, agent: ProcessHandle, state: AgentState) {
    let config_text = fs::read_to_string(node.locations.config_file.as_ref().unwrap()).unwrap();
    let (writer, _) = StateStore::new(&node.locations.state_dir).lock_directory().await.unwrap();
    writer.save_state(&AgentState { agent, config_text, ..state }).unwrap();
}

fn build_spot_state() -> AgentState {
    let mut facts = Facts::default();
    facts.record_value(Fact::Market, "spot", FactSource::Metadata);
    AgentState { facts, persistent: LabelAssignment::Decided("TASK".parse().unwrap()).into(), ..AgentState::default() }
}

#[tokio::test]
async fn stale_label_is_replaced_before_the_release() {
    let node = MockNode::new(Some("spot"), "");
    assert_eq!(run_gate(&node).await, build_report("TASK"));
    assert_eq!(node.get_label(), "TASK");
}

#[tokio::test]
async fn node_with_an_unknown_market_is_released_into_exclusive_pending() {
    let node = MockNode::new(None, "");
    assert_eq!(run_gate(&node).await, ProviderOutput::Report(Label::pending()));
    assert_eq!(node.get_label(), "PENDING");
    assert!(node.lock_resource_manager().cluster_labels["PENDING"]);
}

#[tokio::test]
async fn invalid_configuration_releases_the_node_into_pending() {
    let node = MockNode::new(Some("spot"), "");
    fs::write(node.locations.config_file.as_ref().unwrap(), "not TOML").unwrap();
    // A write would first query the default status port, which no mock serves.
    node.lock_resource_manager().cluster_labels.insert("PENDING".to_owned(), true);
    node.lock_resource_manager().node_label = Some("PENDING".to_owned());
    assert_eq!(run_gate(&node).await, ProviderOutput::Report(Label::pending()));
    assert_eq!(node.lock_resource_manager().write_count, 0);
}

#[tokio::test]
async fn label_is_created_before_it_is_printed_in_distributed_mode() {
    let node = MockNode::new(Some("spot"), "");
    node.lock_resource_manager().is_distributed = true;
    assert_eq!(run_gate(&node).await, build_report("TASK"));
    assert!(node.lock_resource_manager().cluster_labels.contains_key("TASK"));
}

#[tokio::test]
async fn on_demand_node_is_released_at_the_timeout_in_an_outage() {
    let node = MockNode::new(Some("on-demand"), SHORT_GATE_TIMEOUT);
    node.lock_resource_manager().is_standby = true;
    assert_eq!(run_gate(&node).await, build_report("CORE"));
}

#[tokio::test]
async fn spot_node_is_held_past_the_timeout_in_an_outage() {
    let node = MockNode::new(Some("spot"), SHORT_GATE_TIMEOUT);
    node.lock_resource_manager().is_standby = true;
    assert_held(&node, "past gate_timeout").await;
}

#[tokio::test]
async fn spot_node_is_held_past_the_timeout_while_its_write_is_not_applied() {
    let node = MockNode::new(Some("spot"), SHORT_GATE_TIMEOUT);
    node.lock_resource_manager().ignores_replace = true;
    assert_held(&node, "past gate_timeout").await;
}

#[tokio::test]
async fn held_node_is_released_when_the_outage_ends() {
    let node = MockNode::new(Some("spot"), "");
    node.lock_resource_manager().is_standby = true;
    let end_outage = async {
        wait_for_hold(&node, "until its label is confirmed").await;
        node.lock_resource_manager().is_standby = false;
    };
    let (output, _) = tokio::join!(run_gate(&node), timeout(TEST_TIMEOUT, end_outage));
    assert_eq!(output, build_report("TASK"));
    assert_eq!(node.get_label(), "TASK");
}

#[tokio::test]
async fn running_node_manager_gets_the_stored_label_with_no_request() {
    let mut node = MockNode::new(None, "");
    node.start_node_manager();
    save_state(&node, ProcessHandle::default(), build_spot_state()).await;
    assert_eq!(run_gate(&node).await, build_report("TASK"));
    assert_eq!(node.lock_resource_manager().read_count, 0);
}

#[tokio::test]
async fn running_node_manager_keeps_its_report_if_a_removal_cannot_be_checked() {
    let mut node = MockNode::new(Some("spot"), "preset = 'masters-only'");
    node.start_node_manager();
    node.lock_resource_manager().is_standby = true;
    assert_eq!(run_gate(&node).await, ProviderOutput::Keep);
}

#[tokio::test]
async fn hung_agent_with_no_evaluation_is_ignored() {
    let node = MockNode::new(Some("spot"), "");
    save_state(&node, ProcessHandle::current(), AgentState::default()).await;
    assert_eq!(run_gate(&node).await, build_report("TASK"));
}

#[tokio::test]
async fn hung_agent_with_an_undecided_evaluation_is_followed() {
    let node = MockNode::new(Some("spot"), "");
    let evaluation = RuleEvaluation::Undecided { missing: vec![Fact::Market] };
    save_state(&node, ProcessHandle::current(), AgentState { evaluation: Some(evaluation), ..AgentState::default() })
        .await;
    assert_eq!(run_gate(&node).await, ProviderOutput::Report(Label::pending()));
}
