//! The reconciler against a mock ResourceManager.

use super::*;
use crate::{
    aws::FactResolver,
    labelling::{mock_node::MockNode, resolve_facts, restore_machine},
};

const LONG_INTERVAL: Duration = Duration::from_secs(3600);

fn start_spot_node(config_text: &str) -> MockNode {
    let mut node = MockNode::new(Some("spot"), config_text);
    node.start_node_manager();
    node
}

async fn build_machine(node: &MockNode) -> RefCell<NodeStateMachine> {
    let mut machine = restore_machine(&node.locations, None).unwrap();
    resolve_facts(&mut FactResolver::new(&node.locations), &mut machine).await.unwrap();
    RefCell::new(machine)
}

async fn check_once(node: &MockNode) -> CheckResult {
    LabelReconciler::new(&node.locations, &build_machine(node).await).check_label().await
}

fn list_problem_kinds(check: &CheckResult) -> Vec<ProblemKind> {
    check.report.problems.iter().map(|problem| problem.kind).collect()
}

#[tokio::test]
async fn missing_label_is_created_before_it_is_assigned() {
    let node = start_spot_node("");
    let check = check_once(&node).await;
    let label: Label = "TASK".parse().unwrap();
    assert_eq!(
        check.accepted_writes,
        [LabelWrite::Create([(label.clone(), false)].into()), LabelWrite::Replace(label)]
    );
    assert!(check.was_mislabelled && check.report.is_healthy());
}

#[tokio::test]
async fn converged_check_makes_only_one_read() {
    let node = start_spot_node("");
    let machine = build_machine(&node).await;
    let mut reconciler = LabelReconciler::new(&node.locations, &machine);
    reconciler.check_label().await;
    node.lock_resource_manager().read_count = 0;
    node.lock_resource_manager().write_count = 0;
    assert!(reconciler.check_label().await.report.is_healthy());
    let resource_manager = node.lock_resource_manager();
    assert_eq!((resource_manager.read_count, resource_manager.write_count), (1, 0));
}

#[tokio::test]
async fn changed_label_is_restored_by_the_next_check() {
    let node = start_spot_node("");
    let machine = build_machine(&node).await;
    let mut reconciler = LabelReconciler::new(&node.locations, &machine);
    reconciler.check_label().await;
    node.lock_resource_manager().node_label = Some("CORE".to_owned());
    assert!(reconciler.check_label().await.was_mislabelled);
    assert_eq!(node.get_label(), "TASK");
}

#[tokio::test]
async fn running_node_gets_unlabelled_instead_of_the_default_partition() {
    let node = start_spot_node("preset = 'masters-only'");
    check_once(&node).await;
    assert_eq!(node.get_label(), "UNLABELLED");
}

#[tokio::test]
async fn stale_label_is_removed_while_no_node_runs() {
    let node = MockNode::new(Some("spot"), "preset = 'masters-only'");
    check_once(&node).await;
    assert_eq!(node.get_label(), "");
}

#[tokio::test]
async fn dead_predecessor_does_not_count_as_a_registration() {
    let node = MockNode::new(Some("spot"), "preset = 'masters-only'");
    node.lock_resource_manager().node_state = Some("RUNNING");
    assert!(!check_once(&node).await.report.is_registered);
}

#[tokio::test]
async fn read_only_check_does_not_write() {
    let node = start_spot_node("");
    let machine = build_machine(&node).await;
    let check = LabelReconciler::new(&node.locations, &machine).into_read_only().check_label().await;
    assert_eq!(check.report.observed_label, Some("CORE".parse().unwrap()));
    assert_eq!(node.lock_resource_manager().write_count, 0);
}

#[tokio::test]
async fn write_that_is_not_applied_is_reported() {
    let node = start_spot_node("");
    node.lock_resource_manager().ignores_replace = true;
    assert_eq!(list_problem_kinds(&check_once(&node).await), [ProblemKind::WriteIgnored]);
}

#[tokio::test]
async fn full_label_store_blocks_every_write() {
    let node = start_spot_node("");
    node.lock_resource_manager().is_label_store_full = true;
    assert_eq!(list_problem_kinds(&check_once(&node).await), [ProblemKind::LabelStore]);
    assert_eq!(node.lock_resource_manager().write_count, 0);
}

#[tokio::test]
async fn distributed_mode_without_the_gate_is_reported() {
    let node = start_spot_node("");
    node.lock_resource_manager().is_distributed = true;
    let check = check_once(&node).await;
    assert_eq!(check.report.mode, Some(LabelMode::Distributed));
    assert_eq!(list_problem_kinds(&check), [ProblemKind::NoProvider]);
}

#[tokio::test]
async fn unhealthy_node_is_reported() {
    let node = start_spot_node("");
    node.lock_resource_manager().node_state = Some("UNHEALTHY");
    assert_eq!(list_problem_kinds(&check_once(&node).await), [ProblemKind::NodeUnusable]);
}

#[tokio::test]
async fn setup_problem_stays_reported_during_an_outage() {
    let node = start_spot_node("");
    node.lock_resource_manager().cluster_labels.insert("TASK".to_owned(), true);
    let machine = build_machine(&node).await;
    let mut reconciler = LabelReconciler::new(&node.locations, &machine);
    assert_eq!(list_problem_kinds(&reconciler.check_label().await), [ProblemKind::Exclusivity]);
    node.lock_resource_manager().is_standby = true;
    assert_eq!(
        list_problem_kinds(&reconciler.check_label().await),
        [ProblemKind::ResourceManagerUnavailable, ProblemKind::Exclusivity]
    );
}

#[tokio::test]
async fn outage_is_retried_within_a_second_whatever_the_interval() {
    let node = start_spot_node("");
    node.lock_resource_manager().is_standby = true;
    let machine = build_machine(&node).await;
    let mut reconciler = LabelReconciler::new(&node.locations, &machine);
    reconciler.check_label().await;
    assert!((0..100).all(|_| reconciler.compute_delay(LONG_INTERVAL) <= Duration::from_secs(1)));
}
