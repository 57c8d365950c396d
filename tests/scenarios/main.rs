//! Runs the real binary against real YARN. Nothing here needs root.
//!
//! A ResourceManager or NodeManager takes seconds of CPU time to start. Behaviours that need the same cluster therefore
//! share one `#[test]`, which is named after their subject and calls one `assert_*` function for each. Those functions
//! run in order, and each starts from the state that the previous one left.

mod acls;
mod agent_reports;
mod agent_state;
mod churn;
mod cluster_metrics;
mod config_preview;
mod config_reload;
mod doctor;
mod failover;
mod fallback;
mod fault_injection;
mod gate;
mod gate_timeout;
mod invalid_queues;
mod label_removal;
mod listings;
mod live_view;
mod manual;
mod misconfiguration;
mod mock_listings;
mod queue_merge;
mod reconciliation;
mod registration;
mod rpc_fallback;
mod starvation;
mod status_port;
mod support;

const MODES: [&str; 2] = ["centralized", "distributed"];
/// Costly scenarios of one subject alternate between this and `MODES`, so that together they cover each mode on each
/// Hadoop version.
const MODES_SWAPPED: [&str; 2] = ["distributed", "centralized"];
