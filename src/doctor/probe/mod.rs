//! `doctor --probe`: runs minimal applications on the cluster, and queries its nodes. `checks/probe.rs` evaluates the
//! results.

mod application;
mod nodes;
mod plan;
mod report;

use std::{cell::Cell, io, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::Instant,
};

pub use application::{ProbeApplication, ProbeOutcome};
pub use plan::ProbePlan;
pub use report::ProbeReport;

use crate::{
    cluster::NodeReport,
    config::Locations,
    hadoop::LabelProvider,
    policy::LabelPolicy,
    yarn::{self, NodeId, ResourceManagerClient},
};

/// No application or node query starts after this time, which bounds the probe on a cluster of any size.
const START_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT_APPLICATIONS: usize = 32;

pub struct ProbeResults {
    pub applications: Vec<ProbeApplication>,
    /// Each running node's label provider.
    pub providers: Vec<(NodeId, Result<LabelProvider, yarn::Error>)>,
    pub node_report: Result<NodeReport, yarn::Error>,
    /// The ResourceManager's address that served the reads.
    pub address: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("applications are submitted by RPC, and only the ResourceManager's web address is known")]
    NoRpcAddress,
    #[error(transparent)]
    Yarn(#[from] yarn::Error),
    #[error("cannot catch signals: {0}")]
    SignalHandler(#[from] io::Error),
}

/// A signal only sets a flag, so that each submitted application is still killed.
struct ProbeProgress<'a> {
    started_at: Instant,
    is_interrupted: &'a Cell<bool>,
}

impl ProbeProgress<'_> {
    fn can_start_work(&self) -> bool {
        !self.is_interrupted.get() && self.started_at.elapsed() < START_TIMEOUT
    }
}

/// Sets `is_interrupted` on SIGINT, SIGTERM or SIGHUP.
pub async fn run_probe(
    rm: &ResourceManagerClient,
    locations: &Locations,
    status_port: u16,
    policy: Option<&LabelPolicy>,
    plan: &ProbePlan<'_>,
    is_interrupted: &Cell<bool>,
) -> Result<ProbeResults, ProbeError> {
    let submitter = rm.get_submitter().ok_or(ProbeError::NoRpcAddress)?;
    let (queue_paths, nodes_before) = tokio::try_join!(rm.list_queue_paths(), rm.list_running_nodes())?;
    submitter.connect().await?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let progress = ProbeProgress { started_at: Instant::now(), is_interrupted };
    let handle_signals = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
        is_interrupted.set(true);
        std::future::pending().await
    };
    let applications = stream::iter(plan.build_requests(&queue_paths, &nodes_before))
        .map(|request| ProbeApplication::run(request, rm, &submitter, &progress))
        .buffer_unordered(MAX_CONCURRENT_APPLICATIONS);
    let work = async {
        tokio::join!(
            applications.collect::<Vec<_>>(),
            nodes::fetch_providers(rm, &nodes_before, &progress),
            nodes::read_node_report(rm, locations, status_port, policy)
        )
    };
    let (mut applications, providers, node_report) =
        tokio::select! { results = work => results, never = handle_signals => never };

    let nodes_after = rm.list_running_nodes().await.unwrap_or_else(|_| nodes_before.clone());
    for application in &mut applications {
        application.resolve_outcome(&nodes_before, &nodes_after);
    }
    applications
        .sort_by_cached_key(|application| (application.request.label.clone(), application.request.queue.clone()));
    Ok(ProbeResults { applications, providers, node_report, address: rm.get_address() })
}
