//! Running a command in isolation, and assertions on its output.

use std::{
    env,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::Value;

/// Nothing listens there, so a stray request fails at once and stays on this machine.
const CLOSED_ENDPOINT: &str = "http://127.0.0.1:9";

/// The binary under test: `TESTBED_BINARY`, or else the one that was built with the running test.
pub fn get_binary_path() -> PathBuf {
    env::var_os("TESTBED_BINARY")
        .or(env::var_os("CARGO_BIN_EXE_emr-labeler"))
        .expect("TESTBED_BINARY or CARGO_BIN_EXE_emr-labeler to be set")
        .into()
}

/// Isolates a command from AWS, from proxies, and from any Hadoop or agent that is installed on this machine.
pub fn isolate_command(mut command: Command) -> Command {
    for (name, _) in env::vars() {
        let prefixes = ["AWS_", "EMR_LABELER_", "HADOOP_", "YARN_", "KRB5", "RUST_LOG", "NO_COLOR", "CLICOLOR"];
        if prefixes.iter().any(|prefix| name.starts_with(prefix)) || name.to_lowercase().ends_with("_proxy") {
            command.env_remove(name);
        }
    }
    // Otherwise the AWS CLI and moto would compile their sources at every start.
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", CLOSED_ENDPOINT).env("AWS_ENDPOINT_URL", CLOSED_ENDPOINT);
    command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
    command.env("EMR_LABELER_CONFIG", "/dev/null").env("EMR_LABELER_EMR_INFO_DIR", "/nonexistent");
    command
}

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

pub fn run_command(command: &mut Command) -> CommandOutput {
    let started = Instant::now();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8_lossy_owned);
    CommandOutput { exit_code: output.status.code().unwrap_or(-1), stdout, stderr, elapsed: started.elapsed() }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, expected: i32) -> Self {
        assert_eq!(self.exit_code, expected, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    #[track_caller]
    pub fn assert_contains(self, expected: &str) -> Self {
        let output = format!("{}{}", self.stdout, self.stderr);
        assert!(output.contains(expected), "{expected:?} is not in:\n{output}");
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("stdout is not JSON: {}{}", self.stdout, self.stderr))
    }
}
