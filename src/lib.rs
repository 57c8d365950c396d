//! Gives each Amazon EMR node its YARN label before it joins the cluster, and keeps it right.
//!
//! The product is the `emr-labeler` binary, which calls AWS through `emr-labeler-aws`. The library is public only as
//! far as those two and the benchmarks need, and is no stable interface. `docs/architecture.md` describes the modules.

mod agent;
mod aws;
mod cli;
mod cluster;
mod config;
mod coordinator;
mod doctor;
mod emr_config;
mod gate;
mod hadoop;
mod labelling;
mod local_node;
mod policy;
mod queues;
mod state;
mod util;
mod yarn;

pub use agent::{Agent, AgentHost};
pub use aws::S3Uri;
#[cfg(feature = "sdk")]
pub use aws::sdk::main as aws_main;
pub use cli::main;
pub use config::Locations;
