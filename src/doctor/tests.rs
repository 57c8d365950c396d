//! The checks, run through `diagnose` on constructed clusters.

use super::{
    fixtures::{ContextBuilder, QueueLoadSpec, accepted_application, core_node, starved_application, task_node},
    *,
};
use crate::{
    cluster::{
        Reachability, ResourceManagerSettings, SnapshotPart,
        fixtures::{NodeSpec, memory, resources},
    },
    hadoop::keys,
    yarn,
    yarn::NodeState,
};

fn build_healthy_cluster() -> ContextBuilder {
    ContextBuilder::new().with_nodes([core_node(0), task_node(0)])
}

/// Returns the only finding of `check`, after asserting its severity.
#[track_caller]
fn expect_finding(builder: ContextBuilder, check: &str, severity: Severity) -> Finding {
    let mut findings = diagnose(&builder.build()).findings;
    findings.retain(|finding| finding.check == check);
    assert_eq!(findings.iter().map(|finding| finding.severity).collect::<Vec<_>>(), [severity], "{findings:#?}");
    findings.remove(0)
}

#[track_caller]
fn assert_passes(builder: ContextBuilder, check: &str) {
    let diagnosis = diagnose(&builder.build());
    assert!(diagnosis.passed.contains(&check), "{diagnosis:#?}");
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}

fn find_skip_reason(builder: ContextBuilder, check: &str) -> Option<String> {
    diagnose(&builder.build()).skipped.into_iter().find(|skipped| skipped.check == check).map(|skipped| skipped.reason)
}

fn format_xml_property(key: &str, value: &str) -> String {
    format!("<name>{key}</name><value>{value}</value>")
}

#[test]
fn healthy_cluster_has_no_errors() {
    let findings = diagnose(&build_healthy_cluster().build()).findings;
    assert!(findings.iter().all(|finding| finding.severity != Severity::Error), "{findings:#?}");
}

#[test]
fn errors_are_listed_before_warnings() {
    let findings = diagnose(&ContextBuilder::new().build()).findings;
    let mut severities: Vec<Severity> = findings.iter().map(|finding| finding.severity).collect();
    severities.dedup();
    assert_eq!(severities, [Severity::Error, Severity::Warning]);
}

#[test]
fn offline_scope_skips_live_checks() {
    let mut builder = build_healthy_cluster();
    builder.scope.is_offline = true;
    assert_eq!(find_skip_reason(builder, "label-missing").as_deref(), Some("--offline"));
}

fn build_cluster_with_failed_scheduler() -> ContextBuilder {
    let mut builder = build_healthy_cluster();
    let error = yarn::Error::NotFound("/ws/v1/cluster/scheduler".to_owned());
    builder.snapshot.scheduler = SnapshotPart::Failed(error);
    builder
}

#[test]
fn failed_part_skips_the_checks_that_need_it() {
    let reason = find_skip_reason(build_cluster_with_failed_scheduler(), "app-starved").unwrap();
    assert_contains(&reason, "/ws/v1/cluster/scheduler");
}

#[test]
fn failed_part_does_not_affect_other_checks() {
    assert_passes(build_cluster_with_failed_scheduler(), "label-missing");
}

#[test]
fn failed_part_is_reported() {
    let finding = expect_finding(build_cluster_with_failed_scheduler(), "rm-connection", Severity::Warning);
    assert_contains(&finding.message, "/ws/v1/cluster/scheduler");
}

#[test]
fn disabled_labels_are_an_error_if_a_setting_requests_one() {
    let builder = build_healthy_cluster().with_site_property(keys::LABELS_ENABLED, "false");
    let finding = expect_finding(builder, "labels-enabled", Severity::Error);
    assert_contains(&finding.fix, &format_xml_property(keys::LABELS_ENABLED, "true"));
}

#[test]
fn fix_on_emr_is_a_classification() {
    let mut builder = build_healthy_cluster().with_site_property(keys::LABELS_ENABLED, "false");
    builder.emr.release_label = Some("emr-7.2.0".to_owned());
    let fix = expect_finding(builder, "labels-enabled", Severity::Error).fix;
    let expected = serde_json::json!([{"Classification": "yarn-site", "Properties": {keys::LABELS_ENABLED: "true"}}]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&fix).unwrap(), expected);
}

#[test]
fn resource_manager_settings_override_local_files() {
    let mut builder = build_healthy_cluster().with_site_property(keys::LABELS_ENABLED, "false");
    builder.snapshot.settings = ResourceManagerSettings(vec![(keys::LABELS_ENABLED, Ok(Some("true".to_owned())))]);
    assert_passes(builder, "labels-enabled");
}

#[test]
fn disabled_conf_page_does_not_override_local_files() {
    let mut builder = build_healthy_cluster();
    builder.snapshot.settings = ResourceManagerSettings(vec![(keys::LABELS_ENABLED, Ok(None))]);
    assert_passes(builder, "labels-enabled");
}

#[test]
fn missing_label_is_added_with_rmadmin() {
    let mut builder = ContextBuilder::new().with_nodes([core_node(0)]);
    builder.snapshot.labels = SnapshotPart::Loaded([("CORE".parse().unwrap(), false)].into());
    let finding = expect_finding(builder, "label-missing", Severity::Error);
    assert_contains(&finding.fix, "yarn rmadmin -addToClusterNodeLabels 'TASK(exclusive=false)");
}

#[test]
fn queue_without_access_to_a_label_is_an_error() {
    let builder = build_healthy_cluster().with_queue_property("root.default.accessible-node-labels", "CORE");
    assert_contains(&expect_finding(builder, "queue-access", Severity::Error).message, "label TASK");
}

#[test]
fn queue_without_capacity_gets_its_share_of_the_default_partition() {
    let builder = build_healthy_cluster().with_queue_property("root.default.accessible-node-labels.CORE.capacity", "0");
    let key = "yarn.scheduler.capacity.root.default.accessible-node-labels.CORE.capacity";
    assert_contains(&expect_finding(builder, "queue-capacity", Severity::Error).fix, &format_xml_property(key, "100"));
}

#[test]
fn stopped_default_queue_is_an_error() {
    let builder = build_healthy_cluster().with_queue_property("root.default.state", "STOPPED");
    let expected = format_xml_property("yarn.scheduler.capacity.root.default.state", "RUNNING");
    assert_contains(&expect_finding(builder, "queue-stopped", Severity::Error).fix, &expected);
}

#[test]
fn fully_labelled_cluster_needs_a_default_application_master_label() {
    let builder = build_healthy_cluster().with_site_property(keys::APACHE_APPLICATION_MASTER_LABEL, "");
    let finding = expect_finding(builder, "master-default", Severity::Error);
    assert_contains(&finding.fix, &format_xml_property(keys::APACHE_APPLICATION_MASTER_LABEL, "CORE"));
}

#[test]
fn spot_label_for_application_masters_is_a_warning() {
    let builder = build_healthy_cluster().with_site_property(keys::APACHE_APPLICATION_MASTER_LABEL, "TASK");
    let finding = expect_finding(builder, "master-on-spot", Severity::Warning);
    assert_contains(&finding.fix, &format_xml_property(keys::APACHE_APPLICATION_MASTER_LABEL, "CORE"));
}

#[test]
fn empty_application_master_label_is_an_error() {
    expect_finding(ContextBuilder::new().with_nodes([task_node(0)]), "masters-label-empty", Severity::Error);
}

#[test]
fn pending_node_may_fill_an_empty_application_master_label() {
    let builder = ContextBuilder::new().with_nodes([task_node(0), NodeSpec { label: "PENDING", ..core_node(0) }]);
    expect_finding(builder, "masters-label-empty", Severity::Warning);
}

#[test]
fn unreachable_node_does_not_count_as_capacity() {
    let builder = build_healthy_cluster().with_agents([("core", Reachability::Unreachable)]);
    expect_finding(builder, "masters-label-empty", Severity::Error);
}

#[test]
fn unhealthy_node_is_an_error_if_its_label_has_no_other() {
    let builder = ContextBuilder::new().with_nodes([NodeSpec { state: &NodeState::Unhealthy, ..core_node(0) }]);
    assert_contains(&expect_finding(builder, "node-unhealthy", Severity::Error).message, "core:8041");
}

#[test]
fn unhealthy_node_is_a_warning_if_its_label_has_another() {
    let unhealthy = NodeSpec { host: "core2", state: &NodeState::Unhealthy, ..core_node(0) };
    expect_finding(ContextBuilder::new().with_nodes([core_node(0), unhealthy]), "node-unhealthy", Severity::Warning);
}

#[test]
fn node_below_the_minimum_allocation_is_an_error() {
    let builder = ContextBuilder::new().with_nodes([NodeSpec { total: resources(512, 1), ..core_node(0) }]);
    let finding = expect_finding(builder, "node-too-small", Severity::Error);
    assert_contains(&finding.fix, &format_xml_property(keys::MINIMUM_MEMORY, "512"));
}

#[test]
fn application_master_without_a_node_is_an_error() {
    let builder = ContextBuilder::new().with_nodes([task_node(0)]).with_applications([accepted_application("CORE")]);
    assert_contains(&expect_finding(builder, "app-waiting", Severity::Error).message, "application_1_0001");
}

#[test]
fn unblocked_executor_is_not_a_finding() {
    let application = starved_application("TASK", resources(1024, 1));
    assert_passes(build_healthy_cluster().with_applications([application]), "app-starved");
}

#[test]
fn oversized_executor_is_resized_to_the_largest_node() {
    let builder = build_healthy_cluster().with_applications([starved_application("TASK", resources(16_384, 1))]);
    // 10,240 MB, of which EMR's overhead is 18.75% of the heap.
    let expected = "--conf spark.executor.memory=8624m --conf spark.executor.memoryOverhead=1616m";
    assert_contains(&expect_finding(builder, "app-starved", Severity::Error).fix, expected);
}

#[test]
fn user_limit_factor_is_raised_to_cover_the_label() {
    let users = &[("alice", memory(4096))];
    let builder = ContextBuilder::new()
        .with_nodes([core_node(1024), task_node(4096)])
        .with_queue_load(QueueLoadSpec { guaranteed: 0.3, user_limit_factor: 1.0, users, ..QueueLoadSpec::default() })
        .with_applications([starved_application("TASK", resources(1024, 1))]);
    let expected = format_xml_property("yarn.scheduler.capacity.root.default.user-limit-factor", "4");
    assert_contains(&expect_finding(builder, "app-starved", Severity::Warning).fix, &expected);
}
