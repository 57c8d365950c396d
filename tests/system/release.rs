//! The released binaries, checked with AWS's tools.

use std::{
    env::{self, consts::ARCH},
    fs,
    net::TcpStream,
    path::Path,
    process::Command,
};

use serde_json::json;
use testbed::{Hadoop, RestClient, TestCluster, TestNode, fetch_tool, run_command, wait_for, wait_until};

use crate::support::{MotoServer, unpack_release};

#[test]
fn the_binaries_need_only_glibc_2_26() {
    let cluster = TestCluster::without_hadoop();
    let binaries = ["x86_64", "aarch64"].map(|architecture| unpack_release(&cluster, architecture));
    let mut aws_programs = binaries.each_ref().map(|binary| binary.with_file_name("emr-labeler-aws")).to_vec();
    if env::var_os("QUICK_CROSS_BUILD").is_some_and(|value| !value.is_empty()) {
        aws_programs.retain(|program| program.starts_with(cluster.root.join(ARCH)));
    }
    for binary in binaries.iter().chain(&aws_programs) {
        let dependencies = run_command(Command::new("readelf").args(["--version-info", "--dynamic"]).arg(binary))
            .assert_success()
            .stdout;
        let minor_versions = dependencies
            .split("Name: GLIBC_2.")
            .skip(1)
            .map(|rest| rest.split([' ', '.']).next().unwrap().parse::<u32>().unwrap());
        assert!(
            minor_versions.max().unwrap() <= 26 && !dependencies.contains("krb5") && !dependencies.contains("ssl"),
            "{dependencies}"
        );
    }
}

#[test]
fn released_binaries() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let rm = cluster.start_rm();
    let [x86_64, aarch64] = ["x86_64", "aarch64"].map(|architecture| unpack_release(&cluster, architecture));
    the_aarch64_binary_labels_a_node(&cluster, &rm, &aarch64);
    the_x86_64_binary_reads_amazons_metadata_mock(&cluster, &rm, &x86_64);
}

fn the_aarch64_binary_labels_a_node(cluster: &TestCluster, rm: &RestClient, binary: &Path) {
    let emulated = cluster.create_node(4, "spot");
    let mut qemu = emulated.prepare_command(Command::new("qemu-aarch64"));
    qemu.arg("-L").arg(fetch_tool("aarch64-sysroot").join("aarch64-conda-linux-gnu/sysroot")).arg(binary).arg("run");
    cluster.start_process("qemu", &mut qemu);
    wait_until("the aarch64 binary's label", || rm.get_stored_label(&emulated.id) == "TASK");
}

fn the_x86_64_binary_reads_amazons_metadata_mock(cluster: &TestCluster, rm: &RestClient, binary: &Path) {
    let (node, address) = (cluster.create_node(5, "unused"), cluster.get_address(5));
    let values = json!({"metadata": {"values": {"instance-life-cycle": "spot", "local-ipv4": address}}});
    fs::write(cluster.root.join("mock.json"), values.to_string()).unwrap();
    let mut mock = Command::new(fetch_tool("metadata-mock").join("bin/ec2-metadata-mock"));
    cluster.start_process("mock", mock.args(["-I", "-n", &address, "-p", "1338", "-c", "mock.json"]));
    wait_until("AWS's metadata mock", || TcpStream::connect((address.as_str(), 1338)).is_ok());
    let mut agent = node.prepare_command(Command::new(binary));
    node.start_agent_with(agent.arg("run").env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{address}:1338")));
    wait_until("the label from AWS's mock", || rm.get_stored_label(&node.id) == "TASK");
}

#[test]
fn merged_queues() {
    let settings = [
        ("root.queues", "adhoc,etl"),
        ("root.adhoc.capacity", "25"),
        ("root.etl.capacity", "75"),
        ("root.etl.maximum-capacity", "90"),
        ("root.etl.queues", "daily,hourly"),
        ("root.etl.daily.capacity", "33.3"),
        ("root.etl.hourly.capacity", "66.7"),
    ];
    let properties: serde_json::Value =
        settings.map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value)).into_iter().collect();
    let user_classifications = json!([
        {"Classification": "capacity-scheduler", "Properties": properties},
        {"Classification": "spark-env", "Configurations": [{"Classification": "export", "Properties": {"A": "b"}}]},
    ]);
    testbed::for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        cluster.set_queue_property("root.accessible-node-labels.CORE.capacity", 100);
        let file = cluster.root.join("classifications.json");
        fs::write(&file, user_classifications.to_string()).unwrap();
        let merged = cluster.apply_emr_config("preset = 'market'", &["--merge", file.to_str().unwrap()]);
        let node = cluster.create_node(4, "on-demand");
        a_resource_manager_schedules_in_a_nested_queue(&cluster, &node);

        if hadoop.version.starts_with("3.4") {
            fs::write(&file, merged.to_string()).unwrap();
            the_aws_cli_accepts_the_classifications(&cluster, &file);
        }
    });
}

fn a_resource_manager_schedules_in_a_nested_queue(cluster: &TestCluster, node: &TestNode) {
    node.write_config("preset = 'market'");
    node.start_node_manager();
    let rm = cluster.start_rm();
    rm.wait_for_initial_label(&node.id);
    let application = rm.try_submit_application("ON_DEMAND", &json!({"queue": "hourly"})).unwrap();
    wait_for("an ApplicationMaster in a nested queue", || rm.get_application_master_host(&application));
}

fn the_aws_cli_accepts_the_classifications(cluster: &TestCluster, file: &Path) {
    let created = MotoServer::start(cluster).run_aws(&format!(
        "emr create-cluster --release-label emr-7.14.0 --use-default-roles --instance-type m5.xlarge --instance-count 3 \
         --bootstrap-actions Path=s3://bucket/v1/install.sh,Args=[s3://bucket/v1] --configurations file://{}",
        file.display()
    ));
    assert!(created.parse_json()["ClusterId"].is_string());
}
