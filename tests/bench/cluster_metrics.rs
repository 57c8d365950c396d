//! A minute of collecting cluster metrics, compared with one run of an equivalent script, and a worker's idle memory.

use std::{process::Command, thread::sleep, time::Duration};

use testbed::{MotoServer, TestCluster, fetch_tool, wait_until};

use crate::{
    listing::create_large_cluster,
    measure::{measure_median, print_comparison, print_header, read_children_cpu_time, time_command},
    mock_agents::register_nodes,
};

const MINUTE: Duration = Duration::from_secs(60);

/// Nodes, memory, demand and waiting drivers by label. It omits markets, label correctness and containers.
const PEER_SCRIPT: &str = r#"set -eo pipefail
get() { curl -sf "$0/ws/v1/cluster/$1"; }
datum='def datum(name): {MetricName: (name + .[0].key), Value: (map(.value) | add), Dimensions: [{Name: "JobFlowId", Value: "j-TEST"}]};'
{
    get nodes?states=RUNNING | jq "$datum"'[.nodes.node[] | {key: (.nodeLabels[0] // ""), value: .availMemoryMB}] | group_by(.key)[] | datum("Free")'
    get scheduler | jq "$datum"'[.. | .resourceUsagesByPartition? // empty | .[] | {key: .partitionName, value: .pending.memory}] | group_by(.key)[] | datum("Pending")'
    get 'apps?states=ACCEPTED,RUNNING&deSelects=resourceRequests,timeouts,resourceInfo' | jq "$datum"'[.apps.app[] | {key: .state, value: 1}] | group_by(.key)[] | datum("Apps")'
} | jq -s . | aws cloudwatch put-metric-data --namespace Peer --metric-data file:///dev/stdin
"#;

pub fn run() {
    let cluster = create_large_cluster();
    let (rm, moto) = (cluster.start_rm(), MotoServer::start(&cluster));
    cluster.generate_load("apps 0 1000 default");
    let primary = cluster.create_primary(1);
    MotoServer::attach_role(&primary);
    let mut script = cluster.prepare_command(Command::new("bash"), &cluster.root);
    let path = format!("{}/bin:{}/bin:/usr/bin", fetch_tool("aws").display(), fetch_tool("script").display());
    script.args(["-c", PEER_SCRIPT, &rm.url]).envs(moto.get_environment()).env("PATH", path);
    let measure_rm_cpu = |action: &mut dyn FnMut()| {
        let before = cluster.read_cpu_time("rm1");
        action();
        cluster.read_cpu_time("rm1") - before
    };
    cluster.generate_load("nodes 0 2000");
    let peer = measure_median(7, || {
        let before = read_children_cpu_time();
        time_command(&mut script, 0);
        read_children_cpu_time() - before
    });
    let rm_for_peer = measure_rm_cpu(&mut || _ = time_command(&mut script, 0));

    // Many polls first, so that the JVM has compiled their path.
    primary.write_config_with_metrics("preset = 'masters-only'\ninterval = '1ms'");
    primary.start_agent_with(primary.build_command(&["run"]).env("AWS_ENDPOINT_URL", &moto.url));
    let _mock_agents = register_nodes(&cluster, &primary, 0..2_000);
    for _ in 0..30 {
        primary.run_cli(&["relabel"]).assert_success();
        sleep(Duration::from_millis(300));
    }
    primary.write_config("preset = 'masters-only'");
    primary.run_cli(&["relabel"]).assert_success();
    sleep(MINUTE / 6);
    let before = cluster.read_cpu_time(&primary.get_agent_name());
    let rm_idle = measure_rm_cpu(&mut || sleep(MINUTE));
    let agent_idle = cluster.read_cpu_time(&primary.get_agent_name()) - before;
    primary.write_config_with_metrics("preset = 'masters-only'\ncloudwatch = true");
    primary.run_cli(&["relabel"]).assert_success();
    wait_until("the first call", || {
        moto.run_aws("cloudwatch list-metrics --namespace EmrLabeler").stdout.contains("CORE")
    });
    let before = cluster.read_cpu_time(&primary.get_agent_name());
    let rm_active = measure_rm_cpu(&mut || sleep(MINUTE));
    let agent_active = cluster.read_cpu_time(&primary.get_agent_name()) - before;
    primary.wait_until_healthy();

    print_header(&["At 2,000 nodes and 1,000 applications", "A minute of the watch", "Peer", "One run of it", "Ratio"]);
    print_comparison("CPU on the primary, in all", agent_active, "curl, jq and `aws`", peer);
    print_comparison("Of that, for the metrics", agent_active.saturating_sub(agent_idle), "curl, jq and `aws`", peer);
    print_comparison("The ResourceManager's CPU", rm_active.saturating_sub(rm_idle), "curl, jq and `aws`", rm_for_peer);
    println!();
    measure_idle_workers(&cluster, &moto);
}

fn measure_idle_workers(cluster: &TestCluster, moto: &MotoServer) {
    let (plain, following) = (cluster.create_node(4, "spot"), cluster.create_node(5, "spot"));
    following.write_config_with_metrics("cloudwatch = true");
    moto.run_aws("s3 mb s3://bucket");
    moto.run_aws(&format!("s3 cp {} s3://bucket/", following.home.join("config.toml").display()));
    MotoServer::attach_role(&following);
    plain.start_agent();
    let mut agent = following.build_command(&["run", "--follow", "s3://bucket/config.toml"]);
    following.start_agent_with(agent.env("AWS_ENDPOINT_URL", &moto.url));
    print_header(&["An idle worker", "Resident memory", "Of that, heap and stacks"]);
    for (description, node) in [("With the defaults", &plain), ("With metrics and `--follow`", &following)] {
        node.start_node_manager();
        node.wait_until_healthy();
        let [resident, anonymous] =
            ["VmRSS", "RssAnon"].map(|field| cluster.read_memory_kib(&node.get_agent_name(), field) as f64 / 1024.0);
        println!("| {description} | {resident:.1} MiB | {anonymous:.1} MiB |");
    }
}
