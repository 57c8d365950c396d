//! Real servers that only the system tests need.

mod jobs;
mod machine;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use testbed::{TestCluster, run_command};

pub use jobs::{run_job, start_cluster};
pub use machine::NspawnMachine;
pub use testbed::{Kdc, MotoServer, build_spark_command, build_static_job_command};

pub fn get_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Extracts the release archive for `architecture`, and returns the path of its binary.
pub fn unpack_release(cluster: &TestCluster, architecture: &str) -> PathBuf {
    let output_directory = cluster.root.join(architecture);
    fs::create_dir(&output_directory).unwrap();
    run_command(
        Command::new("tar")
            .arg("-C")
            .arg(&output_directory)
            .arg("-xzf")
            .arg(get_project_path(&format!("dist/emr-labeler-{architecture}.tar.gz"))),
    )
    .assert_success();
    output_directory.join("emr-labeler/emr-labeler")
}
