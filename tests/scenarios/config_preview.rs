//! `--config` evaluates a candidate configuration against the live cluster.

use std::fs;

use testbed::{CommandOutput, Hadoop, RestClient, TestCluster, TestNode, get_finding, run_command, wait_until};

const SAFE_CONFIG: &str = "[[rule]]\ninstance_type = 'g5.*'\nlabel = 'GPU'";

fn preview_config(node: &TestNode, arguments: &[&str], config: &str) -> CommandOutput {
    let path = node.home.join("new.toml");
    fs::write(&path, config).unwrap();
    run_command(node.build_command(arguments).arg("--config").arg(path))
}

#[test]
fn previews_with_known_node_facts() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config(&format!("{SAFE_CONFIG}\n[labels.ON_DEMAND]\n[labels.SPOT]"), &[]);
    let (rm, node) = (cluster.start_rm(), cluster.create_node(4, "on-demand"));
    node.start_agent();
    node.start_node_manager();
    node.wait_until_healthy();
    wait_until("the node's market", || {
        node.run_cli(&["nodes", "--json"]).parse_json()["nodes"][0]["market"] == "on-demand"
    });

    assert_config_that_blocks_applications_fails(&node);
    assert_safe_config_passes(&node);
    assert_eq!(rm.list_labels(), ["CORE", "TASK"], "a preview created a label");
    assert_unverifiable_capacity_fails(&node, &rm);
}

fn assert_config_that_blocks_applications_fails(node: &TestNode) {
    for (config, cause) in [
        ("[[rule]]\ninstance_type = 'm5.*'\nlabel = 'TASK'", "no node would have label CORE"),
        ("preset = 'market'", "no node would have label CORE"),
        ("[[rule]]\ninstance_type = 'x1.*'\nlabel = 'LARGE'", "no queue has capacity on label LARGE"),
    ] {
        let listing = preview_config(node, &["nodes", "--json"], config)
            .assert_exit_code(1)
            .assert_contains(&format!("error: {cause}"))
            .parse_json();
        assert_eq!(listing["hazards"].as_array().unwrap().len(), 1, "{listing}");
        let diagnosis = preview_config(node, &["doctor", "--json"], config).assert_exit_code(1).parse_json();
        assert!(get_finding(&diagnosis, "config-change", "error").0.contains(cause));
    }
}

fn assert_safe_config_passes(node: &TestNode) {
    preview_config(node, &["nodes", "--json"], SAFE_CONFIG).assert_success();
    let diagnosis = preview_config(node, &["doctor", "--json"], SAFE_CONFIG).assert_success().parse_json();
    assert!(diagnosis["passed"].as_array().unwrap().contains(&"config-change".into()));
}

fn assert_unverifiable_capacity_fails(node: &TestNode, rm: &RestClient) {
    let arguments = ["nodes", "--rm", &rm.url, "--hadoop-conf-dir", "/nonexistent"];
    preview_config(node, &arguments, SAFE_CONFIG)
        .assert_exit_code(1)
        .assert_contains("label GPU cannot be determined from this machine");
}

#[test]
fn unknown_node_facts_do_not_hide_the_loss_of_every_core_node() {
    let cluster = TestCluster::without_labels(&Hadoop::new("2.10.1"));
    cluster.apply_emr_config("[labels.GPU]", &["--mode", "centralized"]);
    let (rm, node) = (cluster.start_rm(), cluster.create_node(4, "on-demand"));
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "CORE");
    let preview_nodes = |config| preview_config(&node, &["nodes"], config);
    preview_nodes("[[rule]]\nmarket = 'on-demand'\nlabel = 'TASK'")
        .assert_exit_code(1)
        .assert_contains("no node would have label CORE");
    preview_nodes("[[rule]]\ninstance_type = 'm5.*'\nlabel = 'GPU'")
        .assert_exit_code(1)
        .assert_contains("keep label CORE cannot be determined");
    preview_nodes("fallback_after = '1m'").assert_success();
}
