//! Commands that run Spark's launchers.

use std::{fs, path::PathBuf, process::Command};

use crate::{FAST_STARTUP_JVM_OPTIONS, TestCluster, fetch_tool};

pub fn get_spark_home() -> PathBuf {
    fetch_tool("spark").join("lib/python3.11/site-packages/pyspark")
}

pub fn build_spark_command(cluster: &TestCluster, name: &str) -> Command {
    let home = get_spark_home();
    let mut program =
        cluster.prepare_command(Command::new(home.join("bin").join(name)), &cluster.write_conf("client", &[]));
    program
        .env("SPARK_HOME", home)
        .env("JAVA_HOME", &cluster.hadoop().java_home)
        .env("SPARK_SUBMIT_OPTS", FAST_STARTUP_JVM_OPTIONS);
    program
}

/// Holds its executors until the file `release` exists, so that a test can inspect them.
const STATIC_JOB: &str = "
import os, sys, time
from pyspark import SparkContext
context = SparkContext()
assert context.parallelize(range(100), 4).sum() == 4950
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
context.stop()
";

/// Each task runs until the file that the first argument names exists, so that each needs a separate executor.
const DYNAMIC_JOB: &str = "
import os, sys, time
from pyspark import SparkContext
release, task_count = sys.argv[1], int(sys.argv[2])
def run_task(number):
    while not os.path.exists(release):
        time.sleep(0.5)
    return number
context = SparkContext()
assert context.parallelize(range(task_count), task_count).map(run_task).collect() == list(range(task_count))
context.stop()
";

pub fn build_static_job_command(cluster: &TestCluster, deploy_mode: &str) -> Command {
    fs::write(cluster.root.join("job.py"), STATIC_JOB).unwrap();
    let mut submit = build_submit_command(cluster, deploy_mode);
    submit.args(["--num-executors", "2"]).arg(cluster.root.join("job.py")).arg(cluster.root.join("release"));
    submit
}

/// A job under dynamic allocation, which holds `executor_count` executors until the file `NAME.release` exists.
pub fn build_dynamic_job_command(cluster: &TestCluster, name: &str, deploy_mode: &str, executor_count: u32) -> Command {
    let script = cluster.root.join(format!("{name}.py"));
    fs::write(&script, DYNAMIC_JOB).unwrap();
    let mut submit = build_submit_command(cluster, deploy_mode);
    for setting in ["enabled", "shuffleTracking.enabled"] {
        submit.args(["--conf", &format!("spark.dynamicAllocation.{setting}=true")]);
    }
    submit.args(["--name", name]).arg(script).arg(cluster.root.join(format!("{name}.release")));
    submit.arg(executor_count.to_string());
    submit
}

pub fn build_submit_command(cluster: &TestCluster, deploy_mode: &str) -> Command {
    let (python, root) = (fetch_tool("spark").join("bin/python"), cluster.root.display());
    let mut submit = build_spark_command(cluster, "spark-submit");
    submit.args(["--master", "yarn", "--deploy-mode", deploy_mode]);
    let test_settings = [
        format!("spark.yarn.jars=local:{}/jars/*", get_spark_home().display()),
        format!("spark.yarn.stagingDir=file://{root}/staging"),
        format!("spark.pyspark.python={}", python.display()),
        format!("spark.driver.extraJavaOptions={FAST_STARTUP_JVM_OPTIONS}"),
        format!("spark.executor.extraJavaOptions={FAST_STARTUP_JVM_OPTIONS}"),
        format!("spark.yarn.am.extraJavaOptions={FAST_STARTUP_JVM_OPTIONS}"),
        "spark.ui.enabled=false".to_owned(),
    ];
    for setting in cluster
        .get_properties("spark-defaults")
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .chain(test_settings)
    {
        submit.args(["--conf", &setting]);
    }
    submit
}
