//! Reading `doctor`'s findings and applying their fixes.

use std::process::Command;

use serde_json::Value;

use crate::{TestCluster, TestNode, get_binary_path, run_command, wait::poll_with_backoff};

impl TestNode<'_> {
    /// Runs `doctor` on the cluster's current settings, and checks its exit code against its findings.
    pub fn run_doctor(&self, options: &[&str]) -> Value {
        self.install_hadoop();
        let output = self.run_cli(&[&["doctor", "--json"], options].concat());
        let diagnosis = output.parse_json();
        output.assert_exit_code(i32::from(!list_check_ids(&diagnosis, "error").is_empty()));
        diagnosis
    }

    /// Runs `doctor` until a finding's message contains `substring`. Returns its message and its fix.
    #[track_caller]
    pub fn wait_for_finding(&self, options: &[&str], check: &str, severity: &str, substring: &str) -> (String, String) {
        let mut last_findings = Value::Null;
        let found = poll_with_backoff(|| {
            last_findings = self.run_doctor(options)["findings"].take();
            let get_text = |finding: &Value, field| finding[field].as_str().unwrap().to_owned();
            let mut candidates = last_findings
                .as_array()?
                .iter()
                .filter(|finding| finding["check"] == check && finding["severity"] == severity);
            candidates
                .find(|finding| get_text(finding, "message").contains(substring))
                .map(|finding| (get_text(finding, "message"), get_text(finding, "fix")))
        });
        let Some((message, fix)) = found else {
            panic!("no {severity} from {check} contains {substring:?} in {last_findings:#}")
        };
        println!("{severity}[{check}]: {message}\n  {fix}");
        (message, fix)
    }

    /// Makes this a machine outside EMR, where fixes are XML.
    pub fn remove_emr_info(&self) {
        std::fs::remove_dir_all(self.home.join("info")).unwrap();
    }
}

/// The ids of the findings with this severity.
pub fn list_check_ids<'a>(diagnosis: &'a Value, severity: &str) -> Vec<&'a str> {
    let findings = diagnosis["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["severity"] == severity)
        .map(|finding| finding["check"].as_str().unwrap())
        .collect()
}

/// A check's first finding, as its message and its fix.
#[track_caller]
pub fn get_finding<'a>(diagnosis: &'a Value, check: &str, severity: &str) -> (&'a str, &'a str) {
    let found = diagnosis["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == check && finding["severity"] == severity);
    let Some(found) = found else { panic!("no {severity} from {check} in {:#}", diagnosis["findings"]) };
    (found["message"].as_str().unwrap(), found["fix"].as_str().unwrap())
}

impl TestCluster {
    /// Applies a printed fix verbatim: a classification, XML, or a shell command.
    pub fn apply_fix(&self, fix: &str) {
        if fix.starts_with('[') {
            return self.apply_classifications(&serde_json::from_str(fix).unwrap());
        }
        if !fix.starts_with("<!--") {
            let fix = fix.replace("sudo ", "");
            run_command(self.prepare_command(Command::new("sh"), &self.write_conf("client", &[])).args(["-c", &fix]))
                .assert_success();
            return;
        }
        let mut file = "";
        for line in fix.replace("/usr/bin/emr-labeler", get_binary_path().to_str().unwrap()).lines() {
            let find_between = |start: &str, end: &str| Some(line.split_once(start)?.1.split_once(end)?.0);
            match find_between("<!-- ", ".xml") {
                Some(name) => file = name,
                None => {
                    self.set_property(file, find_between("<name>", "<").unwrap(), find_between("<value>", "<").unwrap())
                }
            }
        }
    }
}
