//! moto, as a mock of S3, EC2, EMR and CloudWatch.

use std::{net::TcpStream, process::Command};

use serde_json::Value;

use crate::{CommandOutput, TestCluster, TestNode, fetch_tool, run_command, wait_until};

pub struct MotoServer<'a> {
    cluster: &'a TestCluster,
    pub url: String,
}

impl<'a> MotoServer<'a> {
    pub fn start(cluster: &'a TestCluster) -> Self {
        let address = cluster.get_address(9);
        let mut server =
            cluster.prepare_command(Command::new(fetch_tool("aws").join("bin/moto_server")), &cluster.root);
        server.env("MOTO_IAM_LOAD_MANAGED_POLICIES", "true");
        cluster.start_process("moto", server.args(["-H", &address, "-p", "5000"]));
        wait_until("moto", || TcpStream::connect((address.as_str(), 5000)).is_ok());
        Self { cluster, url: format!("http://{address}:5000") }
    }

    pub fn get_environment(&self) -> [(&'static str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL", &self.url),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
        ]
    }

    /// Runs the real AWS CLI.
    pub fn run_aws(&self, arguments: &str) -> CommandOutput {
        let mut aws = self.cluster.prepare_command(Command::new(fetch_tool("aws").join("bin/aws")), &self.cluster.root);
        run_command(aws.envs(self.get_environment()).args(arguments.split_whitespace())).assert_success()
    }

    /// Returns the new instance's id.
    pub fn launch_instance(&self, address: &str, market: &str, options: &str) -> String {
        let spot = if market == "spot" { "--instance-market-options MarketType=spot" } else { "" };
        let launch = format!(
            "ec2 run-instances --image-id ami-12c6146b --instance-type m5.xlarge --private-ip-address {address}"
        );
        self.run_aws(&format!("{launch} {spot} {options}")).parse_json()["Instances"][0]["InstanceId"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Gives the node an instance role, whose credentials the metadata service serves.
    pub fn attach_role(node: &TestNode) {
        let credentials: Value = serde_json::json!({"Code": "Success", "Type": "AWS-HMAC", "AccessKeyId": "ROLEKEY",
            "SecretAccessKey": "secret-key", "Token": "secret-session", "Expiration": "2100-01-01T00:00:00Z"});
        node.metadata.set_value("iam/security-credentials/", "role");
        node.metadata.set_value("iam/security-credentials/role", &credentials.to_string());
    }
}
