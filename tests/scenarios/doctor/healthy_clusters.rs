//! `doctor` reports no false positive on a working cluster.

use serde_json::json;
use testbed::{
    Hadoop, RestClient, TestCluster, TestNode, list_check_ids, pair_hadoops_with_modes, run_command, wait_until,
};

use super::{assert_no_errors, assert_no_findings};
use crate::{
    MODES,
    support::{start_yarn, submit_node_sized_application},
};

#[test]
fn clusters_configured_by_emr_config_have_no_error() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        let presets = ["core-task", "market", "masters-only", "role"];
        // Each preset costs three JVMs, and the older Hadoop differs only in the ApplicationMasters' default label.
        for preset in presets.into_iter().take(if hadoop.version.starts_with("3.4") { 4 } else { 1 }) {
            println!("{mode} mode, preset {preset}");
            let (cluster, config) = (TestCluster::without_labels(&hadoop), format!("preset = '{preset}'"));
            cluster.apply_emr_config(&config, &["--mode", mode]);
            let nodes = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
            nodes[0].set_emr_info(json!({"instanceRole": "core"}));
            nodes.iter().for_each(|node| node.write_config(&config));
            let rm = start_yarn(&cluster, &nodes);
            assert_every_check_passes_on_emr(&nodes[0]);
            assert_remote_client_finds_no_error(&nodes[1], &rm);
        }
    }
}

fn assert_every_check_passes_on_emr(node: &TestNode) {
    let diagnosis = node.run_doctor(&[]);
    assert_no_errors(&diagnosis);
    assert_eq!(list_check_ids(&diagnosis, "warning"), [""; 0], "{diagnosis}");
    assert_eq!(diagnosis["not_run"], json!([]));
    assert_no_findings(&node.run_doctor(&["--offline"]));
}

fn assert_remote_client_finds_no_error(client: &TestNode, rm: &RestClient) {
    client.remove_emr_info();
    let mut command = client.build_command(&["doctor", "--json", "--rm", &rm.url]);
    assert_no_errors(&run_command(command.env_remove("HADOOP_CONF_DIR").env_remove("EMR_LABELER_CONFIG")).parse_json());
}

#[test]
fn a_cluster_without_labels_gets_only_a_warning() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.start_rm();
    let diagnosis = cluster.create_node(4, "spot").run_doctor(&[]);
    assert_no_errors(&diagnosis);
    assert_eq!(list_check_ids(&diagnosis, "warning"), ["labels-enabled"]);
}

#[test]
fn the_default_configuration_has_no_warning_until_an_application_waits() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &[]);
    let nodes = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
    let rm = start_yarn(&cluster, &nodes);
    assert_no_findings_outside_emr(&nodes[1]);
    assert_no_findings_on_any_release(&nodes[0]);
    assert_waiting_application_causes_warnings(&nodes[0], &rm);
}

fn assert_no_findings_outside_emr(node: &TestNode) {
    node.remove_emr_info();
    assert_no_findings(&node.run_doctor(&[]));
}

fn assert_no_findings_on_any_release(node: &TestNode) {
    for release in ["emr-7.14.0", "emr-5.36.0", "emr-6.15.0"] {
        node.set_emr_info(json!({"releaseLabel": release}));
        assert_no_findings(&node.run_doctor(&[]));
        assert_no_findings(&node.run_doctor(&["--offline"]));
    }
}

fn assert_waiting_application_causes_warnings(node: &TestNode, rm: &RestClient) {
    node.set_emr_info(json!({"releaseLabel": "emr-6.15.0"}));
    let app_ids = [submit_node_sized_application(rm), submit_node_sized_application(rm)];
    // An application is accepted shortly before its resource request is visible.
    wait_until("one application to start", || {
        app_ids.iter().any(|app_id| rm.get_application_master_host(app_id).is_some())
    });
    for check in ["managed-scaling", "default-partition"] {
        node.wait_for_finding(&[], check, "warning", "");
    }
}

#[test]
fn a_cluster_with_custom_labels_needs_no_default_labels_without_the_agent() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.set_yarn_property("yarn.node-labels.enabled", true);
    cluster.set_yarn_property("yarn.node-labels.configuration-type", "distributed");
    cluster.set_yarn_property("yarn.nodemanager.node-labels.provider", "config");
    cluster.set_queue_property("root.default.accessible-node-labels", "gpu");
    let nodes = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
    let [unlabelled_node, gpu_node] = &nodes;
    gpu_node.set_yarn_property("yarn.nodemanager.node-labels.provider.configured-node-partition", "gpu");
    let run_doctor = |options: &[&str]| {
        unlabelled_node.install_hadoop();
        let mut command = unlabelled_node.build_command(&[&["doctor", "--json"], options].concat());
        run_command(command.env_remove("EMR_LABELER_CONFIG")).assert_success().parse_json()
    };
    assert_no_findings(&run_doctor(&["--offline"]));

    // EMR creates CORE, and gives it capacity, whether or not a node has it.
    for (queue, label) in [("root", "gpu"), ("root.default", "gpu"), ("root", "CORE"), ("root.default", "CORE")] {
        cluster.set_queue_property(&format!("{queue}.accessible-node-labels.{label}.capacity"), 100);
    }
    let rm = cluster.start_rm();
    rm.add_labels(&["CORE", "gpu"]);
    nodes.iter().for_each(TestNode::start_node_manager);
    assert_eq!(nodes.each_ref().map(|node| rm.wait_for_initial_label(&node.id)), ["", "gpu"]);
    assert_no_findings(&run_doctor(&[]));
}
