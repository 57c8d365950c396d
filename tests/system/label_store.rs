//! A label store that cannot be written. One write to it would terminate the ResourceManager.

use std::{fs, process::Command, time::Duration};

use testbed::{
    RestClient, Signal, TestCluster, TestNode, assert_holds_for, get_finding, run_command, run_in_modes, wait_until,
};

const CONFIG: &str = "interval = '300ms'";

/// Shell commands on the store's file system, `$0`: part of the expected problem message, the fault, and its repair.
const FAULTS: [[&str; 3]; 3] = [
    ["read-only", r#"mount -o remount,ro "$0""#, r#"mount -o remount,rw "$0""#],
    ["full", r#"cat /dev/zero >"$0/filler"; true"#, r#"rm "$0/filler""#],
    ["lost its edit log", r#"mv "$0/labels/nodelabel.editlog" "$0""#, r#"mv "$0/nodelabel.editlog" "$0/labels""#],
];

/// A node whose label has yet to be created, which is a write in both modes.
fn start_node_with_new_label(cluster: &TestCluster, host: u8) -> TestNode<'_> {
    let node = cluster.create_node(host, "spot");
    node.write_config(&format!("{CONFIG}\n[[rule]]\nlabel = 'NEW{host}'"));
    node.install_hadoop();
    node.start_agent();
    node
}

fn has_new_label(rm: &RestClient, host: u8) -> bool {
    rm.list_labels().contains(&format!("NEW{host}"))
}

#[test]
fn writes_wait_until_the_store_is_writable() {
    run_in_modes(["centralized", "distributed"], |cluster, _| {
        let mount_point = cluster.root.join("store");
        fs::create_dir(&mount_point).unwrap();
        let run_script =
            |script: &str| run_command(Command::new("sh").args(["-c", script]).arg(&mount_point)).assert_success();
        run_script(r#"mount -t tmpfs -o size=1m none "$0""#);
        cluster.set_yarn_property(
            "yarn.node-labels.fs-store.root-dir",
            format!("file://{}/labels", mount_point.display()),
        );
        let (rm, primary) = (cluster.start_rm(), cluster.start_primary(CONFIG));
        primary.wait_until_healthy();
        for (host, [expected_message, fault, repair]) in (4..).zip(FAULTS) {
            run_script(fault);
            let node = start_node_with_new_label(cluster, host);
            for node in [&node, &primary] {
                let message = node.wait_for_problem("label_store")["message"].to_string();
                assert!(
                    message.contains(expected_message) && message.contains(mount_point.to_str().unwrap()),
                    "{message}"
                );
            }
            assert!(get_finding(&node.run_doctor(&[]), "label-store-unwritable", "error").0.contains(expected_message));
            primary.stop_agent(Signal::SIGTERM);
            assert_holds_for(Duration::from_secs(2), "no write while the coordinator is down", || {
                !has_new_label(&rm, host)
            });
            primary.start_agent();
            primary.wait_for_problem("label_store");
            run_script(repair);
            wait_until("the write", || has_new_label(&rm, host));
            primary.wait_until_healthy();
        }
        run_script(r#"umount --lazy "$0""#);
    });
}
