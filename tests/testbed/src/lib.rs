//! Real YARN clusters on loopback, shared by the tests, the demo and the benchmarks.
//!
//! A [`TestCluster`] owns a temporary directory, a /24 of loopback addresses and every process started in it.
//! Hosts 1 to 3 are for ResourceManagers and the rest for nodes, all on EMR's ports.
#![allow(missing_docs, reason = "test support, which is not published")]

mod cluster;
mod command;
mod doctor;
mod fallback;
mod fault_injection;
mod hadoop;
mod http_server;
mod kdc;
mod metadata;
mod metrics;
mod moto;
mod node;
mod processes;
mod rest_client;
mod simulated_nodes;
mod spark;
mod terminal;
mod wait;
mod workloads;

pub use cluster::TestCluster;
pub use command::{CommandOutput, get_binary_path, isolate_command, run_command};
pub use doctor::{get_finding, list_check_ids};
pub use fallback::{TaskJob, run_in_modes};
pub use hadoop::{
    FAST_STARTUP_JVM_OPTIONS, Hadoop, fetch_tool, for_each_hadoop, format_hadoop_xml, pair_hadoops_with_modes,
};
pub use http_server::{HttpRequest, HttpResponse, MockServer};
pub use kdc::Kdc;
pub use metadata::{MetadataFault, MockMetadataService};
pub use metrics::MetricsPage;
pub use moto::MotoServer;
pub use nix::sys::signal::Signal;
pub use node::TestNode;
pub use rest_client::RestClient;
pub use simulated_nodes::{SimulatedJob, SimulatedNodes};
pub use spark::{build_dynamic_job_command, build_spark_command, build_static_job_command, build_submit_command};
pub use terminal::{PseudoTerminal, has_colour, render_svg};
pub use wait::{assert_holds_for, measure_idle_time_until, poll_with_timeout, wait_for, wait_until};
