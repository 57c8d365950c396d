//! `apps`, `nodes` and `doctor`, compared with Hadoop's command line and a bare download of the same responses.

use std::{fs, process::Command, thread, time::Duration};

use testbed::{HttpResponse, MockServer, RestClient, Signal, TestCluster, TestNode, wait_until};

use crate::{
    measure::{
        self, format_duration, measure_median, measure_peak_memory_mib, print_header, time_action, time_command,
    },
    mock_agents::register_nodes,
};

const TITLES: [&str; 8] =
    ["Command", "Cluster", "emr-labeler", "Memory", "Bare download", "Peer", "Peer's time", "Ratio"];
// Each has emr-labeler's arguments, and the `yarn` subcommand that it is compared with.
const APPS_COMMANDS: (&[&str], &str) = (&["apps"], "application");
const NODES_COMMANDS: (&[&str], &str) = (&["nodes", "--no-ec2"], "node");
const DOCTOR_COMMANDS: (&[&str], &str) = (&["doctor"], "application");

pub fn create_large_cluster() -> TestCluster {
    let cluster = TestCluster::new(&measure::get_hadoop());
    cluster.use_gate("centralized");
    cluster.set_yarn_property("yarn.nm.liveness-monitor.expiry-interval-ms", 7_200_000);
    cluster.set_yarn_property("yarn.resourcemanager.max-completed-applications", 10_000);
    cluster.set_queue_property("maximum-applications", 1_000_000);
    cluster
}

/// The time of a command's REST requests, made all at once and not parsed.
pub fn measure_bare_download(client: &TestNode, rm: &RestClient, arguments: &[&str]) -> Duration {
    let recorder = rm.start_recording_proxy();
    testbed::run_command(client.build_command(arguments).args(["--rm", &recorder.get_url()]));
    let requests = recorder.take_requests();
    assert!(requests.len() > 1, "{arguments:?} read nothing");
    let download = || {
        thread::scope(|scope| {
            requests.iter().for_each(|request| _ = scope.spawn(|| rm.send_request("GET", &request.target, "").unwrap()))
        })
    };
    // The first rounds warm the ResourceManager's JIT compiler for all later measurements.
    (0..10).for_each(|_| download());
    measure_median(7, || time_action(download))
}

/// With no `rm`, the row has no bare download.
fn print_row(
    cluster: &TestCluster,
    client: &TestNode,
    rm: Option<&RestClient>,
    cluster_description: &str,
    (arguments, peer): (&[&str], &str),
) {
    let download_time = rm.map(|rm| measure_bare_download(client, rm, arguments));
    let mut peer_command = cluster.build_yarn_command(&[peer, "-list"]);
    time_command(&mut peer_command, 0);
    let peer_time = measure_median(5, || time_command(&mut peer_command, 0));
    let labeler_time = measure_median(11, || time_command(&mut client.build_command(arguments), 0));
    println!(
        "| `{}` | {cluster_description} | {} | {:.0} MiB | {} | `yarn {peer} -list` | {} | {:.1} |",
        arguments.join(" "),
        format_duration(labeler_time),
        measure_peak_memory_mib(&mut client.build_command(arguments)),
        download_time.map_or("-".to_owned(), format_duration),
        format_duration(peer_time),
        peer_time.div_duration_f64(labeler_time)
    );
}

pub fn run() {
    let cluster = create_large_cluster();
    let rm = cluster.start_rm();
    let client = cluster.create_node(4, "spot");
    // Under this preset, Spot nodes are expected to be unlabelled.
    client.write_config("preset = 'masters-only'");
    client.install_hadoop();
    print_header(&TITLES);
    let (primary, mut mock_agents) = (cluster.start_primary("preset = 'masters-only'"), Vec::new());
    let mut previous_counts = (0, 0);
    for (application_count, node_count, commands) in [
        (10, 10, &[APPS_COMMANDS, NODES_COMMANDS, DOCTOR_COMMANDS][..]),
        (1_000, 200, &[APPS_COMMANDS]),
        (1_000, 2_000, &[NODES_COMMANDS, DOCTOR_COMMANDS]),
        (10_000, 2_000, &[APPS_COMMANDS]),
        (10_000, 20_000, &[APPS_COMMANDS, NODES_COMMANDS]),
    ] {
        mock_agents.push(register_nodes(&cluster, &primary, previous_counts.1..node_count));
        cluster.generate_load(&format!("apps {} {application_count} default", previous_counts.0));
        if previous_counts == (0, 0) {
            rm.add_labels(&["CORE", "TASK"]);
            rm.set_label("127.78.0.1:8041", "CORE");
        }
        previous_counts = (application_count, node_count);
        wait_until("the scheduler to catch up", || {
            rm.get_json("metrics")["clusterMetrics"]["appsPending"] == application_count
        });
        commands.iter().for_each(|command| {
            print_row(
                &cluster,
                &client,
                Some(&rm),
                &format!("{application_count} applications, {node_count} nodes"),
                *command,
            )
        });
    }

    println!();
    print_header(&["`doctor` on", "Time"]);
    let hung_server = MockServer::start("127.0.0.1:0", |_| HttpResponse::Hang);
    for (description, option, value) in [
        ("a wrong directory", "--hadoop-conf-dir", "/nonexistent"),
        ("a ResourceManager that hangs", "--rm", &hung_server.get_url()),
    ] {
        println!(
            "| {description} | {} |",
            format_duration(measure_median(3, || time_command(
                &mut client.build_command(&["doctor", option, value]),
                1
            )))
        );
    }
}

/// Four levels of four queues, such as `root.a.b.c.d`.
pub fn use_340_queues(cluster: &TestCluster) {
    for queue in ["root", "root.default"] {
        cluster.remove_property(&format!("yarn.scheduler.capacity.{queue}.accessible-node-labels.GPU.capacity"));
    }
    let mut parents = vec!["root".to_owned()];
    for _ in 0..4 {
        parents.iter().for_each(|parent| cluster.set_queue_property(&format!("{parent}.queues"), "a,b,c,d"));
        parents =
            parents.iter().flat_map(|parent| ["a", "b", "c", "d"].map(|name| format!("{parent}.{name}"))).collect();
        for setting in ["capacity", "accessible-node-labels.CORE.capacity", "accessible-node-labels.TASK.capacity"] {
            parents.iter().for_each(|queue| cluster.set_queue_property(&format!("{queue}.{setting}"), 25));
        }
    }
}

/// Clusters that the code was not tuned to.
pub fn run_shapes() {
    print_header(&TITLES);
    let cluster = create_large_cluster();
    use_340_queues(&cluster);
    cluster.use_high_availability(2);
    cluster.set_yarn_property("yarn.resourcemanager.ha.rm-ids", "rm2,rm1");
    let (rm, client) = (cluster.start_rm(), cluster.create_node(4, "spot"));
    let format_rule = |number| {
        format!("[[rule]]\ninstance_type = ['x{number}.*', 'y{number}?.large']\nmarket = 'spot'\nlabel = 'TASK'\n")
    };
    client.write_config(&(0..500).map(format_rule).collect::<String>());
    client.install_hadoop();
    cluster.generate_load("nodes 0 200");
    cluster.generate_load("apps 0 10000 no-such-queue");
    cluster.generate_load("apps 0 100 root.a.b.c.d");
    rm.add_labels(&["CORE", "TASK"]);
    rm.set_label("127.78.0.1:8041", "CORE");
    let shape = "340 queues, 10,000 ended applications, 500 rules, HA with one dead";
    [APPS_COMMANDS, NODES_COMMANDS, DOCTOR_COMMANDS]
        .into_iter()
        .for_each(|command| print_row(&cluster, &client, Some(&rm), shape, command));
    cluster.stop_process("rm1", Signal::SIGKILL);

    let tls_cluster = start_tls_cluster();
    let tls_client = tls_cluster.create_node(4, "spot");
    tls_client.install_hadoop();
    [APPS_COMMANDS, NODES_COMMANDS, DOCTOR_COMMANDS]
        .into_iter()
        .for_each(|command| print_row(&tls_cluster, &tls_client, None, "TLS, 100 applications, 200 nodes", command));

    println!();
    print_header(&["Command, with 500 rules and 340 queues", "Time"]);
    let classifications = serde_json::json!([{"Classification": "capacity-scheduler", "Properties": cluster.get_properties("capacity-scheduler")}]);
    let file = cluster.root.join("classifications.json");
    fs::write(&file, classifications.to_string().replace("\"0.5\"", "\"1\"")).unwrap();
    client.start_agent();
    client.wait_for_problem("rm_unavailable");
    for (arguments, exit_code) in [
        (&["explain", "--market", "on-demand"][..], 0),
        (&["emr-config", "--merge", file.to_str().unwrap()], 0),
        (&["doctor", "--offline"], 0),
        (&["status"], 1),
    ] {
        let elapsed: Duration = measure_median(21, || time_command(&mut client.build_command(arguments), exit_code));
        println!("| `{}` | {} |", arguments[..arguments.len().min(2)].join(" "), format_duration(elapsed));
    }
}

fn start_tls_cluster() -> TestCluster {
    let cluster = create_large_cluster();
    let store = cluster.root.join("store.jks");
    let mut keytool = Command::new(cluster.hadoop().java_home.join("bin/keytool"));
    keytool
        .args("-genkeypair -keyalg RSA -storepass changeit -keypass changeit -dname CN=rm -keystore".split(' '))
        .arg(&store);
    testbed::run_command(keytool.args(["-ext", &format!("SAN=ip:{}", cluster.get_address(1))])).assert_success();
    cluster.set_yarn_property("yarn.http.policy", "HTTPS_ONLY");
    cluster.set_yarn_property("yarn.node-labels.enabled", false);
    cluster.remove_property("yarn.nodemanager.node-labels.provider");
    for (file, key) in [("ssl-server", "ssl.server.keystore"), ("ssl-client", "ssl.client.truststore")] {
        cluster.set_property(file, &format!("{key}.location"), store.display());
        cluster.set_property(file, &format!("{key}.password"), "changeit");
    }
    cluster.start_rm_until_logged(1, "Transitioned to active state");
    cluster.generate_load("nodes 0 200");
    cluster.generate_load("apps 0 100 default");
    cluster
}
