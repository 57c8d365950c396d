//! Test applications, and mock GPUs.

use std::{fs, path::PathBuf};

use serde_json::json;

use crate::{RestClient, TestCluster, run_command, wait_until};

impl TestCluster {
    /// A client's configuration directory, with `java/PROGRAM.java` compiled into it.
    pub fn compile_java(&self, program: &str) -> PathBuf {
        let conf = self.write_conf("client", &[]);
        if !conf.join(format!("{program}.class")).exists() {
            self.hadoop().compile_java(program, &conf);
        }
        conf
    }

    /// A shell command that runs `java/PROGRAM.java`, for an ApplicationMaster's container.
    pub fn format_java_command(&self, program: &str, arguments: &str) -> String {
        let java = self.hadoop().build_java_command(&self.compile_java(program), program);
        let tokens = [java.get_program()].into_iter().chain(java.get_args());
        let command: String = tokens.map(|token| format!("'{}' ", token.display())).collect();
        format!("{command} {arguments} 2>/dev/null")
    }

    /// Starts an ApplicationMaster on CORE that requests `container_count` containers on `label`, each with
    /// `gpu_count` GPUs. Returns once it has registered.
    pub fn start_container_holder(
        &self,
        rm: &RestClient,
        name: &str,
        container_count: u32,
        gpu_count: u32,
        label: &str,
    ) -> String {
        self.start_container_holder_in_queue("default", rm, name, container_count, gpu_count, label)
    }

    pub fn start_container_holder_in_queue(
        &self,
        queue: &str,
        rm: &RestClient,
        name: &str,
        container_count: u32,
        gpu_count: u32,
        label: &str,
    ) -> String {
        let command = self.format_java_command("ContainerHolder", &format!("{container_count} {gpu_count} '{label}'"));
        let submission =
            json!({"application-name": name, "queue": queue, "am-container-spec": {"commands": {"command": command}}});
        let application = rm.try_submit_application("CORE", &submission).unwrap();
        wait_until("the ApplicationMaster to register", || rm.get_application(&application)["state"] == "RUNNING");
        application
    }

    /// Runs `LoadGenerator.java`.
    pub fn generate_load(&self, arguments: &str) {
        run_command(
            self.build_java_command(&self.compile_java("LoadGenerator"), "LoadGenerator").args(arguments.split(' ')),
        )
        .assert_success();
    }

    /// Configures GPUs, with a mock `nvidia-smi` that reports two. Returns the mock's directory.
    pub fn use_gpus(&self) -> PathBuf {
        let nvidia_directory = self.root.join("nvidia");
        fs::create_dir_all(&nvidia_directory).unwrap();
        let format_gpu = |minor| {
            format!("<gpu id='{minor}'><product_name>Stand-in</product_name><minor_number>{minor}</minor_number></gpu>")
        };
        let report = format!(
            "<?xml version='1.0' ?><!DOCTYPE nvidia_smi_log SYSTEM 'nvsmi_device_v12.dtd'><nvidia_smi_log>{}{}</nvidia_smi_log>",
            format_gpu(0),
            format_gpu(1)
        );
        self.install_program("nvidia/nvidia-smi", &format!("#!/bin/sh\necho \"{report}\"\n"));
        // Hadoop 3.2 makes a devices cgroup under any executor, and a plain directory keeps it out of this machine's hierarchy.
        fs::create_dir_all(nvidia_directory.join("devices")).unwrap();
        self.set_yarn_property(
            "yarn.nodemanager.linux-container-executor.cgroups.mount-path",
            nvidia_directory.display(),
        );
        self.set_yarn_property("yarn.resource-types", "yarn.io/gpu");
        self.set_yarn_property("yarn.nodemanager.resource-plugins", "yarn.io/gpu");
        self.set_yarn_property(
            "yarn.nodemanager.resource-plugins.gpu.path-to-discovery-executables",
            nvidia_directory.display(),
        );
        self.set_queue_property(
            "resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        );
        nvidia_directory
    }
}
