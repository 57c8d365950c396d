//! The manual's examples for other programs, run by those programs.

use std::{fs, os::unix::fs::symlink, process::Command};

use testbed::{TestCluster, fetch_tool, run_command};

use crate::support::{MotoServer, get_project_path};

/// `create-default-roles` calls only IAM, but takes the roles' principal from the name of EMR's endpoint.
const NAMED_ENDPOINT: &str = r#"
aws() {
    [ "$2" != create-default-roles ] || local -x AWS_ENDPOINT_URL_EMR=http://localhost:9/elasticmapreduce.test
    command aws "$@"
}
"#;

/// The first block of code on the page that contains `substring`.
fn read_example(page: &str, substring: &str) -> String {
    let page = fs::read_to_string(get_project_path(page)).unwrap();
    let block = page.split("```").skip(1).step_by(2).find(|block| block.contains(substring)).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

#[test]
fn the_readmes_commands_create_a_cluster() {
    let cluster = TestCluster::without_hadoop();
    let moto = MotoServer::start(&cluster);
    symlink(get_project_path("dist"), cluster.root.join("dist")).unwrap();
    let path = format!("{}/bin:/usr/bin", fetch_tool("aws").display());
    let mut shell = cluster.prepare_command(Command::new("bash"), &cluster.root);
    let script = [
        "make() { : dist is already built; }\n",
        NAMED_ENDPOINT,
        &read_example("README.md", "make dist"),
        &read_example("README.md", "create-cluster"),
        &read_example("docs/install.md", "--instance-fleets"),
    ]
    .concat();
    shell.args(["-eo", "pipefail", "-c", &script]).envs(moto.get_environment()).env("PATH", path);
    run_command(
        shell.env("HOME", &cluster.root).env("AWS_CONFIG_FILE", cluster.root.join("aws")).current_dir(&cluster.root),
    )
    .assert_success();
    assert!(fs::read_to_string(cluster.root.join("emr.pem")).unwrap().contains("PRIVATE KEY"));
    let clusters = moto.run_aws("emr list-clusters").parse_json()["Clusters"].take();
    let list_steps = |summary: &serde_json::Value| {
        moto.run_aws(&format!("emr list-steps --cluster-id {}", summary["Id"].as_str().unwrap())).stdout
    };
    let steps: Vec<String> = clusters.as_array().unwrap().iter().map(list_steps).collect();
    assert!(steps.len() == 2 && steps.iter().any(|output| output.contains("--probe")), "{steps:?}");
    moto.run_aws(concat!("s3 ls s3://my-bucket/emr-labeler/", env!("CARGO_PKG_VERSION"), "/"))
        .assert_contains("install.sh")
        .assert_contains("SHA256SUMS");
}

#[test]
fn terraform_accepts_the_cluster() {
    let cluster = TestCluster::without_hadoop();
    let omitted_arguments = "name = \"spark\"\nrelease_label = \"emr-7.14.0\"\nservice_role = \"EMR_DefaultRole\"";
    fs::write(
        cluster.root.join("main.tf"),
        read_example("docs/install.md", "aws_emr_cluster").replace("# ...", omitted_arguments),
    )
    .unwrap();
    let classifications = cluster.apply_emr_config("", &[]);
    fs::write(cluster.root.join("configurations.json"), classifications.to_string()).unwrap();
    let run_terraform = |arguments: &[&str]| {
        let mut terraform =
            cluster.prepare_command(Command::new(fetch_tool("terraform").join("bin/terraform")), &cluster.root);
        run_command(terraform.args(arguments).env("CHECKPOINT_DISABLE", "1").current_dir(&cluster.root))
            .assert_success()
    };
    run_terraform(&["init", "-plugin-dir", fetch_tool("terraform").join("plugins").to_str().unwrap()]);
    run_terraform(&["validate"]).assert_contains("The configuration is valid");
}
