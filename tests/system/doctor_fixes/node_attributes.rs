//! The attribute provider of release 0.2.0.

use std::fs;

use testbed::{Hadoop, TestCluster, get_finding, list_check_ids, run_command, wait_until};

use super::stop_node_manager;

const CHECK: &str = "attribute-provider";
const PROVIDER: &str = "yarn.nodemanager.node-attributes.provider";
const SCRIPT_PATH: &str = "yarn.nodemanager.node-attributes.provider.script.path";

#[test]
fn the_fix_stops_the_node_manager_from_running_the_provider() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (node, rm, marker) = (cluster.create_node(4, "spot"), cluster.start_rm(), cluster.root.join("provider-ran"));
    let script = cluster.install_program("emr-labeler", &format!("#!/bin/sh\ntouch {}\n", marker.display()));
    cluster.set_yarn_property(PROVIDER, "script");
    cluster.set_yarn_property(SCRIPT_PATH, script.display());
    node.start_node_manager();
    rm.wait_for_initial_label(&node.id);
    wait_until("the provider to run", || marker.exists());
    stop_node_manager(&cluster, &node);
    fs::remove_file(&marker).unwrap();

    cluster.apply_fix(get_finding(&node.run_doctor(&["--offline"]), CHECK, "warning").1);
    node.start_node_manager();
    rm.wait_for_initial_label(&node.id);
    assert!(!marker.exists());
    assert!(!list_check_ids(&node.run_doctor(&["--offline"]), "warning").contains(&CHECK));
}

#[test]
fn the_xml_fix_overrides_an_earlier_property_of_the_file() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    node.remove_emr_info();
    cluster.set_yarn_property(PROVIDER, "script");
    cluster.set_yarn_property(SCRIPT_PATH, "/opt/attributes.sh");
    assert!(!list_check_ids(&node.run_doctor(&["--offline"]), "warning").contains(&CHECK));
    cluster.set_yarn_property(SCRIPT_PATH, "/usr/bin/emr-labeler");
    let diagnosis = node.run_doctor(&["--offline"]);
    let conf_directory = node.install_hadoop();
    let patched_site = fs::read_to_string(conf_directory.join("yarn-site.xml"))
        .unwrap()
        .replace("</configuration>", &format!("{}</configuration>", get_finding(&diagnosis, CHECK, "warning").1));

    // `Configuration.main` prints the effective properties, and loads only core-site.xml.
    fs::write(conf_directory.join("core-site.xml"), patched_site).unwrap();
    run_command(&mut cluster.build_java_command(&conf_directory, "org.apache.hadoop.conf.Configuration"))
        .assert_success()
        .assert_contains(&format!("<name>{PROVIDER}</name><value> </value>"));
}
