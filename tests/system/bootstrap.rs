//! EMR's boot sequence, with the release in `dist/`, under real systemd.

use std::{fs, time::Duration};

use testbed::{Hadoop, RestClient, SimulatedJob, TestCluster, TestNode, assert_holds_for, wait_until};

use crate::support::{Kdc, MotoServer, NspawnMachine, get_project_path};

const INSTALL: &str = "/mnt/dist/install.sh";

/// What EMR sets before it applies the user's classifications.
fn apply_emr_defaults(cluster: &TestCluster) {
    cluster.set_yarn_property(
        "yarn.resourcemanager.resource-tracker.address",
        format!("{}:8025", cluster.get_hostname(1)),
    );
    cluster.set_yarn_property("yarn.node-labels.configuration-type", "distributed");
    cluster.set_yarn_property("yarn.nodemanager.node-labels.provider", "config");
    cluster.set_yarn_property("yarn.nodemanager.node-labels.provider.configured-node-partition", "CORE");
    cluster.set_queue_property("root.accessible-node-labels.CORE.capacity", 100);
    cluster.set_queue_property("root.default.accessible-node-labels.CORE.capacity", 100);
}

#[test]
fn service_lifecycle() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    // As on EMR, the NodeManager listens everywhere and takes the machine's name. Other clusters use the default ports.
    node.set_yarn_property("yarn.nodemanager.hostname", "0.0.0.0");
    for (key, port) in [
        ("yarn.nodemanager.address", 18041),
        ("yarn.nodemanager.webapp.address", 18042),
        ("yarn.nodemanager.localizer.address", 18040),
    ] {
        node.set_yarn_property(key, format!("0.0.0.0:{port}"));
    }
    let node_id = format!("{}:18041", node.host);
    let machine = NspawnMachine::launch(&cluster, &node);
    installing_needs_no_hadoop(&machine);
    the_unit_file_is_valid(&machine);
    the_state_directory_is_read_only_for_other_users(&machine);

    apply_emr_defaults(&cluster);
    cluster.apply_emr_config("", &[]);
    let rm = cluster.start_rm();
    the_agent_creates_the_labels(&rm);
    emr_can_add_its_label_after_the_agent(&cluster);
    the_node_first_registers_with_its_label(&machine, &rm, &node_id);
    systemctl_status_shows_the_label(&machine, &node_id);
    reloading_applies_a_new_configuration(&machine, &rm, &node_id);
    the_label_survives_a_restart_by("systemctl kill --signal=KILL emr-labeler", &machine, &rm, &node_id);
    the_label_survives_a_restart_by(&format!("{INSTALL} /mnt/dist"), &machine, &rm, &node_id);
    the_watchdog_restarts_only_a_hung_agent(&machine);
    the_label_is_restored_after_a_power_failure(&machine, &rm, &node_id);
    uninstalling_fails_while_the_node_manager_needs_the_gate(&machine);
    uninstalling_leaves_only_the_configuration(&machine);
}

fn read_main_pid(machine: &NspawnMachine) -> String {
    machine.run_shell("systemctl show -p MainPID emr-labeler").stdout
}

fn installing_needs_no_hadoop(machine: &NspawnMachine) {
    let elapsed = machine.run_shell_as("hadoop", &format!("umask 077; {INSTALL} /mnt/dist")).assert_success().elapsed;
    assert!(elapsed < Duration::from_secs(60), "install.sh waited for a ResourceManager: {elapsed:?}");
    println!("the bootstrap action took {elapsed:?}");
    machine.run_shell("test ! -e /etc/hadoop && ! id yarn").assert_success();
}

fn the_unit_file_is_valid(machine: &NspawnMachine) {
    machine.run_shell("systemd-analyze verify --man=no --recursive-errors=yes emr-labeler.service").assert_success();
}

fn the_state_directory_is_read_only_for_other_users(machine: &NspawnMachine) {
    machine.run_shell_as("hadoop", "touch /run/emr-labeler/x || rm /run/emr-labeler/state.json").assert_exit_code(1);
}

fn the_agent_creates_the_labels(rm: &RestClient) {
    wait_until("the labels", || rm.list_labels() == ["CORE", "TASK"]);
}

fn emr_can_add_its_label_after_the_agent(cluster: &TestCluster) {
    cluster.run_yarn(&["rmadmin", "-addToClusterNodeLabels", "CORE(exclusive=false)"]).assert_success();
}

fn the_node_first_registers_with_its_label(machine: &NspawnMachine, rm: &RestClient, node_id: &str) {
    rm.set_label(node_id, "CORE");
    machine.install_hadoop(|text| text);
    machine.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(node_id), "TASK");
    machine.wait_until_healthy();
}

fn systemctl_status_shows_the_label(machine: &NspawnMachine, node_id: &str) {
    machine
        .run_shell("systemctl status emr-labeler")
        .assert_success()
        .assert_contains(&format!("Status: \"{node_id} has label TASK\""));
}

fn reloading_applies_a_new_configuration(machine: &NspawnMachine, rm: &RestClient, node_id: &str) {
    machine.write_file("etc/emr-labeler/config.toml", "preset = 'market'");
    machine.run_shell("systemctl reload emr-labeler").assert_success();
    assert!(rm.has_label(node_id, "SPOT"));
}

/// The binary must also exist throughout, since the NodeManager runs it as the gate.
fn the_label_survives_a_restart_by(command: &str, machine: &NspawnMachine, rm: &RestClient, node_id: &str) {
    let previous_pid = read_main_pid(machine);
    let watch = "while [ -x /usr/bin/emr-labeler ]; do sleep 0.002; done; touch /tmp/was-missing";
    machine.run_shell(&format!("({watch}) >/dev/null 2>&1 & {command}; code=$?; kill $!; exit $code")).assert_success();
    assert_holds_for(Duration::from_secs(2), "the label", || rm.has_label(node_id, "SPOT"));
    machine.wait_until_healthy();
    assert_ne!(read_main_pid(machine), previous_pid);
    machine.run_shell("test ! -e /tmp/was-missing").assert_success();
}

fn the_watchdog_restarts_only_a_hung_agent(machine: &NspawnMachine) {
    machine.write_file(
        "etc/systemd/system/emr-labeler.service.d/quick.conf",
        "[Service]\nWatchdogSec=3\nTimeoutStopSec=1",
    );
    machine.run_shell("systemctl daemon-reload && systemctl restart emr-labeler").assert_success();
    let pid = read_main_pid(machine);
    assert_holds_for(Duration::from_secs(4), "a responsive agent keeps its pid", || read_main_pid(machine) == pid);
    machine.run_shell("systemctl kill --signal=STOP emr-labeler").assert_success();
    wait_until("the watchdog to replace a hung agent", || ![&*pid, "MainPID=0\n"].contains(&&*read_main_pid(machine)));
    machine.wait_until_healthy();
    machine.run_shell("rm -r /etc/systemd/system/emr-labeler.service.d").assert_success();
}

fn the_label_is_restored_after_a_power_failure(machine: &NspawnMachine, rm: &RestClient, node_id: &str) {
    machine.run_shell("systemctl stop hadoop-yarn-nodemanager").assert_success();
    machine.power_off();
    wait_until("the node to leave", || rm.get_label(node_id).is_none());
    rm.set_label(node_id, "CORE");
    machine.boot();
    assert_eq!(rm.wait_for_initial_label(node_id), "SPOT");
    machine.wait_until_healthy();
}

fn uninstalling_fails_while_the_node_manager_needs_the_gate(machine: &NspawnMachine) {
    machine
        .run_shell_as("hadoop", &format!("{INSTALL} --uninstall"))
        .assert_exit_code(1)
        .assert_contains("would not start without it");
    machine.run_shell("systemctl is-active emr-labeler").assert_success();
}

fn uninstalling_leaves_only_the_configuration(machine: &NspawnMachine) {
    machine.run_shell("rm /etc/hadoop/conf/yarn-site.xml").assert_success();
    machine.run_shell_as("hadoop", &format!("{INSTALL} --uninstall")).assert_success();
    machine
        .run_shell("! pgrep -x emr-labeler && ! ls /usr/bin/emr-labeler* && test -e /etc/emr-labeler/config.toml")
        .assert_success();
}

#[test]
fn uninstalling_ends_a_lease() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (node, rm, _primary) =
        (cluster.create_node(4, "on-demand"), cluster.start_rm(), cluster.start_primary("fallback_after = '0s'"));
    let (machine, simulator) = (NspawnMachine::launch(&cluster, &node), cluster.start_simulated_nodes());
    machine.run_shell(&format!("{INSTALL} /mnt/dist")).assert_success();
    machine.install_hadoop(|text| text);
    wait_until("the labels", || rm.list_labels() == ["CORE", "TASK"]);
    simulator.add_node(&rm, "CORE", "1024 1 0");
    let job = SimulatedJob::new("100 1024 1 0 TASK").submit(&rm);
    wait_until("the ApplicationMaster", || rm.get_application_master_host(&job).is_some());
    machine.start_node_manager();
    rm.wait_for_label(&node.id, "TASK");
    machine.run_shell_as("hadoop", &format!("{INSTALL} --uninstall")).assert_success();
    assert!(rm.has_label(&node.id, "CORE"));
}

#[test]
fn install_script() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    let moto = MotoServer::start(&cluster);
    let machine = NspawnMachine::launch(&cluster, &node);
    installing_from_s3_retries_a_failed_download(&cluster, &node, &moto, &machine);
    a_failed_install_leaves_the_previous_one_working(&machine);
}

fn installing_from_s3_retries_a_failed_download(
    cluster: &TestCluster,
    node: &TestNode,
    moto: &MotoServer,
    machine: &NspawnMachine,
) {
    node.write_config("preset = 'market'");
    moto.run_aws("s3 mb s3://bucket");
    moto.run_aws(&format!("s3 cp --recursive {} s3://bucket/v1/", get_project_path("dist").display()));
    moto.run_aws(&format!("s3 cp {} s3://bucket/", node.home.join("config.toml").display()));
    let environment = moto.get_environment().map(|(name, value)| format!("{name}={value}")).join(" ");
    // The first download fails, as it may while the instance role is still arriving.
    cluster.install_program(
        "machine/opt/aws",
        "#!/bin/sh\nmkdir /tmp/tried 2>/dev/null && exit 1\nexec /usr/bin/aws \"$@\"\n",
    );
    machine
        .run_shell_as(
            "hadoop",
            &format!("PATH=/opt:$PATH {environment} {INSTALL} s3://bucket/v1/ s3://bucket/config.toml"),
        )
        .assert_success();
}

fn a_failed_install_leaves_the_previous_one_working(machine: &NspawnMachine) {
    let read_installation = || {
        machine.run_shell("sha256sum /usr/bin/emr-labeler* /etc/emr-labeler/* /etc/systemd/system/emr*; systemctl is-active emr-labeler").assert_success().stdout
    };
    let before = read_installation();
    let repack = "tar czf $a emr-labeler && sha256sum $a >SHA256SUMS";
    for (corruption, config, expected_error) in [
        ("truncate -s 1000 $a", "", "checksum"),
        ("rm $a", "", "cannot read"),
        ("echo \"preset = 'x'\" >c.toml", "c.toml", "c.toml, line 1"),
        (&format!("tar xzf $a && echo '#!/bin/false' >emr-labeler/emr-labeler && {repack}"), "", "does not run"),
        (
            &format!("tar xzf $a && sed -i 's/labeler run/labeler nonsense/' emr-labeler/*.service && {repack}"),
            "",
            "did not start",
        ),
    ] {
        let script = format!(
            "cd $(mktemp -d); a=emr-labeler-$(uname -m).tar.gz; cp /mnt/dist/* .; {corruption}; {INSTALL} . {config}"
        );
        machine.run_shell_as("hadoop", &script).assert_exit_code(1).assert_contains(expected_error);
        assert_eq!(read_installation(), before, "{corruption}");
    }
    machine.run_shell_as("hadoop", "emr-labeler status").assert_contains("preset market: market is spot");
}

#[test]
fn the_sandboxed_service_writes_over_rpc_with_yarns_keytab() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    let kdc = Kdc::start(&cluster);
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
    let machine = NspawnMachine::launch(&cluster, &node);
    let rm = cluster.start_rm();
    machine.write_file("etc/krb5.conf", &fs::read_to_string(cluster.root.join("krb5.conf")).unwrap());
    fs::copy(kdc.get_keytab_path("yarn4"), machine.root.join("etc/yarn.keytab")).unwrap();
    cluster.set_yarn_property("yarn.nodemanager.principal", "yarn/_HOST@TEST");
    machine.install_hadoop(|text| text.replace(kdc.get_keytab_path("yarn4").to_str().unwrap(), "/etc/yarn.keytab"));
    machine.run_shell("chown yarn /etc/yarn.keytab && chmod 400 /etc/yarn.keytab").assert_success();

    machine.run_shell_as("hadoop", &format!("{INSTALL} /mnt/dist")).assert_success();
    wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");
    machine.start_node_manager();
    machine.wait_until_healthy();
    assert_eq!(machine.run_shell("ls /tmp | grep krb5cc").stdout, "", "tickets stay in memory");
}
