//! Host name resolution that fails or hangs.

use std::{fs, net::UdpSocket, process::Command, time::Duration};

use serde_json::json;
use testbed::{
    Hadoop, HttpResponse, MockServer, TestCluster, TestNode, assert_holds_for, get_binary_path, run_command, wait_until,
};

/// Runs the binary with a private `hosts` file, which starts empty, and with host 9 as its name server.
fn build_command_with_private_resolver(cluster: &TestCluster, node: &TestNode, arguments: &[&str]) -> Command {
    const MOUNT: &str = r#"mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf && exec "$@""#;
    fs::write(cluster.root.join("hosts"), "").unwrap();
    fs::write(cluster.root.join("resolv.conf"), format!("nameserver {}\noptions timeout:30\n", cluster.get_address(9)))
        .unwrap();
    let mut command = node.prepare_command(Command::new("unshare"));
    command.args(["--mount", "sh", "-c", MOUNT, "-"]).arg(get_binary_path()).args(arguments).current_dir(&cluster.root);
    command
}

#[test]
fn the_gate_retries_a_failed_reverse_lookup() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let rm = cluster.start_rm();
    let node = cluster.create_node(4, "spot");
    rm.add_labels(&["CORE"]);
    rm.set_label(&node.id, "CORE");
    node.set_yarn_property("yarn.nodemanager.hostname", cluster.get_address(4));
    node.install_hadoop();
    cluster.start_process("gate", &mut build_command_with_private_resolver(&cluster, &node, &["partition"]));
    // The id that the NodeManager uses if its lookup fails too.
    wait_until("the address's label", || rm.get_stored_label(&format!("{}:8041", cluster.get_address(4))) == "TASK");
    assert_holds_for(Duration::from_secs(1), "the gate waits", || cluster.get_exit_status("gate").is_none());

    fs::write(cluster.root.join("hosts"), fs::read("/etc/hosts").unwrap()).unwrap();
    wait_until("the gate", || cluster.get_exit_status("gate").is_some());
    assert_eq!(rm.get_stored_label(&node.id), "TASK");
    assert!(!cluster.read_log("gate").contains("unconfirmed"));
}

#[test]
fn a_node_id_that_does_not_resolve_is_ignored() {
    let cluster = TestCluster::without_hadoop();
    let _node_manager = MockServer::start(&format!("{}:8042", cluster.get_address(4)), |_| {
        HttpResponse::ok(json!({"nodeInfo": {"id": "another.ec2.internal:8041"}}))
    });
    let node = cluster.create_node(4, "spot");
    let status =
        run_command(&mut build_command_with_private_resolver(&cluster, &node, &["status", "--json"])).parse_json();
    assert_eq!(status["node"], format!("{}:8041", cluster.get_address(4)));
}

#[test]
fn an_unresponsive_resolver_does_not_delay_the_gate_past_its_deadline() {
    let cluster = TestCluster::without_hadoop();
    let _unresponsive_name_server = UdpSocket::bind((cluster.get_address(9), 53)).unwrap();
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
    let node = cluster.create_node(4, "on-demand");
    node.write_config("gate_timeout = '1s'");
    node.install_hadoop();
    let gate = run_command(&mut build_command_with_private_resolver(&cluster, &node, &["partition"])).assert_success();
    assert_eq!(gate.stdout, "NODE_PARTITION:CORE\n");
    assert!(gate.elapsed < Duration::from_secs(2), "the gate waited for the resolver's timeout: {:?}", gate.elapsed);
}
