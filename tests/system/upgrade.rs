//! This release, installed over release 0.1.1 on a node that runs an application.

use std::{fs, process::Command};

use serde_json::Value;
use testbed::{Hadoop, TestCluster, fetch_tool, isolate_command, run_command, wait_for};

use crate::support::NspawnMachine;

/// Every key that `old` has at any depth, and that `new` lacks.
fn find_removed_fields(old: &Value, new: &Value) -> Vec<String> {
    match old {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| new.get(key).map_or(vec![key.clone()], |new| find_removed_fields(value, new)))
            .collect(),
        Value::Array(items) => {
            items.iter().zip(new.as_array().unwrap()).flat_map(|(old, new)| find_removed_fields(old, new)).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn upgrade_from_0_1_1() {
    let (cluster, old_release) = (TestCluster::without_labels(&Hadoop::latest()), fetch_tool("release-0.1.1"));
    let node = cluster.create_node(4, "on-demand");
    let config = "interval = '1s'\npreset = 'market'\n[[rule]]\ninstance_type = 'g5.*'\nlabel = 'GPU'\n";
    node.write_config(config);
    let mut emr_config = isolate_command(Command::new(old_release.join("emr-labeler/emr-labeler")));
    cluster.apply_classifications(
        &run_command(emr_config.args(["emr-config", "--config"]).arg(node.home.join("config.toml")))
            .assert_success()
            .parse_json(),
    );
    let (machine, rm) = (NspawnMachine::launch(&cluster, &node), cluster.start_rm());
    run_command(Command::new("cp").arg("-r").arg(old_release.join("dist")).arg(machine.root.join("opt/old")))
        .assert_success();
    fs::write(machine.root.join("opt/config.toml"), config).unwrap();
    machine
        .run_shell("/opt/old/install.sh /opt/old /opt/config.toml")
        .assert_success()
        .assert_contains("emr-labeler 0.1.1");
    machine.install_hadoop(|text| text);
    machine.start_node_manager();
    machine.wait_until_healthy();
    let application = rm.submit_application("");
    wait_for("a driver", || rm.get_application_master_host(&application));

    let (before, log_offset) = (read_json_outputs(&machine), cluster.read_log("rm1").len());
    machine.run_shell("/mnt/dist/install.sh /mnt/dist").assert_success().assert_contains(env!("CARGO_PKG_VERSION"));
    machine.wait_until_healthy();
    let after = read_json_outputs(&machine);
    no_json_field_is_removed(&before, &after);
    the_old_configuration_selects_the_same_rule(&before[0], &after[0]);
    doctor_accepts_the_old_classifications(&machine);
    the_label_never_changes(&cluster, &machine, &node.id, log_offset);
}

/// The first is that of `status`.
fn read_json_outputs(machine: &NspawnMachine) -> [Value; 4] {
    ["status", "nodes --no-ec2", "apps", "doctor"]
        .map(|command| machine.run_shell(&format!("emr-labeler {command} --json")).parse_json())
}

fn no_json_field_is_removed(before: &[Value], after: &[Value]) {
    for (old, new) in before.iter().zip(after) {
        assert_eq!(find_removed_fields(old, new), [""; 0], "{new:#}");
    }
}

fn the_old_configuration_selects_the_same_rule(old_status: &Value, new_status: &Value) {
    assert_eq!([&new_status["facts"], &new_status["rule"]], [&old_status["facts"], &old_status["rule"]]);
}

fn doctor_accepts_the_old_classifications(machine: &NspawnMachine) {
    machine.run_shell("emr-labeler doctor").assert_success();
}

/// `log_offset` is the length of the ResourceManager's log before the upgrade.
fn the_label_never_changes(cluster: &TestCluster, machine: &NspawnMachine, node_id: &str, log_offset: usize) {
    machine.run_shell("systemctl restart hadoop-yarn-nodemanager").assert_success();
    wait_for("the node to register again", || {
        cluster.read_log("rm1")[log_offset..].contains("registered with capability").then_some(())
    });
    machine.wait_until_healthy();
    assert!(cluster.get_rm_client(1).has_label(node_id, "ON_DEMAND"));
    assert!(!cluster.read_log("rm1")[log_offset..].contains("REPLACE labels"));
}
