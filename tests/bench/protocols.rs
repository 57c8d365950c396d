//! The commands over REST, RPC and both, on a tiny cluster and on a large one with deep queues.

use std::process::Command;

use testbed::{RestClient, TestCluster, TestNode, wait_until};

use crate::{
    listing::{create_large_cluster, measure_bare_download, use_340_queues},
    measure::{format_duration, measure_median, print_header, time_command},
    mock_agents::register_nodes,
};

/// Under this preset, Spot nodes are expected to be unlabelled.
const RULES: &str = "preset = 'masters-only'";
const RPC_ADDRESS_KEY: &str = "yarn.resourcemanager.address";
const QUEUES: [&str; 3] = ["root.a.b.c.d", "root.b.a.a.c", "root.d.d.d.d"];

pub fn run() {
    let cluster = create_large_cluster();
    use_340_queues(&cluster);
    cluster.require_web_authentication();
    cluster.remove_web_authentication();
    let (rm, client) = (cluster.start_rm(), cluster.create_node(4, "spot"));
    client.write_config(RULES);
    client.install_hadoop();
    let changed_config = client.home.join("change.toml");
    std::fs::write(&changed_config, format!("{RULES}\n[[rule]]\ninstance_type = 'g5.*'\nlabel = 'TASK'")).unwrap();
    let changed_config = changed_config.to_str().unwrap();

    print_header(&["Command", "Cluster", "Both", "REST alone", "RPC alone", "Bare download", "`yarn`", "Least ratio"]);
    let (primary, mut mock_agents) = (cluster.start_primary(RULES), Vec::new());
    let mut previous_counts = (0, 0, 0);
    for (node_count, count_per_queue, ended_count) in [(3, 1, 2), (5_000, 900, 6_000)] {
        mock_agents.push(register_nodes(&cluster, &primary, previous_counts.0..node_count));
        cluster.generate_load(&format!("apps {} {ended_count} no-such-queue", previous_counts.2));
        QUEUES
            .iter()
            .for_each(|queue| cluster.generate_load(&format!("apps {} {count_per_queue} {queue}", previous_counts.1)));
        if previous_counts.0 == 0 {
            rm.add_labels(&["CORE", "TASK"]);
            rm.set_label("127.78.0.1:8041", "CORE");
        }
        previous_counts = (node_count, count_per_queue, ended_count);
        let live_count = count_per_queue * QUEUES.len();
        wait_until("the scheduler to catch up", || {
            rm.get_json("metrics")["clusterMetrics"]["appsPending"] == live_count
        });
        let cluster_description = format!("{node_count} nodes, {live_count} live, {ended_count} ended");
        for (arguments, peer) in [
            (&["apps"][..], "application -list"),
            (&["apps", "--since", "1h"], "application -list -appStates ALL"),
            (&["apps", "--queue", "root.b"], "application -list"),
            (&["nodes"], "node -list"),
            (&["nodes", "--config", changed_config], "node -list"),
            (&["doctor"], "application -list"),
            (&["doctor", "--config", changed_config], "application -list"),
        ] {
            let command_line = arguments.join(" ").replace(changed_config, "FILE");
            let cells = measure_each_protocol(
                &cluster,
                &rm,
                &client,
                arguments,
                cluster.build_yarn_command(&peer.split(' ').collect::<Vec<_>>()),
            );
            println!("| `{command_line}` | {cluster_description} | {cells} |");
        }
    }
}

fn measure_each_protocol(
    cluster: &TestCluster,
    rm: &RestClient,
    client: &TestNode,
    arguments: &[&str],
    mut peer: Command,
) -> String {
    let measure_command = || {
        let mut command = client.build_command(arguments);
        // `doctor` and a preview may have findings. A command that could not read the cluster prints no table.
        let output = testbed::run_command(&mut command);
        assert!(!output.stdout.is_empty() && !output.stderr.contains("error:"), "{output:?}");
        (0..3).for_each(|_| _ = time_command(&mut command, output.exit_code));
        measure_median(7, || time_command(&mut command, output.exit_code))
    };
    let download_time = measure_bare_download(client, rm, arguments);
    let both = measure_command();
    client.set_yarn_property(RPC_ADDRESS_KEY, format!("{}:9", cluster.get_address(1)));
    client.install_hadoop();
    let rest = measure_command();
    client.set_yarn_property(RPC_ADDRESS_KEY, format!("{}:8032", cluster.get_address(1)));
    client.install_hadoop();
    cluster.require_web_authentication();
    let rpc = measure_command();
    cluster.remove_web_authentication();
    let peer_time = measure_median(3, || time_command(&mut peer, 0));
    let min_ratio = peer_time.div_duration_f64(both.max(rest).max(rpc));
    format!("{} | {min_ratio:.1}", [both, rest, rpc, download_time, peer_time].map(format_duration).join(" | "))
}
