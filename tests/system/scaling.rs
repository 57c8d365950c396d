//! CloudWatch and the scaling policy, on moto and through the real AWS CLI.

use std::{
    collections::BTreeSet,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use testbed::{Hadoop, HttpResponse, MockServer, RestClient, TestCluster, TestNode, assert_holds_for, wait_until};

use crate::support::MotoServer;

const FAST_CONFIG: &str = "interval = '300ms'\nfallback_after = '0s'\n";
const HOUR: Duration = Duration::from_secs(3600);

fn as_list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn scaling_metrics_during_a_lease() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let moto = MotoServer::start(&cluster);
    let (primary, core) = (cluster.create_primary(1), cluster.create_node(4, "on-demand"));
    let rm = cluster.start_rm();
    core.set_emr_info(json!({"instanceRole": "core"}));
    core.write_config(FAST_CONFIG);
    core.start_agent();
    core.start_node_manager();
    core.wait_until_healthy();
    let application = cluster.start_container_holder(&rm, "without Spot", 2, 0, "TASK");
    MotoServer::attach_role(&primary);
    primary.write_config(FAST_CONFIG);
    primary.start_agent_with(primary.build_command(&["run"]).env("AWS_ENDPOINT_URL", &moto.url));
    wait_until("the executors, under a lease", || rm.list_executor_hosts(&application).len() == 2);

    leased_memory_counts_as_borrowed(&primary);
    the_policy_reads_exactly_the_published_metrics(&cluster, &moto, &primary);
}

fn leased_memory_counts_as_borrowed(primary: &TestNode) {
    primary.write_config_with_metrics(&format!("{FAST_CONFIG}cloudwatch = true"));
    primary.run_cli(&["relabel"]).assert_success();
    primary.wait_for_cluster_metrics(&[
        (r#"pending_memory_bytes{label="TASK"}"#, 0.0),
        (r#"borrowed_memory_bytes{label="TASK"}"#, 3072.0 * 1024.0 * 1024.0),
    ]);
    primary.wait_until_healthy();
}

fn the_policy_reads_exactly_the_published_metrics(cluster: &TestCluster, moto: &MotoServer, primary: &TestNode) {
    let mut referenced_metrics = BTreeSet::new();
    let created = moto.run_aws(
        "emr create-cluster --release-label emr-7.14.0 --use-default-roles --auto-scaling-role EMR_AutoScaling_DefaultRole \
         --instance-type m5.xlarge --instance-count 2",
    );
    let cluster_id = created.parse_json()["ClusterId"].as_str().unwrap().to_owned();
    let groups = moto.run_aws(&format!("emr describe-cluster --cluster-id {cluster_id}")).parse_json();
    let group = groups["Cluster"]["InstanceGroups"][1]["Id"].as_str().unwrap();
    for (label, expected_values) in [("TASK", Some([3072.0, 0.0])), ("CORE", None)] {
        let file = cluster.root.join("policy.json");
        fs::write(&file, primary.run_cli(&["emr-config", "--scaling-policy", label]).assert_success().stdout).unwrap();
        let attach = format!("emr put-auto-scaling-policy --cluster-id {cluster_id} --instance-group-id {group}");
        moto.run_aws(&format!("{attach} --auto-scaling-policy file://{}", file.display()));
        let policy: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        for (index, rule) in as_list(&policy["Rules"]).iter().enumerate() {
            let alarm = &rule["Trigger"]["CloudWatchAlarmDefinition"];
            let expand_variables = |value: &Value| value.as_str().unwrap().replace("${emr.clusterId}", "j-TEST");
            let to_dimension = |entry: &Value| json!({"Name": expand_variables(&entry["Key"]), "Value": expand_variables(&entry["Value"])});
            let dimensions: Value = as_list(&alarm["Dimensions"]).iter().map(to_dimension).collect();
            referenced_metrics.insert(json!([alarm["Namespace"], alarm["MetricName"], dimensions]).to_string());
            let Some(expected_values) = expected_values else { continue };
            let now = SystemTime::now();
            let [start, end] = [now - HOUR, now + HOUR].map(humantime::format_rfc3339_seconds);
            let statistics = moto.run_aws(&format!(
                "cloudwatch get-metric-statistics --namespace {} --metric-name {} --dimensions {dimensions} \
                 --start-time {start} --end-time {end} --period 7200 --statistics Maximum",
                expand_variables(&alarm["Namespace"]),
                expand_variables(&alarm["MetricName"]),
            ));
            let point = &statistics.parse_json()["Datapoints"][0];
            assert_eq!(point["Maximum"].as_f64(), Some(expected_values[index]), "{alarm}");
            let expected_units = [["Megabytes", "MEGA_BYTES"], ["Percent", "PERCENT"]];
            assert_eq!([expand_variables(&point["Unit"]), expand_variables(&alarm["Unit"])], expected_units[index]);
        }
    }
    let published = moto.run_aws("cloudwatch list-metrics --namespace EmrLabeler").parse_json();
    let published = as_list(&published["Metrics"])
        .iter()
        .map(|metric| json!([metric["Namespace"], metric["MetricName"], metric["Dimensions"]]));
    assert_eq!(published.map(|metric| metric.to_string()).collect::<BTreeSet<_>>(), referenced_metrics);
}

#[test]
fn cloudwatch_failures() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (primary, rm) = (cluster.create_primary(1), cluster.start_rm());
    rm.add_labels(&["CORE", "TASK"]);
    let should_hang = Arc::new(AtomicBool::new(false));
    let shared = should_hang.clone();
    let api = MockServer::start("127.0.0.1:0", move |_| match shared.load(Ordering::SeqCst) {
        true => HttpResponse::Hang,
        false => HttpResponse::WithHeader(403, "x-amzn-errortype: AccessDenied".to_owned(), String::new()),
    });
    MotoServer::attach_role(&primary);
    primary.write_config_with_metrics(&format!("{FAST_CONFIG}cloudwatch = true"));
    primary.start_agent_with(primary.build_command(&["run"]).env("AWS_ENDPOINT_URL", api.get_url()));
    a_denied_call_is_reported_without_a_retry(&primary, &api);
    should_hang.store(true, Ordering::SeqCst);
    a_hung_call_does_not_block_labelling(&primary, &rm, &api);
    repeated_failures_are_reported_once(&primary);
    disabling_cloudwatch_clears_the_problem(&primary);
}

fn a_denied_call_is_reported_without_a_retry(primary: &TestNode, api: &MockServer) {
    let problem = primary.wait_for_problem("cloudwatch");
    assert!(problem["fix"].as_str().unwrap().contains("cloudwatch:PutMetricData"));
    assert_eq!(api.take_requests().len(), 1);
    assert_holds_for(Duration::from_secs(3), "one call a minute", || api.take_requests().is_empty());
}

fn a_hung_call_does_not_block_labelling(primary: &TestNode, rm: &RestClient, api: &MockServer) {
    primary.run_cli(&["relabel"]).assert_success();
    wait_until("a call that hangs", || !api.take_requests().is_empty());
    primary.write_config_with_metrics(&format!("{FAST_CONFIG}cloudwatch = true\npreset = 'market'"));
    primary.run_cli(&["relabel"]).assert_success();
    assert!(rm.list_labels().contains(&"SPOT".to_owned()));
}

fn repeated_failures_are_reported_once(primary: &TestNode) {
    assert_eq!(as_list(&primary.get_status()["problems"]).len(), 1);
    assert_eq!(primary.read_agent_log().matches("CloudWatch:").count(), 1);
}

fn disabling_cloudwatch_clears_the_problem(primary: &TestNode) {
    primary.write_config(FAST_CONFIG);
    primary.run_cli(&["relabel"]).assert_success();
    primary.wait_until_healthy();
}
