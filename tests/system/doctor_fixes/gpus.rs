//! GPUs, with a mock `nvidia-smi`.

use std::{fs, path::Path, process::Command, thread};

use nix::sched::{CloneFlags, unshare};
use serde_json::Value;
use testbed::{
    Hadoop, Signal, TestCluster, TestNode, assert_holds_for, get_finding, list_check_ids, run_command, wait_for,
    wait_until,
};

use super::{SCHEDULING_DELAY, assert_fix_resolves, install_mock_editor, stop_node_manager, wait_for_failed_exit};

const PLUGINS_KEY: &str = "yarn.nodemanager.resource-plugins";
const DISCOVERY_PATH_KEY: &str = "yarn.nodemanager.resource-plugins.gpu.path-to-discovery-executables";
const ALLOWED_DEVICES_KEY: &str = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices";

/// The real one is a setuid program that is in no jar. A NodeManager that only starts invokes it for nothing else.
const CONTAINER_EXECUTOR: &str = r#"#!/bin/sh
[ "$1" = --checksetup ] || { mkdir -p "${3#*=}" && mount -t cgroup -o "${3%%=*}" none "${3#*=}"; }
"#;

fn get_gpu_count(resources: &Value) -> &Value {
    &resources["resourceInformations"]["resourceInformation"][2]["value"]
}

fn assert_registers_with_gpus(cluster: &TestCluster, node: &TestNode, expected_count: u64) {
    node.start_node_manager();
    cluster.get_rm_client(1).wait_for_initial_label(&node.id);
    // The scheduler learns of a node a moment after it is RUNNING.
    let read_gpu_count = || {
        get_gpu_count(&cluster.get_rm_client(1).get_json(&format!("nodes/{}", node.id))["node"]["availableResource"])
            .as_u64()
    };
    assert_eq!(wait_for("the scheduler to know the node", read_gpu_count), expected_count);
}

fn assert_node_manager_fails(cluster: &TestCluster, node: &TestNode) {
    node.start_node_manager();
    wait_for_failed_exit(cluster, &node.get_node_manager_name());
}

#[test]
fn hadoop_3_0_is_reported_as_unable_to_schedule_gpus() {
    let cluster = TestCluster::without_labels(&Hadoop::new("3.0.3"));
    let node = cluster.create_node(4, "spot");
    cluster.use_gpus();
    let rm = cluster.start_rm();
    node.start_node_manager();
    rm.wait_for_initial_label(&node.id);
    assert!(cluster.read_log("rm1").contains("registered with capability: <memory:8192, vCores:8>"));
    assert!(get_finding(&node.run_doctor(&[]), "gpu-version", "error").1.contains("upgrade"));
}

#[test]
fn the_latest_hadoop_passes_the_version_check() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    cluster.use_gpus();
    cluster.start_rm();
    assert_registers_with_gpus(&cluster, &node, 2);
    assert!(node.run_doctor(&[])["passed"].to_string().contains("gpu-version"));
}

#[test]
fn a_discovery_path_that_is_a_file_is_fixed_on_hadoop_3_3() {
    let cluster = TestCluster::without_labels(&Hadoop::new("3.3.6"));
    let node = cluster.create_node(4, "spot");
    cluster.set_yarn_property(DISCOVERY_PATH_KEY, cluster.use_gpus().join("nvidia-smi").display());
    cluster.start_rm();
    assert_node_manager_fails(&cluster, &node);
    assert_fix_resolves(&cluster, &node, "gpu-discovery", || assert_registers_with_gpus(&cluster, &node, 2));
}

#[test]
fn gpu_settings() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    node.remove_emr_info();
    let nvidia_directory = cluster.use_gpus();
    cluster.set_env("PATH", format!("{}:{}/bin:/usr/bin:/bin", nvidia_directory.display(), cluster.root.display()));
    the_default_resource_calculator_is_fixed(&cluster, &node);
    a_discovery_path_that_is_a_file_is_accepted(&cluster, &node, &nvidia_directory);
    settings_that_stop_the_node_manager_are_fixed(&cluster, &node, &nvidia_directory);
    a_missing_plugin_is_fixed(&cluster, &node);
}

fn the_default_resource_calculator_is_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.remove_property("yarn.scheduler.capacity.resource-calculator");
    cluster.launch_rm(1);
    wait_for_failed_exit(cluster, "rm1");
    assert_fix_resolves(cluster, node, "gpu-calculator", || cluster.start_rm());
}

fn a_discovery_path_that_is_a_file_is_accepted(cluster: &TestCluster, node: &TestNode, nvidia_directory: &Path) {
    cluster.set_yarn_property(DISCOVERY_PATH_KEY, nvidia_directory.join("nvidia-smi").display());
    assert_registers_with_gpus(cluster, node, 2);
    assert_eq!(list_check_ids(&node.run_doctor(&[]), "error"), [""; 0]);
    stop_node_manager(cluster, node);
}

fn settings_that_stop_the_node_manager_are_fixed(cluster: &TestCluster, node: &TestNode, nvidia_directory: &Path) {
    for (key, value, check) in [
        (DISCOVERY_PATH_KEY, &*format!("\n{}\n", nvidia_directory.display()), "gpu-discovery"),
        ("yarn.resource-types", "", "gpu-resource-type"),
        (ALLOWED_DEVICES_KEY, "auto ", "gpu-devices"),
        (ALLOWED_DEVICES_KEY, "0,1", "gpu-devices"),
    ] {
        cluster.set_yarn_property(key, value);
        assert_node_manager_fails(cluster, node);
        assert_fix_resolves(cluster, node, check, || assert_registers_with_gpus(cluster, node, 2));
        assert!(node.run_doctor(&[])["passed"].to_string().contains("gpu-count"));
        stop_node_manager(cluster, node);
    }
}

fn a_missing_plugin_is_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.remove_property(PLUGINS_KEY);
    assert_registers_with_gpus(cluster, node, 0);
    assert!(get_finding(&node.run_doctor(&["--gpu"]), "gpu-count", "error").0.contains("sees 2 GPUs"));
    stop_node_manager(cluster, node);
    assert_fix_resolves(cluster, node, "gpu-plugin", || assert_registers_with_gpus(cluster, node, 2));
}

#[test]
fn a_broken_nvidia_driver_is_reported_until_it_is_repaired() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    cluster.use_gpus();
    cluster.install_program("nvidia/nvidia-smi", "#!/bin/sh\necho 'cannot reach the driver'\nexit 9\n");
    cluster.start_rm();
    assert_node_manager_fails(&cluster, &node);
    let diagnosis = node.run_doctor(&[]);
    let (message, fix) = get_finding(&diagnosis, "gpu-count", "error");
    assert!(message.contains("cannot reach the driver") && fix.contains("repair NVIDIA's driver"), "{message}");

    cluster.use_gpus();
    assert_registers_with_gpus(&cluster, &node, 2);
    assert!(node.run_doctor(&[])["passed"].to_string().contains("gpu-count"));
}

#[test]
fn fair_scheduler_policy() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "on-demand");
    let allocations = cluster.root.join("fair.xml");
    cluster.use_gpus();
    cluster.use_fair_scheduler();
    cluster.set_yarn_property("yarn.scheduler.fair.allocation.file", format!("file://{}", allocations.display()));
    a_malformed_allocation_file_is_fixed(&cluster, &node, &allocations);
    a_root_policy_that_ignores_gpus_is_fixed(&cluster, &node);
    a_missing_allocation_file_is_fixed(&cluster, &node, &allocations);
}

fn a_malformed_allocation_file_is_fixed(cluster: &TestCluster, node: &TestNode, allocations: &Path) {
    let leaf_only_policy = "<queue name='default'><schedulingPolicy>drf</schedulingPolicy></queue>";
    fs::write(allocations, format!("<allocations>\n{leaf_only_policy} &\n</allocations>")).unwrap();
    cluster.launch_rm(1);
    wait_for_failed_exit(cluster, "rm1");
    install_mock_editor(cluster, "s/&//");
    assert_fix_resolves(cluster, node, "gpu-calculator", || cluster.start_rm());
}

fn a_root_policy_that_ignores_gpus_is_fixed(cluster: &TestCluster, node: &TestNode) {
    let rm = cluster.get_rm_client(1);
    rm.add_labels(&["CORE"]);
    assert_registers_with_gpus(cluster, node, 2);
    let application = cluster.start_container_holder(&rm, "trainer", 3, 1, "");
    wait_until("the containers, which run regardless, so that the finding is a warning", || {
        rm.get_application(&application)["runningContainers"] == 3
    });
    let read_gpu_share = || {
        let root = &rm.get_json("scheduler")["scheduler"]["schedulerInfo"]["rootQueue"];
        let queues = root["childQueues"]["queue"].as_array().into_iter().flatten();
        queues.filter_map(|queue| get_gpu_count(&queue["steadyFairResources"]).as_u64()).sum::<u64>()
    };
    assert_holds_for(SCHEDULING_DELAY, "no share of GPUs", || read_gpu_share() == 0);

    cluster.apply_fix(get_finding(&node.run_doctor(&[]), "gpu-calculator", "warning").1);
    cluster.stop_process("rm1", Signal::SIGKILL);
    cluster.start_rm();
    wait_until("a share of GPUs", || read_gpu_share() == 2);
    assert!(node.run_doctor(&[])["passed"].to_string().contains("gpu-calculator"));
}

fn a_missing_allocation_file_is_fixed(cluster: &TestCluster, node: &TestNode, allocations: &Path) {
    fs::remove_file(allocations).unwrap();
    cluster.apply_fix(get_finding(&node.run_doctor(&[]), "gpu-calculator", "warning").1);
    assert!(node.run_doctor(&[])["passed"].to_string().contains("gpu-calculator"));
}

/// Mounts that `test` or its children make are invisible to other tests.
fn with_private_mounts(test: impl FnOnce() + Send + 'static) {
    let run_unshared = || {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        test();
    };
    thread::spawn(run_unshared).join().unwrap();
}

#[test]
fn isolation_with_aws_settings() {
    with_private_mounts(|| {
        let cluster = TestCluster::without_labels(&Hadoop::latest());
        let node = cluster.create_node(4, "spot");
        let layers = format!("lowerdir={}:/usr/bin", cluster.use_gpus().display());
        run_command(Command::new("mount").args(["-t", "overlay", "-o", &layers, "none", "/usr/bin"])).assert_success();
        let cgroups = cluster.root.join("cgroups");
        let set_executor_property = |key: &str, value: &str| {
            cluster.set_yarn_property(&format!("yarn.nodemanager.linux-container-executor.{key}"), value)
        };
        set_executor_property(
            "path",
            cluster.install_program("bin/container-executor", CONTAINER_EXECUTOR).to_str().unwrap(),
        );
        set_executor_property("cgroups.mount", "true");
        set_executor_property("cgroups.mount-path", cgroups.to_str().unwrap());
        set_executor_property("cgroups.hierarchy", "yarn");
        cluster.set_yarn_property(
            "yarn.nodemanager.container-executor.class",
            "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
        );
        cluster.set_yarn_property(DISCOVERY_PATH_KEY, "/usr/bin");
        cluster.set_yarn_property(ALLOWED_DEVICES_KEY, "auto");
        fs::write(node.install_hadoop().join("container-executor.cfg"), "[gpu]\nmodule.enabled=true\n").unwrap();
        cluster.start_rm();
        assert_every_gpu_check_passes(&cluster, &node, &cgroups);
        an_unmounted_devices_cgroup_is_fixed(&cluster, &node, &cgroups);
    });
}

/// Also stops the NodeManager, and removes the cgroup mount that it made.
fn assert_every_gpu_check_passes(cluster: &TestCluster, node: &TestNode, cgroups: &Path) {
    assert_registers_with_gpus(cluster, node, 2);
    let diagnosis = node.run_doctor(&[]);
    assert_eq!(list_check_ids(&diagnosis, "error"), [""; 0]);
    assert_eq!(diagnosis["passed"].to_string().matches("gpu-").count(), 8, "{diagnosis:#}");
    stop_node_manager(cluster, node);
    run_command(Command::new("umount").arg(cgroups.join("devices"))).assert_success();
    fs::remove_dir(cgroups.join("devices")).unwrap();
}

fn an_unmounted_devices_cgroup_is_fixed(cluster: &TestCluster, node: &TestNode, cgroups: &Path) {
    cluster.set_yarn_property("yarn.nodemanager.linux-container-executor.cgroups.mount", "false");
    assert_node_manager_fails(cluster, node);
    cluster.apply_fix(get_finding(&node.run_doctor(&[]), "gpu-isolation", "error").1);
    // Not an error, since Hadoop falls back to /usr/bin.
    cluster.set_yarn_property(DISCOVERY_PATH_KEY, "/nonexistent");
    assert_every_gpu_check_passes(cluster, node, cgroups);
}

#[test]
fn gpu_settings_on_hadoop_3_2() {
    with_private_mounts(|| {
        let cluster = TestCluster::without_labels(&Hadoop::new("3.2.1"));
        let node = cluster.create_node(4, "spot");
        cluster.use_gpus();
        cluster.set_yarn_property("yarn.nodemanager.linux-container-executor.cgroups.mount-path", node.home.display());
        cluster.start_rm();
        a_missing_cgroup_is_fixed_under_the_default_executor(&cluster, &node);
        whitespace_in_the_resource_types_is_fixed(&cluster, &node);
        run_command(Command::new("umount").arg(node.home.join("devices"))).assert_success();
    });
}

fn a_missing_cgroup_is_fixed_under_the_default_executor(cluster: &TestCluster, node: &TestNode) {
    assert_node_manager_fails(cluster, node);
    assert_fix_resolves(cluster, node, "gpu-isolation", || assert_registers_with_gpus(cluster, node, 2));
    stop_node_manager(cluster, node);
}

fn whitespace_in_the_resource_types_is_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.set_yarn_property("yarn.resource-types", "\n  yarn.io/gpu\n");
    assert_node_manager_fails(cluster, node);
    assert_fix_resolves(cluster, node, "gpu-resource-type", || assert_registers_with_gpus(cluster, node, 2));
}
