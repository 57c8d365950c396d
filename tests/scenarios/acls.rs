//! Simple authentication with ACLs. Kerberos and TLS are in the system tests.

use serde_json::json;
use testbed::{RestClient, TestCluster, TestNode, for_each_hadoop, wait_until};

use crate::support::{NO_LABEL_RULE, SHORT_INTERVAL_CONFIG};

#[test]
fn the_default_config_works_when_anonymous_callers_are_rejected() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.set_yarn_property("yarn.acl.enable", true);
        cluster.set_yarn_property("yarn.admin.acl", "yarn");
        cluster.set_property("core-site", "hadoop.http.authentication.simple.anonymous.allowed", false);
        let rm = cluster.start_rm();
        assert_eq!(rm.send_request("GET", "/ws/v1/cluster/info", "").unwrap().0, 401);
        let node = cluster.create_node(4, "spot");
        node.start_agent();
        wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");
    });
}

#[test]
fn acls_with_a_static_web_user() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.set_yarn_property("yarn.acl.enable", true);
        cluster.set_yarn_property("yarn.admin.acl", "somebody");
        cluster.set_queue_property("root.acl_administer_queue", "somebody");
        cluster.set_queue_property("root.default.queues", "daily");
        cluster.set_queue_property("root.default.daily.capacity", 100);
        for label in ["CORE", "TASK", "GPU"] {
            cluster.set_queue_property(&format!("root.default.daily.accessible-node-labels.{label}.capacity"), 100);
        }
        let initializers = "org.apache.hadoop.security.HttpCrossOriginFilterInitializer,\
                            org.apache.hadoop.http.lib.StaticUserWebFilter";
        cluster.set_property("core-site", "hadoop.http.filter.initializers", initializers);
        let rm = cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.install_hadoop();
        node.start_agent();

        assert_rejected_write_names_both_users(&node);
        assert_rpc_listing_omits_hidden_metrics(&cluster, &rm);

        cluster.set_yarn_property("yarn.admin.acl", "yarn");
        cluster.write_conf("rm1", &[]);
        cluster.run_yarn(&["rmadmin", "-refreshAdminAcls"]).assert_success();
        assert_rpc_makes_the_writes_that_rest_rejects(&node, &rm);
        assert_rpc_makes_no_redundant_write(&cluster, &node);
    });
}

fn assert_rejected_write_names_both_users(node: &TestNode) {
    let message = node.wait_for_problem("write_refused")["message"].to_string();
    assert!(message.contains("dr.who") && message.contains("User yarn doesn't have permission"), "{message}");
}

/// The application is selected by its parent queue, which RPC must resolve.
fn assert_rpc_listing_omits_hidden_metrics(cluster: &TestCluster, rm: &RestClient) {
    let (app_id, client) =
        (rm.try_submit_application("", &json!({"queue": "daily"})).unwrap(), cluster.create_node(5, "spot"));
    wait_until("the scheduler to accept the application", || rm.get_application(&app_id)["state"] == "ACCEPTED");
    client.close_rm_web_port();
    let app = &client.run_cli(&["apps", "--json", "--queue", "default"]).assert_success().parse_json()["apps"][0];
    assert_eq!(json!([app["id"], app["memory_mb"], app["age_seconds"]]), json!([app_id, null, null]));
}

fn assert_rpc_makes_the_writes_that_rest_rejects(node: &TestNode, rm: &RestClient) {
    assert!(rm.post_json("add-node-labels", &json!({"nodeLabelInfo": [{"name": "X"}]})).is_err());
    assert_eq!(node.wait_for_status("the label", |status| status["seen"] == "TASK")["resource_manager"], rm.url);
    assert_eq!(rm.list_labels(), ["CORE", "TASK"]);
    node.write_config(&format!("{SHORT_INTERVAL_CONFIG}{NO_LABEL_RULE}"));
    node.run_cli(&["relabel"]).assert_success();
    assert_eq!(rm.get_stored_label(&node.id), "");
}

fn assert_rpc_makes_no_redundant_write(cluster: &TestCluster, node: &TestNode) {
    node.run_cli(&["relabel"]).assert_success();
    let log = cluster.read_log("rm1");
    let writes = log.lines().filter(|line| line.contains("USER=yarn") && line.contains("AdminService\tRESULT=SUCCESS"));
    assert_eq!(writes.count(), 3, "expected one label creation and two replacements");
}
