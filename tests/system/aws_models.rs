//! The AWS documents that we print or send, against botocore's service models. The AWS CLI and moto check no enum.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};
use testbed::{
    Hadoop, HttpResponse, MockServer, TestCluster, fetch_tool, get_binary_path, get_finding, isolate_command,
    run_command, wait_until,
};

use crate::support::{MotoServer, get_project_path};

/// Runs only the `aws emr` commands that take a document, and defines the variables that the manual leaves to the user.
const SHELL_PRELUDE: &str = r#"
aws() { case $2 in create-cluster | add-steps | put-auto-scaling-policy) command aws "$@" ;; esac; }
SUBNET=subnet-1 CLUSTER=j-1 GROUP=ig-1
"#;
const DOCUMENT_COMMANDS: [&str; 3] = ["aws emr create-cluster", "aws emr add-steps", "aws emr put-auto-scaling-policy"];

/// Each request is `[service, operation, parameters]`.
fn validate_requests(requests: &[Value]) -> Vec<String> {
    assert!(!requests.is_empty());
    let mut python = isolate_command(Command::new(fetch_tool("aws").join("bin/python")));
    python.arg(get_project_path("tests/system/validate_aws_requests.py")).arg(json!(requests).to_string());
    serde_json::from_value(run_command(&mut python).assert_success().parse_json()).unwrap()
}

#[track_caller]
fn assert_valid(requests: &[Value]) {
    assert_eq!(validate_requests(requests), [""; 0]);
}

fn run_emr_config(arguments: &[&str]) -> Value {
    run_command(isolate_command(Command::new(get_binary_path())).arg("emr-config").args(arguments))
        .assert_success()
        .parse_json()
}

fn build_policy_request(label: &str) -> Value {
    let policy = run_emr_config(&["--scaling-policy", label]);
    json!(["emr", "PutAutoScalingPolicy", {"ClusterId": "j-1", "InstanceGroupId": "ig-1", "AutoScalingPolicy": policy}])
}

fn build_cluster_request(classifications: Value) -> Value {
    json!(["emr", "RunJobFlow", {"Name": "test", "Instances": {}, "Configurations": classifications}])
}

/// The string literals between each `start` and the next `end` in a source file.
fn read_literals(path: &str, start: &str, end: char) -> Vec<String> {
    let source = fs::read_to_string(get_project_path(path)).unwrap();
    let expressions = source.split(start).skip(1).map(|rest| rest.split(end).next().unwrap());
    let literals: Vec<String> =
        expressions.flat_map(|expression| expression.split('"').skip(1).step_by(2)).map(str::to_owned).collect();
    assert!(!literals.is_empty(), "no string literal follows {start:?} in {path}");
    literals
}

#[test]
fn scaling_policies_are_valid() {
    assert_valid(&["CORE", "TASK"].map(build_policy_request));
}

#[test]
fn the_validator_rejects_invalid_requests() {
    for (pointer, value, expected_error) in [
        ("/Trigger/CloudWatchAlarmDefinition/Unit", json!("MEGABYTES"), "MEGABYTES is not in the enum Unit"),
        ("/Action/SimpleScalingPolicyConfiguration", json!({"Cooldown": 1}), "Unknown parameter"),
    ] {
        let mut request = build_policy_request("TASK");
        *request[2]["AutoScalingPolicy"]["Rules"][0].pointer_mut(pointer).unwrap() = value;
        let errors = validate_requests(&[request]);
        assert!(errors.len() == 1 && errors[0].contains(expected_error), "{errors:?}");
    }
}

#[test]
fn classifications_are_valid() {
    let cluster = TestCluster::without_hadoop();
    let input_path = cluster.root.join("input.json");
    let nested = json!({"classification": "export", "properties": {"NUMBER": 1, "BOOLEAN": true}});
    fs::write(&input_path, json!([{"classification": "spark-env", "configurations": [nested]}]).to_string()).unwrap();
    let options: [&[&str]; 3] = [
        &[],
        &["--mode", "distributed", "--applications", "Flink", "--confine-queues", "--measure"],
        &["--merge", input_path.to_str().unwrap()],
    ];
    assert_valid(&options.map(|arguments| build_cluster_request(run_emr_config(arguments))));
}

#[test]
fn classifications_in_doctor_fixes_are_valid() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.set_yarn_property("yarn.node-labels.configuration-type", "delegated-centralized");
    cluster.set_yarn_property("yarn.nodemanager.node-attributes.provider", "script");
    cluster.set_yarn_property("yarn.nodemanager.node-attributes.provider.script.path", "/usr/bin/emr-labeler");
    cluster.set_queue_property("root.default.accessible-node-labels.CORE.capacity", 0);
    cluster.set_yarn_property("yarn.resource-types", "yarn.io/gpu");
    cluster.set_yarn_property("yarn.nodemanager.resource-plugins", "yarn.io/gpu");
    cluster.set_env("SPARK_CONF_DIR", cluster.root.display());
    fs::write(cluster.root.join("spark-defaults.conf"), "spark.executor.memory 64g").unwrap();
    let diagnosis = cluster.create_node(4, "spot").run_doctor(&["--offline", "--gpu"]);
    assert!(get_finding(&diagnosis, "attribute-provider", "warning").1.starts_with('['));

    let fixes = diagnosis["findings"].as_array().unwrap().iter().map(|finding| finding["fix"].as_str().unwrap());
    let fixes: Vec<&str> = fixes.filter(|fix| fix.starts_with('[')).collect();
    for classification in ["yarn-site", "capacity-scheduler", "spark-defaults", "container-executor"] {
        assert!(fixes.iter().any(|fix| fix.contains(classification)), "no {classification} fix in {diagnosis:#}");
    }
    let requests: Vec<Value> = fixes.iter().map(|fix| build_cluster_request(fix.parse().unwrap())).collect();
    assert_valid(&requests);
}

#[test]
fn the_manuals_emr_commands_send_valid_requests() {
    let cluster = TestCluster::without_hadoop();
    let reply = json!({"JobFlowId": "j-1", "ClusterArn": "arn", "Cluster": {"ReleaseLabel": "emr-7.14.0"}});
    let api = MockServer::start("127.0.0.1:0", move |_| HttpResponse::ok(&reply));
    let manual_paths = fs::read_dir(get_project_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    // The README comes first, since the other pages use its variables and files.
    let paths = [get_project_path("README.md")].into_iter().chain(manual_paths);
    let pages: Vec<String> =
        paths.filter(|path| path.extension().unwrap() == "md").map(|path| fs::read_to_string(path).unwrap()).collect();
    let count_commands = |text: &str| DOCUMENT_COMMANDS.iter().map(|name| text.matches(name).count()).sum::<usize>();
    let blocks = pages.iter().flat_map(|page| page.split("```").skip(1).step_by(2));
    let script: String =
        blocks.filter(|block| count_commands(block) > 0).map(|block| block.split_once('\n').unwrap().1).collect();

    symlink(get_binary_path(), cluster.root.join("emr-labeler")).unwrap();
    let mut shell = cluster.prepare_command(Command::new("bash"), &cluster.root);
    shell.args(["-eo", "pipefail", "-c", &format!("{SHELL_PRELUDE}{script}")]).current_dir(&cluster.root);
    shell
        .env("PATH", format!("{}:{}/bin:/usr/bin", cluster.root.display(), fetch_tool("aws").display()))
        .env("HOME", &cluster.root);
    shell.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test"), ("AWS_REGION", "us-east-1")]);
    run_command(shell.env("AWS_ENDPOINT_URL", api.get_url())).assert_success();

    let parse_request = |request: &testbed::HttpRequest| {
        let operation = request.headers["x-amz-target"].strip_prefix("ElasticMapReduce.").unwrap();
        json!(["emr", operation, request.body.parse::<Value>().unwrap()])
    };
    let requests: Vec<Value> = api.take_requests().iter().map(parse_request).collect();
    // `add-steps` first reads the cluster's release.
    assert_eq!(requests.iter().filter(|request| request[1] != "DescribeCluster").count(), count_commands(&script));
    assert_valid(&requests);
}

/// The SDK's types fix the structure of its requests but accept any string, so this validates the source's strings.
#[test]
fn string_parameters_of_sdk_calls_are_valid() {
    let policy_request = build_policy_request("TASK");
    let alarm = &policy_request[2]["AutoScalingPolicy"]["Rules"][0]["Trigger"]["CloudWatchAlarmDefinition"];
    let build_datum = |unit: String| {
        let dimension = json!({"Name": alarm["Dimensions"][0]["Key"], "Value": "j-1"});
        json!({"MetricName": alarm["MetricName"], "Unit": unit, "Value": 1.0, "Dimensions": [dimension]})
    };
    let data: Vec<Value> = read_literals("src/emr_config/scaling_policy.rs", "cloudwatch_unit: ", ',')
        .into_iter()
        .map(build_datum)
        .collect();

    let read_ec2_literals = |start, end| read_literals("src/aws/sdk/ec2.rs", start, end);
    let states = read_ec2_literals("const ACTIVE_STATES", '\n');
    let filter_names = read_ec2_literals("_FILTER: &str", ';');
    let filters: Vec<Value> = filter_names.iter().map(|name| json!({"Name": name, "Values": states})).collect();
    assert_valid(&[
        json!(["cloudwatch", "PutMetricData", {"Namespace": alarm["Namespace"], "MetricData": data}]),
        json!(["ec2", "DescribeInstances", {"Filters": filters}]),
    ]);
}

#[test]
fn s3_requests_are_valid() {
    let cluster = TestCluster::without_hadoop();
    let s3 = MockServer::start("127.0.0.1:0", |_| {
        HttpResponse::WithHeader(200, "ETag: \"1\"".into(), "preset = 'role'".into())
    });
    let primary = cluster.create_primary(1);
    MotoServer::attach_role(&primary);
    // With no file, the agent downloads once as it starts, and again at its first check.
    fs::remove_file(primary.home.join("config.toml")).unwrap();
    let mut agent = primary.build_command(&["run", "--follow", "s3://bucket/emr/config.toml"]);
    primary.start_agent_with(agent.env("AWS_ENDPOINT_URL", s3.get_url()));
    let mut requests = Vec::new();
    wait_until("a conditional download and the upload of the backup", || {
        requests.extend(s3.take_requests());
        requests.iter().any(|request| request.method == "PUT")
            && requests.iter().any(|request| request.headers.contains_key("if-none-match"))
    });

    let parse_request = |request: &testbed::HttpRequest| {
        let (bucket, key) = request.get_path()[1..].split_once('/').unwrap();
        let mut parameters = json!({"Bucket": bucket, "Key": key});
        for (header, name) in [("if-none-match", "IfNoneMatch"), ("x-amz-sdk-checksum-algorithm", "ChecksumAlgorithm")]
        {
            if let Some(value) = request.headers.get(header) {
                parameters[name] = json!(value);
            }
        }
        json!(["s3", if request.method == "PUT" { "PutObject" } else { "GetObject" }, parameters])
    };
    assert_valid(&requests.iter().map(parse_request).collect::<Vec<_>>());
}
