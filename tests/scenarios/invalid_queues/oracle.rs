//! Real ResourceManagers, one after another in one JVM.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use testbed::TestCluster;

/// Hadoop never frees all of a ResourceManager, so the JVM is replaced before its heap fills.
const MAX_STARTS_PER_JVM: usize = 150;

pub struct StartupOracle<'a> {
    cluster: &'a TestCluster,
    process: Child,
    responses: Lines<BufReader<ChildStdout>>,
    start_count: usize,
}

impl<'a> StartupOracle<'a> {
    pub fn start(cluster: &'a TestCluster) -> Self {
        let mut command = cluster.build_java_command(&cluster.compile_java("QueueLoadOracle"), "QueueLoadOracle");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { cluster, responses: BufReader::new(process.stdout.take().unwrap()).lines(), process, start_count: 0 }
    }

    /// Starts a ResourceManager on the cluster's current queues, and returns its error if it fails.
    pub fn find_startup_error(&mut self) -> Option<String> {
        if self.start_count == MAX_STARTS_PER_JVM {
            *self = Self::start(self.cluster);
        }
        self.start_count += 1;
        self.cluster.write_conf("client", &[]);
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
        Some(self.responses.next().unwrap().unwrap()).filter(|response| response != "loaded")
    }
}

impl Drop for StartupOracle<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
